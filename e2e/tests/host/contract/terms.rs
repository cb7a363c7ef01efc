//! The contract itself. `KILLS` sets how often each case is killed, and `SEED` where.

use hostconfig_e2e::{GUARD_TRACES, Host, eventually_eq, setting};
use serde_json::{Value, json};

use super::used_host::Used;
use crate::{
    agent::*,
    crash::{points_of, strace},
    rollback::node::{Node, failing, not_undone, reason},
};

pub struct Case {
    /// The lists of a spec, and another version of them.
    pub first: Value,
    pub second: Value,
    /// ConfigMap values by `name/key`, all of one ConfigMap.
    pub sources: Value,
    /// Prints all that the resource is about, by the host's own tools.
    pub picture: String,
    /// Succeeds once the host has `first`.
    pub holds: String,
    pub drift: String,
    /// Nothing announces its drift, so that waits for the interval.
    pub is_polled: bool,
    /// It takes effect at a boot.
    pub reboots: bool,
}

pub(super) struct Run<'a> {
    pub host: &'a Host,
    pub case: &'a Case,
    pub used: &'a Used,
    before: String,
}

pub fn check(host: &Host, case: &Case, used: &Used) {
    let run = Run { host, case, used, before: host.sh(&case.picture) };
    run.audit_changes_nothing();
    let applied = run.applies_once();
    run.drift_is_repaired(&applied);
    run.ask_owner();
    run.is_shared_and_reverted(&applied);
    run.goes_back_by_default(&applied);
    run.a_kill_loses_nothing(&applied);
    run.works_through_a_link_and_a_mount();
    run.respects_what_exists_already();
    let run = Run { before: run.picture(), ..run };
    run.rolls_back(&applied);
    run.revert_keeps_what_others_have_changed();
}

