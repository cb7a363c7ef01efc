//! A unit that the agent is in the middle of restarting was running a moment ago, so it belongs to what worked.

use std::time::Duration;

use crate::model::{Reading, Records, State};

/// Marks each such unit in a reading for a baseline as up, with the instance that ran before the restart.
pub fn count_as_up(records: &Records, reading: &mut Reading) {
    for (component, seen) in
        reading.iter_mut().filter(|(_, it)| matches!(it.state, State::Starting))
    {
        let Some(id) = component.service_id() else { continue };
        let mut triggers = records.journal.configs.values().filter_map(|it| it.triggers.get(&id));
        if let Some(before) = triggers.find_map(|it| it.running_from.clone()) {
            (seen.state, seen.instance.id) = (State::UpFor(Duration::MAX), before);
        }
    }
}
