//! What only apt and dpkg can get into.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

#[test]
fn a_held_lists_lock_is_a_named_wait() {
    let host = Host::debian();
    host.package(&["app", "1.0-1", "--no-refresh"]);
    host.write(
        "/run/hold.pl",
        format!(
            "use Fcntl; open F, '>', '/var/lib/apt/lists/lock';
         fcntl F, F_SETLK, my $lock = pack('s x30', F_WRLCK) or die; system '{GATE}';"
        ),
    );
    host.sh("systemd-run --unit holder perl /run/hold.pl");
    host.wait_at_gate();
    let inode = host.stat("/var/lib/apt/lists/lock", "%i");

    let watch = host.watch(&config("packages: [{name: app}]"));
    watch.reason("package:app", "WaitingForPackageLock").assert_reason(
        "package:app",
        "WaitingForPackageLock",
        &["perl"],
    );
    assert!(host.is_active("holder"));
    host.open_gate();
    watch.ready();
    assert_eq!(
        [host.version("app"), host.stat("/var/lib/apt/lists/lock", "%i")],
        ["1.0-1", &inode]
    );
}

#[test]
fn our_own_transaction_is_finished_after_a_power_cut() {
    for script in ["--preinst", "--postinst"] {
        let host = Host::debian();
        host.package(&["slow", "1.0-1", script, GATE]);
        let manifest = config("packages: [{name: slow}]");
        let watch = host.watch(&manifest);
        host.wait_at_gate();
        host.power_off();
        drop(watch);
        host.power_on();
        host.open_gate();
        assert_eq!(host.version("slow"), "");

        host.converge(&manifest);
        assert_eq!([host.version("slow"), host.sh("dpkg --audit")], ["1.0-1", ""]);
    }
}

#[test]
fn someone_elses_interrupted_work_is_named_and_left() {
    let host = Host::debian();
    host.package(&["theirs", "1.0-1", "--postinst", "test -e /run/calm || kill -9 $PPID"]);
    host.package(&["ours", "1.0-1"]);
    host.try_sh("apt-get install -y theirs").expect_failure();
    host.write("/run/calm", "");

    let manifest = config("packages: [{name: ours}]");
    host.fail(&manifest).assert_reason(
        "package:ours",
        "PackageDatabaseBroken",
        &["theirs", "dpkg --configure"],
    );
    // Half-configured is neither Present nor Absent.
    for entry in ["{name: theirs}", "{name: theirs, state: Absent}"] {
        let output = host.try_apply(&["--audit"], &config(&format!("packages: [{entry}]")));
        assert_eq!(output.code, Some(2), "{output}");
    }
    assert_eq!([host.version("theirs"), host.version("ours")], ["", ""]);

    host.sh("dpkg --configure -a");
    host.converge(&manifest).assert_changes(&["package:ours install"]);
}

#[test]
fn a_failing_postinst_is_retried_and_blocks_no_other_package() {
    let host = Host::debian();
    host.package(&[
        "broken",
        "1.0-1",
        "--postinst",
        "test -e /run/fixed || { echo no licence; exit 1; }",
    ]);
    host.package(&["good", "1.0-1"]);
    host.fail(&config("packages: [{name: broken}]")).assert_reason(
        "package:broken",
        "PackageFailed",
        &["no licence"],
    );
    let both = config("packages: [{name: broken}, {name: good}]");
    host.fail(&both).assert_changes(&["package:good install"]);

    host.write("/run/fixed", "");
    host.converge(&both);
    assert_eq!([host.version("broken"), host.version("good")], ["1.0-1", "1.0-1"]);
}

#[test]
fn an_empty_index_or_one_that_lists_a_vanished_file_is_refreshed() {
    let host = Host::debian();
    host.package(&["one", "1.0-1"]);
    host.sh("find /var/lib/apt/lists -type f,l -delete");
    host.converge(&config("packages: [{name: one}]"));

    host.package(&["two", "1.0-1"]);
    host.sh("rm /srv/lab/own/two_*");
    host.package(&["two", "1.0-2", "--no-refresh"]);
    host.converge(&config("packages: [{name: one}, {name: two}]"));
    assert_eq!([host.version("one"), host.version("two")], ["1.0-1", "1.0-2"]);
}

#[test]
fn needrestart_restarts_nothing() {
    let host = Host::debian();
    host.install("needrestart");
    host.write("/etc/needrestart/conf.d/auto.conf", "$nrconf{restart} = 'a';\n");
    host.sh("cp /bin/sleep /usr/bin/outdated");
    host.running("bystander", "ExecStart=\nExecStart=/usr/bin/outdated infinity");
    host.sh("rm /usr/bin/outdated; cp /bin/sleep /usr/bin/outdated");
    host.package(&["ours", "1.0-1", "--no-refresh"]);
    host.package(&["theirs", "1.0-1"]);

    host.converge(&config("packages: [{name: ours}]"));
    assert_eq!(host.starts("bystander"), 1);
    // The trap was set: plain apt springs it.
    host.install("theirs");
    assert_eq!(host.starts("bystander"), 2);
}

#[test]
fn a_source_file_comes_before_packages_and_refreshes_the_index() {
    let host = Host::debian();
    host.package(&["app", "1.0-1"]);
    host.sh("cp -r /srv/lab/own /srv/lab/old");
    host.package(&["app", "2.0-1", "--no-refresh"]);
    host.sh("sed -i s,/own,/old, /etc/apt/sources.list; apt-get update");
    let manifest = config(
        r#"
        packages: [{name: app}]
        files:
          - path: /etc/apt/sources.list.d/own.list
            content: "deb [trusted=yes] copy:/srv/lab/own ./\n""#,
    );
    host.converge(&manifest)
        .assert_changes(&["file:/etc/apt/sources.list.d/own.list create", "package:app install"]);
    assert_eq!(host.version("app"), "2.0-1");
}

#[test]
fn repair_pauses_while_a_transaction_runs() {
    let host = Host::debian();
    let postinst = format!("echo theirs >/etc/app.conf; {GATE}");
    host.package(&["theirs", "1.0-1", "--postinst", &postinst]);
    let watch = host.watch(&config("files: [{path: /etc/app.conf, content: ours}]"));
    watch.ready();
    host.sh("systemd-run apt-get install -y theirs");
    host.wait_at_gate();
    hostconfig_e2e::consistently(QUIET, "the file is left", || {
        host.read("/etc/app.conf") == "theirs\n"
    });

    host.open_gate();
    watch.repaired(1);
    assert_eq!(host.read("/etc/app.conf"), "ours");
}
