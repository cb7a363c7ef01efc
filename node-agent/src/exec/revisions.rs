//! Finds a revision, and opens its secrets.

use std::{collections::HashMap, rc::Rc};

use hostconfig_crds::{
    host_state::{Assignment, HostStateSpec},
    reason::Reason,
    revision::{self, Revision},
    seal::{self, Key, Secrets},
};
use serde_json::value::RawValue;

use crate::{model::Problem, store::Store};

#[derive(Default)]
pub struct Revisions {
    /// The revisions that have come from the cluster, and are not in the store yet.
    pub received: HashMap<String, Box<RawValue>>,
    /// The revisions that `apply` has made from local files.
    pub given: HashMap<String, Rc<Revision>>,
}

impl Revisions {
    pub fn keep_only(&mut self, spec: &HostStateSpec) {
        self.received.retain(|name, _| is_assigned(spec, name));
    }

    /// Stores the received revisions that the spec assigns. A revision stays in memory if it can't be stored,
    /// as on a full disk, or if it has come ahead of its spec.
    pub fn store_assigned(&mut self, store: &Store) {
        let spec = &store.records.borrow().assignments.node_spec;
        self.received.retain(|name, data| {
            !is_assigned(spec, name) || store.save_revision(name, data).is_err()
        });
    }

    pub fn get(&self, store: &Store, name: &str) -> Result<Rc<Revision>, Problem> {
        if let Some(given) = self.given.get(name) {
            return Ok(given.clone());
        }
        let stored;
        let data = match self.received.get(name) {
            Some(data) => data,
            None => {
                stored = store.load_revision(name);
                stored.as_ref().ok_or_else(|| {
                    Problem::new(
                        Reason::WaitingForRevision,
                        format!(
                            "the revision {name} has not been fetched yet; see the agent's log"
                        ),
                    )
                })?
            }
        };
        let too_old = |what: String| {
            Problem::new(
                Reason::AgentTooOld,
                format!("this agent can't read the revision {name} ({what})"),
            )
            .advise("Upgrade the agent.")
            .permanent()
        };
        let revision: Revision =
            serde_json::from_str(data.get()).map_err(|error| too_old(error.to_string()))?;
        if revision.format > revision::FORMAT {
            Err(too_old(format!("format {}", revision.format)))
        } else {
            Ok(revision.into())
        }
    }
}

pub fn unseal(key: &Key, revision: &Revision, assignment: &Assignment) -> Result<Secrets, Problem> {
    let Some(sealed) = &revision.secrets else { return Ok(Secrets::new()) };
    let waiting = |why: &str| {
        Problem::new(
            Reason::WaitingForKey,
            format!("the revision's secrets can't be opened yet: {why}"),
        )
    };
    let ours = assignment
        .sealed_key
        .as_ref()
        .filter(|sealed_key| sealed_key.recipient == seal::recipient_id(&key.public()));
    sealed
        .open(
            ours.ok_or_else(|| waiting("the controller has not sealed them to this node's key"))?,
            key,
        )
        .map_err(|error| waiting(&error.to_string()))
}

fn is_assigned(spec: &HostStateSpec, name: &str) -> bool {
    spec.assignments.iter().any(|assignment| assignment.revision == name)
}
