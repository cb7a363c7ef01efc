//! What the managers share for making a package file from an installed package.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
};

use hostconfig_crds::reason::Reason;
use tokio::task::spawn_blocking;

use super::tools::quoted;
use crate::{host::packages::PackageStep, model::Problem};

/// This much of the disk is always left free.
const SPARE_BYTES: u64 = 64 << 20;

/// Work that was cancelled goes on in its thread, and must end before the same files are written again.
static IN_TURN: Mutex<()> = Mutex::new(());

/// Runs `make` on another thread, and puts the file that it writes at `target`.
pub async fn write(
    name: &str,
    target: PathBuf,
    make: impl FnOnce(&mut Output) -> io::Result<()> + Send + 'static,
) -> Result<(), Problem> {
    let work = move || {
        let _turn = IN_TURN.lock().unwrap_or_else(PoisonError::into_inner);
        create_parent(&target)?;
        let path = target.with_extension("partial");
        let mut output = Output { file: File::create(&path)?, path };
        let written = make(&mut output).and_then(|()| output.file.sync_all());
        written
            .and_then(|()| fs::rename(&output.path, &target))
            .inspect_err(|_| _ = fs::remove_file(&output.path))
    };
    let result = spawn_blocking(work).await.map_err(io::Error::other).flatten();
    result.map_err(|error| failure(name, &error))
}

pub fn failure(name: &str, error: &io::Error) -> Problem {
    let cause = format!("can't keep the installed version of {name} for a rollback: {error}");
    if error.kind() == io::ErrorKind::StorageFull {
        Problem::new(Reason::DiskFull, cause).advise("Make room in /var/cache.")
    } else {
        let advice =
            "Exclude the package, or set rollout.onFailure to Halt, which keeps no way back.";
        Problem::new(Reason::PackageFailed, cause).advise(advice)
    }
}

/// Only root may look into the directory, because a package can hold an edited config file.
pub fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), |it| DirBuilder::new().recursive(true).mode(0o700).create(it))
}

pub struct Output {
    pub file: File,
    pub path: PathBuf,
}

impl Output {
    /// Fails unless the disk has room for these files, even if they don't compress.
    pub fn expect_room_for<'a>(&self, files: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        let bytes: u64 = files.filter_map(|it| it.symlink_metadata().ok()).map(|it| it.len()).sum();
        let disk = rustix::fs::fstatvfs(&self.file)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) >= bytes + SPARE_BYTES {
            return Ok(());
        }
        let message = format!("it needs {} MiB of free space", (bytes + SPARE_BYTES) >> 20);
        Err(io::Error::new(io::ErrorKind::StorageFull, message))
    }
}

/// Opens a file of the package, and returns its size too.
///
/// An edited config file gets one more line break. If it were packed as it is, the package manager would take
/// the edit for the package's own version, and the next upgrade would replace it.
pub fn content(path: &Path, is_edited_config: bool) -> io::Result<(u64, impl Read + use<>)> {
    let (file, more) = (File::open(path)?, if is_edited_config { &b"\n"[..] } else { &[] });
    let size = file.metadata()?.len();
    Ok((size + more.len() as u64, file.take(size).chain(more)))
}

/// Returns the commands that follow the installation of repacked files. They delete each copy of an edited config
/// file which the manager has put beside that file, and reload systemd, which overlooks a unit file that got older.
/// The command `list` prints a package's files, and `suffix` ends the name of a copy.
pub fn tidy_up(steps: &[PackageStep], list: &str, suffix: &str) -> String {
    let names = quoted(steps.iter().filter(|it| it.is_repacked).map(|it| &it.name));
    if names.is_empty() {
        return names;
    }
    format!(
        r#"{list} -- {names} | while IFS= read -r file; do
  if [ -f "$file.{suffix}" ] && [ "$(cat -- "$file.{suffix}")" = "$(cat -- "$file")" ]; then rm -f -- "$file.{suffix}"; fi
done
systemctl daemon-reload || true
"#
    )
}
