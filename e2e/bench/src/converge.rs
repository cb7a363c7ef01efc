//! Creating the standard host's files, and checking a host that is already right.

use std::{
    fs,
    process::{Command, Stdio},
    time::Duration,
};

use crate::{
    measure::{interleave, median, sh, timed},
    standard::{self, ROOT, SET_UP, Workload},
    table::{Target, compare, row},
    tools::Tool,
};

const STATE: &str = "/var/lib/hostconfig";

pub fn run() {
    // CFEngine's package modules, where its first contact with a policy server would put them.
    sh("mkdir -p /var/lib/cfengine3/modules/packages; cd /usr/share/cfengine3/masterfiles/modules/packages
        install vendored/apt_get.mustache /var/lib/cfengine3/modules/packages/apt_get
        ln -s /opt/salt/bin/python /var/lib/cfengine3/bin/cfengine-selected-python");
    sh(SET_UP);
    create_files(Workload::files(1000));
    check_standard_host();
    check_files(Workload::files(1000), Workload::files(10_000));
}

fn create_files(files: Workload) {
    let (work, by) = ("Create 1,000 files", |tool: Tool| move |_| create(tool, files));
    let [ours, theirs] = interleave(11, [&mut by(Tool::Hostconfig), &mut by(Tool::CFEngine)]);
    compare(work, &ours, "CFEngine", &theirs, Target::AsFast(4.0));

    let mut one_by_one = |_| {
        standard::remove_files();
        files.directories().for_each(|directory| fs::create_dir(directory).unwrap());
        timed(|| files.contents().for_each(|(path, text)| standard::replace_durably(&path, &text)))
    };
    let [ours, others @ ..] = interleave(
        3,
        [&mut by(Tool::Hostconfig), &mut by(Tool::Salt), &mut by(Tool::Puppet), &mut one_by_one],
    );
    for (other, theirs) in ["Salt", "Puppet", "one synced write after another"].iter().zip(others) {
        compare(work, &ours, other, &theirs, Target::None);
    }
}

/// mgmt takes minutes to start on this many files.
fn check_standard_host() {
    let peers = [Tool::Salt, Tool::CFEngine, Tool::Puppet];
    let [mut salt, mut cfengine, mut puppet] = peers.map(|it| checker(it, Workload::STANDARD));
    let mut agent = checker(Tool::Hostconfig, Workload::STANDARD);
    let mut ours = |round| median((0..9).map(|_| agent(round)));
    let [ours, others @ ..] = interleave(3, [&mut ours, &mut salt, &mut cfengine, &mut puppet]);
    for (peer, theirs) in peers.iter().zip(others) {
        let peer = format!("{peer:?}");
        compare("Check the standard host", &ours, &peer, &theirs, Target::AsFast(80.0));
    }
}

fn check_files(few: Workload, many: Workload) {
    let work = "Check its files alone";
    let mut cfengine = checker(Tool::CFEngine, few);
    let mut agent = checker(Tool::Hostconfig, few);
    let [ours, floor] =
        interleave(41, [&mut agent, &mut |_| timed(|| assert!(few.has_its_files()))]);
    compare(work, &ours, "reading them", &floor, Target::AsLong(2.5));
    let [ours, theirs] = interleave(5, [&mut agent, &mut cfengine]);
    compare(work, &ours, "CFEngine", &theirs, Target::None);

    // Each size has a state directory of its own.
    let swap =
        || sh(&format!("mv {STATE} {STATE}.x; mv {STATE}.y {STATE}; mv {STATE}.x {STATE}.y"));
    let small_peak = peak_memory(few);
    sh(&format!("cp -a {STATE} {STATE}.y"));
    let mut large = checker(Tool::Hostconfig, many);
    let large_peak = peak_memory(many);
    let mut small = |round| {
        swap();
        let time = agent(round);
        swap();
        time
    };
    let [large, small] = interleave(11, [&mut large, &mut small]);
    compare("Check 10,000 files", &large, "1,000", &small, Target::AsLong(12.0));
    row("Peak memory of that", &format!("{large_peak:.1} MiB; 1,000: {small_peak:.1} MiB"));
}

fn create(tool: Tool, workload: Workload) -> Duration {
    let mut command = tool.prepare(workload);
    standard::remove_files();
    let time = apply(&mut command);
    assert!(workload.has_its_files(), "{tool:?} did not create the files");
    time
}

/// A tool that did nothing would look fast, so it first has to mend one resource of each kind.
fn checker(tool: Tool, workload: Workload) -> impl FnMut(usize) -> Duration {
    let mut command = tool.prepare(workload);
    sh(&format!("echo drift >{ROOT}/9/999; chmod 600 {ROOT}/0/0"));
    if !workload.files_alone {
        sh("dpkg --remove probe; systemctl disable --quiet --now bench-9");
    }
    apply(&mut command);
    assert!(workload.has_its_files(), "{tool:?} did not mend the files");
    sh("test -e /opt/probe; systemctl is-active bench-9; systemctl is-enabled bench-9");
    move |_| apply(&mut command)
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
