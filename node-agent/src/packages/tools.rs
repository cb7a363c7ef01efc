//! Helpers that the package managers share.

use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::PathBuf,
    rc::Rc,
    time::Duration,
};

use hostconfig_crds::reason::Reason;
use rustix::process::{Flock, FlockType, fcntl_getlk};
use tokio::sync::Mutex;

use crate::{
    host::{
        command::{Command, Finished, Runner, quote},
        packages::{Database, PackageStep},
    },
    model::Problem,
};

type Stamp = Vec<Option<(u64, u64, i64, i64)>>;

/// The last reading of the package database. Callers that arrive during a reading wait for that one.
#[derive(Default)]
pub struct DatabaseCache(Mutex<Option<([Stamp; 2], Rc<Database>)>>);

impl DatabaseCache {
    /// Awaits `read` only if one of `files` or `touched` has changed. Reading may itself change `touched`.
    pub async fn get(
        &self,
        files: &[&str],
        touched: &[&str],
        read: impl Future<Output = Result<Database, Problem>>,
    ) -> Result<Rc<Database>, Problem> {
        let mut cache = self.0.lock().await;
        let mut now = [stamp(files), stamp(touched)];
        if let Some((_, database)) = cache.as_ref().filter(|(then, _)| *then == now) {
            return Ok(database.clone());
        }
        let database = Rc::new(read.await?);
        now[1] = stamp(touched);
        // An unchanged database keeps its `Rc`, because other caches compare that pointer.
        let same = cache.take().map(|(_, old)| old).filter(|old| *old == database);
        Ok(cache.insert((now, same.unwrap_or(database))).1.clone())
    }
}

fn stamp(files: &[&str]) -> Stamp {
    let of = |path: &&str| {
        let file = fs::metadata(path).ok()?;
        Some((file.ino(), file.size(), file.mtime(), file.mtime_nsec()))
    };
    files.iter().map(of).collect()
}

/// Runs a command that prints the paths of the package `$1`.
pub async fn list_files(
    runner: &dyn Runner,
    script: &str,
    name: &str,
) -> Result<Vec<PathBuf>, Problem> {
    let finished = query(runner, script, &[name]).await?;
    let subject = format!("listing the files of {name}");
    let finished = finished.or_problem(Reason::PackageFailed, &subject, "Its output says why.")?;
    Ok(finished.output.lines().filter(|it| it.starts_with('/')).map(PathBuf::from).collect())
}

/// Returns the commands that set the steps' marks. `manual` and `automatic` take package names as arguments.
pub fn mark_script(steps: &[PackageStep], manual: &str, automatic: &str) -> String {
    let command = |(command, is_automatic): (&str, bool)| {
        let marks = steps.iter().flat_map(|step| &step.mark);
        let names =
            quoted(marks.filter(|it| it.is_automatic == is_automatic).map(|it| &it.package));
        (!names.is_empty()).then(|| format!("{command} {names}\n"))
    };
    [(manual, false), (automatic, true)].into_iter().filter_map(command).collect()
}

/// Runs a package manager's read-only command, whose output is then parsed.
pub async fn query(runner: &dyn Runner, script: &str, args: &[&str]) -> Result<Finished, Problem> {
    let env = [("LC_ALL".to_owned(), "C".to_owned())];
    let timeout = Some(Duration::from_secs(300));
    let command = Command { args, env: &env, timeout, keep: 16 << 20, ..Command::new(script) };
    runner.run(command).await
}

/// Names the holder of a POSIX write lock, without taking or disturbing it.
pub fn posix_lock_holder(path: &str) -> Option<String> {
    let lock = fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::ReadLock)).ok()??;
    let holder = lock.pid.map(|pid| describe_process(pid.as_raw_nonzero().get()));
    Some(format!("{} holds {path}", holder.as_deref().unwrap_or("another process")))
}

pub fn describe_process(pid: i32) -> String {
    let name = fs::read_to_string(format!("/proc/{pid}/comm"));
    format!("{} (pid {pid})", name.as_deref().map_or("a process", str::trim))
}

pub fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    words.into_iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ")
}

pub fn no_security_feed(cause: &str) -> Problem {
    Problem::new(Reason::RefreshFailed, format!("{cause}, so no security update can be found"))
        .advise("Add the distribution's security source, or set spec.updates.scope to All.")
}
