//! The resource kinds. Each observes the host, plans purely, and applies. Audit is the first two alone.

pub mod edit;
pub mod file;
pub mod kernel_module;
pub mod package;
pub mod script;
pub mod service;
pub mod sysctl;

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::Disruption,
};
use serde::{Deserialize, Serialize};

use self::{
    edit::Edit,
    file::{Content, File, Shape},
    kernel_module::KernelModule,
    package::Package,
    script::Script,
    service::Service,
    sysctl::Sysctl,
};
use crate::{
    host::{Host, download::Download, jobs::Job, systemd::Unit},
    problem::Problem,
    store::{
        Store,
        journal::{Debt, Trigger},
        notes::Attributes,
    },
};

/// A desired state, rendered for this node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Package(Package),
    KernelModule(KernelModule),
    File(File),
    FileEdit(Edit),
    Sysctl(Sysctl),
    Script(Script),
    Service(Service),
}

/// How a resource was before our first change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Original {
    Package(package::Original),
    KernelModule(kernel_module::Original),
    File(file::Original),
    FileEdit(edit::Original),
    Sysctl(sysctl::Original),
    Service(service::Original),
}

pub enum Action {
    Package(crate::host::packages::Step),
    KernelModule(kernel_module::Action),
    File(Box<file::Action>),
    Sysctl(Box<sysctl::Action>),
    Script(Box<Script>),
    Service(service::Action),
}

pub enum Verdict {
    /// Perhaps with a remark.
    Converged(Option<Problem>),
    Waiting(Problem),
    Change(Change),
}

pub struct Change {
    /// For people, such as `update content, mode`.
    pub summary: String,
    /// Whether it sets off `restartOn`, `reloadOn` and `runOn`.
    pub fires: bool,
    /// Due to a trigger or a boot, and so no sign of drift.
    pub routine: bool,
    pub action: Action,
}

impl Change {
    /// Why it is due though nothing was seen to differ.
    pub fn caveat(&self) -> Option<String> {
        let Action::Sysctl(action) = &self.action else { return None };
        action.is_blind().then(|| sysctl::write_only().message)
    }
}

pub struct Clash {
    pub field: String,
    /// The two claims at odds.
    pub ours: ResourceId,
    pub theirs: ResourceId,
}

pub enum Outcome {
    Done,
    /// Under way. Once it has ended, the resource must be converged.
    Started,
    /// Handed to a job that may take several rounds, and that reports its own failure.
    Submitted,
    /// It failed, and surely changed nothing. Any other failure still owes its triggers.
    Untouched(Problem),
}

/// All that resources work on.
pub struct World {
    pub host: Host,
    pub store: Store,
    pub activity: Activity,
}

/// Work under way that is not worth a durable record.
#[derive(Default)]
pub struct Activity {
    units: HashMap<String, service::Watch>,
    /// From a service's follow-up, for the assessment that comes straight after it.
    pub just_read: Option<Unit>,
    packages: HashMap<String, package::Attempt>,
    ended_jobs: Vec<Job>,
    /// By the file's path and the content's key.
    downloads: HashMap<(String, String), Download>,
    /// By config and name, until the engine has taken them.
    script_failures: HashMap<(String, String), Problem>,
}

/// What observing and planning may use. It can write to neither the store nor the host.
pub struct Look<'a> {
    pub host: &'a mut Host,
    pub store: &'a Store,
    pub config: &'a str,
    pub id: &'a ResourceId,
    pub debt: Option<Debt>,
    /// A service's unit, if it has been read a moment ago.
    pub unit: Option<Unit>,
    /// Differs whenever anything that the config asks of this host does.
    pub revision: &'a str,
    /// This desired state has not been reached here before.
    pub is_new: bool,
    /// What to give a file that has to be made again. Assessing one brings it up to date.
    pub attributes: Attributes,
}

/// One change, and what follows from it.
pub struct Task<A = Action> {
    pub action: A,
    pub effects: Effects,
}

#[derive(Clone)]
pub struct Effects {
    pub config: String,
    pub id: ResourceId,
    /// Each by config, as shared resources notify several.
    pub debts: Vec<(String, ResourceId, Trigger)>,
    pub disruption: Option<Disruption>,
    /// What a repair or an undo finds is not how the host was before us.
    pub keeps_original: bool,
}

impl Activity {
    /// Cancels the downloads that none of these needs.
    pub fn keep_downloads_for<'a>(&mut self, bodies: impl Iterator<Item = &'a Body>) {
        let slot = |body: &Body| {
            if let Body::File(file) = body {
                Some((file.path.clone(), file.remote()?.key()))
            } else {
                None
            }
        };
        let wanted: Vec<_> = bodies.filter_map(slot).collect();
        self.downloads.retain(|slot, _| wanted.contains(slot));
    }
}

