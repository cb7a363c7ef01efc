//! Chooses the lists of nodes that each config rolls out. A rollout keeps the lists with which it began, so nodes
//! that join or leave neither restart it nor end its halt.

use std::sync::Arc;

use hostconfig_crds::{config_status::PastRevision, host_config::Mode, host_state::Admission};

use super::{
    config::Config,
    node::Node,
    node_lists::{self, ListVar, NodeLists, base_name, have_same_base, listed_name},
    problem::Problem,
    revision::StoredRevision,
    state::State,
    store::Store,
};

/// A revision's name, and its lists of nodes.
#[derive(Clone, Debug)]
pub struct ListedRevision {
    pub name: String,
    pub lists: Arc<NodeLists>,
}

/// The lists of a config that has `valueFrom.nodes`.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The revision to roll out.
    pub chosen: Result<ListedRevision, Problem>,
    /// During an undo, the stored revision that is copied with the chosen lists.
    pub copy_of: Option<String>,
    /// The revision that the Nodes make now.
    latest: Result<ListedRevision, Problem>,
    /// The base name and the count of Node changes from which `latest` was made.
    inputs: (String, u64),
}

/// The parts of the snapshot that a [`Listing`] is made from.
pub(super) struct Inputs<'a> {
    pub name: &'a str,
    pub config: &'a Config,
    /// The revision that the spec and its sources make.
    pub resolved: Option<&'a String>,
    pub undone_to: Option<&'a PastRevision>,
    pub revisions: &'a Store<StoredRevision>,
    pub nodes: &'a Store<Node>,
    pub node_changes: u64,
    pub states: &'a Store<State>,
}

impl Listing {
    /// Returns `None` if the revision that is to be rolled out has no var with `valueFrom.nodes`.
    pub(super) fn next(previous: Option<&Self>, from: &Inputs<'_>) -> Option<Self> {
        let (base, vars) = match from.undone_to {
            Some(past) => {
                (base_name(&past.revision), from.revisions.get(&past.revision)?.list_vars.clone())
            }
            None => (from.resolved?.as_str(), ListVar::all(&from.config.spec.vars)),
        };
        if vars.is_empty() {
            return None;
        }
        let in_status = from.config.status.update_revision.as_ref().and_then(|it| from.stored(it));
        let last_chosen = previous.and_then(|it| it.chosen.as_ref().ok());

        let inputs = (base.to_owned(), from.node_changes);
        let latest = match previous {
            Some(previous) if previous.inputs == inputs => previous.latest.clone(),
            _ => {
                let last_seen = previous.and_then(|it| it.latest.as_ref().ok());
                let earlier = in_status.iter().chain(last_seen).map(|it| &*it.lists);
                node_lists::look_up(&vars, from.nodes, earlier).map(|lists| ListedRevision {
                    name: listed_name(base, &lists),
                    lists: lists.into(),
                })
            }
        };
        let rolling = last_chosen.or(in_status.as_ref()).filter(|it| base_name(&it.name) == base);
        let chosen = match (&latest, rolling, from.undone_to) {
            (Ok(latest), Some(rolling), _)
                if latest.name != rolling.name && !from.may_replace(rolling, latest) =>
            {
                Ok(rolling.clone())
            }
            // An undo goes on with older lists, because the nodes must not keep the revision that is undone.
            (Err(_), _, Some(past)) => Ok(rolling.cloned().or(from.stored(&past.revision))?),
            _ => latest.clone(),
        };
        let copy_of = from.undone_to.map(|past| past.revision.clone());
        Some(Self { chosen, copy_of, latest, inputs })
    }

    pub fn revision(&self) -> Result<&String, &Problem> {
        self.chosen.as_ref().map(|it| &it.name)
    }

    /// Whether newer lists wait for the rollout of the chosen lists.
    pub fn is_behind(&self) -> bool {
        self.latest.as_ref().is_ok_and(|latest| self.revision() != Ok(&latest.name))
    }
}

impl Inputs<'_> {
    fn stored(&self, name: &str) -> Option<ListedRevision> {
        let stored = self.revisions.get(name).filter(|it| !it.unusable)?;
        Some(ListedRevision { name: name.to_owned(), lists: stored.node_lists.clone() })
    }

    fn may_replace(&self, rolling: &ListedRevision, latest: &ListedRevision) -> bool {
        let Config { spec, status, .. } = self.config;
        let current = status.current_revision.as_ref();
        if spec.mode == Mode::Audit || current == Some(&rolling.name) {
            return true;
        }
        let is_base_proven = current.is_some_and(|it| have_same_base(it, &rolling.name));
        let admission = |state: &State| {
            let assignment = state.spec.assignment(self.name);
            assignment.filter(|it| it.revision == rolling.name).map(|it| it.admission)
        };
        let mut admissions = self.states.items().values().filter_map(admission);
        if !admissions.any(|it| it != Admission::Joined || !is_base_proven) {
            return true;
        }

        let is_described = status.update_revision.as_ref() == Some(&rolling.name);
        let Some(counts) = status.nodes.as_ref().filter(|it| is_described && it.progressing == 0)
        else {
            return false;
        };
        if counts.failed <= spec.rollout.max_failures {
            // A rollout with a tolerated failure or a conflict never finishes, but it has reached every node.
            return counts.pending == 0 && counts.failed + counts.conflicted > 0;
        }
        // The rollout is halted. New lists get a try only if the old lists may be the cause.
        let lacks_itself = |node: &String| {
            let has = |lists: &NodeLists, var: &String| {
                lists.get(var).is_some_and(|list| list.iter().any(|it| it.name == *node))
            };
            self.states.get(node).and_then(admission).is_some()
                && latest
                    .lists
                    .keys()
                    .any(|var| has(&latest.lists, var) && !has(&rolling.lists, var))
        };
        is_base_proven || status.failures.iter().all(|failure| lacks_itself(&failure.node))
    }
}
