//! SELinux labels. A new entry gets the label that the policy gives its path, or else that of its directory.

use std::{
    collections::HashMap,
    os::fd::AsRawFd,
    path::{Path, PathBuf},
    rc::Rc,
    sync::LazyLock,
};

use rustix::fs::{XattrFlags, getxattr, lsetxattr};

use super::{
    awaited,
    paths::{self, Location},
    platform::SELINUX_MODE,
    systemd::Systemd,
};
use crate::{
    host::command::Command,
    model::{Doing, Problem},
};

const ATTRIBUTE: &str = "security.selinux";

pub fn are_in_use() -> bool {
    static ARE_IN_USE: LazyLock<bool> = LazyLock::new(|| Path::new(SELINUX_MODE).exists());
    *ARE_IN_USE
}

/// This many paths fit on one command line.
const PATHS_PER_COMMAND: usize = 400;

/// The label that the policy gives each path.
#[derive(Default)]
pub struct Labels(HashMap<PathBuf, String>);

impl Labels {
    /// Asks the policy for the labels of entries of one `kind`, which is `file`, `dir` or `lnk_file`.
    pub async fn learn(
        &mut self,
        systemd: &Rc<Systemd>,
        kind: &str,
        all: &[&Path],
    ) -> Result<(), Problem> {
        if !are_in_use() {
            return Ok(());
        }
        for some in all.chunks(PATHS_PER_COMMAND) {
            let real = |path: &&Path| {
                paths::resolved(path).unwrap_or_else(|_| path.into()).to_string_lossy().into_owned()
            };
            let real = Vec::from_iter(some.iter().map(real));
            let args = Vec::from_iter([kind].into_iter().chain(real.iter().map(String::as_str)));
            let text = "kind=$1; shift; matchpathcon -n -m \"$kind\" \"$@\"";
            let command = Command { args: &args, keep: 1 << 20, ..Command::new(text) };
            let finished = awaited::run(systemd, command).await?;
            let is_whole = finished.succeeded() && finished.output.lines().count() == some.len();
            let output = if is_whole { &finished.output } else { "" };
            let labels = output.lines().chain(std::iter::repeat(""));
            self.0.extend(some.iter().map(|path| path.into()).zip(labels.map(str::to_owned)));
        }
        Ok(())
    }

    /// Gives `entry` the label for a `kind` at `path`. The entry is at that path, or is about to be moved
    /// there.
    pub async fn give(
        &mut self,
        systemd: &Rc<Systemd>,
        entry: &Path,
        kind: &str,
        path: &Path,
    ) -> Result<(), Problem> {
        if !are_in_use() {
            return Ok(());
        } else if !self.0.contains_key(path) {
            self.learn(systemd, kind, &[path]).await?;
        }
        let mut inherited = [0; 1024];
        let label = match self.0.get(path) {
            Some(label) if label.contains(':') => label.as_bytes(),
            _ => match getxattr(paths::existing_parent(path), ATTRIBUTE, &mut inherited) {
                Ok(length) => &inherited[..length],
                Err(_) => return Ok(()),
            },
        };
        // No system call labels a link relative to an open directory, so the directory is reached through
        // /proc.
        let Location { directory, name } = Location::of(entry).doing("label", path)?;
        let held = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd())).join(name);
        match lsetxattr(held, ATTRIBUTE, label, XattrFlags::empty()) {
            // Such a file system has one label for all.
            Err(rustix::io::Errno::NOTSUP) => Ok(()),
            other => other.doing("label", path),
        }
    }
}
