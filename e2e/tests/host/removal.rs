//! Retain, Revert, and configs that share a resource.

use hostconfig_e2e::{Host, consistently};

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(
    revert_removes_only_the_packages_that_we_installed,
    an_edited_conffile_is_live_again_when_its_package_comes_back,
);

fn revert_removes_only_the_packages_that_we_installed(host: &Host) {
    host.package(&["ours", "1.0-1", "--no-refresh"]);
    host.package(&["provider", "1.0-1", "--provides", "virtual", "--no-refresh"]);
    host.package(&["theirs", "1.0-1"]);
    host.install("theirs");
    host.package(&["theirs", "2.0-1"]);
    host.converge(&reverting("test", 
        "packages: [{name: ours, hold: true}, {name: virtual}, {name: theirs, version: 2.0-1, hold: true}]",
    ));
    host.converge(&reverting("test", ""));
    assert_eq!(["ours", "provider", "theirs"].map(|name| host.version(name)), ["", "", "2.0-1"]);
    host.unchanged(&config("packages: [{name: theirs, hold: false}]"));
}

#[test]
fn revert_keeps_a_package_that_others_have_come_to_need() {
    let host = Host::debian();
    host.package(&["ours", "1.0-1"]);
    host.package(&["theirs", "1.0-1", "--depends", "ours"]);
    host.converge(&reverting("test", "packages: [{name: ours}]"));
    host.install("theirs");
    let output = host.try_apply(&["--output", "json"], &reverting("test", ""));
    assert!(output.stdout.contains("theirs"), "{output}");
    assert_eq!([host.version("ours"), host.version("theirs")], ["1.0-1", "1.0-1"]);
}

#[test]
fn revert_puts_files_back_as_they_were() {
    let host = Host::debian();
    host.sh("mkdir /srv/t; cd /srv/t; printf 'old\\377' | tee edited deleted >chmodded; chown daemon edited; chmod 604 edited deleted; ln -s old link");
    let listing = || {
        host.sh(
            "cd /srv/t; find . -printf '%p %y %m %u %l\\n' | sort; cksum edited deleted chmodded",
        )
    };
    let before = listing();
    let manifest = reverting(
        "test",
        "
        files:
          - {path: /srv/t/edited, content: first, mode: '0600', owner: root}
          - {path: /srv/t/deleted, state: Absent}
          - {path: /srv/t/chmodded, mode: '0600'}
          - {path: /srv/t/link, type: Symlink, linkTarget: new}
          - {path: /srv/t/folder, type: Directory}
          - {path: /srv/t/folder/new, content: a}",
    );
    host.converge(&manifest);
    host.converge(&manifest.replace("first", "second"));
    let report = host.converge(&reverting("test", ""));
    assert_eq!(listing(), before);
    assert!(
        report.changes().iter().all(|change| change.contains(" revert: "))
            && report.retained().is_empty(),
        "{report}"
    );
}

#[test]
fn revert_leaves_a_file_changed_since_and_a_directory_in_use() {
    let host = Host::debian();
    host.write("/srv/a", "original");
    host.converge(&reverting(
        "test",
        "files: [{path: /srv/a, content: ours}, {path: /srv/in, type: Directory}]",
    ));
    host.sh("printf theirs | tee /srv/a /srv/in/theirs");
    let report = host.converge(&reverting("test", ""));
    assert_eq!([host.read("/srv/a"), host.read("/srv/in/theirs")], ["theirs"; 2]);
    assert_eq!(report.retained(), ["file:/srv/a", "file:/srv/in"], "{report}");
}

