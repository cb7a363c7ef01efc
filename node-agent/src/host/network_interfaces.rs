//! The host's own network interfaces, without those of pods and of CNI plugins.

use std::{net::IpAddr, path::Path};

use serde::Serialize;

use super::interface::Host;
use crate::model::{Doing, Problem};

const DIRECTORY: &str = "/sys/class/net";
/// How the names start that CNI plugins, kube-proxy and container runtimes give to their interfaces.
const CLUSTER_PREFIXES: [&str; 30] = [
    "veth",
    "cali",
    "tunl",
    "vxlan.calico",
    "vxlan-v6.calico",
    "wireguard.cali",
    "wg-v6.cali",
    "bpfin.cali",
    "bpfout.cali",
    "cilium",
    "lxc",
    "flannel",
    "cni",
    "kube-",
    "nodelocaldns",
    "weave",
    "datapath",
    "antrea-",
    "ovn",
    "ovs-system",
    "br-int",
    "genev_sys",
    "vxlan_sys",
    "eni",
    "azv",
    "gke",
    "cbr",
    "docker",
    "nerdctl",
    "podman",
];

#[derive(Serialize)]
pub struct NetworkInterface {
    name: String,
    mac: String,
    mtu: u32,
    /// `ethernet` for a device, or else the kernel's type, such as `bond` or `vlan`, or `virtual`.
    r#type: String,
    driver: String,
    addresses: Vec<IpAddr>,
    cidrs: Vec<String>,
}

/// Lists the interfaces by name. One that is no device, bond, bridge or VLAN counts only if it has an address.
pub fn list(host: &dyn Host) -> Result<Vec<NetworkInterface>, Problem> {
    let mut all_addresses = host.addresses().doing("list", "the host's addresses")?;
    all_addresses.sort_by_key(|(_, address, _)| address.is_ipv6());
    let mut directories = Vec::from_iter(host.list(DIRECTORY.as_ref()));
    // A directory that can't be listed looks empty, but every host has `lo`.
    if directories.is_empty() {
        host.lossy_text(&Path::new(DIRECTORY).join("lo/mtu")).doing("read", DIRECTORY)?;
    }
    directories.sort();
    let mut all = Vec::new();
    for directory in directories {
        let name = last_name(&directory);
        let is_device = host.stat(&directory.join("device")).is_some();
        if name == "lo" || (!is_device && CLUSTER_PREFIXES.iter().any(|it| name.starts_with(it))) {
            continue;
        }
        // An address may have a label, such as `eth0:1`.
        let own = all_addresses.iter().filter(|it| it.0.split(':').next() == Some(name.as_str()));
        let event = host.lossy_text(&directory.join("uevent")).unwrap_or_default();
        let kind = event.lines().find_map(|line| line.strip_prefix("DEVTYPE="));
        if !is_device
            && !matches!(kind, Some("bond" | "bridge" | "vlan"))
            && own.clone().count() == 0
        {
            continue;
        }
        let read = |file: &str| {
            let text = host.lossy_text(&directory.join(file));
            text.map(|it| it.trim().to_owned()).doing("read", directory.join(file))
        };
        let driver = host
            .resolve(&directory.join("device/driver"))
            .filter(|it| is_device && !it.ends_with("driver"));
        all.push(NetworkInterface {
            mac: read("address")?,
            mtu: read("mtu")?.parse().unwrap_or_default(),
            r#type: kind.unwrap_or(if is_device { "ethernet" } else { "virtual" }).to_owned(),
            driver: driver.as_deref().map(last_name).unwrap_or_default(),
            addresses: own.clone().map(|it| it.1).collect(),
            cidrs: own.map(|(_, address, length)| format!("{address}/{length}")).collect(),
            name,
        });
    }
    Ok(all)
}

fn last_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
