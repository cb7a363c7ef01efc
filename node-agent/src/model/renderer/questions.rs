//! What templates ask of the host. They run in a child process, so they note their questions, and run again
//! with the answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, PoisonError},
};

use hostconfig_template::Lookup;
use serde::{Deserialize, Serialize};
use serde_json::Value;

const KEPT_PER_CONFIG: usize = 20;
const KEPT_IN_ALL: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Question {
    Lookup(Lookup, String),
    Interfaces,
    Vendor,
    Virtualization,
    RuntimeName,
    RuntimeVersion,
    Distribution,
    KubernetesVersion,
}

/// The facts that are read only if a template uses them, each with its root and its field.
pub const ASKED_FACTS: [(&str, &str, Question); 7] = [
    ("host", "interfaces", Question::Interfaces),
    ("host", "vendor", Question::Vendor),
    ("host", "virtualization", Question::Virtualization),
    ("runtime", "name", Question::RuntimeName),
    ("runtime", "version", Question::RuntimeVersion),
    ("kubernetes", "distribution", Question::Distribution),
    ("kubernetes", "version", Question::KubernetesVersion),
];

/// A fact that the host doesn't have is null. An error says why the host could not be asked.
pub type Answer = Result<Value, String>;

/// The answers that one run of a revision's templates has, and the questions that the run asks.
#[derive(Default)]
pub struct Inquiry {
    pub answers: BTreeMap<Question, Answer>,
    asked: Mutex<BTreeSet<Question>>,
}

impl Inquiry {
    pub fn new(answers: BTreeMap<Question, Answer>) -> Self {
        Self { answers, ..Self::default() }
    }

    pub fn ask(&self, question: Question) -> Option<&Answer> {
        let answer = self.answers.get(&question);
        self.asked.lock().unwrap_or_else(PoisonError::into_inner).insert(question);
        answer
    }

    pub fn asked(&self) -> BTreeSet<Question> {
        self.asked.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// The answers that the latest revisions were first given, the least recently used revision first.
#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KeptAnswers(Vec<RevisionAnswers>);

#[derive(Serialize, Deserialize)]
struct RevisionAnswers {
    config: String,
    revision: String,
    /// The key is the question's salted digest, since a Secret may feed the question.
    answers: BTreeMap<String, Value>,
}

impl KeptAnswers {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of_revision(&self, config: &str, revision: &str, key: &str) -> Option<&Value> {
        self.0.iter().find(|it| it.config == config && it.revision == revision)?.answers.get(key)
    }

    pub fn latest(&self, config: &str, key: &str) -> Option<&Value> {
        self.0.iter().rev().filter(|it| it.config == config).find_map(|it| it.answers.get(key))
    }

    /// Adds to a revision's answers. A revision for which `is_needed` holds is never dropped to make room.
    pub fn keep(
        &mut self,
        config: &str,
        revision: &str,
        mut answers: BTreeMap<String, Value>,
        is_needed: impl Fn(&str) -> bool,
    ) {
        let at = self.0.iter().position(|it| it.config == config && it.revision == revision);
        answers.extend(at.into_iter().flat_map(|at| self.0.remove(at).answers));
        let own = self.0.iter().filter(|it| it.config == config).count();
        let is_surplus = |it: &RevisionAnswers| match own < KEPT_PER_CONFIG {
            true => self.0.len() >= KEPT_IN_ALL,
            false => it.config == config,
        };
        if let Some(at) = self.0.iter().position(|it| is_surplus(it) && !is_needed(&it.revision)) {
            self.0.remove(at);
        }
        let (config, revision) = (config.to_owned(), revision.to_owned());
        self.0.push(RevisionAnswers { config, revision, answers });
    }

    pub fn forget(&mut self, config: &str) {
        self.0.retain(|it| it.config != config);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_answer_stays_and_only_unneeded_revisions_make_room() {
        let mut kept = KeptAnswers::default();
        for (revision, answer) in (0..30).map(|it| (it, true)).chain([(0, false)]) {
            let answers = [("key".to_owned(), answer.into())].into();
            kept.keep("a", &revision.to_string(), answers, |it| it == "0");
        }
        let of = |revision| kept.of_revision("a", revision, "key").and_then(Value::as_bool);
        assert_eq!([of("0"), of("1"), of("29")], [Some(true), None, Some(true)]);
        assert_eq!(kept.0.len(), KEPT_PER_CONFIG);
    }
}
