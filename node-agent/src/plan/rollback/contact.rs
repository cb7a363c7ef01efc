//! Finds out whether the node is still part of the cluster after a change. A new connection to the
//! API server must work, and kubelet must renew its Lease.

use std::time::Duration;

use crate::{
    model::{
        Moment, Now,
        protocol::{self, Question},
    },
    plan::{context::Context, effect::Effect},
};

const NEAR_RENEWAL: Duration = Duration::from_millis(100);
const ASK_AGAIN: Duration = Duration::from_secs(1);
/// This is longer than a request to the API server may take.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Contact {
    latest: Option<protocol::Contact>,
    /// Set while an answer is awaited.
    asked_at: Option<Moment>,
}

impl Contact {
    pub fn answered(&mut self, contact: protocol::Contact) {
        *self = Self { latest: Some(contact), asked_at: None };
    }

    fn after(&self, change: Moment) -> Option<&protocol::Contact> {
        self.latest.as_ref().filter(|contact| contact.opened_at >= change)
    }

    pub fn has_failed_after(&self, change: Moment) -> bool {
        self.after(change).is_some_and(|contact| contact.lease.is_err())
    }

    /// Returns an error that says what has not been seen since the time of the change.
    pub fn proves_reachable(&self, change: Moment, now: Now) -> Result<(), String> {
        let missing = match self.after(change).map(|contact| &contact.lease) {
            None => "a new connection to the API server got no answer".to_owned(),
            Some(Err(error)) => format!("a new connection to the API server failed: {error}"),
            Some(Ok(lease)) => {
                // Kubelet stamps the Lease with this host's clock. A time in the future is from before that clock was set back.
                let age = Duration::try_from(now.wall.duration_since(lease.renewed));
                if age.is_ok_and(|age| age < now.moment.since(change)) {
                    return Ok(());
                }
                "kubelet has not renewed its Lease since the last change".to_owned()
            }
        };
        Err(format!(
            "{missing}. If the API server was down, the change may be good, and can be retried"
        ))
    }

    /// Each question costs a new connection, so it waits until kubelet's next renewal is due.
    pub fn ask_if_due(&mut self, cx: &mut Context, change: Moment) {
        let now = cx.now;
        let pause = |contact: &protocol::Contact| {
            let Ok(lease) = &contact.lease else { return ASK_AGAIN };
            let age = now.wall.duration_since(lease.renewed).unsigned_abs();
            let age_when_read = age.saturating_sub(now.moment.since(contact.opened_at));
            match lease.period.checked_sub(age_when_read) {
                Some(left) => left.max(NEAR_RENEWAL),
                None if age_when_read < lease.period + ASK_AGAIN => NEAR_RENEWAL,
                None => ASK_AGAIN,
            }
        };
        let due = match self.asked_at {
            Some(asked) => Some(asked + ANSWER_TIMEOUT),
            None => self.after(change).map(|contact| contact.opened_at + pause(contact)),
        };
        if due.is_none_or(|time| !cx.is_before(time)) {
            self.asked_at = Some(now.moment);
            cx.emit(Effect::Ask(Question::Contact));
            cx.is_before(now.moment + ANSWER_TIMEOUT);
        }
    }
}
