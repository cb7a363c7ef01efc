//! The colour and the mark of each state.

use super::{
    standing::{Standing, State},
    view::{ConfigView, Verdict},
};
use crate::page::Tone;

impl Verdict {
    pub fn look(self) -> (Tone, &'static str) {
        match self {
            Self::Ready => (Tone::Good, "✔ "),
            Self::Reconciling => (Tone::Busy, "◎ "),
            Self::Stalled => (Tone::Bad, "✗ "),
        }
    }
}

impl State {
    pub fn look(self) -> (Tone, &'static str) {
        match self {
            Self::Ready => (Tone::Good, "✔ "),
            Self::Failed | Self::Retrying => (Tone::Bad, "✗ "),
            Self::Unknown => (Tone::Bad, "? "),
            Self::Progressing | Self::Paused => (Tone::Busy, "◎ "),
            Self::Pending => (Tone::Faint, "· "),
        }
    }
}

const DRIFTED_LOOK: (Tone, &str) = (Tone::Busy, "! ");

impl ConfigView {
    pub fn has_only_drifted(&self) -> bool {
        self.state == Verdict::Ready && self.counts.drifted > 0
    }

    pub fn look(&self) -> (Tone, &'static str) {
        if self.has_only_drifted() { DRIFTED_LOOK } else { self.state.look() }
    }
}

impl Standing {
    pub fn has_only_drifted(&self) -> bool {
        self.state == State::Ready && self.drifted
    }

    pub fn look(&self) -> (Tone, &'static str) {
        if self.has_only_drifted() { DRIFTED_LOOK } else { self.state.look() }
    }
}
