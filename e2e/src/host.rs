//! A systemd host: standalone, or a node of the cluster.

use std::{
    path::Path,
    process,
    sync::{
        Once,
        atomic::{AtomicU32, Ordering},
    },
    thread,
};

use hostconfig_wait::eventually;

use crate::command::{self, Output, lab, try_lab};

/// Standalone hosts are named `test-PID-N`.
const PREFIX: &str = "test-";

#[derive(Debug)]
pub struct Host {
    name: String,
    standalone: bool,
}

impl Host {
    /// A fresh Debian 12 host with no network, removed on drop.
    pub fn debian() -> Self {
        Self::boot(&[])
    }

    /// Like [`Host::debian`], but it presents as RHEL-like and has dnf.
    pub fn rhel() -> Self {
        Self::boot(&["--rhel"])
    }

    /// Like [`Host::debian`], but with a kernel and clock of its own. It is emulated, and slow.
    pub fn vm() -> Self {
        Self::boot(&["--vm"])
    }

    /// Like [`Host::vm`], but systemd-boot starts it, from the spare disk.
    pub fn with_systemd_boot() -> Self {
        Self::boot(&["--uefi"])
    }

    /// Like [`Host::vm`], with SELinux enforcing Debian's policy.
    pub fn with_selinux() -> Self {
        Self::boot(&["--selinux"])
    }

    /// Like [`Host::debian`], but with no D-Bus daemon, as on kind.
    pub fn without_dbus() -> Self {
        Self::boot(&["--no-dbus"])
    }

    /// Debian testing with uutils coreutils and needrestart, as Ubuntu 26.04 has them.
    pub fn with_uutils() -> Self {
        Self::boot(&["--uutils"])
    }

    /// Like [`Host::rhel`], but on Debian testing and with dnf 5.
    pub fn with_dnf5() -> Self {
        Self::boot(&["--dnf5"])
    }

    /// Debian 13, with the tools that the benchmarks compare us with.
    pub fn with_peers() -> Self {
        Self::boot(&["--peers"])
    }

    fn boot(options: &[&str]) -> Self {
        static SWEEP: Once = Once::new();
        static COUNT: AtomicU32 = AtomicU32::new(0);
        SWEEP.call_once_force(|_| remove_abandoned_hosts());
        let name = format!("{PREFIX}{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let host = Self { name, standalone: true };
        command::run(&["host", "up", &host.name], options, b"").expect_success();
        host
    }

    pub(crate) fn node(name: &str) -> Self {
        Self { name: name.to_owned(), standalone: false }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs a program as root, with no shell.
    pub fn try_exec(&self, command: &[&str], stdin: &[u8]) -> Output {
        command::run(&["exec", &self.name, "--"], command, stdin)
    }

    /// Runs a script under `sh -e` and returns its stdout without trailing newlines. It waits for
    /// the output to close, so start background work with `systemd-run`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).expect_success()
    }

    pub fn try_sh(&self, script: &str) -> Output {
        self.try_exec(&["sh", "-ec", script], b"")
    }

    /// The exact text of a file.
    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        String::from_utf8(self.read_bytes(path)).expect("the file is UTF-8")
    }

    /// The exact text of a file, or why it can't be read. Fits `eventually`.
    pub fn try_read(&self, path: &str) -> Result<String, String> {
        let output = self.try_exec(&["cat", "--", path], b"");
        if output.success() { Ok(output.stdout) } else { Err(output.to_string()) }
    }

    #[track_caller]
    pub fn read_bytes(&self, path: &str) -> Vec<u8> {
        let output = self.try_exec(&["cat", "--", path], b"");
        assert!(output.success(), "{output}");
        output.stdout_bytes
    }

