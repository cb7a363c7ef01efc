//! Works out how long the canaries must still stay Ready for `canarySoak`.

use jiff::Timestamp;

use super::{member::Member, progress::Progress};
use crate::decide::{
    clock::after,
    host::{Host, Presence},
    pass::Pass,
    target::Target,
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Soak {
    /// No soak is due, or no canary can be reached.
    #[default]
    Unneeded,
    /// A canary is not Ready, or its agent is away.
    NotBegun,
    Until(Timestamp),
    Passed,
}

impl Soak {
    pub fn of(
        pass: &Pass<'_>,
        target: &Target<'_>,
        members: &[Member<'_>],
        hosts: &[Host<'_>],
    ) -> Self {
        let Some(span) = target.soak() else { return Self::Unneeded };
        let mut began = None;
        for member in members.iter().filter(|it| it.selected && target.is_canary(&hosts[it.host])) {
            let host = &hosts[member.host];
            let report = if member.is_current() { host.report(target.name) } else { None };
            // A canary that goes down during the soak is not skipped, or a bad revision would pass.
            let went_down = member.progress == Some(Progress::Skipped)
                && report.is_some_and(|it| it.first_done().is_some())
                && !host.is_paused(target.name);
            match report {
                Some(report) if member.is_done() && host.presence == Presence::Here => {
                    began = began.max(Some(report.since.max(host.node.ready_changed)));
                }
                _ if member.is_skipped() && !went_down => {}
                _ => return Self::NotBegun,
            }
        }
        match began {
            None => Self::Unneeded,
            Some(began) if pass.clock.has_passed(began, span) => Self::Passed,
            Some(began) => Self::Until(after(began, span)),
        }
    }

    pub fn holds_back(self) -> bool {
        matches!(self, Self::NotBegun | Self::Until(_))
    }
}