impl Run<'_> {
    pub fn ask_owner(&self) {
        (self.used.ask_owner)(self.host);
    }

    pub fn picture(&self) -> String {
        self.host.sh(&self.case.picture)
    }

    fn manifest(&self, name: &str, lists: &Value) -> String {
        let mut spec = lists.clone();
        spec["removalPolicy"] = json!("Revert");
        if self.case.is_polled {
            spec["interval"] = json!("2s");
        }
        from_json(name, &spec)
    }

    fn with_sources(&self, manifests: &[String]) -> String {
        let values = self.case.sources.as_object().into_iter().flatten();
        let values =
            values.map(|(key, value)| (key.trim_start_matches("map/").to_owned(), value.clone()));
        manifests.concat() + &source("ConfigMap", "map", "data", values.collect())
    }

    pub fn alone(&self, lists: &Value) -> String {
        self.with_sources(&[self.manifest("a", lists)])
    }

    /// Applies, with the reboot that it may ask for, and expects no change from applying again.
    #[track_caller]
    pub fn converge(&self, manifest: &str) -> Vec<String> {
        let output = self.host.try_apply(&["--output", "json"], manifest);
        let report = Report::of(&output);
        if self.case.reboots && output.stdout.contains("RebootRequired") {
            self.host.reboot();
            self.host.run(&[], manifest, 0);
        } else {
            assert!(output.success(), "{output}");
        }
        self.host.unchanged(manifest);
        report.changes()
    }

    fn audit_changes_nothing(&self) {
        assert!(!self.host.try_sh(&self.case.holds).success(), "it holds from the start");
        let report = self.host.run(&["--audit"], &self.alone(&self.case.first), 2);
        assert!(!report.plan().is_empty() && !report.plan().concat().contains(" fail"), "{report}");
        let first = &report.config("a")["plan"][0];
        assert!(
            first["found"].is_string()
                && first["wanted"].is_string()
                && first["found"] != first["wanted"],
            "{report}"
        );
        assert_eq!(self.picture(), self.before, "after an audit");
    }

    fn applies_once(&self) -> String {
        let manifest = self.alone(&self.case.first);
        assert!(!self.converge(&manifest).is_empty());
        self.host.sh(&self.case.holds);
        self.ask_owner();
        assert_eq!(self.host.run(&["--audit"], &manifest, 0).plan(), [""; 0]);
        let applied = self.picture();
        assert!(!self.converge(&self.alone(&self.case.second)).is_empty());
        assert_ne!(self.picture(), applied, "the second version is the same");
        self.converge(&manifest);
        assert_eq!(self.picture(), applied, "back from the second version");
        self.ask_owner();
        applied
    }

    fn drift_is_repaired(&self, applied: &str) {
        let watch = self.host.watch(&self.alone(&self.case.first));
        watch.ready();
        self.host.sh(&self.case.drift);
        watch.repaired(1);
        eventually_eq("the host is as it was", applied, || {
            self.host.try_sh(&self.case.picture).stdout.trim_end_matches('\n').to_owned()
        });
        watch.ready();
    }

    fn is_shared_and_reverted(&self, applied: &str) {
        let both = |a: &Value, b: &Value| {
            self.with_sources(&[self.manifest("a", a), self.manifest("b", b)])
        };
        let (first, nothing) = (&self.case.first, &json!({}));
        assert_eq!(self.converge(&both(first, first)), [""; 0], "a second config agrees");
        assert_eq!(self.converge(&both(nothing, first)), [""; 0], "one config lets go");
        assert_eq!(self.picture(), applied, "while another config has it");
        self.converge(&both(nothing, nothing));
        assert_eq!(self.picture(), self.before, "after Revert");

        self.converge(&both(first, first));
        assert_eq!(self.picture(), applied, "from two configs at once");
        self.converge(&both(nothing, nothing));
        assert_eq!(self.picture(), self.before, "after both have let go at once");
    }

    fn goes_back_by_default(&self, applied: &str) {
        // Each step of these cases would take a reboot, and the seeded histories cover them.
        if self.case.reboots {
            return;
        }
        for (lists, expected) in [(&self.case.first, applied), (&json!({}), &self.before)] {
            self.converge(&self.with_sources(&[from_json("a", lists)]));
            assert_eq!(self.picture(), expected, "under the default policy");
        }
    }

    fn a_kill_loses_nothing(&self, applied: &str) {
        let ways =
            [(self.alone(&self.case.first), applied), (self.alone(&json!({})), &self.before)];
        let traced = |manifest: &str, wrapper: String| {
            let script = format!(
                "cat >/run/manifest.yaml; {wrapper} hostconfig-agent apply /run/manifest.yaml"
            );
            self.host.try_exec(&["sh", "-c", &script], manifest.as_bytes()).code
        };
        let points = ways.each_ref().map(|(manifest, _)| {
            traced(manifest, strace(None));
            let points = points_of(&self.host.read("/run/trace"));
            self.converge(manifest);
            // Nearly all of these make or clear a job's files.
            Vec::from_iter(
                points
                    .into_iter()
                    .filter(|(call, _)| !["write", "unlinkat", "mkdir"].contains(&&**call)),
            )
        });
        let (mut random, mut kills) = (fastrand::Rng::with_seed(setting("SEED", 1)), 0);
        while kills < setting("KILLS", 2) {
            for ((manifest, expected), points) in ways.iter().zip(&points) {
                let point = random.choice(points).unwrap();
                kills += usize::from(traced(manifest, strace(Some(point))) == Some(137));
                self.converge(manifest);
                assert_eq!(self.picture(), *expected, "after a kill at {point:?}");
            }
        }
    }

    fn rolls_back(&self, applied: &str) {
        let node = Node { is_drained: self.case.reboots, ..Node::new(self.host, "10m") };
        let assign = |lists: Value| loop {
            let (mut revision, boot) = (lists.clone(), self.host.boot_id());
            revision["configMaps"] = self.case.sources.clone();
            let output = node.run(&revision, "");
            if output.success() || !self.case.reboots {
                break Node::report(output);
            }
            self.host.wait_rebooted(&boot);
        };
        for (lists, expected, ending) in [
            (failing(self.case.first.clone()), &*self.before, "RolledBack"),
            (self.case.first.clone(), applied, "Converged"),
            (failing(self.case.second.clone()), applied, "RolledBack"),
        ] {
            let report = assign(lists);
            assert_eq!((reason(&report), not_undone(&report)), (ending, Vec::new()), "{report:#}");
            assert!(
                ending == "Converged" || report["resources"][0]["resource"] == "healthCheck:never",
                "{report:#}"
            );
            assert_eq!(self.picture(), expected, "{report:#}");
            if expected == applied {
                self.ask_owner();
            }
        }
        assert_eq!(reason(&assign(json!({}))), "Converged");
        assert_eq!(self.picture(), self.before, "after a Revert that follows a rollback");
        eventually_eq("the guard has gone", "", || self.host.sh(GUARD_TRACES));
    }
}
