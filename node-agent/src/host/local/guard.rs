//! Installs the guard on the host: a copy of this program, a unit, the link that starts the unit at boot,
//! and a file that reserves disk space for a rollback.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
    rc::Rc,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use hostconfig_crds::reason::Reason;
use rustix::{
    fs::{FallocateFlags, StatVfsMountFlags, fallocate, statvfs},
    io::Errno,
};
use tokio::task::spawn_blocking;

use super::{atomic, awaited, jobs, systemd::Systemd};
use crate::{
    host::command::Command,
    model::{
        Doing, Problem,
        places::{GUARD_UNIT, STATE_DIRECTORY, UNIT_DIRECTORIES},
    },
};

const THIS_PROGRAM: &str = "/proc/self/exe";
const PROGRAM: &str = "hostconfig-guard";
/// Where the copy of the program goes. The second place is for hosts that mount /var with `noexec`.
const HOMES: [&str; 2] = [STATE_DIRECTORY, "/etc"];
/// Between trials the copy in the state directory is kept under this name, so that arming the guard is quick.
const SPARE: &str = "spare-program";
const RESERVE: &str = "reserve";
/// The room that the records are given, both for the trial and again for its rollback.
const RECORDS_BYTES: u64 = 1 << 20;
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// A file's inode, size and time of modification.
type Identity = (u64, u64, SystemTime);

/// The file that this process has found to be a copy of its own program.
static VERIFIED: Mutex<Option<Identity>> = Mutex::new(None);

fn unit_file() -> PathBuf {
    Path::new(UNIT_DIRECTORIES[0]).join(GUARD_UNIT)
}

fn boot_link() -> PathBuf {
    Path::new(UNIT_DIRECTORIES[0]).join("multi-user.target.wants").join(GUARD_UNIT)
}

/// The unit starts the program through a shell, because SELinux doesn't let systemd run anything from /var/lib.
/// The shell exits with 127 if the program has been removed, and the unit is then not restarted.
fn unit_text(program: &Path) -> String {
    format!(
        "# Managed by hostconfig. It goes once the change is confirmed or rolled back.
[Unit]
Description=hostconfig guard, which rolls back a change that is not confirmed
RequiresMountsFor={STATE_DIRECTORY}
IgnoreOnIsolate=yes
StartLimitIntervalSec=0
CollectMode=inactive-or-failed

[Service]
ExecStart=/bin/sh -c 'exec {} guard'
Restart=always
RestartSec=1
RestartPreventExitStatus=127
OOMScoreAdjust=-900

[Install]
WantedBy=multi-user.target
",
        program.display()
    )
}

pub async fn arm(systemd: &Rc<Systemd>, checkpoint_bytes: u64) -> Result<(), Problem> {
    let state = statvfs(STATE_DIRECTORY).doing("look at", STATE_DIRECTORY)?;
    let is_at_home = !state.f_flag.contains(StatVfsMountFlags::NOEXEC);
    let program = Path::new(HOMES[usize::from(!is_at_home)]).join(PROGRAM);
    let size = fs::metadata(THIS_PROGRAM).doing("read", THIS_PROGRAM)?.len();
    if is_at_home && !program.exists() {
        // There is no spare before the first trial. The next sync of the records makes the new name durable.
        let _ = fs::rename(spare_file(), &program);
    }
    let copy = program.clone();
    let is_copied = spawn_blocking(move || is_this_program(&copy))
        .await
        .is_ok_and(|same| same.unwrap_or(false));
    let (bytes, reserved) = (checkpoint_bytes + RECORDS_BYTES, fs::metadata(reserve_file()));
    let to_reserve = bytes.saturating_sub(reserved.map_or(0, |file| file.len()));
    let needed = bytes + to_reserve + if is_at_home && !is_copied { size } else { 0 };
    expect_room(needed, state.f_bfree.saturating_mul(state.f_frsize))?;
    reserve(bytes).doing("write", reserve_file())?;
    if !is_copied {
        let to = program.clone();
        let copied = spawn_blocking(move || copy_this_program(&to)).await;
        copied.doing("write", &program)?.doing("write", &program)?;
        expect_to_run(systemd, &program).await?;
    }
    *VERIFIED.lock().unwrap_or_else(PoisonError::into_inner) = identity(&program).ok();
    install_unit(&program).doing("write", unit_file())?;
    if systemd.unit(GUARD_UNIT).await?.load_state != "loaded" {
        systemd.ask("Reload", &()).await?;
    }
    systemd.ask(if is_copied { "StartUnit" } else { "RestartUnit" }, &(GUARD_UNIT, "replace")).await
}

fn expect_room(needed: u64, free: u64) -> Result<(), Problem> {
    let message = format!(
        "there is no room for a checkpoint: {STATE_DIRECTORY} needs {} MiB, and has {} MiB",
        needed.div_ceil(1 << 20),
        free >> 20
    );
    let problem = Problem::new(Reason::DiskFull, message).advise("Free some space.");
    if needed <= free { Ok(()) } else { Err(problem) }
}

