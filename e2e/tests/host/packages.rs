//! Packages, against real apt and real dnf.

mod bookkeeping;

use hostconfig_e2e::{Host, eventually_eq};

use crate::{agent::*, fixtures::*};

on_apt_and_dnf!(
    packages_are_installed_and_removed,
    packages_that_are_ready_together_share_a_transaction,
    each_entry_decides_on_its_own_recommended_packages,
    another_transaction_is_a_named_wait,
    a_transaction_outlives_the_agent,
    removing_what_others_need_is_refused,
    an_install_that_would_remove_a_rival_is_refused,
    an_upgrade_keeps_an_edited_conffile,
    a_virtual_name_needs_exactly_one_provider,
    a_stale_index_is_refreshed_but_never_when_converged,
    a_pin_ignores_the_epoch_and_downgrades,
    holds_are_set_moved_and_released,
    someone_elses_hold_is_named,
    a_name_is_never_a_pattern_or_an_option,
    a_name_may_have_an_architecture,
    a_hold_on_a_dependency_is_named,
    a_bad_name_keeps_no_good_one_back,
    a_package_that_fails_to_install_is_never_ready,
    a_removed_package_comes_back_at_once,
);

fn packages(list: &str) -> String {
    config(&format!("packages: [{list}]"))
}

fn packages_are_installed_and_removed(host: &Host) {
    host.package(&["library", "1.0-1", "--no-refresh"]);
    host.package(&["app", "1.0-1", "--depends", "library", "--conffile", "/etc/app.conf=a"]);
    host.converge(&packages("{name: app}")).assert_changes(&["package:app install"]);
    assert_eq!([host.version("app"), host.version("library")], ["1.0-1", "1.0-1"]);

    let absent = packages("{name: app, state: Absent}, {name: unheard-of, state: Absent}");
    host.converge(&absent).assert_changes(&["package:app remove"]);
    assert_eq!([host.version("app"), host.version("library")], ["", "1.0-1"]);

    // dpkg still lists it, for its conffile.
    host.converge(&packages("{name: app}")).assert_changes(&["package:app install"]);
    assert_eq!(host.version("app"), "1.0-1");
    host.assert_no_jobs();
}

fn packages_that_are_ready_together_share_a_transaction(host: &Host) {
    let log_unit = "grep -o 'hostconfig-.*' /proc/self/cgroup | head -n 1 >>/run/units";
    host.package(&["one", "1.0-1", "--postinst", log_unit, "--no-refresh"]);
    host.package(&["two", "1.0-1", "--postinst", log_unit]);
    host.converge(&packages("{name: one}, {name: two}"))
        .assert_changes(&["package:one install", "package:two install"]);
    assert_eq!(
        (host.lines("/run/units"), host.sh("sort -u /run/units | wc -l").as_str()),
        (2, "1")
    );
}

fn each_entry_decides_on_its_own_recommended_packages(host: &Host) {
    host.package(&["unwanted", "1.0-1", "--no-refresh"]);
    host.package(&["wanted", "1.0-1", "--no-refresh"]);
    host.package(&["lean", "1.0-1", "--recommends", "unwanted", "--no-refresh"]);
    host.package(&["full", "1.0-1", "--recommends", "wanted"]);
    let manifest = packages("{name: full, recommends: true}, {name: lean, recommends: false}");
    host.converge(&manifest);
    let versions = ["full", "wanted", "lean", "unwanted"].map(|name| host.version(name));
    assert_eq!(versions, ["1.0-1", "1.0-1", "1.0-1", ""]);

    let other = named("theirs", "packages: [{name: lean, recommends: true}]");
    host.fail(&(manifest + &other)).assert_config("theirs", "Conflict", &["recommends"]);
}

