//! An agent that keeps running: how soon it puts drift right, and what a recheck costs.

use std::{
    fs,
    mem::MaybeUninit,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use rustix::fs::inotify::{self, CreateFlags, Reader, WatchFlags};

use crate::{
    measure::{Running, interleave, processor_time, sh, spin, time_until, timed},
    standard::{self, PER_DIRECTORY, SET_UP, Workload},
    table::{Target, compare, row},
    tools::Tool,
};

/// Lets a tool finish with the events of its own last write.
const BETWEEN: Duration = Duration::from_millis(30);
const MISSED: Duration = Duration::from_secs(10);
const REPAIRS: usize = 99;
const SLOW_CONFIGS: &str = "
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata: {name: slow-check}
spec: {allNodes: true, scripts: [{name: slow, check: sleep 60, run: 'true'}]}
---
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata: {name: slow-validator}
spec: {allNodes: true, files: [{path: /srv/slow, content: x, validate: sleep 60}]}
";

pub fn run() {
    fs::create_dir("/srv/floor").unwrap();
    repair_beside_mgmt(Workload::files(100));
    let many = Workload::files(10_000);
    let agent = watch(agent(many), many);
    repair_beside_a_write("Repair one file of 10,000", many, 1.5);
    drop(agent);
    repair_beside_slow_work(Workload::files(100));
    sh(SET_UP);
    start_services();
    recheck(Workload { interval: Some("1s"), ..Workload::STANDARD });
}

fn repair_beside_mgmt(workload: Workload) {
    let (work, memory) = ("Repair one file of 100", |it: Running| it.memory("smaps_rollup", "Pss"));
    let agent = watch(agent(workload), workload);
    let ours = repair_beside_a_write(work, workload, 1.5);
    let our_memory = memory(agent).unwrap();
    // The two can't take turns at one file.
    let mgmt = watch(Tool::Mgmt.prepare(workload), workload);
    // It can miss a write that comes during its own.
    let theirs = Vec::from_iter((0..REPAIRS).map(|it| repair(workload, it).unwrap_or(MISSED)));
    compare(work, &ours, "mgmt", &theirs, Target::None);
    let figures = format!("{our_memory:.1} MiB; mgmt: {:.1} MiB", memory(mgmt).unwrap());
    row("Memory while watching 100 files", &figures);
}

fn repair_beside_a_write(work: &str, workload: Workload, most: f64) -> Vec<Duration> {
    let (_, content) = workload.contents().next().unwrap();
    let mut write = |_| {
        sleep(BETWEEN);
        timed(|| standard::replace_durably("/srv/floor/file", &content))
    };
    let mut repair = |round| repair(workload, round).expect("the file was not repaired");
    let [ours, floor] = interleave(REPAIRS, [&mut repair, &mut write]);
    compare(work, &ours, "an atomic, synced write", &floor, Target::AsLong(most));
    ours
}

fn repair_beside_slow_work(workload: Workload) {
    let mut command = agent(workload);
    fs::write("/run/slow.yaml", SLOW_CONFIGS).unwrap();
    command.arg("/run/slow.yaml");
    let (agent, sleepers) = (watch(command, workload), || sh("pgrep -xf 'sleep 60'"));
    let before = sleepers();
    repair_beside_a_write("Repair it while a check and a validator take a minute", workload, 2.0);
    assert_eq!((before.lines().count(), &before), (2, &sleepers()));
    drop(agent);
    sh("systemctl stop 'hostconfig-*'");
}

fn start_services() {
    let _agent = watch(agent(Workload::STANDARD), Workload::STANDARD);
    let services = Workload::STANDARD.services();
    let mut kill = |round: usize| {
        let name = &services[round % services.len()];
        let pid = sh(&format!("systemctl show --value --property=MainPID {name}"));
        until_started(name, &format!("kill -KILL {pid}"))
    };
    let mut start = |_| {
        sh("systemctl stop spare; systemctl reset-failed spare");
        until_started("spare", "exec systemctl start spare")
    };
    let [ours, floor] = interleave(2 * services.len(), [&mut kill, &mut start]);
    let (work, target) = ("Start a killed service again", Target::AsLong(1.5));
    compare(work, &ours, "`systemctl start`", &floor, target);
}

/// Each config is rechecked at a time of its own, so this takes processor time, with that of systemd
/// and its bus. The floor too reads one config's files at a time, after a pause.
fn recheck(workload: Workload) {
    let agent = watch(agent(workload), workload);
    let processes = [agent.0.id(), 1, sh("pgrep -x dbus-daemon").parse().unwrap()];
    let spent = || processes.map(processor_time).iter().sum::<Duration>();
    let (events, configs) =
        (inotify::init(CreateFlags::NONBLOCK).unwrap(), workload.directories().count());
    for (path, _) in workload.contents().step_by(PER_DIRECTORY) {
        inotify::add_watch(&events, path, WatchFlags::OPEN).unwrap();
    }
    let rechecks = || {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut reader = Reader::new(&events, &mut buffer);
        std::iter::from_fn(|| reader.next().ok().map(drop)).count() as u32
    };
    let mut ours = |_| {
        rechecks();
        let before = spent();
        sleep(Duration::from_secs(2));
        (spent() - before) * configs as u32 / rechecks()
    };
    let mut read = |_| {
        let mut files = workload.contents();
        let of_config = |_| {
            sleep(Duration::from_millis(100));
            timed(|| assert!(files.by_ref().take(PER_DIRECTORY).all(standard::is_as_declared)))
        };
        (0..configs).map(of_config).sum()
    };
    let [ours, floor] = interleave(7, [&mut ours, &mut read]);
    let work = "Check the standard host again, in a running agent";
    compare(work, &ours, "reading its files", &floor, Target::AsLong(1.5));
}

fn agent(workload: Workload) -> Command {
    let mut command = Tool::Hostconfig.prepare(workload);
    command.arg("--watch");
    command
}

fn watch(mut command: Command, workload: Workload) -> Running {
    standard::remove_files();
    let running = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    spin(|| workload.has_its_files());
    sleep(Duration::from_secs(3));
    running
}

/// Until the right content can be read again. Each file once: a fight over one would be slowed down.
fn repair(workload: Workload, round: usize) -> Option<Duration> {
    let (path, content) = workload.contents().nth(round * workload.files / 100).unwrap();
    sleep(BETWEEN);
    fs::write(&path, "drift").unwrap();
    time_until(MISSED, || standard::holds(&path, &content))
}

fn until_started(service: &str, cause: &str) -> Duration {
    let mark = format!("/run/{service}");
    fs::remove_file(&mark).unwrap();
    sleep(Duration::from_millis(200));
    timed(|| {
        sh(cause);
        spin(|| Path::new(&mark).exists());
    })
}
