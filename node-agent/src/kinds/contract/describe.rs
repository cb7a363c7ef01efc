//! The questions that the planner asks about a resource. Only [`Describe::writes`] reads the host.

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
        Claim, Problem, Raw, Records,
        places::{UNIT_DIRECTORIES, is_within},
    },
    packages::SOURCE_PATHS,
};

/// Every kind implements the first three methods. The others have defaults that suit most kinds.
pub trait Describe: Any {
    /// The resource's rendered name or path.
    fn key(&self) -> &str;

    /// Returns the field that conflicts with another resource about the same thing, if any field does.
    fn clash(&self, other: &dyn Describe) -> Option<Clash>;

    /// Every path that the resource may write on this host. A purge spares these, and a change waits
    /// for any declared mount above them.
    fn writes(&self, _: &dyn Host) -> Vec<Written>;

    // Detecting drift.

    /// The things to watch for drift. Observing the resource may add more to [`Cx::watches`](super::Cx).
    fn watches(&self) -> Vec<Watch> {
        Vec::from_iter(self.path().map(|path| Watch::Path(path.to_owned())))
    }

    fn after_job(&self) -> AfterJob {
        AfterJob::Look
    }

    /// Whether observing the resource runs a command that the user wrote.
    fn has_check(&self) -> bool {
        false
    }

    /// Replaces the default digest of the desired state, which hashes its whole JSON.
    fn digest(&self, _: &Records) -> Option<String> {
        None
    }

    /// The problem to report when a change has succeeded, but the resource still differs.
    fn still_differs(&self, summary: &str) -> Problem {
        let cause = format!("it was changed without error, but still needs: {summary}");
        Problem::new(Reason::NotConverged, cause)
            .advise("Declare it as the host reads it back, or find what undoes it.")
    }

    // Ordering and batching.

    /// The implicit ordering of this resource within its config. Explicit references take precedence.
    fn edges(&self, _: &Peers<'_>) -> Vec<Edge> {
        Vec::new()
    }

    /// Whether the resource can be changed in one batch with others of its kind.
    fn batches(&self) -> bool {
        false
    }

    /// The running job that does this resource's work, whichever config has started the job.
    fn awaited_job(&self, _: &Records, _config: &str) -> Option<String> {
        None
    }

    // Ownership, as the ledger records it.

    /// The file that the resource is about. Resources with one path are compared for conflicts.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Whether a change of this resource can add or remove a second name for a path, as a link does.
    fn makes_alias(&self) -> bool {
        false
    }

    /// Separate claims that replace the claim on the whole resource. Each is shared and undone on its own.
    fn parts(&self) -> Option<Vec<ResourceId>> {
        None
    }

    /// The optional fields that the resource declares. See [`Resource::with_dropped`](super::Resource).
    fn fields(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether the resource replaces a claim from its earlier revision. That claim is then undone
    /// under every removal policy.
    fn supersedes(&self, _claim: &ResourceId, _: &Records) -> bool {
        false
    }

    /// Whether this is the claim's resource under a new name. The claim is then not undone.
    fn continues(&self, _: &Claim) -> bool {
        false
    }

    /// Data to store in the resource's claim, for a Revert or for other configs to read.
    fn kept(&self) -> Option<Raw> {
        None
    }

    /// Called when the resource's revision is put in force.
    fn activated(&self, _: &mut Records, _config: &str) {}

    // These are called only on a desired state that undoes an earlier change.

    /// Makes a rollback's step leave alone the fields that `other` declares. Returns true if that is known to
    /// leave a change in place. If the two still clash afterwards, the whole step is skipped.
    fn yield_to(&mut self, _other: &dyn Describe) -> bool {
        false
    }

    fn undo_order(&self, _: &Records) -> UndoOrder {
        UndoOrder::Backwards
    }

    /// The SHA-256 of each saved file content that this undo needs.
    fn needed_contents(&self) -> Vec<String> {
        Vec::new()
    }

    /// Merges the next undo step of the same resource into this step. Returns false if they stay apart.
    fn absorb(&mut self, _next: &dyn Describe) -> bool {
        false
    }

    /// Called after this step of `config` has undone a claim of the config `claimant`.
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
    /// Any direct child of the directory.
    Directory(PathBuf),
    Swaps,
    Unit(String),
    Packages,
}

/// An ordering against the resource at this position among the [`Peers`].
pub enum Edge {
    After(usize),
    Before(usize),
}

/// Whether to check a resource again when a script or package transaction has ended.
#[derive(Clone, Copy)]
pub enum AfterJob {
    Look,
    /// The resource's watches see every change, so no extra check is needed.
    TrustWatches,
    Leave,
}

#[derive(Clone, Copy, PartialEq)]
pub enum UndoOrder {
    First,
    /// The step is undone in the reverse of the config's order.
    Backwards,
    /// Like `Backwards`, but never batched with the steps before it.
    BackwardsAlone,
    Last,
}

/// All the resources of one config.
pub struct Peers<'a> {
    all: Vec<(Kind, &'a dyn Describe)>,
    by_id: HashMap<(Kind, &'a str), usize>,
    /// The positions of the files that configure package repositories.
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

    /// Orders a resource after its user and group, if the config declares them.
    pub fn accounts(&self, user: Option<&str>, group: Option<&str>) -> impl Iterator<Item = Edge> {
        let user = user.and_then(|name| self.find(Kind::User, name));
        let of_group = |name: &str| self.find(Kind::Group, name).or(self.find(Kind::User, name));
        user.into_iter().chain(group.and_then(of_group)).map(Edge::After)
    }

    /// Orders a resource after its owner, its group and the nearest declared path above it.
    pub fn owners_and_parent(
        &self,
        path: &Path,
        owner: Option<&str>,
        group: Option<&str>,
    ) -> Vec<Edge> {
        let parent = path.parent().and_then(|it| self.file_at_or_above(it));
        self.accounts(owner, group).chain(parent.map(Edge::After)).collect()
    }

    /// Returns the resources of one kind, each with its position.
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &'a dyn Describe)> {
        let numbered = self.all.iter().enumerate();
        numbered.filter(move |(_, it)| it.0 == kind).map(|(at, it)| (at, it.1))
    }

    pub fn get<T: Describe>(&self, at: usize) -> Option<&T> {
        self.all.get(at)?.1.get()
    }
}
