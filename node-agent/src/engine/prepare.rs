//! From an assignment to a run that could be put in force. Nothing is claimed or changed yet.

use std::{collections::HashSet, rc::Rc};

use hostconfig_crds::{
    host_state::Assignment,
    reason::Reason,
    revision::{self, Revision},
    seal::{self, Secrets},
};

use super::{
    Engine, aliases,
    health::Health,
    order,
    run::{Prepared, Run, subject},
    undo,
};
use crate::{
    problem::Problem,
    render::{self, Rendered},
};

impl Engine {
    pub(super) fn prepare(&self, order: &Assignment) -> Result<Rc<Prepared>, Problem> {
        let facts = self.world.host.facts.clone();
        if order.revision.is_empty() {
            return Ok(Rc::new(Prepared {
                rendered: Rendered::default(),
                facts,
                secrets: Vec::new(),
            }));
        }
        let revision = self.revision(&order.revision)?;
        let secrets = self.unseal(&revision, order)?;
        let texts = secrets
            .values()
            .map(|value| String::from_utf8_lossy(value.bytes()).into_owned())
            .collect();
        let input = render::Input {
            revision,
            secrets,
            node_name: self.settings.node_name.clone(),
            node_values: order.node_values.clone(),
            facts,
        };
        Ok(Rc::new(Prepared {
            rendered: render::sandbox::render(&input)?,
            facts: input.facts,
            secrets: texts,
        }))
    }

    fn revision(&self, name: &str) -> Result<Rc<Revision>, Problem> {
        if let Some(given) = self.given.get(name) {
            return Ok(given.clone());
        }
        let stored;
        let data = match self.revisions.get(name) {
            Some(data) => data,
            None => {
                stored = self.world.store.load_revision(name);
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
                format!("this agent can't read the revision {name} ({what}). Upgrade the agent."),
            )
            .hopeless()
        };
        let revision: Revision =
            serde_json::from_str(data.get()).map_err(|error| too_old(error.to_string()))?;
        if revision.format > revision::FORMAT {
            Err(too_old(format!("format {}", revision.format)))
        } else {
            Ok(revision.into())
        }
    }

    fn unseal(&self, revision: &Revision, order: &Assignment) -> Result<Secrets, Problem> {
        let Some(sealed) = &revision.secrets else { return Ok(Secrets::new()) };
        let key = &self.world.store.key;
        let waiting = |why: &str| {
            Problem::new(
                Reason::WaitingForKey,
                format!("the revision's secrets can't be opened yet: {why}"),
            )
        };
        let ours = order
            .sealed_key
            .as_ref()
            .filter(|sealed_key| sealed_key.recipient == seal::recipient_id(&key.public()));
        sealed
            .open(
                ours.ok_or_else(|| {
                    waiting("the controller has not sealed them to this node's key")
                })?,
                key,
            )
            .map_err(|error| waiting(&error.to_string()))
    }

    pub(super) fn assemble(
        &self,
        order: &Assignment,
        prepared: Rc<Prepared>,
    ) -> Result<Run, Problem> {
        let (store, items) = (&self.world.store, &prepared.rendered.items);
        let mut kept: HashSet<_> = items.iter().flat_map(|item| item.body.claims()).collect();
        kept.extend(aliases::successors(&self.world, subject(order), &kept).into_keys());
        // A config in Audit has let go of its claims, so there only a preview finds any steps.
        let steps = undo::steps(
            store,
            &Assignment { config: subject(order).to_owned(), ..order.clone() },
            &prepared.rendered,
            &kept,
        );
        let mut slots = undo::slots(store, &steps);
        let undo_count = slots.len();
        slots.extend(order::slots(items, store, undo_count)?);
        // What stays answers the triggers of what goes.
        for source in 0..undo_count {
            for (target, _) in slots[source].notifies.clone() {
                slots[undo_count..]
                    .iter_mut()
                    .filter(|slot| slot.item.id == target)
                    .for_each(|slot| slot.needs.push(source));
            }
        }
        let digests: Vec<&String> = slots[undo_count..].iter().map(|slot| &slot.digest).collect();
        Ok(Run {
            digest: store.digest(&digests),
            assignment: order.clone(),
            health: Health::default(),
            undo: steps,
            slots,
            prepared,
        })
    }
}
