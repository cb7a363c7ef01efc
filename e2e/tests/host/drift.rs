//! Repair under `--watch`. Unless a test sets the interval, only events can cause these.

use hostconfig_e2e::{Host, consistently, eventually, eventually_eq};

use crate::{agent::*, fixtures::*};

#[test]
fn each_kind_of_file_drift_is_repaired_once() {
    let host = Host::debian();
    let cases = [
        ("echo theirs >a", "update content"),
        ("printf OURS >a", "update content"),
        ("chmod 666 a", "update mode"),
        ("chown daemon a", "update owner"),
        ("rm a", "create"),
        ("mv a b", "create"),
        ("install -m 640 /dev/null b; mv b a", "update content"),
        ("rm -r ../in", "create"),
        ("mv $PWD /srv/moved", "create"),
        ("mv $(dirname $PWD) /srv/moved-higher", "create"),
    ];
    let list: String = (0..cases.len())
        .map(|n| format!("{{path: /srv/{n}/in/a, content: ours, mode: '0640', owner: root}},"))
        .collect();
    let watch = host.watch(&config(&format!("files: [{list}]")));
    watch.ready();
    for (n, (damage, action)) in cases.iter().enumerate() {
        // Stopped meanwhile, so that the agent sees the damage whole.
        host.sh(&format!("kill -STOP {0}; cd /srv/{n}/in; {damage}; kill -CONT {0}", watch.pid));
        let report = watch.repaired(n as u64 + 1);
        let path = format!("/srv/{n}/in/a");
        assert_eq!(report.repairs().last(), Some(&format!("file:{path} {action}")), "{report}");
        assert_eq!([host.read(&path), host.stat(&path, "%a %U")], ["ours", "640 root"]);
    }
    let reports = watch.reports().len();
    consistently(QUIET, "its own writes cause no more", || watch.reports().len() == reports);
    assert_eq!(watch.ready().repair_count(), cases.len() as u64);
}

#[test]
fn a_repair_fires_triggers() {
    let host = Host::debian();
    host.running("app", RELOADS);
    let watch = host.watch(&config(
        "
        files: [{path: /srv/a, content: ours}]
        services: [{name: app, state: Running, reloadOn: [{file: /srv/a}]}]",
    ));
    watch.ready();
    host.sh("rm /srv/a");
    eventually_eq("a second reload", 2, || host.lines("/run/app.reloads"));
    assert_eq!(watch.repaired(1).repairs()[0], "file:/srv/a create");
}

#[test]
fn a_unit_that_is_stopped_killed_disabled_or_started_is_put_back() {
    let host = Host::debian();
    host.running("app", "");
    host.running("banned", "");
    let watch = host.watch(&config(
        "services: [{name: app, state: Running, enabled: true}, {name: banned, state: Stopped}]",
    ));
    watch.ready();
    for (damage, count) in
        ["stop app", "kill --signal KILL app", "disable app", "start banned"].iter().zip(1..)
    {
        host.sh(&format!("systemctl {damage}"));
        watch.repaired(count);
        assert_eq!(
            host.sh("echo $(systemctl is-active app banned) $(systemctl is-enabled app)"),
            "active inactive enabled"
        );
    }
    assert_eq!(
        watch.ready().repairs(),
        ["service:app start", "service:app start", "service:app enable", "service:banned stop"]
    );
}

#[test]
fn a_slow_stop_or_restart_by_hand_is_no_failure() {
    let host = Host::debian();
    host.running("app", "ExecStop=/bin/sleep 1");
    let watch = host.watch(&config("services: [{name: app, state: Running}]"));
    watch.ready();

    host.sh("systemctl stop app");
    assert_eq!(watch.repaired(1).repairs(), ["service:app start"]);
    host.sh("systemctl restart --no-block app");
    watch.reason("service:app", "Settling");
    let report = watch.ready();

    assert_eq!(host.starts("app"), 3);
    assert_eq!(report.changes(), ["service:app start"]);
    assert!(!report.log.contains("UnitFailed"), "{report}");
}

#[test]
fn an_overflowing_event_queue_loses_nothing() {
    let host = Host::debian();
    let watch = host.watch(&config(
        "files: [{path: /srv/noisy/a, content: ours}, {path: /srv/quiet/a, content: ours}]",
    ));
    watch.ready();
    host.sh(&format!(
        "kill -STOP {0}; cd /srv/noisy
         seq $(($(cat /proc/sys/fs/inotify/max_queued_events) + 100)) | xargs touch
         rm -r /srv/quiet; kill -CONT {0}",
        watch.pid
    ));
    watch.repaired(1);
    // The lost events included the end of that directory's watch.
    host.sh("rm /srv/quiet/a");
    watch.repaired(2);
    assert_eq!(host.read("/srv/quiet/a"), "ours");
}

