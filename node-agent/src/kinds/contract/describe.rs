//! What the planner may ask of any resource. Only [`Describe::writes`] involves the host.

use std::{
    any::Any,
    collections::HashMap,
    path::{Path, PathBuf},
};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};

use super::verdict::Clash;
use crate::{
    host::Host,
    model::{
        ledger::Claim,
        places::{UNIT_DIRECTORIES, is_within},
        problem::Problem,
        raw::Raw,
        records::Records,
    },
    packages::SOURCE_PATHS,
};

pub trait Describe: Any {
    /// Its name or path, rendered.
    fn key(&self) -> &str;

    /// Where it and another resource that is about the same thing can't both hold.
    fn clash(&self, other: &dyn Describe) -> Option<Clash>;

    /// What to watch for drift. Observing it may add more, in [`Cx::watches`](super::Cx).
    fn watches(&self) -> Vec<Watch>;

    /// Every path that the resource may write on this host. A purge spares these, and a change waits
    /// for any declared mount above them.
    fn writes(&self, _: &dyn Host) -> Vec<Written>;

    /// The file that the user named.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// The path that the resource mounts somewhere else. A purge spares it.
    fn mount_source(&self) -> Option<&Path> {
        None
    }

    /// What it claims in the ledger in place of itself, each to be shared and undone on its own.
    fn parts(&self) -> Option<Vec<ResourceId>> {
        None
    }

    /// Whether it takes the place of a claim that it had in an earlier revision. That claim is then
    /// undone under every policy.
    fn supersedes(&self, _claim: &ResourceId, _: &Records) -> bool {
        false
    }

    /// Whether it is the resource of this claim under a new name. That claim is then not undone.
    fn continues(&self, _: &Claim) -> bool {
        false
    }

    /// Told of the config's other resources, once all are rendered.
    fn meet(&mut self, _ids_and_paths: &[(Kind, String)]) {}

    /// Its order among the config's other resources, unless the user has written otherwise.
    fn edges(&self, _: &Peers<'_>) -> Vec<Edge> {
        Vec::new()
    }

    /// Whether it can be changed in one go with others of its kind.
    fn batches(&self) -> bool {
        false
    }

    /// Whether observing it runs a command of the user's.
    fn has_check(&self) -> bool {
        false
    }

    fn after_job(&self) -> AfterJob {
        AfterJob::Look
    }

    /// Whether its change can make two names mean one thing, or cease to.
    fn makes_alias(&self) -> bool {
        false
    }

    /// A quicker digest than that of its JSON.
    fn digest(&self, _: &Records) -> Option<String> {
        None
    }

    /// For a change that went well and did not help.
    fn still_differs(&self, summary: &str) -> Problem {
        let message = format!(
            "it was changed without error, but still needs: {summary}. Declare it as the host reads it back, or find what undoes it."
        );
        Problem::new(Reason::NotConverged, message)
    }

    /// The running job that does its work, whichever config has started it.
    fn awaited_job(&self, _: &Records, _config: &str) -> Option<String> {
        None
    }

    /// Called when its revision is put in force.
    fn activated(&self, _: &mut Records, _config: &str) {}

    /// What its claim must keep for a Revert, where an original won't do.
    fn kept(&self) -> Option<Raw> {
        None
    }

    /// Of a resource that undoes another: whether a Secret fed that one.
    fn is_secret_fed(&self) -> bool {
        false
    }

    /// Of a resource that undoes another: the SHA-256 of each content that it needs kept.
    fn needed_contents(&self) -> Vec<String> {
        Vec::new()
    }

    /// Of a resource that undoes another.
    fn undo_order(&self, _: &Records) -> UndoOrder {
        UndoOrder::Backwards
    }

    /// Takes on the next step of the same resource's undo, so that both are one change.
    fn absorb(&mut self, _next: &dyn Describe) -> bool {
        false
    }

    /// Called once it has undone a claim of `claimant`, as a step of `config`.
    fn undone(&self, _: &mut Records, _config: &str, _claimant: &str) {}
}

