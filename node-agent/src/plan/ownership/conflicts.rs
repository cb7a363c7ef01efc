//! Finds the resources on which configs disagree. The config with the oldest claim wins.

use std::collections::HashMap;

use hostconfig_crds::{reason::Reason, reference::ResourceId};

use super::aliases::identity;
use crate::{
    kinds::{self, Clash},
    model::{Identity, Names, Problem, Records},
    plan::{
        configs::{At, Candidate, Configs, Conflict, Name, ResourceState, SetId},
        context::Context,
        findings::mask,
    },
};

/// Remembers whether the conflicts that are marked on the resources are up to date.
#[derive(Default)]
pub struct Conflicts {
    is_stale: bool,
}

/// A declared resource in force.
struct Member<'a> {
    config: &'a str,
    place: (SetId, usize),
    resource: &'a ResourceState,
}

impl Member<'_> {
    /// Two resources of one config under one name can't conflict, because rendering has refused or merged them.
    fn is_distinct_from(&self, other: &Self) -> bool {
        (self.config, self.spelling()) != (other.config, other.spelling())
    }

    fn spelling(&self) -> &str {
        self.resource.rendered.spelling()
    }

    /// When the config claimed `claim`, or the resource as a whole if that is `None`.
    fn since(&self, records: &Records, claim: Option<&ResourceId>) -> Option<u64> {
        let claim = records.ledger.claim(self.config, claim.unwrap_or(&self.resource.claims[0]));
        claim.map(|claim| claim.since)
    }
}

impl Conflicts {
    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Sets the conflict and the aliases of every resource in force.
    pub fn mark_if_stale(&mut self, cx: &mut Context, configs: &mut Configs, names: &Names) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let (mut conflicts, mut aliases) = (HashMap::new(), HashMap::new());
        let groups = by_identity(configs, names).into_values();
        for group in groups.filter(|group| group.iter().any(|it| it.is_distinct_from(&group[0]))) {
            aliases.extend(group.iter().map(|it| (it.place, aliases_of(names, it, &group))));
            add_conflicts(cx, &group, &mut conflicts);
        }
        for config in configs.iter_mut() {
            let Some(set) = &mut config.in_force else { continue };
            for (position, resource) in set.resources.iter_mut().enumerate() {
                let conflict = conflicts.remove(&(set.id, position));
                if let (Some(conflict), None) = (&conflict, &resource.conflict) {
                    resource.log(cx, &config.name, &conflict.problem, true);
                }
                config.wants_walk |= conflict.is_some() || resource.conflict.is_some();
                resource.dirty |= resource.yields();
                resource.conflict = conflict.map(Box::new);
                // The winner may change the resource. Changing it back later is then a change of ours, and no repair.
                if resource.yields()
                    && resource.has_been_reached(cx.records, &config.name)
                    && let Some(claim) =
                        cx.records.ledger.edit().claim_mut(&config.name, &resource.claims[0])
                {
                    claim.reached = None;
                }
                resource.aliases = aliases.remove(&(set.id, position)).unwrap_or_default();
            }
            set.outdate(ResourceState::yields);
        }
    }
}

fn add_conflicts(cx: &Context, group: &[Member], found: &mut HashMap<(SetId, usize), Conflict>) {
    let desired = Vec::from_iter(group.iter().map(|member| member.resource.desired()));
    for (one, other, clash) in kinds::clashes(&desired) {
        let (mut owner, mut rival) = (&group[one], &group[other]);
        if !owner.is_distinct_from(rival) {
            continue;
        }
        let (first, second) = clash.claims.as_ref().map(|(first, second)| (first, second)).unzip();
        if owner.since(cx.records, first) > rival.since(cx.records, second) {
            (owner, rival) = (rival, owner);
        }
        let problem = disagreement(cx, owner, rival, &clash.field);
        found.insert(rival.place, Conflict { problem: problem.clone(), yields: true });
        found.entry(owner.place).or_insert(Conflict { problem, yields: false });
    }
}