#[test]
fn revert_restores_units_runs_revert_and_fires_the_old_triggers() {
    let host = Host::debian();
    host.running("app", "ExecStartPre=-/bin/cp /srv/conf /run/seen");
    host.running("banned", "");
    host.unit_file("idle.service", &unit_text(""));
    host.write("/srv/conf", "original");
    host.converge(&reverting("test", 
        "
        files: [{path: /srv/conf, content: ours}]
        scripts: [{name: a, run: touch /srv/ran, revert: rm $FILE, env: [{name: FILE, value: /srv/ran}]}]
        services:
          - {name: app, state: Running, restartOn: [{file: /srv/conf}]}
          - {name: idle, state: Running, enabled: true}
          - {name: banned, state: Stopped}",
    ));
    host.converge(&reverting("test", ""));
    assert_eq!((host.read("/run/seen").as_str(), host.starts("app")), ("original", 3));
    assert_eq!(
        host.sh("echo $(systemctl is-active idle banned) $(systemctl is-enabled idle)"),
        "inactive active disabled"
    );
    assert!(!host.exists("/srv/ran"));
}

#[test]
fn reverting_a_drop_in_restarts_the_unit_that_stays() {
    let host = Host::debian();
    host.running("app", "");
    host.converge(&reverting("test", 
        r#"
        files: [{path: /etc/systemd/system/app.service.d/a.conf, content: "[Service]\nEnvironment=DROP=in"}]
        services: [{name: app, state: Running, restartOn: [{file: /etc/systemd/system/app.service.d/a.conf}]}]"#,
    ));
    host.converge(&reverting("test", "services: [{name: app, state: Running}]"));
    assert_eq!(host.starts("app"), 3);
    assert!(
        !host
            .read(&format!("/proc/{}/environ", host.unit_property("app", "MainPID")))
            .contains("DROP")
    );
}

#[test]
fn what_is_dropped_is_reverted_by_default_and_each_resource_may_differ() {
    let host = Host::debian();
    host.converge(&config("files: [{path: /srv/kept, content: a, removalPolicy: Retain}, {path: /srv/undone, content: a}]"));
    let report = host.converge(&config(""));
    assert_eq!(
        report.assert_changes(&["file:/srv/undone revert: remove"]).retained(),
        ["file:/srv/kept"]
    );
    assert!(host.exists("/srv/kept") && !host.exists("/srv/undone"));
}

#[test]
fn a_false_condition_reverts_but_a_config_that_is_not_given_does_not() {
    let host = Host::debian();
    let manifest = reverting("test", "files: [{path: /srv/a, content: a, when: 1 == 1}]");
    host.converge(&manifest);
    host.unchanged(&named("other", ""));
    assert!(host.exists("/srv/a"));
    host.converge(&manifest);
    host.converge(&manifest.replace("1 == 1", "1 == 2"));
    assert!(!host.exists("/srv/a"));
}

#[test]
fn a_resource_moves_between_configs_without_an_undo_and_goes_with_the_last_claim() {
    let host = Host::debian();
    host.write("/srv/a", "original");
    let claims = |name, claims| {
        let files = if claims { "files: [{path: /srv/a, content: ours}]" } else { "" };
        named(name, &format!("removalPolicy: Revert\n{files}"))
    };
    host.converge(&(claims("one", true) + &claims("two", false)));
    for (one, two) in [(false, true), (true, true), (true, false)] {
        host.unchanged(&(claims("one", one) + &claims("two", two)));
    }
    host.converge(&(claims("one", false) + &claims("two", false)));
    assert_eq!(host.read("/srv/a"), "original");
}

