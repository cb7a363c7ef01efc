//! `canarySoak`: how long the canaries have yet to stay Ready.

use jiff::Timestamp;

use super::{
    clock::after,
    host::{Host, Presence},
    pass::Pass,
    place::Place,
    progress::Progress,
    target::Target,
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Soak {
    /// Also where no canary can be reached.
    #[default]
    Unneeded,
    /// A canary is not Ready, or not watched.
    NotBegun,
    Until(Timestamp),
    Passed,
}

impl Soak {
    pub fn of(
        pass: &Pass<'_>,
        target: &Target<'_>,
        places: &[Place<'_>],
        hosts: &[Host<'_>],
    ) -> Self {
        let Some(span) = target.soak() else { return Self::Unneeded };
        let mut began = None;
        for place in places.iter().filter(|it| it.selected && target.is_canary(&hosts[it.host])) {
            let host = &hosts[place.host];
            let report = host.report(target.name).filter(|_| place.is_current());
            // To go down in mid soak must not be a way through it.
            let has_fallen = place.progress == Some(Progress::Skipped)
                && report.is_some_and(|it| it.first_done().is_some())
                && !host.is_paused(target.name);
            match report.filter(|_| place.is_done() && host.presence == Presence::Here) {
                Some(report) => began = began.max(Some(report.since.max(host.node.ready_changed))),
                None if place.is_passed_over() && !has_fallen => {}
                None => return Self::NotBegun,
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
