//! Whether a config's gates let another node go. They are read only when one is about to.

use super::{pass::Pass, target::Target};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gates<'a> {
    Open,
    Unread,
    /// With the gate's name, and the cause.
    Closed(&'a str),
}

/// Unless they are open, this asks for a reading.
pub fn ask<'a>(pass: &Pass<'a>, target: &Target<'a>) -> Gates<'a> {
    let reading = pass.fleet.gates.get(target.name);
    let gates = match reading.filter(|it| it.generation == target.config.generation) {
        _ if target.spec.rollout.gates.is_empty() => Gates::Open,
        Some(reading) => reading.closed.as_deref().map_or(Gates::Open, Gates::Closed),
        None => Gates::Unread,
    };
    if gates != Gates::Open {
        pass.wanted_gates.borrow_mut().insert(target.name.to_owned());
    }
    gates
}
