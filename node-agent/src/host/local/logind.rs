//! Reboots through logind, which first waits for its inhibitors. Kubelet holds one, to shut its
//! pods down.

use hostconfig_crds::reason::Reason;
use zbus::{Connection, Variant};

use super::systemd::{Systemd, has_owner, is_bus};
use crate::model::Problem;

const NAME: &str = "org.freedesktop.login1";
const PATH: &str = "/org/freedesktop/login1";
const MANAGER: &str = "org.freedesktop.login1.Manager";

pub struct Logind(Connection);

impl Logind {
    /// logind is not started for this, because a logind that is not running has no inhibitors.
    pub async fn if_running() -> Option<Self> {
        let bus = Systemd::connect().await.ok().filter(is_bus)?;
        has_owner(&bus, NAME).await.then_some(Self(bus))
    }

    pub async fn reboot(&self) -> Result<(), Problem> {
        let interactive = false;
        match self.0.call_method(Some(NAME), PATH, Some(MANAGER), "Reboot", &interactive).await {
            Err(error) if !self.is_shutting_down().await => {
                let message = format!("logind refused to reboot: {error}");
                Err(Problem::new(Reason::RebootFailed, message)
                    .advise("See `systemd-inhibit --list` on the node."))
            }
            _ => Ok(()),
        }
    }

    /// While logind waits for inhibitors, systemd does not know of the shutdown yet.
    pub async fn is_shutting_down(&self) -> bool {
        let (properties, asked) =
            (Some("org.freedesktop.DBus.Properties"), (MANAGER, "PreparingForShutdown"));
        let reply = self.0.call_method(Some(NAME), PATH, properties, "Get", &asked).await;
        reply.is_ok_and(|it| it.body().deserialize().is_ok_and(|it: Variant<'_>| it == true.into()))
    }
}
