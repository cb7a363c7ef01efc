//! The lab's own hosts.

use std::{fs, process::Command};

use hostconfig_e2e::{Host, eventually, lab, repo_path};

#[test]
fn hosts_boot_cleanly_and_share_nothing() {
    let (one, other) = (Host::debian(), Host::debian());
    assert_eq!(one.sh("systemctl is-system-running"), "running");
    assert_eq!(one.sh("ls /sys/class/net"), "lo");
    assert_eq!(one.unit_property("containerd", "ActiveState"), "inactive");
    assert_ne!(one.read("/etc/machine-id"), other.read("/etc/machine-id"));

    one.write("/etc/lab/binary", [0, 255, 10]);
    assert_eq!(one.read_bytes("/etc/lab/binary"), [0, 255, 10]);
    assert!(!other.exists("/etc/lab"));
    assert_eq!(one.try_sh("exit 42").code, Some(42));
}

#[test]
fn a_reboot_keeps_the_disk_and_nothing_else() {
    let host = Host::debian();
    let (boot_id, machine_id) = (host.boot_id(), host.read("/etc/machine-id"));
    host.sh("touch /etc/kept /run/lost; sysctl net.ipv4.ip_default_ttl=77");

    host.sh("systemd-run systemctl reboot");
    host.wait_rebooted(&boot_id);

    assert!(host.exists("/etc/kept"));
    assert!(!host.exists("/run/lost"));
    assert_eq!(host.sh("sysctl -n net.ipv4.ip_default_ttl"), "64");
    assert_eq!(host.read("/etc/machine-id"), machine_id);
}

#[test]
fn a_command_that_is_stopped_and_continued_comes_back() {
    let script = "(until grep -q '^State:.T' /proc/$$/status; do :; done; kill -CONT $$) &
        kill -STOP $$; echo back";
    assert_eq!(Host::debian().sh(script), "back");
}

#[test]
fn a_host_that_powers_itself_off_stays_off_until_powered_on() {
    let host = Host::debian();
    let boot_id = host.boot_id();
    host.try_sh("systemctl poweroff");
    eventually("it is off", || lab(&["status"]).contains(&format!("{} host off", host.name())));

    host.power_on();
    assert_ne!(host.boot_id(), boot_id);
}

#[test]
fn a_stale_process_record_kills_no_stranger() {
    let cache = tempfile::tempdir().unwrap();
    let machine = cache.path().join("hostconfig-lab/run/machines/crashed");
    let mut stranger = Command::new("sleep").arg("60").spawn().unwrap();
    let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap();
    fs::create_dir_all(&machine).unwrap();
    fs::write(machine.join("supervisor.pid"), format!("{} 1@{boot_id}", stranger.id())).unwrap();

    let mut down = Command::new(repo_path("e2e/lab"));
    assert!(down.arg("down").env("XDG_CACHE_HOME", cache.path()).status().unwrap().success());

    assert!(!machine.exists());
    assert_eq!(stranger.try_wait().unwrap(), None);
    stranger.kill().unwrap();
    stranger.wait().unwrap();
}

#[test]
fn haproxy_installs_and_starts() {
    let host = Host::debian();
    host.sh("DEBIAN_FRONTEND=noninteractive apt-get install --yes haproxy");
    assert_eq!(host.unit_property("haproxy", "ActiveState"), "active");
}

#[test]
fn apt_installs_a_lab_package_once_its_index_is_fresh() {
    let host = Host::debian();
    publish_app(&host);
    host.try_sh("apt-get install --yes app").expect_failure();

    host.sh("apt-get update; apt-get install --yes app");
    assert_eq!(host.sh("dpkg-query --show --showformat='${Version}' app"), "1:2.0-3");
    assert_app_is_installed(&host);
}

#[test]
fn dnf_installs_and_locks_a_lab_package_once_its_index_is_fresh() {
    let host = Host::rhel();
    publish_app(&host);
    host.try_sh("dnf install --assumeyes app").expect_failure();

    host.sh("dnf install --refresh --assumeyes app");
    assert_eq!(host.sh("rpm --query --queryformat '%{EVR}' app"), "1:2.0-3");
    assert_app_is_installed(&host);

    host.sh("dnf versionlock add app");
    assert!(host.read("/etc/dnf/plugins/versionlock.list").contains("app-1:2.0-3"));
}

fn publish_app(host: &Host) {
    host.package(&["library", "1.0", "--provides", "virtual", "--file", "/opt/library=a=b\n"]);
    let app = [
        ["app", "1:2.0-3"],
        ["--depends", "virtual"],
        ["--conflicts", "rival"],
        ["--conffile", "/etc/app.conf=default"],
        ["--unit", "app.service=[Service]\nExecStart=/bin/sleep infinity\n"],
        ["--postinst", "printf '%s' 100% >/run/postinst"],
    ];
    host.package(&[app.as_flattened(), &["--no-refresh"]].concat());
}

fn assert_app_is_installed(host: &Host) {
    assert_eq!(host.read("/opt/library"), "a=b\n");
    assert_eq!(host.read("/etc/app.conf"), "default");
    assert_eq!(host.read("/run/postinst"), "100%");
    assert_eq!(host.unit_property("app", "LoadState"), "loaded");
}
