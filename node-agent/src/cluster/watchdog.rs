//! Notices that the engine has hung, as in a read from a dead mount, so that its last report does not stay in
//! status.

use std::time::Duration;

use hostconfig_crds::reason::Reason;

use crate::model::{Problem, protocol::Report};

pub const PING_EVERY: Duration = Duration::from_secs(5);
/// Missed pings are counted instead of timed, so that a pause of the whole machine does not look like a hang.
const PINGS_MISSED: u32 = 4;

#[derive(Default)]
pub struct Watchdog {
    unanswered: u32,
    last: Option<Report>,
}

impl Watchdog {
    /// Counts a ping. At the ping that makes the engine count as hung, returns a report that says so.
    pub fn pinged(&mut self) -> Option<Report> {
        self.unanswered = self.unanswered.saturating_add(1);
        (self.unanswered == PINGS_MISSED + 1).then(|| {
            let cause = format!(
                "the agent's engine has not answered for {} s, so nothing is checked or repaired on this host",
                (PING_EVERY * PINGS_MISSED).as_secs()
            );
            let problem = Problem::new(Reason::HostError, cause).advise(
                "Look there for a dead mount or a stalled disk. If it stays so, the liveness probe restarts the agent.",
            );
            tracing::error!(reason = problem.reason.as_str(), "{problem}");
            Report { problem: Some(problem), is_hung: true, ..self.last.clone().unwrap_or_default() }
        })
    }

    /// Records a report or a pong from the engine. Returns the report to publish if there is a new one, or a
    /// hang has ended.
    pub fn heard(&mut self, report: Option<Report>) -> Option<Report> {
        let was_hung = std::mem::take(&mut self.unanswered) > PINGS_MISSED;
        let is_news = was_hung || report.is_some();
        self.last = report.or(self.last.take());
        is_news.then(|| self.last.clone().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_silence_is_a_hang_and_any_word_ends_it() {
        let (mut watchdog, ready) =
            (Watchdog::default(), Report { generation: Some(3), ..Report::default() });
        assert_eq!(watchdog.heard(Some(ready.clone())), Some(ready.clone()));
        for _ in 0..3 {
            (0..PINGS_MISSED).for_each(|_| assert_eq!(watchdog.pinged(), None));
            assert_eq!(watchdog.heard(None), None);
        }
        let verdicts: Vec<_> = (0..20).filter_map(|_| watchdog.pinged()).collect();
        assert!(matches!(&verdicts[..], [Report { is_hung: true, problem: Some(_), .. }]));
        assert_eq!(watchdog.heard(None), Some(ready));
    }
}
