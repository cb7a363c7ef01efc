//! Keeps a status within its size limit. Every config keeps its report, since the controller waits for it.

use hostconfig_crds::host_state::{ConfigReport, HostStateStatus, pack};
use hostconfig_text as text;
use serde::Serialize;

const MAX_BYTES: usize = 64 << 10;
const SHORT_OUTPUT_BYTES: usize = 200;
/// The list lengths to try, in order, while every report stays a plain object.
const PLAIN_LENGTHS: [usize; 7] = [512, 256, 128, 64, 32, 16, 8];
/// The list lengths to try once reports are packed, each with the bytes to keep of a condition's message.
const PACKED_LENGTHS: [(usize, usize); 7] =
    [(128, 1024), (32, 1024), (8, 1024), (2, 1024), (1, 256), (0, 128), (0, 0)];

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

/// Leaves out as little as possible for [`as_stored`] to fit. The status must have no `updates` yet.
pub fn shrunk(mut status: HostStateStatus) -> HostStateStatus {
    count_omitted(&mut status);
    if size(&status) <= MAX_BYTES {
        return status;
    }
    // The retained entries and the history are cut first, because they matter less than what is wrong now.
    cut_retained_and_history(&mut status, PLAIN_LENGTHS[0]);
    if size(&status) > MAX_BYTES {
        let outputs = status.configs.iter_mut().flat_map(|it| &mut it.plan);
        for output in outputs.flat_map(|it| &mut it.output) {
            let last_line = output.lines().last().unwrap_or_default();
            *output = text::last_lines(last_line, SHORT_OUTPUT_BYTES).to_owned();
        }
    }
    let mut plain = status.clone();
    for length in PLAIN_LENGTHS {
        cut_retained_and_history(&mut plain, length);
        if size(&plain) > MAX_BYTES {
            let mut shortest = plain.clone();
            cut_retained_and_history(&mut shortest, PLAIN_LENGTHS[PLAIN_LENGTHS.len() - 1]);
            if size(&shortest) <= MAX_BYTES {
                continue;
            }
            cut_reports(&mut plain, length);
        }
        if size(&plain) <= MAX_BYTES {
            return plain;
        }
    }
    for (length, message_bytes) in PACKED_LENGTHS {
        cut_retained_and_history(&mut status, length);
        cut_reports(&mut status, length);
        let conditions = status.configs.iter_mut().flat_map(|it| &mut it.conditions);
        conditions.for_each(|it| it.message = text::head(&it.message, message_bytes));
        if packed_from(&status, 0).is_some_and(|it| size(&it) <= MAX_BYTES) {
            break;
        }
    }
    status
}

/// Returns the status to write. As many reports as fit stay plain objects, and the rest are packed.
pub fn as_stored(status: &HostStateStatus) -> HostStateStatus {
    // The `updates` have a limit of their own.
    let measured = HostStateStatus { updates: Vec::new(), ..status.clone() };
    if size(&measured) <= MAX_BYTES {
        return status.clone();
    }
    let Some(all_packed) = packed_from(&measured, 0) else { return status.clone() };
    let mut total = size(&all_packed) + r#""configs":[],"#.len();
    let fits = |report: &&ConfigReport| {
        total += size(report) + 1;
        total <= MAX_BYTES
    };
    let partly_packed = packed_from(&measured, status.configs.iter().take_while(fits).count());
    let stored = partly_packed.filter(|it| size(it) <= MAX_BYTES).unwrap_or(all_packed);
    HostStateStatus { updates: status.updates.clone(), ..stored }
}

fn packed_from(status: &HostStateStatus, first: usize) -> Option<HostStateStatus> {
    let mut status = status.clone();
    status.more_configs = Some(pack(&status.configs.split_off(first))?);
    Some(status)
}

fn cut_retained_and_history(status: &mut HostStateStatus, length: usize) {
    status.omitted_retained += cut(&mut status.retained, length / 4);
    status.history.drain(..status.history.len().saturating_sub(length / 4));
    count_omitted(status);
}

