//! Whether the node is drained. A watch can lag, so the grant is read from the API server just before it is used.

use std::time::Duration;

use super::spec::Spec;
use crate::{
    model::{
        Moment,
        protocol::{self, Question},
    },
    plan::{configs::Config, context::Context, effect::Effect},
};

/// How long a reading is trusted.
const LIFETIME: Duration = Duration::from_secs(10);
const ASK_AGAIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Grant {
    reading: Option<protocol::Grant>,
    asked_at: Option<Moment>,
}

impl Grant {
    pub fn update(&mut self, reading: Option<protocol::Grant>) {
        self.reading = reading;
    }

    pub(super) fn is_confirmed(&mut self, cx: &mut Context, spec: &Spec, config: &Config) -> bool {
        if !cx.mode.in_cluster() {
            return true;
        }
        if !spec.grants(config) {
            return false;
        }
        let now = cx.now.moment;
        let is_fresh = self.reading.as_ref().is_some_and(|it| now.since(it.read_at) < LIFETIME);
        if is_fresh && self.lists(config) {
            return true;
        }
        if self.asked_at.is_none_or(|asked| now.since(asked) >= ASK_AGAIN) {
            self.asked_at = Some(now);
            cx.emit(Effect::Ask(Question::Grant));
        }
        cx.wake_in(ASK_AGAIN);
        false
    }

    pub(super) fn lists(&self, config: &Config) -> bool {
        self.reading.as_ref().is_some_and(|grant| grant.ids.contains(&config.assignment.id))
    }
}