impl Effects {
    /// Notes all that must be on disk before the change. The caller syncs.
    fn announce(&self, store: &mut Store, found: Option<Original>) {
        for (config, target, trigger) in &self.debts {
            store.journal.edit().owe(config, target, *trigger);
        }
        if self.disruption.is_some() {
            let journal = store.journal.edit().of_mut(&self.config);
            journal.disrupting = journal.disrupting.max(self.disruption);
            if self.disruption == Some(Disruption::Reboot) {
                journal.reboot_for.entry(self.id.clone()).or_insert(false);
            }
        }
        found.into_iter().for_each(|found| self.keep(store, &self.id, found));
    }

    fn keep(&self, store: &mut Store, claim: &ResourceId, found: Original) {
        if !self.keeps_original {
            return;
        }
        if let Some(entry) = store.ledger.edit().entries.get_mut(claim) {
            entry.original = entry.original.take().into_iter().chain([found]).reduce(Original::and);
        }
    }
}

impl Original {
    /// The first record stands. A later one adds only what the first had no need to know.
    pub fn and(self, later: Self) -> Self {
        match (self, later) {
            (Self::Package(first), Self::Package(now)) => Self::Package(first.and(now)),
            (Self::File(first), Self::File(now)) => Self::File(first.and(now)),
            (Self::Service(first), Self::Service(now)) => Self::Service(first.and(now)),
            (Self::FileEdit(first), Self::FileEdit(now)) => Self::FileEdit(first.and(now)),
            (Self::Sysctl(first), Self::Sysctl(now)) => Self::Sysctl(first.and(now)),
            (Self::KernelModule(first), Self::KernelModule(now)) => {
                Self::KernelModule(first.and(now))
            }
            (first, _) => first,
        }
    }
    pub fn saved_content(&self) -> Option<&str> {
        match self {
            Self::File(file) => file.saved_content(),
            _ => None,
        }
    }

    /// The desired state that puts the resource back.
    pub fn restore(&self, id: &ResourceId) -> Body {
        match self {
            Self::Package(original) => Body::Package(original.restore(&id.key)),
            Self::KernelModule(original) => Body::KernelModule(original.restore(&id.key)),
            Self::File(original) => Body::File(original.restore(&id.key)),
            Self::FileEdit(original) => Body::FileEdit(original.restore(&id.key)),
            Self::Sysctl(original) => Body::Sysctl(original.restore(&id.key)),
            Self::Service(original) => Body::Service(original.restore(&id.key)),
        }
    }
}

impl Body {
    pub fn id(&self) -> ResourceId {
        match self {
            Self::Package(package) => ResourceId::new(Kind::Package, &package.name),
            Self::KernelModule(module) => ResourceId::new(Kind::KernelModule, &module.name),
            Self::File(file) => ResourceId::new(Kind::File, &file.path),
            Self::FileEdit(edit) => ResourceId::new(Kind::FileEdit, &edit.name),
            Self::Sysctl(sysctl) => ResourceId::new(Kind::Sysctl, &sysctl.name),
            Self::Script(script) => ResourceId::new(Kind::Script, &script.name),
            Self::Service(service) => ResourceId::new(Kind::Service, &service.name),
        }
    }

    /// Differs when the desired state does.
    pub fn digest(&self, store: &Store) -> String {
        match self {
            Self::File(file @ File { shape: Shape::File(Some(Content::Inline(blob))), .. }) => {
                let metadata = (file.mode, &file.owner, &file.group, &file.validate, file.private);
                store.digest_with(&metadata, blob.bytes())
            }
            _ => store.digest(self),
        }
    }

    /// What it holds in the ledger: itself, or for an edit each of its parts.
    pub fn claims(&self) -> Vec<ResourceId> {
        if let Self::FileEdit(edit) = self { edit.claims() } else { vec![self.id()] }
    }

