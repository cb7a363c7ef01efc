//! What a kind concludes: of a resource, of a change that it has made, and of two that disagree.

use std::fmt::Display;

use hostconfig_crds::reference::ResourceId;

use crate::model::problem::Problem;

pub enum Verdict<A> {
    /// Perhaps with a remark.
    Converged(Option<Problem>),
    Waiting(Problem),
    Change(Change<A>),
}

pub struct Change<A> {
    /// For people, such as `update content, mode`.
    pub summary: String,
    pub difference: Difference,
    /// Whether it sets off `restartOn`, `reloadOn` and `runOn`.
    pub fires: bool,
    /// Due to a trigger or a boot, and so no sign of drift.
    pub routine: bool,
    /// It takes no drain or reboot, whatever the resource's `disruption`.
    pub is_quiet: bool,
    /// Why it is due though nothing was seen to differ.
    pub caveat: Option<String>,
    pub action: A,
}

/// What the host has, and what it should have. It is empty where only a trigger makes a change due.
/// Every node can read it, so it quotes no Secret and no private file.
#[derive(Default)]
pub struct Difference {
    pub found: Vec<String>,
    pub wanted: Vec<String>,
    /// Of the command that found it.
    pub output: Option<String>,
}

/// How a commit went. One that gives an error instead may have got half way, so its triggers stand.
pub enum Outcome {
    Done,
    /// Under way. Once it has ended, the resource must be converged.
    Started,
    /// Handed to a job that may take several rounds, and that reports its own failure.
    Submitted,
    /// It failed, and surely changed nothing.
    Untouched(Problem),
}

pub struct Clash {
    pub field: String,
    /// The two claims at odds, where the resources have several.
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

    /// Unless the two are the same.
    pub fn compare(&mut self, field: &str, found: impl Display, wanted: impl Display) {
        let (found, wanted) = (format!("{field} {found}"), format!("{field} {wanted}"));
        if found != wanted {
            self.add(found, wanted);
        }
    }

    /// Of something that is to become so, or to cease to be.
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
            action,
        }
    }
}

impl<A> Verdict<A> {
    pub fn map<B>(self, convert: impl FnOnce(A) -> B) -> Verdict<B> {
        match self {
            Self::Converged(remark) => Verdict::Converged(remark),
            Self::Waiting(wait) => Verdict::Waiting(wait),
            Self::Change(Change {
                summary,
                difference,
                fires,
                routine,
                is_quiet,
                caveat,
                action,
            }) => Verdict::Change(Change {
                summary,
                difference,
                fires,
                routine,
                is_quiet,
                caveat,
                action: convert(action),
            }),
        }
    }
}

impl Clash {
    /// On the first of `fields` that differs, if any does.
    pub fn on<const N: usize>(fields: [(&str, bool); N]) -> Option<Self> {
        let (field, _) = fields.into_iter().find(|(_, differs)| *differs)?;
        Some(Self { field: field.to_owned(), claims: None })
    }
}

/// The words that apply, as a list for people.
pub fn all_true<const N: usize>(words: [(&str, bool); N]) -> String {
    Vec::from_iter(words.into_iter().filter_map(|(word, applies)| applies.then_some(word)))
        .join(", ")
}

pub fn both_set_differently<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}
