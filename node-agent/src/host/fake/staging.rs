//! [`Staging`] for the fake.

use std::path::{Path, PathBuf};

use hostconfig_crds::reason::Reason;
use sha2::{Digest, Sha256};

use super::machine::{Action, Fake, Job, duration_of};
use crate::{
    host::{
        Later, LaterResult, Staging,
        command::Command,
        files::{self, Content, FileChange, NotPlaced, Work},
    },
    model::Problem,
};

pub struct FakeStaging {
    host: Fake,
    /// The copies of originals, which are lost unless they are flushed.
    copies: Vec<String>,
}

impl FakeStaging {
    pub fn new(host: Fake) -> Self {
        Self { host, copies: Vec::new() }
    }
}

impl Staging for FakeStaging {
    /// The path that this returns is the new content itself.
    fn stage_file<'a>(
        &'a mut self,
        change: &'a FileChange,
        _: Option<(PathBuf, String)>,
    ) -> LaterResult<'a, PathBuf> {
        Box::pin(async move {
            if let Some(command) = &change.validate {
                self.host.sleep(duration_of(command)).await;
                self.host.slowly().await;
            }
            if matches!(change.work, Work::Write(_)) {
                self.host.machine().expect_room()?;
            }
            let content = match &change.work {
                Work::Write(Content::Inline(blob)) => String::from_utf8(blob.bytes().into()).ok(),
                Work::Write(Content::Saved(sha256)) => {
                    self.host.machine().originals.get(sha256).cloned()
                }
                _ => Some(String::new()),
            };
            content
                .map(PathBuf::from)
                .ok_or(Problem::new(Reason::StateDamaged, "the original is gone"))
        })
    }

    fn keep_original<'a>(&'a mut self, path: &'a Path) -> LaterResult<'a, String> {
        Box::pin(async move {
            self.host.machine().expect_room()?;
            let sha256 = sha256(self.copies.push_mut(self.host.machine().files[path].clone()));
            self.host.slowly().await;
            Ok(sha256)
        })
    }

    fn stage_job(&mut self, purpose: &str, command: &Command<'_>) -> Result<String, Problem> {
        let mut machine = self.host.effect();
        let name = format!("{purpose}-{}", machine.calls);
        machine.jobs.insert(name.clone(), Job::Staged(command.text.to_owned()));
        Ok(name)
    }

    fn flush(&mut self) -> Result<(), Problem> {
        self.host.effect().originals.extend(self.copies.drain(..).map(|it| (sha256(&it), it)));
        Ok(())
    }

    fn mark_recorded(&mut self) {}

    fn place<'a>(
        &'a mut self,
        change: &'a FileChange,
        staged: &'a Path,
    ) -> Later<'a, Result<(), NotPlaced>> {
        Box::pin(async move {
            if change.replaces.is_some() {
                self.host.slowly().await;
            }
            let mut machine = self.host.effect();
            let (path, now) = (&change.path, machine.files.get(&change.path));
            let is_replaced =
                change.replaces.is_some() && change.replaces != now.map(|it| sha256(it));
            let is_same_entry = match (&change.before, machine.find(path)) {
                (Some(before), Some(now)) => before.is_same_entry(&now),
                (before, now) => before.is_none() && now.is_none(),
            };
            if is_replaced || !is_same_entry {
                return Err(NotPlaced { problem: files::busy(&change.path), untouched: true });
            }
            machine.record(Action::Wrote(change.path.clone()));
            match change.work {
                Work::Write(_) => machine.write(path, staged.to_string_lossy()),
                Work::MakeDirectory => machine.make_directory(path),
                Work::Metadata => {}
                Work::Link(_) => unreachable!("there are no links here"),
                Work::Remove { parents } => {
                    machine.set_file(path, None);
                    for directory in path.ancestors().take(1 + parents) {
                        machine.remove_directory(directory);
                    }
                    return Ok(());
                }
            }
            machine.set_attributes(path, (change.mode, change.uid, change.gid));
            Ok(())
        })
    }

    fn start_job<'a>(&'a mut self, job: &'a str) -> LaterResult<'a, ()> {
        Box::pin(async move {
            let mut machine = self.host.slowly().await.effect();
            let Some(Job::Staged(text)) = machine.jobs.remove(job) else {
                panic!("{job} is not staged")
            };
            machine.record(Action::Ran(text.clone()));
            let end = machine.now + duration_of(&text);
            machine.jobs.insert(job.to_owned(), Job::Running(text, end));
            Ok(())
        })
    }
}

fn sha256(content: &str) -> String {
    hex::encode(Sha256::digest(content))
}