/// Lists the guard's programs on this host. There is none unless the guard is armed.
pub fn installed_programs() -> Vec<PathBuf> {
    HOMES.iter().map(|home| Path::new(home).join(PROGRAM)).filter(|it| it.exists()).collect()
}

/// Replaces another release's program with this one. A running guard is not restarted.
pub fn replace_program(program: &Path) -> io::Result<()> {
    if is_this_program(program)? { Ok(()) } else { copy_this_program(program) }
}

/// Another build may not understand all that this one records, and may well have the same size.
fn is_this_program(program: &Path) -> io::Result<bool> {
    let verified = *VERIFIED.lock().unwrap_or_else(PoisonError::into_inner);
    Ok(verified == Some(identity(program)?) || fs::read(program)? == fs::read(THIS_PROGRAM)?)
}

fn identity(path: &Path) -> io::Result<Identity> {
    let found = fs::metadata(path)?;
    Ok((found.ino(), found.len(), found.modified()?))
}

fn spare_file() -> PathBuf {
    Path::new(STATE_DIRECTORY).join(SPARE)
}

/// A bad revision may fill the disk. The rollback then needs this room for its records and the files that it restores.
fn reserve(bytes: u64) -> io::Result<()> {
    let file = File::options().append(true).create(true).mode(0o600).open(reserve_file())?;
    match fallocate(&file, FallocateFlags::empty(), 0, bytes) {
        // Some file systems can't reserve space. A rollback there still stops the units without any.
        Err(Errno::OPNOTSUPP) => Ok(()),
        other => Ok(other?),
    }
}

pub fn release_reserve() {
    let _ = fs::remove_file(reserve_file());
}

fn reserve_file() -> PathBuf {
    Path::new(STATE_DIRECTORY).join(RESERVE)
}

fn copy_this_program(to: &Path) -> io::Result<()> {
    atomic::replace_with(to, |copy| {
        io::copy(&mut File::open(THIS_PROGRAM)?, copy)?;
        copy.set_permissions(Permissions::from_mode(0o700))
    })
}

async fn expect_to_run(systemd: &Rc<Systemd>, program: &Path) -> Result<(), Problem> {
    let path = program.to_string_lossy();
    let command = Command { args: &[&path], ..Command::new("\"$1\" --version") };
    let advice = "Without it nothing could be rolled back, so the change is not made. Let the host run it, or set `rollout.onFailure: Halt`.";
    let ran = awaited::run(systemd, command).await.and_then(|finished| {
        finished.or_problem(Reason::HostError, &format!("the guard, {path},"), advice)
    });
    ran.map(drop).inspect_err(|_| drop(fs::remove_file(program)))
}

fn install_unit(program: &Path) -> io::Result<()> {
    atomic::replace_with(&unit_file(), |file| {
        io::Write::write_all(file, unit_text(program).as_bytes())?;
        file.set_permissions(Permissions::from_mode(0o644))
    })?;
    let link = boot_link();
    let wants = link.parent().unwrap_or(&link);
    fs::create_dir_all(wants)?;
    if !link.is_symlink() {
        symlink(unit_file(), &link)?;
    }
    atomic::sync_directory(wants)
}

/// If this is interrupted, the guard or the next agent removes what is left.
pub async fn disarm(systemd: &Systemd) -> Result<(), Problem> {
    let whole =
        [boot_link(), unit_file()].into_iter().chain(HOMES.map(|it| Path::new(it).join(PROGRAM)));
    let traces = whole.flat_map(|path| [atomic::unfinished(&path), path]);
    let traces: Vec<PathBuf> = traces.filter(|path| path.symlink_metadata().is_ok()).collect();
    if traces.is_empty() {
        return Ok(());
    }
    let unit = systemd.unit(GUARD_UNIT).await?;
    let is_this_process = std::env::var("INVOCATION_ID").is_ok_and(|id| id == unit.invocation());
    if !is_this_process && !unit.is_down() {
        stop(systemd).await?;
    }
    for path in traces {
        let is_spare = path == Path::new(STATE_DIRECTORY).join(PROGRAM);
        let removed =
            if is_spare { fs::rename(&path, spare_file()) } else { fs::remove_file(&path) };
        removed.doing("remove", &path)?;
        atomic::sync_directory(path.parent().unwrap_or(&path)).doing("sync", &path)?;
    }
    // If systemd has read the boot link, it would keep listing the unit until a reload.
    if !unit.wanted_by.is_empty() {
        systemd.ask("Reload", &()).await?;
    }
    if is_this_process { stop(systemd).await } else { Ok(()) }
}

async fn stop(systemd: &Systemd) -> Result<(), Problem> {
    systemd.ask("StopUnit", &(GUARD_UNIT, "replace")).await?;
    let is_down = async || systemd.unit(GUARD_UNIT).await.is_ok_and(|unit| unit.is_down());
    jobs::wait_until(STOP_PATIENCE, is_down).await;
    Ok(())
}
