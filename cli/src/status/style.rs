//! The colour and the mark of each state.

use super::{
    node_status::{NodeStatus, State},
    view::{ConfigState, ConfigView},
};
use crate::page::Tone;

impl ConfigState {
    pub fn style(self) -> (Tone, &'static str) {
        match self {
            Self::Ready => (Tone::Good, "✔ "),
            Self::Reconciling => (Tone::Busy, "◎ "),
            Self::Stalled => (Tone::Bad, "✗ "),
        }
    }
}

const DRIFTED_STYLE: (Tone, &str) = (Tone::Busy, "! ");

impl ConfigView {
    pub fn has_only_drifted(&self) -> bool {
        self.state == ConfigState::Ready && self.counts.drifted > 0
    }

    pub fn style(&self) -> (Tone, &'static str) {
        if self.has_only_drifted() { DRIFTED_STYLE } else { self.state.style() }
    }
}

impl NodeStatus {
    pub fn has_only_drifted(&self) -> bool {
        self.state == State::Ready && self.drifted
    }

    pub fn style(&self) -> (Tone, &'static str) {
        match self.state {
            _ if self.has_only_drifted() => DRIFTED_STYLE,
            State::Ready => (Tone::Good, "✔ "),
            State::Failed | State::Retrying => (Tone::Bad, "✗ "),
            State::Unknown => (Tone::Bad, "? "),
            State::Progressing | State::Paused => (Tone::Busy, "◎ "),
            State::Pending => (Tone::Faint, "· "),
        }
    }
}
