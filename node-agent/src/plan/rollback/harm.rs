//! Compares one reading after another with the baseline, and tells a slow start from harm. This is pure logic.

use std::{collections::BTreeMap, time::Duration};

use hostconfig_crds::reason::Reason;

use crate::model::{
    Baseline, Component, Instance, Moment, Observation, Problem, Reading, SETTLE, State, WATCH,
};

/// A component that has crashed this often is in a crash loop.
const CRASH_LOOP: u32 = 3;
/// Kubelet reads every static pod's manifest again within this time, and drops a pod whose manifest it refuses.
const MANIFEST_REREAD: Duration = Duration::from_secs(25);

/// How each required component has done since the last change.
#[derive(Default)]
pub struct Record(BTreeMap<Component, History>);

#[derive(Default)]
struct History {
    is_good: bool,
    has_restarted: bool,
    /// The instance that was up at the last reading.
    running: Option<String>,
    crashes: u32,
    troubled_since: Option<Moment>,
    /// What is wrong at the moment. A component that is only starting has no problem.
    problem: Option<Problem>,
}

#[derive(Clone, Copy)]
pub struct Timing {
    pub now: Moment,
    pub changed_at: Moment,
    pub is_first_node: bool,
}

pub struct Trouble<'a> {
    pub component: &'a Component,
    pub problem: &'a Problem,
    pub since: Moment,
    pub is_crash_loop: bool,
}

impl Record {
    /// Takes a reading. Without `has_checks`, the health checks keep their last results.
    pub fn add(&mut self, baseline: &Baseline, reading: Reading, has_checks: bool, at: Timing) {
        self.0.retain(|it, _| reading.contains_key(it) || (it.is_check() && !has_checks));
        for (component, seen) in reading.into_iter().filter(|(it, _)| baseline.requires(it)) {
            let before = baseline.working.get(&component);
            self.0.entry(component).or_default().add(before, seen, at);
        }
    }

    /// Whether all but the health checks work.
    pub fn is_running(&self) -> bool {
        self.0.iter().all(|(component, it)| it.is_good || component.is_check())
    }

    pub fn is_sound(&self) -> bool {
        self.0.values().all(|it| it.is_good)
    }

    pub fn restarted(&self) -> impl Iterator<Item = &Component> {
        self.0.iter().filter(|(_, it)| it.has_restarted).map(|(component, _)| component)
    }

    pub fn unready(&self) -> impl Iterator<Item = &Component> {
        self.0.iter().filter(|(_, it)| !it.is_good).map(|(component, _)| component)
    }

    /// Lists what is wrong, with causes before their effects.
    pub fn troubles(&self) -> impl Iterator<Item = Trouble<'_>> {
        self.0.iter().filter_map(|(component, it)| {
            let (problem, since) = it.problem.as_ref().zip(it.troubled_since)?;
            Some(Trouble { component, problem, since, is_crash_loop: it.crashes >= CRASH_LOOP })
        })
    }
}

impl History {
    fn add(&mut self, before: Option<&Instance>, seen: Observation, at: Timing) {
        let is_outdated = before.is_some_and(|it| awaits_replacement(it, &seen.instance, at));
        let state = if is_outdated { State::Starting } else { seen.state };
        let running = matches!(state, State::UpFor(_)).then(|| seen.instance.id.clone());
        let earlier = std::mem::replace(&mut self.running, running);
        // The stop of the very instance that ran before the change is a restart, and no crash.
        let is_new = |id: &str| before.is_none_or(|it| it.id != id);
        self.crashes += u32::from(earlier != self.running && earlier.is_some_and(|id| is_new(&id)));
        self.has_restarted |= is_outdated || is_new(&seen.instance.id);
        let needed = match self.crashes {
            _ if !is_new(&seen.instance.id) => Duration::ZERO,
            0 if !at.is_first_node && !seen.follows_crash => SETTLE,
            _ => WATCH,
        };
        self.is_good = matches!(state, State::UpFor(age) if age >= needed);
        self.problem = match state {
            _ if self.is_good => None,
            State::Stopped(problem) | State::Failed(problem) => Some(problem),
            _ if self.crashes > 1 => self.problem.take().or_else(|| Some(keeps_crashing())),
            _ => None,
        };
        if self.is_good {
            (self.crashes, self.troubled_since) = (0, None);
        } else if self.problem.is_some() {
            self.troubled_since.get_or_insert(at.now);
        }
    }
}

