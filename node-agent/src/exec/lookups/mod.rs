//! Renders a revision, and answers the questions that its templates ask of the host.

mod own_changes;
mod read;
pub mod software;

use std::collections::BTreeMap;

use hostconfig_crds::{
    host_config::Mode, host_state::Assignment, reason::Reason, revision::Revision,
};

use self::own_changes::OwnChanges;
use super::world::World;
use crate::{
    kinds::Rendered,
    model::{Answer, Input, Problem, Question, Records},
    render::sandbox,
};

const MAX_QUESTIONS: usize = 2000;
/// An answer may lead to a further question, which takes another run of the templates.
const MAX_RUNS: usize = 20;

pub async fn render(
    world: &World,
    assignment: &Assignment,
    input: &Input,
) -> Result<Rendered, Problem> {
    let (mut answers, mut asker) = (BTreeMap::new(), None);
    for _ in 0..MAX_RUNS {
        let (result, asked) = sandbox::run(input, &answers).await?;
        if asked.is_empty() {
            return result;
        }
        if asked.len() > MAX_QUESTIONS {
            return Err(over_limit(format!("make over {MAX_QUESTIONS} different lookups")));
        }
        let asker = asker.get_or_insert_with(|| Asker::new(world, assignment, input));
        let open = Vec::from_iter(asked.iter().filter(|it| !answers.contains_key(*it)));
        if open.is_empty() {
            answers.retain(|question, _| asked.contains(question));
            // The host may answer at the next attempt.
            let may_pass = answers.values().any(Answer::is_err);
            let rendered =
                result.map_err(|it| Problem { permanent: it.permanent && !may_pass, ..it })?;
            asker.keep(answers);
            return Ok(rendered);
        }
        for question in open {
            answers.insert(question.clone(), asker.answer(question).await);
        }
    }
    Err(over_limit(format!("have a chain of over {MAX_RUNS} lookups that depend on each other")))
}

/// A config that is deleted and made again starts with new answers.
pub fn forget(world: &World, config: &str) {
    let mut records = world.store.records.borrow_mut();
    if !records.notes.answers.is_empty() {
        records.notes.edit().answers.forget(config);
    }
}

fn over_limit(what: String) -> Problem {
    Problem::new(Reason::TemplateError, format!("the config's templates {what}; split the config"))
        .permanent()
}

/// A config can change these answers itself, so a revision keeps the ones that it first got.
fn is_kept(question: &Question) -> bool {
    matches!(question, Question::Lookup(..) | Question::Interfaces)
}

struct Asker<'a> {
    world: &'a World,
    /// For a preview, this is the config that it stands in for.
    config: &'a str,
    revision: String,
    is_enforced: bool,
    own_changes: OwnChanges<'a>,
}

impl<'a> Asker<'a> {
    fn new(world: &'a World, assignment: &'a Assignment, input: &'a Input) -> Self {
        let config = assignment.preview.as_ref().map_or(&assignment.config, |it| &it.of);
        // `apply` gives all revisions of a config one name, and seals their secrets anew each time.
        let revision = match world.revisions.borrow().given.contains_key(&assignment.revision) {
            true => {
                let unsealed = Revision { secrets: None, ..Revision::clone(&input.revision) };
                world.store.records.borrow().digest(&(unsealed, &input.secrets))
            }
            false => assignment.revision.clone(),
        };
        let is_enforced = assignment.mode != Mode::Audit && assignment.preview.is_none();
        let own_changes = OwnChanges::new(world, config, &input.revision);
        Self { world, config, revision, is_enforced, own_changes }
    }

    async fn answer(&self, question: &Question) -> Answer {
        let (kept, earlier) = {
            let records = self.world.store.records.borrow();
            let (key, all) = (records.digest(question), &records.notes.answers);
            let kept = all.of_revision(self.config, &self.revision, &key);
            (kept.cloned(), all.latest(self.config, &key).cloned())
        };
        if let Some(kept) = kept {
            return Ok(kept);
        }
        let now = read::answer(self.world, question).await.map_err(|it| it.finding())?;
        if let (Question::Lookup(lookup, subject), Some(earlier)) = (question, earlier)
            && earlier != now
            && self.own_changes.explain(*lookup, subject, now == true).await
        {
            return Ok(earlier);
        }
        Ok(now)
    }

    /// The answers reach the disk with the sync that comes before the revision's first change.
    fn keep(&self, answers: BTreeMap<Question, Answer>) {
        let mut records = self.world.store.records.borrow_mut();
        let kept = answers.into_iter().filter(|(question, _)| is_kept(question));
        let kept = kept.filter_map(|(question, it)| Some((records.digest(&question), it.ok()?)));
        let kept = BTreeMap::from_iter(kept);
        if kept.is_empty() || !self.is_enforced {
            return;
        }
        let Records { notes, assignments, trials, .. } = &mut *records;
        let is_needed = |revision: &str| {
            let previous = trials.configs.values().map(|trial| &trial.previous);
            assignments.in_force.values().chain(previous).any(|it| it.revision == revision)
        };
        notes.edit().answers.keep(self.config, &self.revision, kept, is_needed);
    }
}