/// Cuts the end of each list, because the entries that explain a failure come first.
fn cut_reports(status: &mut HostStateStatus, length: usize) {
    for config in &mut status.configs {
        config.omitted.resources += cut(&mut config.resources, length);
        config.omitted.plan += cut(&mut config.plan, length);
        config.omitted.skipped += cut(&mut config.skipped, length);
    }
    count_omitted(status);
}

fn count_omitted(status: &mut HostStateStatus) {
    let of_configs = status.configs.iter().map(|it| it.omitted.total());
    status.omitted = of_configs.fold(status.omitted_retained, u32::saturating_add);
}

fn cut<T>(list: &mut Vec<T>, length: usize) -> u32 {
    u32::try_from(list.drain(length.min(list.len())..).count()).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::host_state::{Omitted, Retained};
    use serde_json::{Value, json};

    use super::*;

    /// Makes a config's report in which each list has `findings` entries.
    fn report(random: &mut fastrand::Rng, findings: usize) -> Value {
        let mut word = |length| String::from_iter((0..length).map(|_| random.digit(16)));
        let (name, message) = (word(24), format!("{} is not as declared", word(40)));
        let entry = json!({"resource": format!("file:/etc/{}", word(30)), "message": message});
        let list = vec![entry; findings];
        let ready = json!({
            "type": "Ready", "status": "True", "reason": "Converged", "observedGeneration": 300,
            "message": if findings == 0 { "the host is as declared" } else { &message },
            "lastTransitionTime": "2026-01-02T03:04:05Z",
        });
        json!({
            "name": name, "id": word(16), "revision": format!("{name}-{}", word(12)),
            "phase": "Ready", "conditions": [ready], "resources": list, "plan": list,
        })
    }

    /// Stores a status, checks that it reads back the same, and returns it.
    fn stored(findings: &[usize], retained: usize) -> HostStateStatus {
        let random = &mut fastrand::Rng::with_seed(1);
        let configs = Vec::from_iter(findings.iter().map(|count| report(random, *count)));
        let mut whole: HostStateStatus =
            serde_json::from_value(json!({"configs": configs})).unwrap();
        let left = Retained { resource: "x".repeat(80), ..Retained::default() };
        whole.retained = vec![left; retained];
        let status = shrunk(whole.clone());
        let json = serde_json::to_vec(&as_stored(&status)).unwrap();
        assert!(json.len() <= MAX_BYTES, "{}", json.len());
        assert_eq!(serde_json::from_slice::<HostStateStatus>(&json).unwrap(), status);

        assert_eq!(status.retained.len() + status.omitted_retained as usize, retained);
        assert_eq!(status.configs.len(), findings.len());
        for (report, whole) in status.configs.iter().zip(&whole.configs) {
            let omitted = status.omitted_from(report);
            assert_eq!((&report.id, report.phase), (&whole.id, whole.phase));
            assert_eq!(report.plan.len() + omitted.plan as usize, whole.plan.len());
            assert_eq!(report.resources.len() + omitted.resources as usize, whole.resources.len());
        }
        status
    }

    #[test]
    fn a_long_list_costs_no_other_list_an_entry() {
        let status = stored(&[200, 2], 2000);
        assert_eq!(status.omitted, status.omitted_retained);
        assert!(!status.retained.is_empty());

        let status = stored(&[1000, 2], 2000);
        assert!(status.configs[0].plan.len() >= 128);
        assert_eq!(status.omitted_from(&status.configs[1]), Omitted::default());
    }

    #[test]
    fn the_limit_holds_with_many_configs_and_each_keeps_its_report() {
        assert_eq!(stored(&[0; 300], 0).omitted, 0);
        assert_eq!(stored(&[3; 300], 0).omitted, 0);
        stored(&[0; 1000], 2000);
        stored(&[20; 600], 0);
    }
}
