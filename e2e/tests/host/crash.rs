//! SIGKILL and power cuts at seeded points of a config with packages, files, scripts and services.
//!
//! Each round moves the host to a new generation. strace kills the agent on entering one of the
//! system calls that change something, and then each run that takes over, until one gets through.
//! `POWER_CUTS` sets how many of those there are, and `SEED` where they fall.

use std::collections::{BTreeSet, HashMap};

use hostconfig_e2e::{Host, setting};

use crate::{agent::*, fixtures::*};

const KILLS: usize = 200;
const KILLS_A_ROUND: usize = 10;
/// `sendmsg` is a call to systemd. A `?` lets an architecture lack the call.
const CALLS: &str = "write,fsync,fdatasync,syncfs,?rename,renameat,renameat2,linkat,?unlink,unlinkat,\
    ?mkdir,mkdirat,?rmdir,fchmod,fchown,ftruncate,sendmsg";

fn content(generation: usize) -> String {
    format!("{generation} ").repeat(3000)
}

fn manifest(generation: usize) -> String {
    let spec = "
        packages: [{name: app, version: VERSION}]
        files:
          - {path: /srv/app/conf, content: 'CONTENT', mode: '0640', owner: daemon}
          - {path: /srv/app/checked, content: 'CONTENT', validate: test -s $1}
          - {path: /srv/app/only-GENERATION, content: 'CONTENT', removalPolicy: Revert}
        scripts:
          - {name: once, run: echo GENERATION >>/srv/runs; sync /srv/runs}
          - name: notified
            run: cp /srv/app/checked /srv/notified; sync /srv/notified
            runOn: [{file: /srv/app/checked}]
        services:
          - {name: app, state: Running, enabled: true, restartOn: [{file: /srv/app/conf}]}
          - {name: packaged, state: Running, enabled: true, restartOn: [{package: app}]}";
    config(
        &spec
            .replace("VERSION", version(generation))
            .replace("CONTENT", &content(generation))
            .replace("GENERATION", &generation.to_string()),
    )
}

fn version(generation: usize) -> &'static str {
    ["1.0-1", "2.0-1"][generation % 2]
}

/// The Nth time that a thread makes a system call.
pub type Point = (String, usize);

/// What to put before a command, which is then traced to /run/trace.
pub fn strace(kill: Option<&Point>) -> String {
    let inject = kill.map(|(call, nth)| format!("-e inject={call}:signal=KILL:when={nth}"));
    format!(
        "strace -f -b execve -qq -s 0 -o /run/trace -e trace={CALLS} {}",
        inject.unwrap_or_default()
    )
}

pub fn points_of(trace: &str) -> Vec<Point> {
    let mut counts = HashMap::new();
    let points = trace.lines().filter_map(|line| {
        let (thread, rest) = line.split_once(' ')?;
        let call = rest.trim_start().split_once('(').filter(|(call, _)| !call.contains(' '))?.0;
        let nth = counts.entry((thread, call)).and_modify(|nth| *nth += 1).or_insert(1);
        Some((call.to_owned(), *nth))
    });
    points.collect()
}

/// Applies under strace, and says whether it was killed.
fn traced(host: &Host, generation: usize, kill: Option<&Point>) -> bool {
    let script = format!(
        "cat >/run/manifest.yaml; {} hostconfig-agent apply /run/manifest.yaml || exit",
        strace(kill)
    );
    let output = host.try_exec(&["sh", "-ec", &script], manifest(generation).as_bytes());
    assert!(matches!(output.code, Some(0 | 137)), "at {kill:?}: {output}");
    !output.success()
}

/// Brings a new host to generation 1, and gives the points that the agent passed on the way.
fn rehearse(host: &Host) -> Vec<Point> {
    for version in [version(0), version(1)] {
        host.package(&["app", version, "--file", &format!("/opt/version={version}")]);
    }
    for (unit, read) in [("app.service", "/srv/app/conf"), ("packaged.service", "/opt/version")] {
        host.unit_file(unit, &unit_text(&format!("ExecStartPre=/bin/cp {read} /run/%N.seen")));
    }
    host.converge(&manifest(0));
    traced(host, 1, None);
    assert_converged(host, 1, &manifest(1), "with no kill");

    let points = points_of(&host.read("/run/trace")).into_iter();
    // Most of these two are polls of a settling unit, whose number differs from run to run.
    points.filter(|(call, nth)| *nth <= 25 || !["write", "sendmsg"].contains(&&**call)).collect()
}

