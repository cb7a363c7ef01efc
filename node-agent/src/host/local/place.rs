//! Puts one staged change in place, unless another program has changed the path in the meantime.

use std::{
    collections::BTreeSet,
    fs::{self, Permissions},
    io::{self, Seek, Write},
    os::unix::fs::{PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use hostconfig_crds::reason::Reason;
use rustix::{
    fs::{
        AtFlags, CWD, FallocateFlags, Gid, IFlags, OFlags, RenameFlags, StatxAttributes,
        StatxFlags, Uid, statx,
    },
    io::Errno,
};

use super::{
    atomic,
    bound_files::BoundFiles,
    lease::Lease,
    paths::{self, Location},
    read,
};
use crate::{
    host::files::{Entry, FileChange, Work, busy, is_kernel_file},
    model::Problem,
};

#[derive(Debug, thiserror::Error)]
#[error("another program is changing it")]
struct ChangedMeanwhile;

fn changed_meanwhile() -> io::Error {
    io::Error::other(ChangedMeanwhile)
}

pub fn is_being_written(path: &Path) -> bool {
    path.is_file()
        && paths::open(path, OFlags::RDONLY).is_ok_and(|file| Lease::take(&file).is_none())
}

impl FileChange {
    /// Whether an error from [`Self::place`] means that nothing has happened.
    pub(super) fn is_atomic(&self, bound: &BoundFiles) -> bool {
        match self.work {
            Work::MakeDirectory => false,
            Work::Write(_) => !self.is_written_in_place(bound) || is_kernel_file(&self.path),
            Work::Metadata | Work::Link(_) | Work::Remove { .. } => true,
        }
    }

    /// A rename can't replace a kernel setting or a mount point, and would leave a bind mount of the
    /// file with the old content.
    pub(super) fn is_written_in_place(&self, bound: &BoundFiles) -> bool {
        let is_mount_point = || {
            let status = statx(CWD, &self.path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
            status.is_ok_and(|status| status.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
        };
        is_kernel_file(&self.path)
            || self.before.as_ref().is_some_and(|it| is_mount_point() || bound.has(&self.path, it))
    }

    /// Returns the missing directories that the change creates, outermost first.
    pub(super) fn directories_to_make(&self) -> Vec<&Path> {
        let own = (self.work == Work::MakeDirectory).then_some(&*self.path);
        missing_parents(&self.path).into_iter().chain(own).collect()
    }

    /// Fails unless the path is still as it was when the change was planned.
    async fn expect_unchanged(&self) -> io::Result<()> {
        let same = match (&self.before, read::find(&self.path)?) {
            (Some(before), Some(now)) => before.is_same_entry(&now),
            (before, now) => before.is_none() && now.is_none() && self.replaces.is_none(),
        };
        if !same {
            return Err(changed_meanwhile());
        }
        self.while_unwritten(|_| Ok(())).await
    }

    /// Runs `work`. If the change was computed from the file's content, this first checks that the content is
    /// still the same, and a lease makes other writers wait until `work` ends.
    async fn while_unwritten(
        &self,
        work: impl FnOnce(Option<&Lease<'_>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let (Some(sha256), false) = (&self.replaces, is_kernel_file(&self.path)) else {
            return work(None);
        };
        let file = paths::open(&self.path, OFlags::RDONLY).map_err(|_| changed_meanwhile())?;
        let lease = Lease::take(&file).ok_or_else(changed_meanwhile)?;
        if read::copy_hashing(&mut &file, &mut io::sink()).await? != *sha256 {
            return Err(changed_meanwhile());
        }
        work(Some(&lease))
    }

    pub(super) async fn place(
        &self,
        staged: &Path,
        bound: &BoundFiles,
        touched: &mut BTreeSet<PathBuf>,
    ) -> io::Result<()> {
        let path = &self.path;
        self.expect_unchanged().await?;
        let before = self.before.as_ref().map(|found| &found.entry);
        let is_directory = matches!(before, Some(Entry::Directory { .. }));
        if self.work != Work::Metadata {
            touched.extend(path.parent().map(Path::to_owned));
        }
        let target = match Location::of(path) {
            Err(_) if before.is_none() => {
                make_parents(path, touched).and_then(|()| Location::of(path))
            }
            found => found,
        }?;
        match &self.work {
            Work::Metadata if matches!(before, Some(Entry::Symlink(_))) => self.own_link(&target),
            Work::Metadata => self.set_metadata(&self.reopen(OFlags::RDONLY)?),
            Work::Remove { parents } => {
                self.while_unwritten(|_| target.remove(is_directory)).await?;
                for parent in path.ancestors().skip(1).take(*parents) {
                    if Location::of(parent).and_then(|it| it.remove(true)).is_err() {
                        break;
                    }
                }
                Ok(())
            }
            Work::MakeDirectory => {
                before.map_or(Ok(()), |_| target.remove(is_directory))?;
                target.make_directory(0o700)?;
                let directory = paths::open(path, OFlags::DIRECTORY)?;
                atomic::write_xattrs(&self.xattrs, &directory)?;
                self.set_metadata(&directory)
            }
            Work::Write(_) if self.is_written_in_place(bound) => self.overwrite(staged),
            Work::Write(_) | Work::Link(_) => {
                if is_directory {
                    target.remove(true)?;
                }
                match self.rename(&Location::of(staged)?, &target).await {
                    // The target is a bind mount, and the kernel is too old to have reported that earlier.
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

    async fn rename(&self, staged: &Location, target: &Location) -> io::Result<()> {
        let ((from, old), (to, new)) =
            ((&staged.directory, &staged.name), (&target.directory, &target.name));
        if self.before.is_none() {
            return match rustix::fs::renameat_with(from, old, to, new, RenameFlags::NOREPLACE) {
                Err(Errno::EXIST) => Err(changed_meanwhile()),
                // Some file systems don't support `NOREPLACE`.
                Err(Errno::INVAL) => staged.rename_to(target),
                other => Ok(other?),
            };
        }
        self.while_unwritten(|lease| {
            let Some(lease) = lease else { return staged.rename_to(target) };
            // A writer that the lease holds back has opened the old file, so a spare link lets us put that
            // back.
            let spare = Path::new(old).with_extension("old");
            let has_spare = rustix::fs::linkat(to, new, from, &spare, AtFlags::empty()).is_ok();
            if lease.has_waiting_writer() {
                return Err(changed_meanwhile());
            }
            staged.rename_to(target)?;
            if has_spare && lease.has_waiting_writer() {
                rustix::fs::renameat(from, &spare, to, new)?;
                return Err(changed_meanwhile());
            }
            Ok(())
        })
        .await
    }

    /// Opens the file that was observed, and fails if another file has been swapped in.
    pub(super) fn reopen(&self, access: OFlags) -> io::Result<fs::File> {
        let file = paths::open(&self.path, access)?;
        let now = read::describe(&file.metadata()?);
        let same = self.before.as_ref().is_some_and(|before| before.is_same_entry(&now));
        if same { Ok(file) } else { Err(changed_meanwhile()) }
    }

    pub(super) fn own_link(&self, link: &Location) -> io::Result<()> {
        let (uid, gid) = (Some(Uid::from_raw(self.uid)), Some(Gid::from_raw(self.gid)));
        Ok(rustix::fs::chownat(&link.directory, &link.name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    fn set_metadata(&self, file: &fs::File) -> io::Result<()> {
        let before = self.before.as_ref();
        if before.is_none_or(|found| (found.uid, found.gid) != (self.uid, self.gid)) {
            atomic::keeping_capabilities(file, || fchown(file, Some(self.uid), Some(self.gid)))?;
        } else if before.is_some_and(|found| found.mode == self.mode) {
            return Ok(());
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }

    fn overwrite(&self, staged: &Path) -> io::Result<()> {
        if is_kernel_file(&self.path) {
            let mut file = paths::open(&self.path, OFlags::WRONLY)?;
            // The kernel takes each write as a whole value. The write comes last, so a failure changes no
            // value.
            self.set_metadata(&file)?;
            return file.write_all(&fs::read(staged)?);
        }
        let mut file = self.reopen(OFlags::WRONLY)?;
        // Reserve the space first, so that a full disk leaves the old content intact.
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

fn missing_parents(path: &Path) -> Vec<&Path> {
    let mut missing = Vec::from_iter(path.ancestors().skip(1).take_while(|it| !it.exists()));
    missing.reverse();
    missing
}

fn make_parents(path: &Path, touched: &mut BTreeSet<PathBuf>) -> io::Result<()> {
    for parent in missing_parents(path) {
        Location::of(parent)?.make_directory(0o755)?;
        touched.extend(parent.parent().map(Path::to_owned));
    }
    Ok(())
}

pub(super) fn explain(path: &Path, error: io::Error) -> Problem {
    if error.get_ref().is_some_and(|cause| cause.is::<ChangedMeanwhile>()) {
        return busy(path);
    }
    let is_immutable = |path: &&Path| {
        let flags = paths::open(path, OFlags::RDONLY)
            .and_then(|file| Ok(rustix::fs::ioctl_getflags(file)?));
        flags.is_ok_and(|flags| flags.intersects(IFlags::IMMUTABLE | IFlags::APPEND))
    };
    if error.kind() == io::ErrorKind::PermissionDenied
        && let Some(locked) = path.ancestors().take(2).find(is_immutable).map(Path::display)
    {
        return Problem::new(Reason::Immutable, format!("{locked} is immutable or append-only"))
            .advise(format!("If it may change, run `chattr -ia {locked}` on the host."));
    }
    Problem::io(format_args!("write {}", path.display()), error)
}