    /// The file that the user named.
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::File(file) => Some(file.path.as_ref()),
            Self::FileEdit(edit) => Some(edit.path.as_ref()),
            _ => None,
        }
    }

    /// The files whose change may be drift.
    pub fn watched_paths(&self) -> Vec<PathBuf> {
        match self {
            Self::KernelModule(module) => module.paths().into(),
            Self::Sysctl(sysctl) => sysctl.paths().into(),
            _ => self.path().map(Path::to_owned).into_iter().collect(),
        }
    }

    /// Follows work that is under way: a wait while it lasts, an error if it failed. Never run in Audit.
    pub fn follow_up(
        &self,
        world: &mut World,
        config: &str,
        id: &ResourceId,
    ) -> Result<Option<Problem>, Problem> {
        match self {
            Self::Package(package) => package.follow_up(world),
            Self::File(file) => file.follow_up(world),
            Self::KernelModule(_) | Self::FileEdit(_) | Self::Sysctl(_) => Ok(None),
            Self::Script(script) => script.follow_up(world, config),
            Self::Service(service) => service.follow_up(world, config, id),
        }
    }

    /// Observes and plans.
    pub fn assess(&self, look: &mut Look<'_>) -> Result<Verdict, Problem> {
        match self {
            Self::Package(package) => package.assess(look),
            Self::KernelModule(module) => module.assess(look),
            Self::File(file) => file.assess(look),
            Self::FileEdit(edit) => {
                file::assess_shared(edit.path.as_ref(), look, edit.parts.is_empty(), |look| {
                    edit.assess(look)
                })
            }
            Self::Sysctl(sysctl) => sysctl.assess(look),
            Self::Script(script) => script.assess(look),
            Self::Service(service) => service.assess(look),
        }
    }

    /// Where two desired states of the same resource, or the same file, can't both hold.
    pub fn clash(&self, other: &Self) -> Option<Clash> {
        let field = match (self, other) {
            (Self::FileEdit(one), Self::FileEdit(other)) => {
                let (ours, theirs) = one.clash(other)?;
                return Some(Clash {
                    field: ours.key.strip_prefix(&one.path)?.trim_start().to_owned(),
                    ours,
                    theirs,
                });
            }
            (Self::FileEdit(edit), Self::File(file)) | (Self::File(file), Self::FileEdit(edit)) => {
                edit.is_undone_by(file).then_some("content")
            }
            (Self::Package(one), Self::Package(other)) => one.disagreement(other),
            (Self::KernelModule(one), Self::KernelModule(other)) => one.disagreement(other),
            (Self::File(one), Self::File(other)) => one.disagreement(other),
            (Self::Sysctl(one), Self::Sysctl(other)) => one.disagreement(other),
            (Self::Service(one), Self::Service(other)) => one.disagreement(other),
            _ => None,
        };
        Some(Clash {
            field: field?.to_owned(),
            ours: self.claims().into_iter().next()?,
            theirs: other.claims().into_iter().next()?,
        })
    }

    /// Whether it can be applied in one go with others of its kind. A validator may read earlier files.
    pub fn batches(&self) -> bool {
        match self {
            Self::Package(_) => true,
            Self::File(file) => file.validate.is_none(),
            _ => false,
        }
    }

    /// Whether assessing it runs a command of the user's.
    pub fn has_check(&self) -> bool {
        matches!(self, Self::Script(script) if script.check.is_some())
    }
}

/// Applies changes of one kind, and answers for each in order.
pub fn apply(world: &mut World, tasks: Vec<Task>) -> Vec<Result<Outcome, Problem>> {
    let (mut packages, mut files, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    for Task { action, effects } in tasks {
        match action {
            Action::Package(action) => packages.push(Task { action, effects }),
            Action::File(action) => files.push(Task { action: *action, effects }),
            Action::KernelModule(action) => outcomes.push(action.apply(world, &effects)),
            Action::Sysctl(action) => outcomes.push(action.apply(world, &effects)),
            Action::Script(script) => outcomes.push(script.start(world, &effects)),
            Action::Service(action) => outcomes.push(action.apply(world, &effects)),
        }
    }
    if !packages.is_empty() {
        outcomes.extend(package::apply(world, &packages));
    }
    if !files.is_empty() {
        outcomes.extend(file::apply(world, &files));
    }
    outcomes
}

/// Collects the jobs that have ended, whoever started them. Says whether there were any.
pub fn reap(world: &mut World) -> bool {
    let any = package::reap(world) | script::reap(world);
    // A job's files are the only proof of its result until that is on disk, which a full one puts off.
    if !world.activity.ended_jobs.is_empty() && world.store.sync().is_ok() {
        world.activity.ended_jobs.drain(..).for_each(|job| job.remove());
    }
    any
}

/// The name of the first of `fields` that is true.
fn first_true<const N: usize>(fields: [(&'static str, bool); N]) -> Option<&'static str> {
    fields.into_iter().find_map(|(name, differs)| differs.then_some(name))
}

/// The words that apply, as a list for people.
fn all_true<const N: usize>(words: [(&str, bool); N]) -> String {
    Vec::from_iter(words.into_iter().filter_map(|(word, applies)| applies.then_some(word)))
        .join(", ")
}

fn both_set_differently<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}
