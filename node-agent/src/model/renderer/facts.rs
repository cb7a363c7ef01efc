//! Gives templates the host's facts, and notes the questions that they ask.

use std::sync::Arc;

use hostconfig_template::VarUse;
use serde_json::Value;

use super::{
    Failure, Renderer,
    questions::{ASKED_FACTS, Inquiry, Question},
    roots::roots,
};

fn asked_by(used: &VarUse) -> impl Iterator<Item = (&'static str, &'static str, Question)> {
    ASKED_FACTS.into_iter().filter(|(root, field, _)| {
        used.outside.iter().any(|name| {
            let mut parts = name.split('.');
            let reads_it = |it: &str| [*field, "get", "items", "keys", "values"].contains(&it);
            parts.next() == Some(*root) && parts.next().is_none_or(reads_it)
        })
    })
}

impl Renderer<'_> {
    /// A lookup without an answer gives `false`, so that one run finds many questions. The caller must discard
    /// the result of such a run.
    pub fn with_inquiry(mut self, inquiry: Arc<Inquiry>) -> Self {
        self.scope.facts = roots(&self.input.facts, &inquiry);
        self.inquiry = inquiry.clone();
        if let Some(templates) = &mut self.templates {
            templates.answer_lookups_with(move |lookup, argument| {
                let answer = inquiry.ask(Question::Lookup(lookup, argument.to_owned()));
                answer.cloned().map_or(Ok(false), |it| it.map(|value| value == true))
            });
        }
        self
    }

    /// Fails unless the host has answered for each fact that a template reads. A fact that could not be read
    /// must not pass for one that the host doesn't have.
    pub(super) fn expect_facts(&self, field: &str, used: &VarUse) -> Result<(), Failure> {
        let failures = asked_by(used).filter_map(|(root, name, question)| {
            let answer = self.inquiry.ask(question).cloned();
            let why =
                answer.unwrap_or_else(|| Err("the host has not been asked".to_owned())).err()?;
            Some(self.invalid(field, &format!("{root}.{name} is not known: {why}")))
        });
        // All the questions are asked before the first failure is returned.
        Vec::from_iter(failures).into_iter().next().map_or(Ok(()), Err)
    }

    /// Explains an undefined value, if the template reads a fact that this host doesn't have.
    pub(super) fn absent_fact(&self, used: &VarUse) -> Option<String> {
        let is_absent =
            |question: &Question| self.inquiry.answers.get(question) == Some(&Ok(Value::Null));
        let (root, name, _) = asked_by(used).find(|it| is_absent(&it.2))?;
        Some(format!(
            " (no kubelet has run on this host, so it has no {root}.{name}; test for that with `{root}.{name} is defined`)"
        ))
    }
}
