//! Writes to the host's journal. The usual crates wait for journald without a limit, which would hang the
//! engine.

use std::{
    cell::{Cell, OnceCell},
    io,
    os::unix::net::UnixDatagram,
    time::Duration,
};

use hostconfig_crds::host_state::HostChange;
use hostconfig_text::printable;

const SOCKET: &str = "/run/systemd/journal/socket";
const WRITE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Journald {
    socket: OnceCell<io::Result<UnixDatagram>>,
    has_failed: Cell<bool>,
}

impl Journald {
    /// An entry that journald doesn't accept is lost. Later writes then don't wait, until one succeeds again.
    pub fn write(&self, change: &HostChange) {
        let open = || {
            let socket = UnixDatagram::unbound()?;
            socket.set_write_timeout(Some(WRITE_TIMEOUT)).map(|()| socket)
        };
        if let Ok(socket) = self.socket.get_or_init(open) {
            let has_failed = socket.send_to(entry(change).as_bytes(), SOCKET).is_err();
            if self.has_failed.replace(has_failed) != has_failed {
                let _ = socket.set_nonblocking(has_failed);
            }
        }
    }
}

fn entry(HostChange { config, revision, resource, action, repair, .. }: &HostChange) -> String {
    let words: [&str; 4] = [config, resource, if *repair { "repair" } else { "" }, action];
    let message = Vec::from_iter(words.into_iter().filter(|it| !it.is_empty())).join(": ");
    let fields = [
        ("MESSAGE", message.as_str()),
        ("PRIORITY", "5"),
        ("SYSLOG_IDENTIFIER", "hostconfig"),
        ("HOSTCONFIG_CONFIG", config),
        ("HOSTCONFIG_REVISION", revision),
        ("HOSTCONFIG_RESOURCE", resource),
        ("HOSTCONFIG_ACTION", action),
        ("HOSTCONFIG_REPAIR", if *repair { "true" } else { "false" }),
    ];
    // A line break would begin another field.
    let line =
        |(name, value): (&str, &str)| format!("{name}={}\n", printable(value).replace('\n', "\\n"));
    fields.into_iter().filter(|(_, value)| !value.is_empty()).map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_forge_a_field() {
        let change = serde_json::json!({"sequence": 1, "time": "2026-01-01T00:00:00Z", "config": "a",
            "resource": "file:/x\nPRIORITY=0", "action": "create"});
        let entry = entry(&serde_json::from_value(change).unwrap());
        assert!(
            entry.starts_with("MESSAGE=a: file:/x\\nPRIORITY=0: create\nPRIORITY=5\n"),
            "{entry}"
        );
        assert_eq!(entry.lines().count(), 7, "{entry}");
    }
}