#[test]
fn of_two_configs_that_disagree_the_owner_keeps_the_file_and_stays_ready() {
    let host = Host::debian();
    let owner = named("owner", "files: [{path: /srv/a, content: owner}]");
    let late = named(
        "late",
        "files: [{path: \"/srv/{{ 'a' }}\", content: late}, {path: /srv/b, content: late}]",
    );
    host.converge(&owner);
    let inode = host.stat("/srv/a", "%i %z");
    let watch = host.watch(&format!("{late}{owner}"));
    let report = watch.until("only the later config is held up", |report| {
        report.config("late")["phase"] == "Conflict" && report.config("owner")["phase"] == "Ready"
    });
    report.assert_config("late", "Conflict", &["owner", "/srv/a"]);
    assert_eq!(report.config("owner")["resources"][0]["reason"], "Conflict", "{report}");
    consistently(QUIET, "the file never flaps", || host.stat("/srv/a", "%i %z") == inode);
    host.sh("rm /srv/a");
    hostconfig_e2e::eventually_eq("the owner repairs it", Ok("owner".to_owned()), || {
        host.try_read("/srv/a")
    });
    drop(watch);

    host.converge(&(late + &named("owner", "files: [{path: /srv/a, mode: '0600'}]")));
    assert_eq!([host.read("/srv/a"), host.stat("/srv/a", "%a")], ["late", "600"]);
}

#[test]
fn three_configs_restart_one_service_once() {
    let host = Host::debian();
    host.running("app", "");
    let manifest = [("a", "app"), ("b", "app.service"), ("c", "app")].map(|(name, unit)| {
        named(name, &format!(
            "files: [{{path: /srv/{name}, content: first-{name}}}]\nservices: [{{name: {unit}, state: Running, restartOn: [{{file: /srv/{name}}}]}}]"
        ))
    }).concat();
    host.converge(&manifest);
    assert_eq!(host.starts("app"), 2);
    host.converge(&manifest.replace("first-b", "second-b"));
    assert_eq!(host.starts("app"), 3);
}

fn an_edited_conffile_is_live_again_when_its_package_comes_back(host: &Host) {
    let conffiles = ["--conffile", "/etc/edited=default", "--conffile", "/etc/plain=default"];
    host.package(&[&["app", "1.0-1"][..], &conffiles].concat());
    host.write("/etc/plain.rpmsave", "from long ago");
    host.install("app");
    let contents = || [host.read("/etc/edited"), host.read("/etc/plain")];

    for (edit, back) in [("first", ""), ("second", "packages: [{name: app}]")] {
        host.write("/etc/edited", edit);
        host.converge(&reverting("test", "packages: [{name: app, state: Absent}]"));
        assert_eq!(host.version("app"), "");
        host.converge(&reverting("test", back));
        assert_eq!(contents(), [edit, "default"]);
    }
}

#[test]
fn a_kept_original_that_is_missing_or_damaged_is_named() {
    let host = Host::debian();
    host.write("/srv/a", "original");
    host.converge(&reverting("test", "files: [{path: /srv/a, content: ours}]"));
    let kept = host.sh("ls /var/lib/hostconfig/originals/*");
    for (harm, how) in [("rm", "is missing"), ("touch", "is damaged")] {
        host.sh(&format!("{harm} {kept}"));
        host.fail(&reverting("test", "")).assert_reason(
            "file:/srv/a",
            "StateDamaged",
            &[&kept, how, "Retain"],
        );
        assert_eq!(host.read("/srv/a"), "ours");
    }
    host.write(&kept, "original");
    host.converge(&reverting("test", ""));
    assert_eq!(host.read("/srv/a"), "original");
}

#[test]
fn the_text_output_says_what_revert_left_and_why() {
    let host = Host::debian();
    host.sh("truncate -s 257M /srv/large; echo a >/srv/edited");
    host.converge(&reverting(
        "test",
        "
        files: [{path: /srv/large, content: a}, {path: /srv/changed, content: a}]
        fileEdits: [{name: a, path: /srv/edited, line: {value: b}}]",
    ));
    host.sh("echo theirs >/srv/changed; truncate -s 5M /srv/edited");
    let said = host.apply(&reverting("test", ""));
    for (path, why) in [("large", "256 MiB"), ("changed", "changed it"), ("edited", "4 MiB")] {
        let words = [&format!(":/srv/{path}"), "not reverted", why];
        assert!(said.lines().any(|line| words.iter().all(|it| line.contains(it))), "{said}");
    }
}
