//! The batches under way. A batch is changes of one kind that are staged and committed together.

use std::collections::HashSet;

use hostconfig_crds::reference::{Kind, ResourceId};

use crate::{
    kinds::{self, Prepared, Staged, Traits},
    model::{Moment, Raw},
    plan::{
        configs::{Config, Configs, ResourceKey},
        context::WorkHandle,
        effect::Ticket,
        node::BatchActivity,
        undo::checkpoint,
    },
};

#[derive(Default)]
pub struct Batches(pub(super) Vec<Batch>);

pub struct Batch {
    /// A batch keeps one ticket from its staging to its commit.
    pub work: WorkHandle,
    pub kind: Kind,
    pub members: Vec<Member>,
    pub progress: Progress,
}

pub struct Member {
    pub key: ResourceKey,
    /// The change sets off the triggers that watch its resource.
    pub fires: bool,
    /// The units of kubelet and the runtime that read a changed file at start.
    pub readers: Vec<String>,
}

pub enum Progress {
    Staging,
    /// `changes` has one entry for each member.
    Staged {
        changes: Vec<Prepared<Staged, Raw>>,
        since: Moment,
    },
    /// `recorded` has one entry for each member. `touched` has every resource that the batch changes or triggers.
    Committing {
        recorded: Vec<Recorded>,
        touched: HashSet<ResourceId>,
    },
}

/// What was recorded ahead of one change. It is taken back if the change doesn't happen.
#[derive(Default)]
pub struct Recorded {
    pub triggers: Vec<QueuedTrigger>,
    /// Each claim whose original was updated, with the original that it had before.
    pub earlier_originals: Vec<(ResourceId, Option<Raw>)>,
    pub checkpointed: Option<checkpoint::Added>,
}

pub struct QueuedTrigger {
    pub config: String,
    pub target: ResourceId,
    /// No trigger was pending for the target before.
    pub is_new: bool,
}

impl Batch {
    pub fn traits(&self) -> Traits {
        kinds::of(self.kind).traits()
    }

    pub fn is_committing(&self) -> bool {
        matches!(self.progress, Progress::Committing { .. })
    }
}

impl Batches {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_committing(&self) -> bool {
        self.0.iter().any(Batch::is_committing)
    }

    pub fn is_committing_for(&self, config: &Config) -> bool {
        let mut members = self.0.iter().filter(|it| it.is_committing()).flat_map(|it| &it.members);
        config.in_force.as_ref().is_some_and(|set| members.any(|member| member.key.set == set.id))
    }

    pub fn is_starting_job(&self) -> bool {
        self.0.iter().any(|batch| batch.is_committing() && batch.traits().starts_job)
    }

    pub fn activity(&self) -> BatchActivity {
        let has_transaction = self.0.iter().any(|batch| batch.traits().transacts);
        BatchActivity { is_committing: self.is_committing(), has_transaction }
    }

    /// Names the first resource that has a change in a batch, and its config.
    pub fn describe_first(&self, configs: &Configs) -> Option<String> {
        let at = self.0.iter().flat_map(|it| &it.members).find_map(|it| configs.locate(&it.key))?;
        Some(format!("{} of config {}", configs[at].id(), at.config))
    }

    pub(super) fn is_touching(&self, id: &ResourceId) -> bool {
        let mut all = self.0.iter().map(|batch| &batch.progress);
        all.any(|it| matches!(it, Progress::Committing { touched, .. } if touched.contains(id)))
    }

    pub(super) fn remove(&mut self, ticket: Ticket) -> Option<Batch> {
        self.0.extract_if(.., |batch| batch.work.ticket() == ticket).next()
    }
}