impl dyn Describe {
    pub fn get<T: Describe>(&self) -> Option<&T> {
        (self as &dyn Any).downcast_ref()
    }
}

pub struct Written {
    pub path: PathBuf,
    pub extent: Extent,
}

/// How much of a path a resource decides.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The resource decides all of the content, or that nothing is there.
    Whole,
    /// The resource keeps some lines in the file.
    Part,
    /// The resource needs the entry to be there, and may set its mode and owner.
    Entry,
    /// The resource mounts something there, or sees that nothing is mounted.
    Mount { is_wanted: bool },
}

impl Written {
    pub fn whole(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), extent: Extent::Whole }
    }

    pub fn part(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), extent: Extent::Part }
    }

    pub fn mount(path: impl Into<PathBuf>, is_wanted: bool) -> Self {
        Self { path: path.into(), extent: Extent::Mount { is_wanted } }
    }

    pub fn entry(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), extent: Extent::Entry }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Watch {
    Path(PathBuf),
    /// Any entry right inside it.
    Directory(PathBuf),
    Swaps,
    Unit(String),
    Packages,
}

/// To the resource at this position among the [`Peers`].
pub enum Edge {
    After(usize),
    Before(usize),
}

/// Whether to look at a resource again when a script or package transaction has ended.
#[derive(Clone, Copy)]
pub enum AfterJob {
    Look,
    /// Its watches see every change.
    TrustWatches,
    Leave,
}

#[derive(Clone, Copy, PartialEq)]
pub enum UndoOrder {
    First,
    /// In the reverse of the config's order.
    Backwards,
    /// The same, but in no batch with the steps before it.
    BackwardsAlone,
    Last,
}

/// All the resources of one config.
pub struct Peers<'a> {
    all: Vec<(Kind, &'a dyn Describe)>,
    by_id: HashMap<(Kind, &'a str), usize>,
    /// Those that write where packages come from.
    pub package_sources: Vec<usize>,
    pub unit_files: Vec<(usize, &'a Path)>,
}

impl<'a> Peers<'a> {
    pub fn new(resources: impl Iterator<Item = (Kind, &'a dyn Describe)> + Clone) -> Self {
        let numbered = || resources.clone().enumerate();
        let within = |places: &'static [&str]| {
            let paths = numbered().filter_map(|(at, (_, it))| Some((at, it.path()?)));
            paths.filter(move |(_, path)| is_within(path, places))
        };
        Self {
            all: resources.clone().collect(),
            by_id: numbered().map(|(at, (kind, it))| ((kind, it.key()), at)).collect(),
            package_sources: within(&SOURCE_PATHS).map(|(at, _)| at).collect(),
            unit_files: within(&UNIT_DIRECTORIES).collect(),
        }
    }

    pub fn find(&self, kind: Kind, key: &str) -> Option<usize> {
        self.by_id.get(&(kind, key)).copied()
    }

    /// The `files` entry for `path`, or else for the nearest of its parents.
    pub fn file_at_or_above(&self, path: &Path) -> Option<usize> {
        path.ancestors().find_map(|path| self.find(Kind::File, path.to_str()?))
    }

    /// The user and the group, as far as the config declares them.
    pub fn accounts(&self, user: Option<&str>, group: Option<&str>) -> impl Iterator<Item = Edge> {
        let user = user.and_then(|name| self.find(Kind::User, name));
        let of_group = |name: &str| self.find(Kind::Group, name).or(self.find(Kind::User, name));
        user.into_iter().chain(group.and_then(of_group)).map(Edge::After)
    }

    /// Each with its position.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &'a dyn Describe)> {
        let numbered = self.all.iter().enumerate();
        numbered.filter(move |(_, it)| it.0 == kind).map(|(at, it)| (at, it.1))
    }

    pub fn get<T: Describe>(&self, at: usize) -> Option<&T> {
        self.all.get(at)?.1.get()
    }
}
