//! What apt and dnf have in common.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    rc::Rc,
    time::Duration,
};

use rustix::process::{Flock, FlockType, fcntl_getlk};
use tokio::sync::Mutex;

use super::{awaited, facts::first_line, systemd::Systemd};
use crate::{
    host::{
        command::{Command, Finished, quote},
        packages::Database,
    },
    model::problem::Problem,
};

type Stamp = Vec<Option<(u64, u64, i64, i64)>>;

/// Those who ask while the database is being read wait for that one reading.
#[derive(Default)]
pub struct DatabaseCache(Mutex<Option<(Stamp, Rc<Database>)>>);

impl DatabaseCache {
    /// Awaits `read` only if one of `files` has changed.
    pub async fn get(
        &self,
        files: &[&str],
        read: impl Future<Output = Result<Database, Problem>>,
    ) -> Result<Rc<Database>, Problem> {
        let mut cache = self.0.lock().await;
        let stamp = |path: &&str| {
            let file = fs::metadata(path).ok()?;
            Some((file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
        };
        let now: Stamp = files.iter().map(stamp).collect();
        if let Some((_, database)) = cache.as_ref().filter(|(then, _)| *then == now) {
            return Ok(database.clone());
        }
        Ok(cache.insert((now, Rc::new(read.await?))).1.clone())
    }
}

/// Runs a package manager's read-only command, whose output is then parsed.
pub async fn query(
    systemd: &Rc<Systemd>,
    script: &str,
    args: &[&str],
) -> Result<Finished, Problem> {
    let env = [("LC_ALL".to_owned(), "C".to_owned())];
    let timeout = Some(Duration::from_secs(300));
    let command = Command { args, env: &env, timeout, keep: 16 << 20, ..Command::new(script) };
    awaited::run(systemd, command).await
}

/// Names the holder of a POSIX write lock, without taking or disturbing it.
pub fn posix_lock_holder(path: &str) -> Option<String> {
    let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::ReadLock)).ok()??;
    let holder = lock.pid.map_or_else(
        || "another process".to_owned(),
        |pid| describe_process(pid.as_raw_nonzero().get()),
    );
    Some(format!("{holder} holds {path}"))
}

pub fn describe_process(pid: i32) -> String {
    format!(
        "{} (pid {pid})",
        first_line(&format!("/proc/{pid}/comm")).as_deref().unwrap_or("a process")
    )
}

pub fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}