fn another_transaction_is_a_named_wait(host: &Host) {
    host.package(&["theirs", "1.0-1", "--postinst", GATE, "--no-refresh"]);
    host.package(&["ours", "1.0-1"]);
    let manager = if host.is_rhel() { "dnf" } else { "apt-get" };
    host.sh(&format!("systemd-run --unit theirs --remain-after-exit {manager} install -y theirs"));
    host.wait_at_gate();

    let watch = host.watch(&packages("{name: ours}"));
    watch.reason("package:ours", "WaitingForPackageLock").assert_reason(
        "package:ours",
        "WaitingForPackageLock",
        &[manager, &host.unit_property("theirs", "MainPID")],
    );
    host.open_gate();
    watch.ready();
    assert_eq!([host.version("ours"), host.version("theirs")], ["1.0-1", "1.0-1"]);
    eventually_eq("their run ends well", "exited", || host.unit_property("theirs", "SubState"));
}

fn a_transaction_outlives_the_agent(host: &Host) {
    host.package(&["slow", "1.0-1", "--postinst", &format!("{GATE}; touch /run/finished")]);
    let manifest = config(
        "
        packages: [{name: slow}]
        scripts: [{name: after, run: 'test -e /run/finished; echo >>/run/after', runOn: [{package: slow}]}]",
    );
    let _watch = converge_across_a_kill(host, &manifest);
    assert_eq!(host.version("slow"), "1.0-1");
    assert_eq!((host.lines("/var/tmp/entered"), host.lines("/run/after")), (1, 1));
    host.assert_no_jobs();
}

fn removing_what_others_need_is_refused(host: &Host) {
    host.package(&["library", "1.0-1", "--no-refresh"]);
    host.package(&["dependent", "1.0-1", "--depends", "library"]);
    host.install("dependent");
    host.fail(&packages("{name: library, state: Absent}"))
        .assert_reason("package:library", "WouldRemovePackages", &["dependent"])
        .assert_changes(&[]);
    assert_eq!([host.version("library"), host.version("dependent")], ["1.0-1", "1.0-1"]);

    host.converge(&packages("{name: library, state: Absent}, {name: dependent, state: Absent}"));
    assert_eq!([host.version("library"), host.version("dependent")], ["", ""]);
}

fn an_install_that_would_remove_a_rival_is_refused(host: &Host) {
    host.package(&["rival", "1.0-1", "--no-refresh"]);
    host.package(&["app", "1.0-1", "--conflicts", "rival"]);
    host.install("rival");
    host.fail(&packages("{name: app}")).assert_reason(
        "package:app",
        "WouldRemovePackages",
        &["rival"],
    );
    assert_eq!([host.version("app"), host.version("rival")], ["", "1.0-1"]);

    host.converge(&packages("{name: app}, {name: rival, state: Absent}"));
    assert_eq!([host.version("app"), host.version("rival")], ["1.0-1", ""]);
}

fn an_upgrade_keeps_an_edited_conffile(host: &Host) {
    host.package(&["app", "1.0-1", "--conffile", "/etc/app.conf=one"]);
    host.install("app");
    host.write("/etc/app.conf", "edited");
    host.package(&["app", "2.0-1", "--conffile", "/etc/app.conf=two"]);
    host.unchanged(&packages("{name: app}"));

    host.converge(&packages("{name: app, version: 2.*}"));
    assert_eq!([host.version("app"), host.read("/etc/app.conf")], ["2.0-1", "edited"]);
}

fn a_virtual_name_needs_exactly_one_provider(host: &Host) {
    host.package(&["only", "1.0-1", "--provides", "single", "--no-refresh"]);
    host.package(&["left", "1.0-1", "--provides", "double", "--no-refresh"]);
    host.package(&["right", "1.0-1", "--provides", "double"]);
    host.converge(&packages("{name: single}")).assert_changes(&["package:single install"]);
    assert_eq!(host.version("only"), "1.0-1");

    host.fail(&packages("{name: double}")).assert_reason(
        "package:double",
        "AmbiguousPackage",
        &["left", "right"],
    );
    assert_eq!([host.version("left"), host.version("right")], ["", ""]);
}

