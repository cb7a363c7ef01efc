//! Checks that a socket unit really listens. After a reload that changes its address, systemd closes
//! the old address, does not open the new one, and still calls the unit active.

use crate::{
    host::{Host, units::Unit},
    kinds::systemd_files::read_settings,
    model::Problem,
};

const MAX_TABLE_BYTES: u64 = 4 << 20;
/// With any of these settings, the socket is not in the kernel tables that this module reads.
const ELSEWHERE: [&str; 4] =
    ["PrivateNetwork", "NetworkNamespacePath", "JoinsNamespaceOf", "SocketProtocol"];

/// Returns an address of the unit for which the kernel certainly has no socket.
pub async fn closed_address(host: &dyn Host, unit: &Unit) -> Result<Option<String>, Problem> {
    if !unit.id.ends_with(".socket") || !unit.is_active() || unit.has_job() {
        return Ok(None);
    }
    let addresses = host.details(unit).await?.listen.unwrap_or_default();
    // A table that changes while it is read can miss a row, so a miss is checked again.
    let is_closed = |(kind, address): &(String, String)| {
        (0..3).all(|_| is_open(host, kind, address) == Some(false))
    };
    let closed = addresses.into_iter().find(is_closed);
    let files = [&unit.fragment_path].into_iter().chain(&unit.drop_in_paths);
    let mut all = files.flat_map(|path| read_settings(host, path));
    if closed.is_none() || all.any(|it| ELSEWHERE.contains(&it.key.as_str())) {
        return Ok(None);
    }
    Ok(closed.map(|(_, address)| address))
}

/// Returns `None` if there is no way to tell, as for a FIFO or a netlink socket.
fn is_open(host: &dyn Host, kind: &str, address: &str) -> Option<bool> {
    let table = |name: &str| {
        let bytes = host.read(format!("/proc/1/net/{name}").as_ref(), MAX_TABLE_BYTES).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let protocol = match kind {
        "Stream" | "SequentialPacket" => "tcp",
        "Datagram" => "udp",
        _ => return None,
    };
    if address.starts_with(['/', '@']) {
        let (text, ending) = (table("unix")?, format!(" {address}"));
        let is_whole = (text.len() as u64) < MAX_TABLE_BYTES;
        return is_whole.then(|| text.lines().any(|line| line.ends_with(&ending)));
    }
    if address.starts_with("vsock") {
        return None;
    }
    let port: u16 = address.rsplit_once(':')?.1.split('%').next()?.parse().ok()?;
    // The kernel lists the listening sockets first, so a table that is cut short still has them.
    let text = table(protocol)? + &table(&format!("{protocol}6")).unwrap_or_default();
    let ending = format!(":{port:04X}");
    Some(text.lines().any(|line| match Vec::from_iter(line.split_whitespace().take(4))[..] {
        [_, local, _, state] => local.ends_with(&ending) && (protocol == "udp" || state == "0A"),
        _ => false,
    }))
}
