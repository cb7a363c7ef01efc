//! Restarts the services that still use files which an upgrade has replaced.

use hostconfig_crds::reason::Reason;
use wildmatch::WildMatch;

use super::memo::{self, Aftermath};
use crate::{
    host::{
        Host,
        command::quote,
        running_services::{self, INIT},
    },
    kinds::contract::Cx,
    model::Problem,
};

/// A restart of these services cuts the network or the disks off, ends sessions, or runs the first boot again.
const ONLY_BY_REBOOT: [&str; 18] = [
    "dbus*",
    "systemd-logind.*",
    "*getty*",
    "systemd-networkd.*",
    "NetworkManager*",
    "network*",
    "ifup@*",
    "dhcp*",
    "wpa_supplicant*",
    "firewalld.*",
    "ovs*",
    "openvswitch*",
    "iscsi*",
    "multipathd.*",
    "docker.*",
    "cloud-*",
    "rc-local.*",
    "hostconfig-*",
];

impl Aftermath {
    pub fn of_transaction(host: &dyn Host) -> Self {
        Self { boot_id: host.boot_id().to_owned(), is_unchecked: true, ..Self::default() }
    }

    /// Finds the services to restart, and fails while a service that was restarted is down.
    pub async fn follow(&mut self, host: &dyn Host) -> Result<(), Problem> {
        for name in self.restarted.iter().filter(|it| *it != INIT) {
            if host.unit(name).await?.has_crashed() {
                let cause =
                    format!("{name} has failed since it was restarted with the updated files");
                let advice = "Exclude the update that breaks it, or correct the service.";
                return Err(Problem::new(Reason::UnitFailed, cause).advise(advice));
            }
        }
        self.restarted.clear();
        if std::mem::take(&mut self.is_unchecked) {
            self.stale = running_services::stale(host).await;
            for name in &self.stale {
                if can_restart(host, name).await? {
                    self.to_restart.push(name.clone());
                }
            }
        }
        Ok(())
    }

    /// Returns the script for the restarts, and counts them as made.
    pub fn take_script(&mut self) -> String {
        self.restarted = std::mem::take(&mut self.to_restart);
        let units =
            Vec::from_iter(self.restarted.iter().filter(|it| *it != INIT).map(|it| quote(it)));
        let of_init = self
            .restarted
            .iter()
            .any(|it| it == INIT)
            .then(|| "systemctl daemon-reexec\n".to_owned());
        let of_units =
            (!units.is_empty()).then(|| format!("systemctl try-restart -- {}\n", units.join(" ")));
        of_init.into_iter().chain(of_units).collect()
    }
}

async fn can_restart(host: &dyn Host, name: &str) -> Result<bool, Problem> {
    if name == INIT {
        return Ok(true);
    }
    let unit = host.unit(name).await?;
    // A restart spreads to the units that require this one.
    let mut affected =
        [&unit.names, &unit.required_by, &unit.bound_by, &unit.consists_of].into_iter().flatten();
    let is_listed = affected.any(|it| {
        it.ends_with(".service")
            && ONLY_BY_REBOOT.iter().any(|pattern| WildMatch::new(pattern).matches(it))
    });
    let refuses = unit.refuse_manual_start || unit.refuse_manual_stop;
    Ok(!is_listed && !refuses && host.details(&unit).await?.kind != "oneshot")
}

/// The services that use files which one of our upgrades has replaced, and that no restart is going to help.
pub async fn left_over(cx: &Cx<'_>) -> Vec<String> {
    let all = memo::all(&cx.records()).into_values().map(|it| it.aftermath);
    let settled = all.filter(|it| {
        it.boot_id == cx.host.boot_id() && it.to_restart.is_empty() && it.restarted.is_empty()
    });
    let known = Vec::from_iter(settled.flat_map(|it| it.stale));
    if known.is_empty() {
        return known;
    }
    running_services::stale(cx.host).await.into_iter().filter(|it| known.contains(it)).collect()
}
