//! Notices a reload that the program has refused. systemd often only sends a signal, and then reports success.

use std::time::Duration;

use crate::host::{Host, command::Command};

/// What programs log when they keep their old configuration.
const REFUSALS: [&str; 4] = [
    // haproxy 2.5 to 3.0, and later versions.
    "Loading failure!",
    "Failed to load worker (",
    // Prometheus.
    "Error reloading config",
    // Any program that can't listen on a new port.
    "Address already in use",
];

/// Whether the unit has logged a refusal in the last `elapsed`.
pub async fn was_refused(host: &dyn Host, unit: &str, elapsed: Duration) -> bool {
    let since = host.now().wall.as_duration().unsigned_abs().saturating_sub(elapsed);
    let since = format!("@{:.6}", since.as_secs_f64());
    let text = "journalctl --sync || true\njournalctl -q -b -n 200 -o cat -u \"$1\" --since \"$2\"";
    let command = Command { args: &[unit, &since], keep: 64 << 10, ..Command::new(text) };
    let log = host.run(command).await.map(|finished| finished.output).unwrap_or_default();
    REFUSALS.iter().any(|refusal| log.contains(refusal))
}