fn a_stale_index_is_refreshed_but_never_when_converged(host: &Host) {
    host.package(&["app", "1.0-1", "--no-refresh"]);
    host.converge(&packages("{name: app}"));
    host.package(&["app", "2.0-1", "--no-refresh"]);
    host.converge(&packages("{name: app, version: 2.0-1}"));
    assert_eq!(host.version("app"), "2.0-1");

    host.package(&["later", "1.0-1", "--no-refresh"]);
    host.unchanged(&packages("{name: app}"));
    let known = if host.is_rhel() { "dnf --cacheonly info later" } else { "apt-cache show later" };
    host.try_sh(known).expect_failure();
}

fn a_pin_ignores_the_epoch_and_downgrades(host: &Host) {
    host.package(&["app", "1:1.0-1", "--no-refresh"]);
    host.package(&["app", "1:2.0-1", "--no-refresh"]);
    host.package(&["app", "1:2.10-1"]);
    let pinned = |version: &str| packages(&format!("{{name: app, version: '{version}'}}"));
    host.converge(&pinned("2.0-1")).assert_changes(&["package:app install 2.0-1"]);
    assert_eq!(host.version("app"), "1:2.0-1");
    host.unchanged(&pinned("1:2.0-1"));
    host.unchanged(&pinned("2.*"));

    host.converge(&pinned("1.0-1"));
    assert_eq!(host.version("app"), "1:1.0-1");
    host.converge(&pinned("2.*"));
    assert_eq!(host.version("app"), "1:2.10-1");
    host.fail(&pinned("3.0-1")).assert_reason("package:app", "VersionNotFound", &["2.10-1"]);
}

fn is_held(host: &Host, package: &str) -> bool {
    let on_rhel = "dnf -q versionlock list | sed 's/^Package name: //'";
    let list = if host.is_rhel() { on_rhel } else { "apt-mark showhold" };
    host.sh(list).lines().any(|line| line.starts_with(package))
}

fn holds_are_set_moved_and_released(host: &Host) {
    host.package(&["app", "1.0-1", "--no-refresh"]);
    host.package(&["app", "2.0-1"]);
    host.converge(&packages("{name: app, version: 1.0-1, hold: true}"))
        .assert_changes(&["package:app install 1.0-1, hold"]);
    host.sh(if host.is_rhel() { "dnf upgrade -y" } else { "apt-get upgrade -y" });
    assert_eq!(host.version("app"), "1.0-1");

    host.converge(&packages("{name: app, version: 2.0-1, hold: true}"));
    assert!(host.version("app") == "2.0-1" && is_held(host, "app"));
    host.converge(&packages("{name: app, hold: false}")).assert_changes(&["package:app unhold"]);
    assert!(!is_held(host, "app"));
}

fn someone_elses_hold_is_named(host: &Host) {
    host.package(&["app", "1.0-1"]);
    host.install("app");
    host.package(&["app", "2.0-1"]);
    host.sh(if host.is_rhel() { "dnf versionlock add app-1.0-1" } else { "apt-mark hold app" });
    for entry in ["{name: app, version: 2.0-1}", "{name: app, state: Absent}"] {
        host.fail(&packages(entry)).assert_reason("package:app", "PackageHeld", &["hold"]);
    }
    assert!(host.version("app") == "1.0-1" && is_held(host, "app"));
}

