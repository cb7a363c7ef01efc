//! Applying a batch of file changes: stage them all, record them all, then put each in place.

use std::{
    collections::BTreeSet,
    fs::{self, DirBuilder, Permissions},
    io::{self, Seek, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt, fchown, lchown, symlink},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use rustix::{
    fs::{AtFlags, CWD, FallocateFlags, IFlags, OFlags, StatxAttributes, StatxFlags, XattrFlags},
    io::Errno,
};

use super::{
    Content, Original,
    observe::{self, Entry},
    original::StagedCopy,
    plan::{Action, Work},
};
use crate::{
    host::{
        atomic::{self, Stage},
        is_within,
        jobs::{self, Command},
        packages, systemd,
    },
    problem::{Doing, Problem},
    resource::{self, Effects, Outcome, Task, World},
};

struct Prepared {
    /// The new entry, where there is one.
    staged: PathBuf,
    original: Option<(Original, Option<StagedCopy>)>,
}

pub fn apply(world: &mut World, tasks: &[Task<Action>]) -> Vec<Result<Outcome, Problem>> {
    let mut stage = Stage::new(world.store.staging(), tasks.len());
    let mut prepared: Vec<_> = tasks.iter().map(|task| prepare(world, task, &mut stage)).collect();
    let recorded = record(world, tasks, &mut prepared, &stage);

    let mut touched = BTreeSet::new();
    let mut place = |action: &Action, prepared: Result<Prepared, Problem>| {
        let staged = prepared?.staged;
        recorded.clone()?;
        action.place(&staged, &mut touched).map_err(|error| explain(&action.path, error))
    };
    let placed: Vec<_> =
        tasks.iter().zip(prepared).map(|(task, prepared)| place(&task.action, prepared)).collect();
    for (task, _) in tasks.iter().zip(&placed).filter(|(_, placed)| placed.is_ok()) {
        task.action.download().and_then(|slot| world.activity.downloads.remove(&slot));
    }
    for directory in touched.iter().filter(|directory| directory.exists()) {
        // The changes are made and their triggers are owed, so this can't count as their failure.
        if let Err(error) = atomic::sync_directory(directory) {
            tracing::warn!(%error, "can't sync {}", directory.display());
        }
    }
    // A rename is sure to have worked. A write in place, or a mode, is the file system's to ignore.
    let outcome = |action: &Action| {
        if action.work == Work::Metadata || observe::is_kernel_file(&action.path) {
            Outcome::Started
        } else {
            Outcome::Done
        }
    };
    tasks.iter().zip(placed).map(|(task, placed)| placed.map(|()| outcome(&task.action))).collect()
}

/// Writes the files that another kind of resource keeps its settings in.
pub fn write_generated(
    world: &mut World,
    effects: &Effects,
    actions: impl IntoIterator<Item = Action>,
) -> Result<(), Problem> {
    let tasks: Vec<_> =
        actions.into_iter().map(|action| Task { action, effects: effects.clone() }).collect();
    apply(world, &tasks).into_iter().try_for_each(|outcome| outcome.map(drop))
}

/// Does all that can be done without the host seeing it.
fn prepare(
    world: &World,
    Task { action, effects }: &Task<Action>,
    stage: &mut Stage,
) -> Result<Prepared, Problem> {
    let path = &action.path;
    let mut staged = match action.work {
        Work::Write(_) if is_written_in_place(path) => stage.scratch_path(),
        Work::Write(_) | Work::Link(_) => {
            stage.path_for(path).map_err(|error| explain(path, error))?
        }
        _ => PathBuf::new(),
    };
    if let Work::Link(target) = &action.work {
        symlink(target, &staged)
            .and_then(|()| lchown(&staged, Some(action.uid), Some(action.gid)))
            .doing("write", path)?;
    }
    if let Work::Write(content) = &action.work {
        if action.validate.is_some() {
            // Some validators go by the file's name.
            fs::create_dir(&staged).doing("write", path)?;
            staged.push(path.file_name().unwrap_or_default());
        }
        let file = action.write_staged(world, content, &staged).doing("write", path)?;
        label(world, action, &file)?;
        stage.written(&file).doing("write", path)?;
        // An executable can't be run while it is open for writing.
        drop(file);
        validate(world, action, &staged)?;
    }
    let known = world.store.ledger.original(&effects.id);
    let original = (effects.keeps_original && action.originals.is_none())
        .then(|| Original::capture(action, known, &world.store, stage))
        .transpose()?;
    Ok(Prepared { staged, original })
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
        if action.work != Work::Metadata && is_within(&action.path, &systemd::UNIT_DIRECTORIES) {
            world.store.journal.edit().daemon_reload_owed = true;
        }
        if action.work != Work::Metadata && is_within(&action.path, &packages::SOURCE_PATHS) {
            world.store.journal.edit().packages.refresh_owed = true;
        }
    }
    originals
        .iter()
        .try_for_each(|directory| atomic::sync_directory(directory).doing("sync", directory))?;
    world.store.sync()
}

