//! What a kind concludes: of a resource, of a change that it has made, and of two that disagree.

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

impl<A> Change<A> {
    pub fn new(summary: impl Into<String>, fires: bool, action: A) -> Self {
        Self {
            summary: summary.into(),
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
            Self::Change(Change { summary, fires, routine, is_quiet, caveat, action }) => {
                Verdict::Change(Change {
                    summary,
                    fires,
                    routine,
                    is_quiet,
                    caveat,
                    action: convert(action),
                })
            }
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
