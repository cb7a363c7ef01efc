//! What to do about a trial, given its stage and what has been observed.

use crate::model::Stage;

#[derive(Clone, Copy, Debug, Default)]
pub struct Observed {
    /// A pause or `suspend` keeps the config from being rolled back.
    pub is_paused: bool,
    /// A change that has begun must end before anything is taken back.
    pub is_changing: bool,
    pub has_failed: bool,
    /// Every resource is Ready, every health check has passed, and no reboot is due.
    pub is_ready: bool,
    /// The node has been found to be part of the cluster since the last change.
    pub is_reachable: bool,
    /// The node is reachable, and all that worked before the change has been seen to work for long enough.
    pub is_unharmed: bool,
    /// The node has not been reachable for as long as a change may cut it off.
    pub is_cut_off: bool,
    /// The guard is armed, only harm is rolled back, and the revision gets no further for now.
    pub is_stuck: bool,
    /// Only harm is rolled back, so a revision that is merely slow has no deadline.
    pub harm_only: bool,
    pub waits_for: Option<WaitsFor>,
    pub is_overdue: bool,
    /// A rollback in the soak needs a drain, and the node is not drained yet.
    pub lacks_drain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WaitsFor {
    /// A check, validator or download of the config's own. Each has its own timeout.
    OwnWork,
    /// Another config's job, another program's package lock, or a drain.
    Others,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Wait,
    ExtendDeadline,
    Confirm,
    /// Take the guard off until the revision's next change.
    Rest,
    RollBackFailed,
    RollBackOverdue,
}

pub fn decide(stage: Stage, it: Observed) -> Decision {
    let may_roll_back = !it.is_paused && !it.is_changing;
    // A wait for others counts only on a node that is known to be reachable. A node that is cut off must go back in time.
    let has_good_reason = match it.waits_for {
        Some(WaitsFor::OwnWork) => true,
        Some(WaitsFor::Others) => it.is_reachable,
        None => it.harm_only && it.is_unharmed,
    };
    match stage {
        Stage::RolledBack => Decision::Wait,
        // The guard kills an agent that lets the deadline pass, even in the middle of a rollback.
        Stage::RollingBack => Decision::ExtendDeadline,
        _ if it.has_failed && may_roll_back && !it.lacks_drain => Decision::RollBackFailed,
        Stage::Unchanged | Stage::Stuck if it.is_ready => Decision::Confirm,
        Stage::Unchanged | Stage::Stuck if it.is_stuck => Decision::Rest,
        Stage::Unchanged | Stage::Stuck | Stage::Soaking => Decision::Wait,
        Stage::Changed if it.is_ready && it.is_unharmed => Decision::Confirm,
        Stage::Changed if !may_roll_back => Decision::ExtendDeadline,
        Stage::Changed if it.is_stuck && it.is_unharmed => Decision::Rest,
        Stage::Changed if it.is_cut_off => Decision::RollBackOverdue,
        Stage::Changed if has_good_reason => Decision::ExtendDeadline,
        Stage::Changed if it.is_overdue => Decision::RollBackOverdue,
        Stage::Changed => Decision::Wait,
    }
}

#[cfg(test)]
mod tests {
    use super::{Decision::*, *};

    fn observed(facts: &str) -> Observed {
        let mut it = Observed::default();
        for fact in facts.split_whitespace() {
            match fact {
                "paused" => it.is_paused = true,
                "changing" => it.is_changing = true,
                "failed" => it.has_failed = true,
                "ready" => it.is_ready = true,
                "reachable" => it.is_reachable = true,
                "unharmed" => (it.is_reachable, it.is_unharmed) = (true, true),
                "cut-off" => it.is_cut_off = true,
                "stuck" => (it.harm_only, it.is_stuck) = (true, true),
                "auto" => it.harm_only = true,
                "own-work" => it.waits_for = Some(WaitsFor::OwnWork),
                "others" => it.waits_for = Some(WaitsFor::Others),
                "overdue" => it.is_overdue = true,
                "undrained" => it.lacks_drain = true,
                other => panic!("unknown fact {other}"),
            }
        }
        it
    }

    #[test]
    fn each_stage_decides_as_the_table_says() {
        #[rustfmt::skip]
        let table = [
            // What is observed              Unchanged       Changed          Soaking
            ("",                            [Wait,           Wait,            Wait]),
            ("ready",                       [Confirm,        Wait,            Wait]),
            ("reachable",                   [Wait,           Wait,            Wait]),
            ("ready reachable",             [Confirm,        Wait,            Wait]),
            ("ready unharmed",              [Confirm,        Confirm,         Wait]),
            ("ready unharmed overdue",      [Confirm,        Confirm,         Wait]),
            ("unharmed overdue",            [Wait,           RollBackOverdue, Wait]),
            ("unharmed overdue auto",       [Wait,           ExtendDeadline,  Wait]),
            ("stuck",                       [Rest,           Wait,            Wait]),
            ("stuck unharmed",              [Rest,           Rest,            Wait]),
            ("stuck overdue",               [Rest,           RollBackOverdue, Wait]),
            ("cut-off own-work",            [Wait,           RollBackOverdue, Wait]),
            ("cut-off changing",            [Wait,           ExtendDeadline,  Wait]),
            ("ready overdue",               [Confirm,        RollBackOverdue, Wait]),
            ("reachable overdue",           [Wait,           RollBackOverdue, Wait]),
            ("failed",                      [RollBackFailed, RollBackFailed,  RollBackFailed]),
            ("failed own-work",             [RollBackFailed, RollBackFailed,  RollBackFailed]),
            ("failed changing",             [Wait,           ExtendDeadline,  Wait]),
            ("failed paused",               [Wait,           ExtendDeadline,  Wait]),
            ("failed undrained",            [Wait,           Wait,            Wait]),
            ("overdue paused",              [Wait,           ExtendDeadline,  Wait]),
            ("overdue changing",            [Wait,           ExtendDeadline,  Wait]),
            ("overdue own-work",            [Wait,           ExtendDeadline,  Wait]),
            ("others",                      [Wait,           Wait,            Wait]),
            ("overdue others",              [Wait,           RollBackOverdue, Wait]),
            ("overdue others reachable",    [Wait,           ExtendDeadline,  Wait]),
        ];
        for (facts, expected) in table {
            let decide = |stage| decide(stage, observed(facts));
            assert_eq!(
                [Stage::Unchanged, Stage::Changed, Stage::Soaking].map(decide),
                expected,
                "{facts}"
            );
            assert_eq!(decide(Stage::Stuck), expected[0], "{facts}");
            assert_eq!([Stage::RollingBack, Stage::RolledBack].map(decide), [ExtendDeadline, Wait]);
        }
    }
}