fn keeps_crashing() -> Problem {
    Problem::new(Reason::UnitFailed, "the service keeps crashing")
}

/// Whether a static pod's manifest has changed, and the old pod still runs. If that outlasts kubelet's next
/// reading and the pod's grace period, kubelet has found the two manifests equal, as when one spells out a default.
fn awaits_replacement(before: &Instance, now: &Instance, at: Timing) -> bool {
    before.pod.as_ref().zip(now.pod.as_ref()).is_some_and(|(before, now)| {
        before.manifest != now.manifest
            && before.uid == now.uid
            && at.now.since(at.changed_at) < MANIFEST_REREAD + before.grace_period
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PodVersion;

    /// A word such as `b3` is the instance `b`, which has been up for 3 s. `-` is down, and `?` is starting.
    fn observation(word: &str) -> Observation {
        let (id, age) = word.split_at(1);
        let state = match id {
            "-" => State::Failed(keeps_crashing()),
            "?" => State::Starting,
            _ => State::UpFor(Duration::from_secs(age.parse().unwrap())),
        };
        Observation { state, instance: Instance { id: id.into(), pod: None }, follows_crash: false }
    }

    fn verdict(record: &Record) -> &'static str {
        match record.troubles().next() {
            Some(trouble) if trouble.is_crash_loop => "loop",
            Some(_) => "trouble",
            None if record.is_sound() => "good",
            None => "wait",
        }
    }

    fn at(seconds: u64, is_first_node: bool) -> Timing {
        Timing {
            now: Moment(Duration::from_secs(seconds)),
            changed_at: Moment::default(),
            is_first_node,
        }
    }

    #[test]
    fn a_unit_is_judged_by_how_long_it_has_stayed_up() {
        #[rustfmt::skip]
        let table = [
            // Before  After                    Elsewhere  On the first node
            ("a1",     "a1",                    "good",    "good"),
            ("a99",    "? b1",                  "wait",    "wait"),
            ("a99",    "a99 ? b2",              "good",    "wait"),
            ("a99",    "- b10",                 "good",    "good"),
            ("a99",    "-",                     "trouble", "trouble"),
            ("a99",    "b1 c4",                 "wait",    "wait"),
            ("a99",    "b1 c4 d1",              "trouble", "trouble"),
            ("a99",    "b1 c4 - d4 e1",         "loop",    "loop"),
            ("a99",    "b1 c4 d1 d10",          "good",    "good"),
            ("-",      "-",                     "good",    "good"),
        ];
        let unit = || Component::Service("a.service".into());
        for (before, after, elsewhere, first) in table {
            let mut baseline = Baseline::default();
            baseline.add([(unit(), observation(before))].into());
            let verdicts = [false, true].map(|is_first_node| {
                let mut record = Record::default();
                for word in after.split(' ') {
                    let reading = [(unit(), observation(word))].into();
                    record.add(&baseline, reading, false, at(0, is_first_node));
                }
                verdict(&record)
            });
            assert_eq!(verdicts, [elsewhere, first], "{before}, then {after}");
        }
    }

    #[test]
    fn a_static_pod_is_good_only_once_kubelet_has_taken_up_its_manifest() {
        let reading = |path: &str, word: &str, manifest: &str, uid: &str| {
            let (mut seen, grace_period) = (observation(word), Duration::from_secs(30));
            seen.instance.pod =
                Some(PodVersion { manifest: manifest.into(), uid: uid.into(), grace_period });
            Reading::from([(Component::StaticPod(path.into()), seen)])
        };
        let mut baseline = Baseline::default();
        baseline.add(reading("/old", "a99", "1", "u"));
        baseline.add(reading("/broken", "-", "1", "u"));
        for (after, seconds, expected) in [
            (reading("/old", "a99", "1", "u"), 0, "good"),
            (reading("/old", "a99", "2", "u"), 54, "wait"),
            (reading("/old", "a99", "2", "u"), 55, "good"),
            (reading("/old", "b2", "2", "v"), 5, "good"),
            (reading("/old", "-", "2", "v"), 5, "trouble"),
            (reading("/new", "-", "2", "v"), 5, "trouble"),
            (reading("/broken", "-", "2", "v"), 5, "good"),
            (Reading::new(), 0, "good"),
        ] {
            let mut record = Record::default();
            record.add(&baseline, after.clone(), false, at(seconds, false));
            assert_eq!(verdict(&record), expected, "{after:?}");
        }
    }
}