fn a_name_is_never_a_pattern_or_an_option(host: &Host) {
    host.package(&["kept", "1.0-1", "--no-refresh"]);
    host.package(&["c++", "1.0-1", "--no-refresh"]);
    host.package(&["abc", "1.0-1"]);
    host.install("kept");
    // apt would read these as a regular expression, "install abc" and "remove kept"; dnf, as abc.
    let missing = ["a.c", "abc+", "kept-", "abc-1.0"];
    let list: String = missing.iter().map(|name| format!("{{name: {name}}}, ")).collect();
    let report = host.fail(&packages(&format!("{list}{{name: c++}}")));
    for name in missing {
        report.assert_reason(&format!("package:{name}"), "PackageNotFound", &[]);
    }
    host.unchanged(&packages(
        "{name: k.pt, state: Absent}, {name: kept-1.0, state: Absent}, {name: c++}",
    ));
    assert_eq!(["abc", "kept", "c++"].map(|name| host.version(name)), ["", "1.0-1", "1.0-1"]);

    let refusal = host.try_apply(&[], &packages("{name: --help}")).expect_failure();
    assert!(refusal.contains("spec.packages[0].name"), "{refusal}");
}

fn a_name_may_have_an_architecture(host: &Host) {
    host.package(&["app", "1.0-1"]);
    let name = if host.is_rhel() { "app.noarch" } else { "app:all" };
    host.converge(&packages(&format!("{{name: '{name}', version: 1.0-1, hold: true}}")));
    assert!(host.version("app") == "1.0-1" && is_held(host, "app"));
    host.converge(&packages(&format!("{{name: '{name}', state: Absent, hold: false}}")));
    assert!(host.version("app").is_empty() && !is_held(host, "app"));
}

fn a_hold_on_a_dependency_is_named(host: &Host) {
    host.package(&["library", "1.0-1"]);
    host.install("library");
    host.sh(if host.is_rhel() { "dnf versionlock add library" } else { "apt-mark hold library" });
    host.package(&["library", "2.0-1", "--no-refresh"]);
    let newer = if host.is_rhel() { "library >= 2" } else { "library (>= 2)" };
    host.package(&["app", "1.0-1", "--depends", newer]);
    host.fail(&packages("{name: app}")).assert_reason("package:app", "PackageHeld", &["library"]);
    assert_eq!([host.version("app"), host.version("library")], ["", "1.0-1"]);
}

fn a_bad_name_keeps_no_good_one_back(host: &Host) {
    host.package(&["needy", "1.0-1", "--depends", "nowhere", "--no-refresh"]);
    host.package(&["good", "1.0-1"]);
    host.fail(&packages("{name: mistyped}, {name: needy}, {name: good}"))
        .assert_reason("package:mistyped", "PackageNotFound", &["mistyped"])
        .assert_reason("package:needy", "PackageFailed", &["nowhere"])
        .assert_changes(&["package:good install"]);
    assert_eq!(host.version("good"), "1.0-1");
}

fn a_package_that_fails_to_install_is_never_ready(host: &Host) {
    host.package(&[
        "broken",
        "1.0-1",
        "--preinst",
        "test -e /run/fixed || { echo no licence; exit 1; }",
        "--no-refresh",
    ]);
    host.package(&["good", "1.0-1"]);
    let manifest = packages("{name: broken}, {name: good}");
    host.fail(&manifest).assert_reason("package:broken", "PackageFailed", &["no licence"]);
    assert_eq!([host.version("broken"), host.version("good")], ["", "1.0-1"]);

    host.write("/run/fixed", "");
    host.converge(&manifest).assert_changes(&["package:broken install"]);
}

fn a_removed_package_comes_back_at_once(host: &Host) {
    host.package(&["app", "1.0-1"]);
    let watch = host.watch(&packages("{name: app}"));
    watch.ready();
    host.sh(if host.is_rhel() { "rpm --erase app" } else { "dpkg --remove app" });
    assert_eq!(watch.repaired(1).repairs(), ["package:app install"]);
    assert_eq!(host.version("app"), "1.0-1");

    // Reading rpm's database touches its files, which must not make the agent read it again.
    host.assert_no_jobs();
    let trace =
        format!("timeout 3 strace -f -qq -e trace=execve -e signal=none -p {} 2>&1", watch.pid);
    let traced = host.try_sh(&trace);
    assert!(traced.code == Some(124) && traced.stdout.matches("execve(").count() <= 1, "{traced}");
}
