//! How soon drift is put right.

use std::{fs, path::Path, process::Stdio, thread::sleep, time::Duration};

use crate::{
    measure::{Running, compare, median, row, sh, spin, timed},
    standard::{self, ROOT, SET_UP, Workload},
    tools::Tool,
};

/// Lets a tool finish with the events of its own last write.
const BETWEEN: Duration = Duration::from_millis(30);

pub fn run() {
    for files in [100, 10_000] {
        let workload = Workload::files(files);
        let work = format!("Repair one file of {files}");
        let agent = watch(Tool::Hostconfig, workload);
        let (ours, our_memory) = (repair(workload), agent.memory("smaps_rollup", "Pss").unwrap());
        drop(agent);
        let floor = median(workload.contents().take(99).map(|(_, content)| {
            sleep(BETWEEN);
            timed(|| standard::replace_durably(&format!("{ROOT}/floor"), &content))
        }));
        compare(&work, ours, "an atomic, synced write", floor);
        if files == 100 {
            let mgmt = watch(Tool::Mgmt, workload);
            compare(&work, ours, "Mgmt", repair(workload));
            let theirs = mgmt.memory("smaps_rollup", "Pss").unwrap();
            row(
                "Memory while watching 100 files",
                &format!("{our_memory:.1} MiB"),
                &format!("Mgmt: {theirs:.1} MiB"),
                &format!("{:.1}× as small", theirs / our_memory),
            );
        }
    }

    sh(SET_UP);
    let services = Workload::STANDARD.services();
    let agent = watch(Tool::Hostconfig, Workload::STANDARD);
    let ours = median(services.iter().map(|name| {
        let pid = sh(&format!("systemctl show --value --property=MainPID {name}"));
        until_started(name, &format!("kill -KILL {pid}"))
    }));
    drop(agent);
    let floor = median(services.iter().map(|name| {
        sh(&format!("systemctl stop {name}"));
        until_started(name, &format!("exec systemctl start {name}"))
    }));
    compare("Start a killed service again", ours, "`systemctl start`", floor);
}

fn watch(tool: Tool, workload: Workload) -> Running {
    standard::remove_files();
    let mut command = tool.prepare(workload);
    if tool == Tool::Hostconfig {
        command.arg("--watch");
    }
    let running = Running::start(command.stdout(Stdio::null()).stderr(Stdio::null()));
    spin(|| workload.has_its_files());
    sleep(Duration::from_secs(3));
    running
}

/// Until the right content can be read again. Each file once: a fight over one would be slowed down.
fn repair(workload: Workload) -> Duration {
    median(workload.contents().step_by(workload.files / 100).map(|(path, content)| {
        sleep(BETWEEN);
        fs::write(&path, "drift").unwrap();
        timed(|| spin(|| standard::holds(&path, &content)))
    }))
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