/// Returns the claims in the group that are of the same things as the member's, under another name.
fn aliases_of(names: &Names, member: &Member, group: &[Member]) -> Vec<ResourceId> {
    let own = Vec::from_iter(member.resource.claims.iter().map(|id| identity(names, id)));
    let others = group.iter().filter(|other| other.spelling() != member.spelling());
    let claims = others.flat_map(|other| &other.resource.claims);
    claims.filter(|id| own.contains(&identity(names, id))).cloned().collect()
}

fn disagreement(cx: &Context, owner: &Member, rival: &Member, field: &str) -> Problem {
    let mut cause = String::new();
    if owner.spelling() != rival.spelling() {
        cause =
            format!("{} and {} are the same on this host; ", owner.spelling(), rival.spelling());
    }
    let (owner, rival) = (owner.config, rival.config);
    let advice = if owner == rival {
        cause += &format!("they disagree on its {field}, and the first keeps it");
        "Use one name for both."
    } else {
        cause += &format!(
            "the configs {owner} and {rival} disagree on its {field}, and {owner} keeps it"
        );
        "Make them agree, or drop it from one."
    };
    Problem::new(Reason::Conflict, mask(cx.redactor, &cause)).advise(advice)
}

/// Returns the conflicts that a preview would meet if it were enforced, by the positions of its resources.
/// A plain audit claims nothing, so it has none.
pub fn preview_conflicts(
    configs: &Configs,
    names: &Names,
    candidate: &Candidate,
) -> HashMap<usize, Problem> {
    if candidate.revision.assignment.preview.is_none() {
        return HashMap::new();
    }
    let groups = by_identity(configs, names);
    let conflict = |resource: &ResourceState| {
        let group = groups.get(&claimed_identity(names, resource)?)?;
        group.iter().filter(|it| it.config != candidate.revision.subject()).find_map(|other| {
            let Clash { field, .. } = resource.desired().clash(other.resource.desired())?;
            let cause = format!("it disagrees with the config {} on its {field}", other.config);
            Some(
                Problem::new(Reason::Conflict, cause)
                    .advise("Make them agree, or drop it from one."),
            )
        })
    };
    let resources = candidate.set.resources.iter().enumerate();
    resources.filter_map(|(position, it)| Some((position, conflict(it)?))).collect()
}

/// Finds the resources that other configs enforce on the same thing as the resource `at`. Returns the
/// config and the position of each.
pub fn sharers(configs: &Configs, names: &Names, at: At) -> Vec<(Name, usize)> {
    let thing = Some(identity_on_host(names, &configs[at]));
    let others = configs.iter().filter(|config| *config.name != *at.config);
    let of_config = others.flat_map(|config| {
        let resources = config.resources().iter().enumerate();
        let same = resources.filter(|(_, it)| claimed_identity(names, it) == thing && !it.yields());
        same.map(|(position, _)| (config.name.clone(), position))
    });
    of_config.collect()
}

fn by_identity<'a>(
    configs: &'a Configs,
    names: &'a Names,
) -> HashMap<Identity<'a>, Vec<Member<'a>>> {
    let mut groups: HashMap<_, Vec<_>> = HashMap::new();
    for config in configs.iter() {
        let Some(set) = &config.in_force else { continue };
        for (position, resource) in set.resources.iter().enumerate() {
            if let Some(identity) = claimed_identity(names, resource) {
                let member = Member { config: &config.name, place: (set.id, position), resource };
                groups.entry(identity).or_default().push(member);
            }
        }
    }
    groups
}

/// Returns `None` for an undo step, and for a resource such as a script that configs never share.
fn claimed_identity<'a>(names: &'a Names, resource: &'a ResourceState) -> Option<Identity<'a>> {
    (resource.is_declared() && !resource.traits().per_config)
        .then(|| identity_on_host(names, resource))
}

fn identity_on_host<'a>(names: &'a Names, resource: &'a ResourceState) -> Identity<'a> {
    let traits = resource.traits();
    let kind = traits.conflicts_as.unwrap_or(resource.kind());
    names.identity(kind, traits.naming, resource.rendered.spelling())
}
