//! Applying a batch of file changes: stage them all, record them all, then put each in place.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    io::{self, Write},
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use hostconfig_crds::{reason::Reason, reference::ResourceId};
use rustix::fs::{OFlags, XattrFlags};

use super::{
    Content, Original,
    mirror::Mirror,
    observe::{self, Entry},
    original::StagedCopy,
    place::{explain, is_written_in_place},
    plan::{Action, Work},
};
use crate::{
    host::{
        atomic::{self, Stage},
        is_within,
        jobs::{self, Command},
        packages,
        paths::{self, Location},
        systemd,
    },
    problem::{Doing, Problem},
    resource::{self, Effects, Outcome, Task, World},
};

struct Prepared {
    /// The new entry, where there is one.
    staged: PathBuf,
    original: Option<(Original, Option<StagedCopy>)>,
    /// What the ledger held for the change's claims before it.
    earlier: Vec<(ResourceId, Option<resource::Original>)>,
}

pub fn apply(world: &mut World, tasks: &[Task<Action>]) -> Vec<Result<Outcome, Problem>> {
    if let Err(problem) = world.store.make_folders() {
        return tasks.iter().map(|_| Ok(Outcome::Untouched(problem.clone()))).collect();
    }
    let mut stage = Stage::new(world.store.staging(), tasks.len());
    let mut prepared: Vec<_> = tasks.iter().map(|task| prepare(world, task, &mut stage)).collect();
    let recorded = record(world, tasks, &mut prepared, &stage);

    let mut touched = BTreeSet::new();
    let place = |(task, prepared): (&Task<Action>, Result<Prepared, Problem>)| match prepared
        .and_then(|prepared| recorded.clone().map(|()| prepared))
    {
        Ok(prepared) => commit(world, &task.action, prepared, &mut touched),
        Err(problem) => {
            let spoilt = task.action.download().filter(|_| problem.reason == Reason::StateDamaged);
            spoilt.and_then(|slot| world.activity.downloads.remove(&slot));
            Ok(Outcome::Untouched(problem))
        }
    };
    let outcomes = tasks.iter().zip(prepared).map(place).collect();
    for directory in touched.iter().filter(|directory| directory.exists()) {
        // The changes are made and their triggers are owed, so this can't count as their failure.
        if let Err(error) = atomic::sync_directory(directory) {
            tracing::warn!(%error, "can't sync {}", directory.display());
        }
    }
    outcomes
}

fn commit(
    world: &mut World,
    action: &Action,
    prepared: Prepared,
    touched: &mut BTreeSet<PathBuf>,
) -> Result<Outcome, Problem> {
    if let Err(error) = action.place(&prepared.staged, touched) {
        let problem = explain(&action.path, error);
        if !action.is_atomic() && problem.reason != Reason::FileBusy {
            return Err(problem);
        }

        // What was found now need not be what our first change will find.
        for (claim, original) in prepared.earlier {
            world
                .store
                .ledger
                .edit()
                .entries
                .entry(claim)
                .and_modify(|entry| entry.original = original);
        }
        return Ok(Outcome::Untouched(problem));
    }
    action.download().and_then(|slot| world.activity.downloads.remove(&slot));
    // A rename is sure to have worked. A write in place, or a mode, is the file system's to ignore.
    let is_unsure = action.work == Work::Metadata || observe::is_kernel_file(&action.path);
    Ok(if is_unsure { Outcome::Started } else { Outcome::Done })
}

/// Writes the files that another kind of resource keeps its settings in.
pub fn write_generated(
    world: &mut World,
    effects: &Effects,
    actions: impl IntoIterator<Item = Action>,
) -> Result<(), Problem> {
    let tasks: Vec<_> =
        actions.into_iter().map(|action| Task { action, effects: effects.clone() }).collect();
    apply(world, &tasks).into_iter().try_for_each(|outcome| match outcome? {
        Outcome::Untouched(problem) => Err(problem),
        _ => Ok(()),
    })
}

/// Does all that can be done without the host seeing it.
fn prepare(
    world: &World,
    Task { action, effects }: &Task<Action>,
    stage: &mut Stage,
) -> Result<Prepared, Problem> {
    let path = &action.path;
    if let (Work::Write(content), Some(command)) = (&action.work, &action.validate) {
        let root =
            if is_written_in_place(path) { Ok(stage.scratch_path()) } else { stage.path_for(path) };
        let mirror =
            root.and_then(|root| Mirror::make(root, path)).map_err(|error| explain(path, error))?;
        // It is closed at once: an executable can't be run while it is open for writing.
        action.write_staged(world, content, &mirror.copy)?;
        mirror.validate(&world.host.systemd, command)?;
    }
    let staged = match action.work {
        Work::Write(_) if is_written_in_place(path) => stage.scratch_path(),
        Work::Write(_) | Work::Link(_) => {
            stage.path_for(path).map_err(|error| explain(path, error))?
        }
        _ => PathBuf::new(),
    };
    if let Work::Link(target) = &action.work {
        let link = Location::of(&staged).doing("write", path)?;
        rustix::fs::symlinkat(target, &link.directory, &link.name).doing("write", path)?;
        action.own_link(&link).doing("write", path)?;
    }
    if let Work::Write(content) = &action.work {
        let file = action.write_staged(world, content, &staged)?;
        label(world, action, &file)?;
        stage.written(&file).doing("write", path)?;
    }
    let known = world.store.ledger.original(&effects.id);
    let original = (effects.keeps_original && action.originals.is_none())
        .then(|| Original::capture(action, known, &world.store, stage))
        .transpose()?;
    let parts = action.originals.iter().flatten().map(|(claim, _)| claim);
    let claims = parts.chain(original.is_some().then_some(&effects.id));
    let earlier = claims.map(|id| (id.clone(), world.store.ledger.original(id).cloned())).collect();
    Ok(Prepared { staged, original, earlier })
}

