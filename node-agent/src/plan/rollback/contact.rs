//! Finds out whether the node is still part of the cluster. A new connection to the API server must work.
//! After some changes, the API server must also reach kubelet's port, and kubelet must renew its Lease.

use std::time::Duration;

use crate::{
    model::{
        Moment, Now,
        protocol::{self, Question},
    },
    plan::{context::Context, effect::Effect},
};

const NEAR_RENEWAL: Duration = Duration::from_millis(100);
pub const ASK_AGAIN: Duration = Duration::from_secs(1);
/// This is longer than an answer may take.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Contact {
    latest: Option<protocol::Contact>,
    /// Set while an answer is awaited.
    asked_at: Option<Moment>,
    /// Each question includes this port until it is answered, so that no trial crowds out another's question.
    port: Option<u16>,
}

/// What must be seen for the node to count as part of the cluster.
#[derive(Clone, Copy)]
pub struct Proof {
    pub connected_after: Moment,
    pub renewed_after: Option<Moment>,
    pub port: Option<u16>,
}

/// What has not been seen.
pub enum Missing {
    Connection(String),
    Port(String),
    Lease,
}

impl Missing {
    pub fn describe(&self) -> String {
        match self {
            Self::Connection(why) => format!("a new connection to the API server {why}"),
            Self::Port(why) => format!(
                "the API server can't connect to kubelet's port any more, so logs and exec would fail: {why}"
            ),
            Self::Lease => "kubelet has not renewed its Lease since the last change".to_owned(),
        }
    }
}

impl Contact {
    pub fn answered(&mut self, contact: protocol::Contact) {
        self.port.take_if(|_| contact.port.is_some());
        (self.latest, self.asked_at) = (Some(contact), None);
    }

    /// Returns the answer to a question that was asked at `time` or later, about the port if there is one.
    pub fn after(&self, time: Moment, port: Option<u16>) -> Option<&protocol::Contact> {
        let is_whole =
            |it: &protocol::Contact| port.is_none() || it.port.is_some() || it.lease.is_err();
        self.latest.as_ref().filter(|contact| contact.opened_at >= time && is_whole(contact))
    }

    pub fn check(&self, proof: Proof, now: Now) -> Result<(), Missing> {
        let answer = self.after(proof.connected_after, proof.port);
        let answer = answer.ok_or_else(|| Missing::Connection("got no answer".to_owned()))?;
        let lease = answer.lease.as_ref();
        let lease = lease.map_err(|error| Missing::Connection(format!("failed: {error}")))?;
        // Kubelet stamps the Lease with this host's clock. A time in the future is from before that clock was set back.
        let age = Duration::try_from(now.wall.duration_since(lease.renewed));
        if proof.renewed_after.is_some_and(|time| !age.is_ok_and(|it| it < now.moment.since(time)))
        {
            return Err(Missing::Lease);
        }
        match &answer.port {
            Some(Err(why)) if proof.port.is_some() => Err(Missing::Port(why.clone())),
            _ => Ok(()),
        }
    }

    /// Asks for the proof, unless it is there already.
    pub fn seek(&mut self, cx: &mut Context, proof: Proof) {
        let pause = match (self.check(proof, cx.now), &self.latest) {
            (Ok(()), _) => return,
            (Err(Missing::Lease), Some(answer)) => until_renewal(answer, cx.now),
            _ => ASK_AGAIN,
        };
        if !cx.is_before(proof.connected_after) {
            self.ask(cx, proof.connected_after, proof.port, pause);
        }
    }

    /// Asks at once if there is no answer from `time` on, and else after the pause.
    pub fn ask(&mut self, cx: &mut Context, time: Moment, port: Option<u16>, pause: Duration) {
        self.port = self.port.or(port);
        let due = match self.asked_at {
            Some(asked) => Some(asked + ANSWER_TIMEOUT),
            None => self.after(time, port).map(|answer| answer.opened_at + pause),
        };
        if due.is_none_or(|time| !cx.is_before(time)) {
            self.asked_at = Some(cx.now.moment);
            cx.emit(Effect::Ask(self.port.map_or(Question::Contact, Question::ContactAndPort)));
            cx.is_before(cx.now.moment + ANSWER_TIMEOUT);
        }
    }
}

/// Each question costs a new connection, so it waits until kubelet's next renewal is due.
fn until_renewal(answer: &protocol::Contact, now: Now) -> Duration {
    let Ok(lease) = &answer.lease else { return ASK_AGAIN };
    let age = now.wall.duration_since(lease.renewed).unsigned_abs();
    let age_when_read = age.saturating_sub(now.moment.since(answer.opened_at));
    match lease.period.checked_sub(age_when_read) {
        Some(left) => left.max(NEAR_RENEWAL),
        None if age_when_read < lease.period + ASK_AGAIN => NEAR_RENEWAL,
        None => ASK_AGAIN,
    }
}