fn validate(world: &World, action: &Action, staged: &Path) -> Result<(), Problem> {
    let Some(text) = &action.validate else { return Ok(()) };
    let finished = jobs::run(
        &world.host.systemd,
        &Command { args: &[&staged.to_string_lossy()], ..Command::new(text) },
    )?;
    if finished.succeeded() {
        return Ok(());
    }
    let mut problem = finished.problem(
        Reason::ValidationFailed,
        "validate",
        "The old file stays; correct the new content.",
    );
    // The staged name means nothing to the user, and differs from try to try.
    problem.output = problem
        .output
        .map(|output| output.replace(&*staged.to_string_lossy(), &action.path.to_string_lossy()));
    Err(problem)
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
    ) -> io::Result<fs::File> {
        let mut file = atomic::create_private(staged)?;
        let copy_from = |source: &Path, file: &mut fs::File| {
            let intact = observe::copy_hashing(&mut fs::File::open(source)?, file)?
                == content.sha256(&self.path, &world.store);
            if intact {
                Ok(())
            } else {
                Err(io::Error::other(format!("{} is damaged", source.display())))
            }
        };
        match content {
            Content::Inline(blob) => file.write_all(blob.bytes())?,
            Content::Saved(sha256) => copy_from(&world.store.original(sha256), &mut file)?,
            Content::Remote(_) => {
                let download = self.download().and_then(|slot| world.activity.downloads.get(&slot));
                copy_from(
                    &download
                        .ok_or_else(|| io::Error::other("it changed while it was being looked at"))?
                        .path,
                    &mut file,
                )?;
            }
        }
        // A change of owner clears set-ID bits and capabilities, so it comes first.
        fchown(&file, Some(self.uid), Some(self.gid))?;
        match self.path.parent() {
            _ if observe::is_kernel_file(&self.path) => {}
            Some(parent) if !self.replaces_file() => atomic::inherit_acl(parent, &file)?,
            _ => atomic::copy_attributes(&self.path, &file)?,
        }
        file.set_permissions(Permissions::from_mode(self.mode))?;
        Ok(file)
    }

    fn place(&self, staged: &Path, touched: &mut BTreeSet<PathBuf>) -> io::Result<()> {
        let path = &self.path;
        let before = self.before.as_ref().map(|found| &found.entry);
        let remove = || {
            if matches!(before, Some(Entry::Directory { .. })) {
                fs::remove_dir(path)
            } else {
                fs::remove_file(path)
            }
        };
        if self.work != Work::Metadata {
            touched.extend(path.parent().map(Path::to_owned));
        }
        if before.is_none() {
            make_parents(path, touched)?;
        }
        match &self.work {
            Work::Metadata if matches!(before, Some(Entry::Symlink(_))) => {
                lchown(path, Some(self.uid), Some(self.gid))
            }
            Work::Metadata => self.set_metadata(&observe::open(path, OFlags::RDONLY)?),
            Work::Remove { parents } => {
                remove()?;
                path.ancestors()
                    .skip(1)
                    .take(*parents)
                    .map_while(|parent| fs::remove_dir(parent).ok())
                    .for_each(drop);
                Ok(())
            }
            Work::MakeDirectory => {
                before.map_or(Ok(()), |_| remove())?;
                DirBuilder::new().mode(0o700).create(path)?;
                self.set_metadata(&observe::open(path, OFlags::DIRECTORY)?)
            }
            Work::Write(_) if is_written_in_place(path) => self.overwrite(staged),
            Work::Write(_) | Work::Link(_) => {
                if matches!(before, Some(Entry::Directory { .. })) {
                    remove()?;
                }
                match fs::rename(staged, path) {
                    // A bind mount, on a kernel too old to say so beforehand.
                    Err(error)
                        if error.kind() == io::ErrorKind::ResourceBusy
                            && matches!(self.work, Work::Write(_)) =>
                    {
                        self.overwrite(staged)
                    }
                    other => other,
                }
            }
        }
    }

    fn set_metadata(&self, file: &fs::File) -> io::Result<()> {
        let before = self.before.as_ref();
        if before.is_none_or(|found| (found.uid, found.gid) != (self.uid, self.gid)) {
            fchown(file, Some(self.uid), Some(self.gid))?;
        } else if before.is_some_and(|found| found.mode == self.mode) {
            return Ok(());
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }

    fn overwrite(&self, staged: &Path) -> io::Result<()> {
        let mut file = observe::open(&self.path, OFlags::WRONLY)?;
        if observe::is_kernel_file(&self.path) {
            // The kernel takes each write as a whole value.
            file.write_all(&fs::read(staged)?)?;
            return self.set_metadata(&file);
        }
        // Run out of space before the old content is touched, not after.
        if let Err(error @ (Errno::NOSPC | Errno::DQUOT)) =
            rustix::fs::fallocate(&file, FallocateFlags::KEEP_SIZE, 0, fs::metadata(staged)?.len())
        {
            return Err(error.into());
        }
        self.set_metadata(&file)?;
        io::copy(&mut fs::File::open(staged)?, &mut file)?;
        let length = file.stream_position()?;
        file.set_len(length)?;
        file.sync_all()
    }
}

/// A rename can't replace a kernel setting or a mount point.
fn is_written_in_place(path: &Path) -> bool {
    let status = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
    observe::is_kernel_file(path)
        || status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
}

fn make_parents(path: &Path, touched: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    let missing: Vec<&Path> =
        path.ancestors().skip(1).take_while(|parent| !parent.exists()).collect();
    for parent in missing.into_iter().rev() {
        DirBuilder::new().mode(0o755).create(parent)?;
        touched.extend(parent.parent().map(Path::to_owned));
    }
    Ok(())
}

fn explain(path: &Path, error: io::Error) -> Problem {
    let is_immutable = |path: &&Path| {
        let flags = observe::open(path, OFlags::RDONLY)
            .and_then(|file| Ok(rustix::fs::ioctl_getflags(file)?));
        flags.is_ok_and(|flags| flags.intersects(IFlags::IMMUTABLE | IFlags::APPEND))
    };
    match path
        .ancestors()
        .take(2)
        .filter(|_| error.kind() == io::ErrorKind::PermissionDenied)
        .find(is_immutable)
    {
        Some(locked) => {
            let message = format!(
                "{0} is immutable or append-only. If it may change, run `chattr -ia {0}` on the host.",
                locked.display()
            );
            Problem::new(Reason::Immutable, message)
        }
        None => Problem::io(format_args!("write {}", path.display()), error),
    }
}
