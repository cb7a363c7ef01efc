//! Configs may share a resource as far as they agree. Beyond that, the oldest claim has its way.

use std::collections::HashMap;

use hostconfig_crds::{reason::Reason, reference::ResourceId};

use super::{
    aliases::identity,
    output::masked,
    resource::{Conflict, ResourceState, Role},
    revision::subject,
    state::{ResourceIndex, State, Step},
};
use crate::{
    kinds::{self, Clash},
    model::{
        names::{Identity, Names},
        problem::Problem,
    },
};

pub fn mark(step: &mut Step<'_>) {
    let mut found: HashMap<ResourceIndex, Conflict> = HashMap::new();
    let mut aliases: HashMap<ResourceIndex, Vec<ResourceId>> = HashMap::new();
    let state = &*step.state;
    // Within one config and one name, rendering has settled it.
    let source = |index: ResourceIndex| (index.0, state.resource(index).rendered.spelling());
    let is_mixed =
        |group: &&Vec<ResourceIndex>| group[1..].iter().any(|it| source(*it) != source(group[0]));
    for group in by_conflict_key(state).values().filter(is_mixed) {
        aliases.extend(group.iter().map(|index| (*index, aliases_of(state, *index, group))));
        let desired = Vec::from_iter(group.iter().map(|index| state.resource(*index).desired()));
        for (one, other, clash) in kinds::clashes(&desired) {
            if source(group[one]) != source(group[other]) {
                let (owner, rival) = owner_and_rival(step, group[one], group[other], &clash);
                let problem = disagreement(state, owner, rival, &clash.field);
                found.insert(rival, Conflict { problem: problem.clone(), yields: true });
                found.entry(owner).or_insert(Conflict { problem, yields: false });
            }
        }
    }
    for (at, config) in step.state.configs.iter_mut().enumerate() {
        let (name, Some(revision)) = (&config.assignment.config, &mut config.in_force) else {
            continue;
        };
        for (position, resource) in revision.resources.iter_mut().enumerate() {
            let conflict = found.remove(&(at, position));
            if let (Some(conflict), None) = (&conflict, &resource.conflict) {
                resource.log(name, &conflict.problem, true, &mut step.effects);
            }
            config.wants_walk |= conflict.is_some() || resource.conflict.is_some();
            resource.dirty |= resource.yields();
            resource.conflict = conflict.map(Box::new);
            resource.aliases = aliases.remove(&(at, position)).unwrap_or_default();
        }
        revision.outdate(ResourceState::yields);
    }
}

/// The claims in its group that are of the same things as its own, under another name.
fn aliases_of(state: &State, index: ResourceIndex, group: &[ResourceIndex]) -> Vec<ResourceId> {
    let (names, resource) = (&state.node.names, state.resource(index));
    let ours: Vec<_> = resource.claims.iter().map(|id| identity(names, id)).collect();
    let others = group.iter().map(|other| state.resource(*other));
    let respelt = others.filter(|other| other.rendered.spelling() != resource.rendered.spelling());
    respelt
        .flat_map(|other| &other.claims)
        .filter(|id| ours.contains(&identity(names, id)))
        .cloned()
        .collect()
}

fn owner_and_rival(
    step: &Step<'_>,
    one: ResourceIndex,
    other: ResourceIndex,
    clash: &Clash,
) -> (ResourceIndex, ResourceIndex) {
    let since = |index: ResourceIndex, id: Option<&ResourceId>| {
        let id = id.unwrap_or(&step.state.resource(index).claims[0]);
        step.records.ledger.claim(step.state.configs[index.0].name(), id).map(|claim| claim.since)
    };
    let (ours, theirs) = clash.claims.as_ref().map(|(ours, theirs)| (ours, theirs)).unzip();
    if since(one, ours) <= since(other, theirs) { (one, other) } else { (other, one) }
}

fn disagreement(state: &State, owner: ResourceIndex, rival: ResourceIndex, field: &str) -> Problem {
    let [(owner, kept), (rival, other)] = [owner, rival]
        .map(|it| (state.configs[it.0].name(), state.resource(it).rendered.spelling()));
    let alias = if kept == other {
        String::new()
    } else {
        format!("{kept} and {other} are the same on this host; ")
    };
    let message = if owner == rival {
        format!(
            "{alias}they disagree on its {field}, and the first keeps it. Use one name for both."
        )
    } else {
        format!(
            "{alias}the configs {owner} and {rival} disagree on its {field}, and {owner} keeps it. Make them agree, or drop it from one."
        )
    };
    Problem::new(Reason::Conflict, masked(state, &message))
}

/// By position, the conflicts that a preview would meet if it were enforced. Audit as such meets none.
pub fn of_preview(step: &Step<'_>, at: usize) -> HashMap<usize, Problem> {
    let state = &*step.state;
    let preview = state.configs[at].candidate().map(|it| &it.revision);
    let Some(preview) = preview.filter(|it| it.assignment.preview.is_some()) else {
        return HashMap::new();
    };
    let groups = by_conflict_key(state);
    let conflict = |resource: &ResourceState| {
        let group = groups.get(&conflict_key(&state.node.names, resource)?)?;
        group.iter().find_map(|index| {
            let other = Some(state.configs[index.0].name())
                .filter(|it| *it != subject(&preview.assignment))?;
            let Clash { field, .. } = resource.desired().clash(state.resource(*index).desired())?;
            Some(Problem::new(
                Reason::Conflict,
                format!("it disagrees with the config {other} on its {field}. Make them agree, or drop it from one."),
            ))
        })
    };
    preview.resources.iter().enumerate().filter_map(|(at, it)| Some((at, conflict(it)?))).collect()
}

/// Another config that disagrees with a resource which claims nothing.
pub fn rival_of(state: &State, index: ResourceIndex) -> Option<String> {
    let (names, ours) = (&state.node.names, state.resource(index));
    let key = identity_on_host(names, ours);
    let disagrees = |theirs: &ResourceState| {
        conflict_key(names, theirs) == Some(key)
            && !theirs.yields()
            && theirs.desired().clash(ours.desired()).is_some()
    };
    let mut others = state.configs.iter().enumerate().filter(|(at, _)| *at != index.0);
    others.find(|(_, it)| it.resources().iter().any(disagrees)).map(|(_, it)| it.name().to_owned())
}

fn by_conflict_key(state: &State) -> HashMap<Identity<'_>, Vec<ResourceIndex>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for (at, config) in state.configs.iter().enumerate() {
        for (position, resource) in config.resources().iter().enumerate() {
            if let Some(key) = conflict_key(&state.node.names, resource) {
                groups.entry(key).or_default().push((at, position));
            }
        }
    }
    groups
}

/// Resources can clash only where they are about the same thing on the host.
fn conflict_key<'a>(names: &'a Names, resource: &'a ResourceState) -> Option<Identity<'a>> {
    (resource.role == Role::Declared && !resource.traits().per_config)
        .then(|| identity_on_host(names, resource))
}

fn identity_on_host<'a>(names: &'a Names, resource: &'a ResourceState) -> Identity<'a> {
    let traits = resource.traits();
    let kind = traits.conflicts_as.unwrap_or(resource.kind());
    names.identity(kind, traits.naming, resource.rendered.spelling())
}