#[test]
fn descriptors_and_watches_stay_flat_over_500_repairs() {
    let host = Host::debian();
    let list: String =
        (0..125).map(|n| format!("{{path: /srv/all/{n}/a, content: ours}},")).collect();
    let watch = host.watch(&config(&format!("files: [{list}]")));
    let pid = &watch.pid;
    let held = || {
        host.sh(&format!(
            "ls /proc/{pid}/fd | wc -l; cat /proc/{pid}/fdinfo/* 2>&1 | grep -c ^inotify"
        ))
    };
    watch.ready();
    let before = held();
    for round in 1..=4 {
        host.sh(&format!("mv /srv/all /srv/old-{round}"));
        watch.repaired(round * 125);
    }
    eventually_eq("as many as before", before, held);
}

#[test]
fn a_fight_with_another_tool_is_reported_and_backs_off() {
    let host = Host::debian();
    let watch = host
        .watch(&config("files: [{path: /srv/a, content: ours}, {path: /srv/b, content: ours}]"));
    watch.ready();
    host.sh("systemd-run --unit rival sh -c 'while sleep 0.02; do if rm /srv/a; then echo >>/run/rounds; fi; done'");
    watch.reason("file:/srv/a", "Contested");
    consistently(QUIET, "repairs slow down", || host.lines("/run/rounds") < 12);

    host.sh("rm /srv/b; systemctl stop rival");
    eventually("both are repaired in the end", || host.exists("/srv/a") && host.exists("/srv/b"));
}

#[test]
fn the_pause_file_stops_repair_until_it_is_removed() {
    let host = Host::debian();
    let manifest = config("files: [{path: /srv/a, content: ours}]");
    let watch = host.watch(&manifest);
    watch.ready();
    host.write("/etc/hostconfig/paused", "");
    watch.until("it is paused", |report| report.config("test")["phase"] == "Paused").assert_config(
        "test",
        "Paused",
        &["/etc/hostconfig/paused"],
    );
    host.write("/srv/a", "by hand");
    consistently(QUIET, "the edit stays", || host.read("/srv/a") == "by hand");
    host.sh("rm /etc/hostconfig/paused");
    eventually_eq("the repair", "ours", || host.read("/srv/a"));
    drop(watch);

    host.write("/etc/hostconfig/paused", "");
    host.fail(&manifest.replace("ours", "new"))
        .assert_config("test", "Paused", &[])
        .assert_changes(&[]);
    assert_eq!(host.read("/srv/a"), "ours");
}

#[test]
fn the_interval_catches_what_no_event_shows() {
    let host = Host::debian();
    let watch = host.watch(&config(
        "interval: 1s\nscripts: [{name: a, check: test -e /srv/a, run: touch /srv/a}]",
    ));
    watch.ready();
    host.sh("rm /srv/a");
    assert_eq!(watch.repaired(1).repairs(), ["script:a run"]);
    assert!(host.exists("/srv/a"));
}

#[test]
fn a_background_script_or_a_failing_health_check_holds_up_no_repair() {
    let host = Host::debian();
    let watch = host.watch(&config(&format!(
        "
        files: [{{path: /srv/a, content: ours}}]
        scripts: [{{name: a, background: true, run: '{GATE}'}}]
        healthChecks: [{{name: slow, timeout: 10m, run: '{GATE}'}}]"
    )));
    eventually_eq("both are at the gate", 2, || host.lines("/var/tmp/entered"));
    host.sh("rm /srv/a");
    eventually("the file is back", || host.exists("/srv/a"));
    host.open_gate();
    watch.ready();
}

#[test]
fn checking_a_converged_standard_host_starts_no_process() {
    let host = Host::debian();
    let installed = host.sh("dpkg-query --show --showformat '${Package}\\n' | head -n 20");
    let installed: Vec<&str> = installed.lines().collect();
    host.sh(&format!("apt-mark manual {}", installed.join(" ")));
    let content = "x".repeat(1024);
    let mut manifest = String::new();
    for (n, pair) in installed.chunks(2).enumerate() {
        host.write(&format!("/etc/systemd/system/app{n}.service"), unit_text(""));
        let file =
            |m| format!("{{path: /srv/{n}/{m}, content: {content}, mode: '0640', owner: daemon}},");
        let files: String = (0..100).map(file).collect();
        manifest += &named(
            &format!("c{n}"),
            &format!(
                "packages: [{{name: {}}}, {{name: {}}}]\nfiles: [{files}]\nservices: [{{name: app{n}, state: Running, enabled: true}}]",
                pair[0], pair[1]
            ),
        );
    }
    assert_eq!(host.run(&[], &manifest, 0).changes().len(), 1010);

    let traced = host.try_sh(
        "strace -f -s 200 -o /run/trace hostconfig-agent apply --output json /run/manifest.yaml",
    );
    assert!(Report::of(&traced).assert_changes(&[]).is_ready());
    let trace = host.read("/run/trace");
    let starts = ["execve(", "fork(", "StartTransientUnit", "fsync(", "fdatasync(", "syncfs("];
    let found: Vec<&str> =
        trace.lines().filter(|line| starts.iter().any(|call| line.contains(call))).collect();
    assert!(found.len() == 1 && found[0].contains("hostconfig-agent"), "{found:#?}");
}