/// Checks what must hold at every moment, and says how far the round has come.
#[track_caller]
fn assert_whole(host: &Host, generation: usize, story: &str) -> Vec<bool> {
    let seen = host.sh("cd /srv/app; stat -c '%a %U' conf; for file in $(ls -A) /run/app.seen /srv/notified; do echo \"$file=$(cat $file)\"; done");
    let (old, new) = (content(generation - 1), content(generation));
    let (metadata, files) = seen.split_once('\n').expect("several lines");
    assert_eq!(metadata, "640 daemon", "{story}");
    let mut progress = Vec::new();
    for (name, text) in files.lines().filter_map(|line| line.split_once('=')) {
        // The copies elsewhere are made by cp, which is not atomic.
        assert!(name.starts_with('/') || text == old || text == new, "{name} is partial {story}");
        progress.push(text == new);
    }
    let runs = host.read("/srv/runs");
    assert_eq!(
        runs.lines().collect::<BTreeSet<_>>().len(),
        runs.lines().count(),
        "a script ran twice {story}"
    );
    progress
        .extend([runs.lines().count() > generation, host.version("app") == version(generation)]);
    progress
}

#[track_caller]
fn assert_converged(host: &Host, generation: usize, manifest: &str, story: &str) {
    let progress = assert_whole(host, generation, story);
    assert!(progress.iter().all(|done| *done), "work was lost {story}: {progress:?}");
    assert_eq!(host.sh("ls -A /srv/app"), format!("checked\nconf\nonly-{generation}"), "{story}");
    assert_eq!(host.read("/run/packaged.seen"), version(generation), "a restart was lost {story}");
    host.unchanged(manifest);
    host.assert_no_jobs();
}

#[test]
fn killed_at_any_point_it_converges_with_nothing_partial_lost_or_repeated() {
    let host = Host::debian();
    let points = rehearse(&host);
    let early: Vec<Point> = points.iter().filter(|(_, nth)| *nth <= 8).cloned().collect();

    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let (mut kills, mut stages) = (Vec::new(), BTreeSet::new());
    for generation in 2..100 {
        let mut story = format!("in generation {generation} after kills at");
        let mut finished = false;
        for earlier_kills in 0..KILLS_A_ROUND {
            // A round's first kill may come anywhere. Later ones come early, as less work is left.
            let from = if earlier_kills == 0 { &points } else { &early };
            let point = &from[random.usize(..from.len())];
            finished = !traced(&host, generation, Some(point));
            if finished {
                break;
            }
            story += &format!(" {point:?}");
            kills.push(point);
            stages.insert(assert_whole(&host, generation, &story));
        }
        if !finished {
            let output = host.try_apply(&[], &manifest(generation));
            assert!(output.success(), "{story}: {output}");
        }
        assert_converged(&host, generation, &manifest(generation), &story);
        println!("converged {story}");
        if kills.len() >= KILLS {
            break;
        }
    }
    let distinct = kills.iter().collect::<BTreeSet<_>>().len();
    println!(
        "{} kills at {distinct} of {} calls, in {} states",
        kills.len(),
        points.len(),
        stages.len()
    );
    assert!(kills.len() >= KILLS && stages.len() >= 6, "too few kills, or too alike");
}

#[test]
fn a_power_cut_during_an_apply_leaves_nothing_partial_lost_or_repeated() {
    let host = Host::vm();
    // The lab's dpkg is told not to sync.
    host.sh("sed -i /force-unsafe-io/d /etc/dpkg/dpkg.cfg.d/*");
    let mut points = rehearse(&host);
    // Those clear away a job's files, which are in memory.
    points.retain(|(call, _)| call != "unlinkat");
    let mut random = fastrand::Rng::with_seed(setting("SEED", 1));
    let (mut cuts, mut stages) = (0, BTreeSet::new());
    for generation in 2.. {
        host.sh("sync");
        let point = &points[random.usize(..points.len())];
        let story = format!("in generation {generation} after a cut at {point:?}");
        if traced(&host, generation, Some(point)) {
            host.power_off();
            host.power_on();
            cuts += 1;
            stages.insert(assert_whole(&host, generation, &story));
        }
        let mut manifest = manifest(generation);
        let output = host.try_apply(&[], &manifest);
        if output.stdout.contains(": Interrupted:") {
            // The agent can't know how far a script got, so its user makes it safe and retries.
            if output.stdout.contains("script:once: Interrupted") {
                let careful = format!("run: grep -qx {generation} /srv/runs || echo");
                manifest = manifest.replace("run: echo", &careful);
            }
            manifest = retried(&manifest, &generation.to_string());
            host.apply(&manifest);
        } else {
            assert!(output.success(), "{story}: {output}");
        }
        assert_converged(&host, generation, &manifest, &story);
        println!("converged {story}; {cuts} cuts, in {} states", stages.len());
        if cuts >= setting("POWER_CUTS", 1) {
            break;
        }
    }
}