    /// Writes in place, making missing parents.
    #[track_caller]
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let script = r#"mkdir -p "$(dirname "$1")"; cat >"$1""#;
        self.try_exec(&["sh", "-ec", script, "sh", path], content.as_ref()).expect_success();
    }

    /// True for a dangling symlink too. Panics if the host is off.
    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        let script = r#"if [ -e "$1" ] || [ -L "$1" ]; then echo yes; fi"#;
        self.try_exec(&["sh", "-c", script, "sh", path], b"").expect_success() == "yes"
    }

    /// `stat --format=FORMAT`, such as `%a %U:%G`.
    #[track_caller]
    pub fn stat(&self, path: &str, format: &str) -> String {
        self.try_exec(&["stat", "--format", format, "--", path], b"").expect_success()
    }

    /// A value from `systemctl show`, such as `ActiveState` or `MainPID`.
    #[track_caller]
    pub fn unit_property(&self, unit: &str, name: &str) -> String {
        self.try_exec(&["systemctl", "show", "--value", "--property", name, "--", unit], b"")
            .expect_success()
    }

    /// Publishes a package in this host's repository: `lab-package NAME VERSION [OPTION]...`.
    #[track_caller]
    pub fn package(&self, args: &[&str]) {
        self.try_exec(&[&["lab-package"], args].concat(), b"").expect_success();
    }

    /// The same as a security update, in a repository of its own. With no arguments, it empties that.
    #[track_caller]
    pub fn security_update(&self, args: &[&str]) {
        let script = ["bash", "-c", include_str!("security-update.sh"), "security-update"];
        self.try_exec(&[&script, args].concat(), b"").expect_success();
    }

    /// Runs `hostconfig-agent apply` on a manifest, and returns what it printed.
    #[track_caller]
    pub fn apply(&self, manifest: &str) -> String {
        self.try_apply(&[], manifest).expect_success()
    }

    /// Runs `hostconfig-agent apply OPTIONS` on a manifest, which is left in `/run/manifest.yaml`.
    pub fn try_apply(&self, options: &[&str], manifest: &str) -> Output {
        let script =
            r#"cat >/run/manifest.yaml; exec hostconfig-agent apply "$@" /run/manifest.yaml"#;
        self.try_exec(&[&["sh", "-ec", script, "sh"], options].concat(), manifest.as_bytes())
    }

    #[track_caller]
    pub fn boot_id(&self) -> String {
        self.sh("cat /proc/sys/kernel/random/boot_id")
    }

    /// Shuts down cleanly, and returns once the host has booted again.
    #[track_caller]
    pub fn reboot(&self) {
        lab(&["node", "reboot", &self.name]);
    }

    /// Waits for the end of a reboot that something else starts.
    #[track_caller]
    pub fn wait_rebooted(&self, old_boot_id: &str) {
        let script = format!(
            "! grep -x {old_boot_id} /proc/sys/kernel/random/boot_id &&
             systemctl is-system-running | grep -Ex 'running|degraded'"
        );
        eventually(&format!("{} reboots", self.name), || self.try_sh(&script).result());
    }

    /// Kills every process at once. The disk keeps all that was written, synced or not.
    #[track_caller]
    pub fn power_off(&self) {
        lab(&["node", "power-off", &self.name]);
    }

    #[track_caller]
    pub fn power_on(&self) {
        lab(&["node", "power-on", &self.name]);
    }

    /// Takes a virtual machine's spare disk away, from its next power-on.
    #[track_caller]
    pub fn unplug_disk(&self) {
        lab(&["node", "unplug-disk", &self.name]);
    }

    /// Drops all of a node's traffic. Commands still run on it.
    #[track_caller]
    pub fn cut(&self) {
        lab(&["node", "cut", &self.name]);
    }

    #[track_caller]
    pub fn heal(&self) {
        lab(&["node", "heal", &self.name]);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if !self.standalone {
            return;
        }
        if thread::panicking() {
            eprintln!("{}", self.try_sh("journalctl --lines=25 --output=cat --no-pager"));
        }
        let removal = try_lab(&["host", "down", &self.name]);
        assert!(removal.success() || thread::panicking(), "{removal}");
    }
}

/// Removes the hosts of test runs that were killed.
fn remove_abandoned_hosts() {
    for name in command::machines("host") {
        let owner = name.strip_prefix(PREFIX).and_then(|rest| rest.split_once('-'));
        let owner = owner.map(|(pid, _)| pid).filter(|pid| pid.parse::<u32>().is_ok());
        if owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            try_lab(&["host", "down", &name]);
        }
    }
}
