//! The results of planning a resource, of committing a change, and of comparing two resources.

use std::fmt::Display;

use hostconfig_crds::reference::ResourceId;

use crate::model::Problem;

pub enum Verdict<A> {
    /// The host is as declared. The problem, if any, is only a remark for the status.
    Converged(Option<Problem>),
    Waiting(Problem),
    Change(Change<A>),
}

pub struct Change<A> {
    /// A short description for users, such as `update content, mode`.
    pub summary: String,
    pub difference: Difference,
    /// The change triggers `restartOn`, `reloadOn` and `runOn`.
    pub fires: bool,
    /// A trigger or a boot has made the change due, so it doesn't count as drift.
    pub routine: bool,
    /// The change needs no drain or reboot, whatever the resource's `disruption` says.
    pub is_quiet: bool,
    /// The reason why the change is due although no difference was seen.
    pub caveat: Option<String>,
    /// The units of kubelet and the runtime that read a changed file at start. The executor fills this in.
    pub readers: Vec<String>,
    pub action: A,
}

/// What the host has, and what it should have. Both are empty if only a trigger makes a change due.
/// Every node can read a difference, so it must not quote a Secret or a private file.
#[derive(Default)]
pub struct Difference {
    pub found: Vec<String>,
    pub wanted: Vec<String>,
    /// The output of the command that found the difference.
    pub output: Option<String>,
}

/// The result of a commit. A commit that returns an error may be half done, so its triggers stay pending.
pub enum Outcome {
    Done,
    /// The change is under way. When it has ended, the resource must be converged.
    Started,
    /// The change was handed to a job that may take several rounds, and that reports its own failure.
    Submitted,
    /// The commit failed, and certainly changed nothing.
    Untouched(Problem),
}

pub struct Clash {
    pub field: String,
    /// The two claims that conflict, if the resources have several claims.
    pub claims: Option<(ResourceId, ResourceId)>,
}

impl Difference {
    pub fn of(found: impl Display, wanted: impl Display) -> Self {
        let mut difference = Self::default();
        difference.add(found, wanted);
        difference
    }

    pub fn add(&mut self, found: impl Display, wanted: impl Display) {
        self.found.push(found.to_string());
        self.wanted.push(wanted.to_string());
    }

    /// Adds the field if its two values differ.
    pub fn compare(&mut self, field: &str, found: impl Display, wanted: impl Display) {
        let (found, wanted) = (format!("{field} {found}"), format!("{field} {wanted}"));
        if found != wanted {
            self.add(found, wanted);
        }
    }

    /// Adds "not STATE" and "STATE" as found and wanted, or the reverse if `is_wanted` is false.
    pub fn turn(&mut self, state: impl Display, is_wanted: bool) {
        let opposite = format!("not {state}");
        if is_wanted { self.add(opposite, state) } else { self.add(state, opposite) }
    }
}

impl<A> Change<A> {
    pub fn new(summary: impl Into<String>, difference: Difference, fires: bool, action: A) -> Self {
        Self {
            summary: summary.into(),
            difference,
            fires,
            routine: false,
            is_quiet: false,
            caveat: None,
            readers: Vec::new(),
            action,
        }
    }
}

impl<A> Verdict<A> {
    pub fn map<B>(self, convert: impl FnOnce(A) -> B) -> Verdict<B> {
        match self {
            Self::Converged(remark) => Verdict::Converged(remark),
            Self::Waiting(wait) => Verdict::Waiting(wait),
            Self::Change(change) => {
                let Change {
                    summary,
                    difference,
                    fires,
                    routine,
                    is_quiet,
                    caveat,
                    readers,
                    action,
                } = change;
                let action = convert(action);
                Verdict::Change(Change {
                    summary,
                    difference,
                    fires,
                    routine,
                    is_quiet,
                    caveat,
                    readers,
                    action,
                })
            }
        }
    }
}

impl Clash {
    /// Returns a clash on the first field that is marked as differing.
    pub fn on<const N: usize>(fields: [(&str, bool); N]) -> Option<Self> {
        let (field, _) = fields.into_iter().find(|(_, differs)| *differs)?;
        Some(Self { field: field.to_owned(), claims: None })
    }
}

/// Joins the words that are marked `true` with commas.
pub fn all_true<const N: usize>(words: [(&str, bool); N]) -> String {
    Vec::from_iter(words.into_iter().filter_map(|(word, applies)| applies.then_some(word)))
        .join(", ")
}

pub fn both_set_differently<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}

/// Unsets our field if the other resource sets it to another value. Returns true if it did.
pub fn give_way<T: PartialEq>(ours: &mut Option<T>, theirs: &Option<T>) -> bool {
    ours.take_if(|ours| theirs.as_ref().is_some_and(|theirs| theirs != ours)).is_some()
}
