//! Things to put on a host, and ways to see what became of them.

use std::time::Duration;

use hostconfig_e2e::{Host, consistently, eventually};
pub use hostconfig_e2e::{RELOADS, unit_text};

use crate::agent::{Agent, Report, Watch};

/// How long to look for something that must not happen, such as a loop.
pub const QUIET: Duration = Duration::from_secs(2);

/// A command that stays inside until [`Fixtures::open_gate`].
pub const GATE: &str =
    "echo in >>/var/tmp/entered; until test -e /var/tmp/open; do sleep 0.05; done";

pub trait Fixtures {
    /// Installs a unit file, given the unit's full name.
    fn unit_file(&self, name: &str, text: &str);
    /// Installs and starts a service made by [`unit_text`].
    fn running(&self, name: &str, extra: &str);
    /// 0 for a missing file.
    fn lines(&self, path: &str) -> usize;
    fn starts(&self, unit: &str) -> usize;
    fn is_active(&self, unit: &str) -> bool;
    fn wait_at_gate(&self);
    fn open_gate(&self);
    fn is_rhel(&self) -> bool;
    /// A dependency on one version, as the host's package manager writes it.
    fn exactly(&self, name: &str, version: &str) -> String;
    /// Installs with the host's own package manager.
    fn install(&self, packages: &str);
    /// The version of a fully installed package, or an empty string.
    fn version(&self, package: &str) -> String;
    /// Every job's unit and files are gone.
    fn assert_no_jobs(&self);
}

impl Fixtures for Host {
    fn unit_file(&self, name: &str, text: &str) {
        self.write(&format!("/etc/systemd/system/{name}"), text);
        self.sh("systemctl daemon-reload");
    }

    fn running(&self, name: &str, extra: &str) {
        self.unit_file(&format!("{name}.service"), &unit_text(extra));
        self.sh(&format!("systemctl start {name}"));
    }

    fn lines(&self, path: &str) -> usize {
        self.try_read(path).unwrap_or_default().lines().count()
    }

    fn starts(&self, unit: &str) -> usize {
        self.lines(&format!("/run/{unit}.starts"))
    }

    fn is_active(&self, unit: &str) -> bool {
        self.unit_property(unit, "ActiveState") == "active"
    }

    #[track_caller]
    fn wait_at_gate(&self) {
        eventually("something is at the gate", || self.exists("/var/tmp/entered"));
    }

    fn open_gate(&self) {
        self.write("/var/tmp/open", "");
    }

    fn is_rhel(&self) -> bool {
        self.exists("/usr/bin/dnf")
    }

    fn exactly(&self, name: &str, version: &str) -> String {
        if self.is_rhel() { format!("{name} = {version}") } else { format!("{name} (= {version})") }
    }

    #[track_caller]
    fn install(&self, packages: &str) {
        let manager = if self.is_rhel() { "dnf" } else { "DEBIAN_FRONTEND=noninteractive apt-get" };
        self.sh(&format!("{manager} install -y {packages}"));
    }

    fn version(&self, package: &str) -> String {
        let query = if self.is_rhel() {
            "rpm --query --queryformat 'installed %{EVR}'"
        } else {
            "dpkg-query --show --showformat '${db:Status-Status} ${Version}'"
        };
        let answer = self.try_sh(&format!("{query} {package}")).stdout;
        answer.strip_prefix("installed ").unwrap_or_default().to_owned()
    }

    #[track_caller]
    fn assert_no_jobs(&self) {
        let left = "systemctl list-units --all --no-legend 'hostconfig[-_]*'
            if test -d /run/hostconfig/jobs; then ls -A /run/hostconfig/jobs; fi";
        hostconfig_e2e::eventually_eq("no job is left", "", || self.sh(left));
    }
}

/// Kills the agent while a job is at the gate. The next must not be Ready until that has ended.
#[track_caller]
pub fn converge_across_a_kill<'a>(host: &'a Host, manifest: &str) -> Watch<'a> {
    let watch = host.watch(manifest);
    host.wait_at_gate();
    drop(watch);

    let watch = host.watch(manifest);
    consistently(QUIET, "it isn't Ready", || !watch.reports().iter().any(Report::is_ready));
    host.open_gate();
    watch.ready();
    watch
}

/// Runs each `fn(&Host)` as three tests: `apt::NAME`, `dnf::NAME` and `dnf5::NAME`.
macro_rules! on_apt_and_dnf {
    ($($test:ident),* $(,)?) => {
        mod apt {
            $(#[test] fn $test() { super::$test(&hostconfig_e2e::Host::debian()) })*
        }
        mod dnf {
            $(#[test] fn $test() { super::$test(&hostconfig_e2e::Host::rhel()) })*
        }
        mod dnf5 {
            $(#[test] fn $test() { super::$test(&hostconfig_e2e::Host::with_dnf5()) })*
        }
    };
}
pub(crate) use on_apt_and_dnf;
