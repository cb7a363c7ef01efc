//! Creating the standard host's files, and checking a host that is already right.

use std::{
    fs,
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    measure::{compare, median, row, sh, timed},
    standard::{self, ROOT, SET_UP, Workload},
    tools::Tool,
};

/// mgmt takes minutes to start on this many files.
const PEERS: [Tool; 3] = [Tool::CFEngine, Tool::Puppet, Tool::Salt];

pub fn run() {
    // CFEngine's package modules, where its first contact with a policy server would put them.
    sh("mkdir -p /var/lib/cfengine3/modules/packages; cd /usr/share/cfengine3/masterfiles/modules/packages
        install vendored/apt_get.mustache /var/lib/cfengine3/modules/packages/apt_get
        ln -s /opt/salt/bin/python /var/lib/cfengine3/bin/cfengine-selected-python");
    sh(SET_UP);
    let files = Workload::files(1000);

    let ours = create(Tool::Hostconfig, files);
    for peer in PEERS {
        compare("Create 1,000 files", ours, &format!("{peer:?}"), create(peer, files));
    }
    let floor = median((0..5).map(|_| {
        standard::remove_files();
        files.directories().for_each(|directory| fs::create_dir(directory).unwrap());
        timed(|| files.contents().for_each(|(path, text)| standard::replace_durably(&path, &text)))
    }));
    compare("Create 1,000 files", ours, "one synced write after another", floor);

    let work = "Check the standard host";
    let ours = check(Tool::Hostconfig, Workload::STANDARD);
    for peer in PEERS {
        compare(work, ours, &format!("{peer:?}"), check(peer, Workload::STANDARD));
    }
    let (work, ours) = ("Check its files alone", check(Tool::Hostconfig, files));
    compare(work, ours, "CFEngine", check(Tool::CFEngine, files));
    let floor = median((0..21).map(|_| timed(|| assert!(files.has_its_files()))));
    compare(work, ours, "reading them", floor);

    let (few, many) = (peak_memory(files), Workload::files(10_000));
    compare("Check 10,000 files", check(Tool::Hostconfig, many), "1,000", ours);
    let many = peak_memory(many);
    let ratio = format!("{:.1}× as much", many / few);
    row("Peak memory of that", &format!("{many:.1} MiB"), &format!("1,000: {few:.1} MiB"), &ratio);
}

fn create(tool: Tool, workload: Workload) -> Duration {
    let mut command = tool.prepare(workload);
    median((0..if tool == Tool::Hostconfig { 9 } else { 3 }).map(|_| {
        standard::remove_files();
        let time = apply(&mut command);
        assert!(workload.has_its_files(), "{tool:?} did not create the files");
        time
    }))
}

/// A tool that did nothing would look fast, so it first has to mend one resource of each kind.
fn check(tool: Tool, workload: Workload) -> Duration {
    let mut command = tool.prepare(workload);
    sh(&format!("echo drift >{ROOT}/9/999; chmod 600 {ROOT}/0/0"));
    if !workload.files_alone {
        sh("dpkg --remove probe; systemctl disable --quiet --now bench-9");
    }
    apply(&mut command);
    assert!(workload.has_its_files(), "{tool:?} did not mend the files");
    sh("test -e /opt/probe; systemctl is-active bench-9; systemctl is-enabled bench-9");
    median((0..if tool == Tool::Hostconfig { 21 } else { 3 }).map(|_| apply(&mut command)))
}

fn apply(command: &mut Command) -> Duration {
    timed(|| {
        let output = command.stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    })
}

fn peak_memory(workload: Workload) -> f64 {
    let agent = Tool::Hostconfig.prepare(workload);
    let mut time = Command::new("busybox");
    apply(
        time.args(["time", "-f", "%M", "-o", "/run/peak"])
            .arg(agent.get_program())
            .args(agent.get_args()),
    );
    sh("cat /run/peak").parse::<f64>().unwrap() / 1024.0
}