fn record(
    world: &mut World,
    tasks: &[Task<Action>],
    prepared: &mut [Result<Prepared, Problem>],
    stage: &Stage,
) -> Result<(), Problem> {
    stage.sync().doing("sync", world.store.staging())?;
    let mut originals = None;
    for (Task { action, effects }, prepared) in tasks.iter().zip(prepared) {
        let Ok(prepared) = prepared else { continue };
        let (original, copy) = prepared.original.take().unzip();
        if let Some(StagedCopy { from, to }) = copy.flatten() {
            fs::rename(from, &to).doing("keep the original of", &action.path)?;
            originals = to.parent().map(Path::to_owned);
        }
        effects.announce(&mut world.store, original.map(resource::Original::File));
        for (claim, original) in action.originals.iter().flatten() {
            effects.keep(&mut world.store, claim, original.clone());
        }
        let real = paths::resolved(&action.path).unwrap_or_default();
        let changes = |places: &[&str]| {
            action.work != Work::Metadata
                && (is_within(&action.path, places) || is_within(&real, places))
        };
        if changes(&systemd::UNIT_DIRECTORIES) {
            world.store.journal.edit().daemon_reload_owed = true;
        }
        if changes(&packages::SOURCE_PATHS) {
            world.store.journal.edit().packages.refresh_owed = true;
        }
    }
    originals
        .iter()
        .try_for_each(|directory| atomic::sync_directory(directory).doing("sync", directory))?;
    world.store.sync()
}

/// Under SELinux, a new file takes the label that the policy gives its final path.
fn label(world: &World, action: &Action, file: &fs::File) -> Result<(), Problem> {
    if action.replaces_file() || !Path::new("/sys/fs/selinux/enforce").exists() {
        return Ok(());
    }
    let command = Command {
        args: &[&action.path.to_string_lossy()],
        ..Command::new("matchpathcon -n -m file \"$1\"")
    };
    let finished = jobs::run(&world.host.systemd, &command)?;
    let context = finished.output.trim();
    if !finished.succeeded() || !context.contains(':') {
        return Ok(());
    }
    rustix::fs::fsetxattr(file, "security.selinux", context.as_bytes(), XattrFlags::empty())
        .doing("label", &action.path)
}

impl Action {
    fn download(&self) -> Option<(String, String)> {
        let Work::Write(Content::Remote(remote)) = &self.work else { return None };
        Some((self.path.to_string_lossy().into_owned(), remote.key()))
    }

    fn replaces_file(&self) -> bool {
        self.before.as_ref().is_some_and(|found| found.entry == Entry::File)
    }

    fn write_staged(
        &self,
        world: &World,
        content: &Content,
        staged: &Path,
    ) -> Result<fs::File, Problem> {
        let mut file = atomic::create_private(staged).doing("write", &self.path)?;
        match content {
            Content::Inline(blob) => file.write_all(blob.bytes()).doing("write", &self.path)?,
            Content::Saved(sha256) => {
                let advice = "Put it back from a backup, or set `removalPolicy: Retain` to leave the file as it is.";
                let source = world.store.original(sha256);
                self.copy(&source, sha256, &mut file, ("the kept original", advice))?;
            }
            Content::Remote(_) => {
                let download = self.download().and_then(|slot| world.activity.downloads.get(&slot));
                let source = &download.ok_or_else(|| super::place::busy(&self.path))?.path;
                let sha256 = content.sha256(&self.path, &world.store);
                self.copy(source, &sha256, &mut file, ("the download", "It is fetched again."))?;
            }
        }
        self.give_attributes(&file).map_err(|error| explain(&self.path, error))?;
        Ok(file)
    }

    /// Copies content that waits in the state directory, and says so if the fault lies there.
    fn copy(
        &self,
        source: &Path,
        sha256: &str,
        to: &mut fs::File,
        (what, advice): (&str, &str),
    ) -> Result<(), Problem> {
        let fault = |how: &dyn std::fmt::Display| {
            let (path, source) = (self.path.display(), source.display());
            Problem::new(
                Reason::StateDamaged,
                format!("{what} of {path}, {source}, {how}. {advice}"),
            )
        };
        let mut from = fs::File::open(source).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => fault(&"is missing"),
            _ => fault(&format_args!("can't be read: {error}")),
        })?;
        let copied = observe::copy_hashing(&mut from, to).doing("write", &self.path)?;
        if copied == sha256 { Ok(()) } else { Err(fault(&"is damaged")) }
    }

    fn give_attributes(&self, file: &fs::File) -> io::Result<()> {
        let own = || fchown(file, Some(self.uid), Some(self.gid));
        // A change of owner clears set-ID bits and capabilities. The first are set last in any case.
        let has_new_owner = self.before.as_ref().is_some_and(|found| found.uid != self.uid);
        own()?;
        if self.replaces_file() && !observe::is_kernel_file(&self.path) {
            atomic::copy_attributes(&self.reopen(OFlags::RDONLY)?, file)?;
        } else {
            atomic::inherit_acl(paths::existing_parent(&self.path), file)?;
        }
        if has_new_owner {
            own()?;
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}
