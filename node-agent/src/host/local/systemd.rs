//! systemd, asked through the D-Bus daemon, or where there is none, on its private socket.

use std::{cell::RefCell, collections::BTreeMap, path::Path, time::Duration};

use hostconfig_crds::reason::Reason;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use zbus::{Connection, DynamicType, OwnedObjectPath, Type, Variant, connection::Builder};

use super::private_socket;
use crate::{
    host::units::{Operation, ServiceDetails, Unit},
    model::Problem,
};

pub const BUS_NAME: &str = "org.freedesktop.systemd1";
pub const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
pub const MANAGER: &str = "org.freedesktop.systemd1.Manager";
pub const UNIT: &str = "org.freedesktop.systemd1.Unit";
const PROPERTIES: &str = "org.freedesktop.DBus.Properties";

pub const BUS_SOCKET: &str = "/run/dbus/system_bus_socket";
const TIMEOUT: Duration = Duration::from_secs(60);

type Properties<'a> = Vec<(&'a str, Variant<'a>)>;

/// A connection to systemd. It is opened on first use, and again after the bus has restarted.
#[derive(Default)]
pub struct Systemd {
    connection: RefCell<Option<Connection>>,
    /// The object path of each alias that was asked for, and that of its unit.
    aliases: RefCell<BTreeMap<String, String>>,
}

impl Systemd {
    pub fn is_running() -> bool {
        Path::new("/run/systemd/system").is_dir()
    }

    /// Prefers the D-Bus daemon, because it outlasts systemd's re-execution and reaches logind too.
    pub async fn connect() -> zbus::Result<Connection> {
        let bus = Builder::address(format!("unix:path={BUS_SOCKET}").as_str());
        let connecting = async {
            if let Ok(bus) = bus.method_timeout(TIMEOUT).build().await
                && has_owner(&bus, BUS_NAME).await
            {
                return Ok(bus);
            }
            let direct = Builder::unix_stream(private_socket::connect().await?);
            let direct = direct.p2p().method_timeout(TIMEOUT).build().await?;
            // systemd can overlook a call that arrives with the handshake, until a second call comes.
            let peer = Some("org.freedesktop.DBus.Peer");
            let ping = || direct.call_method(Some(BUS_NAME), MANAGER_PATH, peer, "Ping", &());
            let mut wait = Duration::from_millis(10);
            while tokio::time::timeout(wait, ping()).await.is_err() {
                wait *= 2;
            }
            Ok(direct)
        };
        tokio::time::timeout(TIMEOUT, connecting).await.map_err(std::io::Error::from)?
    }

    pub async fn start_transient(
        &self,
        name: &str,
        properties: Properties<'_>,
    ) -> Result<(), Problem> {
        let no_more_units: Vec<(&str, Properties<'_>)> = Vec::new();
        self.ask("StartTransientUnit", &(name, "fail", properties, no_more_units)).await
    }

    /// Starts a unit that tools such as needrestart can't restart. `RefuseManualStart` would refuse our own
    /// start too, so a short-lived slice pulls the unit in.
    pub async fn start_once(
        &self,
        name: &str,
        mut properties: Properties<'_>,
    ) -> Result<(), Problem> {
        properties.push(("RefuseManualStart", Variant::from(true)));
        let starter = vec![
            ("Description", Variant::from("hostconfig is starting a job")),
            ("Wants", Variant::from(vec![name])),
            ("StopWhenUnneeded", Variant::from(true)),
        ];
        let units = (slice_for(name), "fail", starter, vec![(name, properties)]);
        self.ask("StartTransientUnit", &units).await
    }

    /// Keeps a unit loaded, with its result, even if it finishes at once. Only a client of the D-Bus daemon
    /// can take a reference. On the private socket, an empty slice that names the unit has the same effect.
    async fn hold(&self, name: &str) -> Result<(), Problem> {
        if is_bus(&self.connection("RefUnit").await?) {
            return self.ask("RefUnit", &name).await;
        }
        let holder = slice_for(name);
        if self.unit(&holder).await.is_ok_and(|it| it.is_active() || it.has_job()) {
            return Ok(());
        }
        let properties = vec![
            ("Description", Variant::from("hostconfig is watching a unit start")),
            ("After", Variant::from(vec![name])),
        ];
        self.start_transient(&holder, properties).await
    }

    /// Errors are ignored, because the call fails only if nothing holds the unit.
    pub async fn release(&self, name: &str) {
        let _ = match self.connection("UnrefUnit").await {
            Ok(connection) if is_bus(&connection) => self.ask("UnrefUnit", &name).await,
            _ => self.ask("StopUnit", &(slice_for(name), "replace")).await,
        };
    }

    /// Calls a method of the manager, and ignores what it returns.
    pub async fn ask(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<(), Problem> {
        self.send(MANAGER_PATH, MANAGER, method, arguments).await.map(drop)
    }

    pub async fn query<R: DeserializeOwned + Type>(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<R, Problem> {
        let reply = self.send(MANAGER_PATH, MANAGER, method, arguments).await?;
        reply.body().deserialize().map_err(|error| refused(method, &error))
    }

    /// Returns `None` if systemd can't be asked.
    pub async fn is_stopping(&self) -> Option<bool> {
        self.property(MANAGER_PATH, MANAGER, "SystemState").await.map(|it: String| it == "stopping")
    }

    /// Asking by path loads the unit if need be, and follows aliases.
    pub async fn unit(&self, name: &str) -> Result<Unit, Problem> {
        let unit: Unit = self.properties(name, UNIT).await?;
        if unit.id != name {
            self.aliases.borrow_mut().insert(unit_path(name), unit_path(&unit.id));
        }
        Ok(unit)
    }

    /// Returns the unit's object path and those of its known aliases, because signals name only the real
    /// unit.
    pub fn paths_of(&self, path: String) -> Vec<String> {
        let aliases = self.aliases.borrow();
        let own = aliases.iter().filter(|(_, real)| **real == path);
        own.map(|(alias, _)| alias.clone()).chain([path.clone()]).collect()
    }

    pub async fn details(&self, unit: &Unit) -> Result<ServiceDetails, Problem> {
        if unit.id.ends_with(".service") {
            self.properties(&unit.id, "org.freedesktop.systemd1.Service").await
        } else if unit.id.ends_with(".socket") {
            let (path, interface) = (unit_path(&unit.id), "org.freedesktop.systemd1.Socket");
            let accept = self.property(&path, interface, "Accept").await;
            let listen = self.property(&path, interface, "Listen").await;
            let result = self.property(&path, interface, "Result").await.unwrap_or_default();
            Ok(ServiceDetails { accept, listen, result, ..ServiceDetails::default() })
        } else {
            Ok(ServiceDetails::default())
        }
    }

    pub async fn unit_names(&self) -> Result<Vec<String>, Problem> {
        let files: Vec<(String, String)> = self.query("ListUnitFiles", &()).await?;
        let names = files.iter().filter_map(|(path, _)| path.rsplit('/').next());
        Ok(names.map(str::to_owned).collect())
    }

    pub async fn operate(&self, operation: Operation, name: &str) -> Result<(), Problem> {
        let (files, job) = (vec![name], (name, "replace"));
        match operation {
            Operation::DaemonReload | Operation::Relink => {}
            Operation::Mask => self.ask("MaskUnitFiles", &(files, false, false)).await?,
            Operation::Unmask => {
                for runtime in [false, true] {
                    self.ask("UnmaskUnitFiles", &(&files, runtime)).await?;
                }
            }
            Operation::Enable => self.ask("EnableUnitFiles", &(files, false, false)).await?,
            Operation::Disable => self.ask("DisableUnitFiles", &(files, false)).await?,
            Operation::Stop => return self.ask("StopUnit", &job).await,
            Operation::Reload => return self.ask("ReloadUnit", &job).await,
            Operation::Start | Operation::Restart => {
                self.hold(name).await?;
                // This call also clears the unit's start rate limit.
                self.ask("ResetFailedUnit", &name).await?;
                let method =
                    if operation == Operation::Start { "StartUnit" } else { "RestartUnit" };
                return self.ask(method, &job).await;
            }
        }
        // Until it reloads, systemd acts on the old links and shows the old state.
        self.reload().await
    }

    /// systemd lists a failed unit even after its file has gone, and calls the host degraded. So
    /// this clears the failure of each unit that the reload takes away.
    pub async fn reload(&self) -> Result<(), Problem> {
        let failed: Vec<ListedUnit> = self.query("ListUnitsFiltered", &vec!["failed"]).await?;
        self.ask("Reload", &()).await?;
        for (name, ..) in failed.iter().filter(|(_, _, load_state, ..)| load_state == "loaded") {
            if self.unit(name).await?.load_state == "not-found" {
                self.ask("ResetFailedUnit", name).await?;
            }
        }
        Ok(())
    }

    async fn property<R: for<'a> TryFrom<Variant<'a>>>(
        &self,
        path: &str,
        interface: &str,
        name: &str,
    ) -> Option<R> {
        let body = self.send(path, PROPERTIES, "Get", &(interface, name)).await.ok()?.body();
        body.deserialize::<Variant<'_>>().ok()?.try_into().ok()
    }

    async fn properties<R: DeserializeOwned + Type>(
        &self,
        name: &str,
        interface: &str,
    ) -> Result<R, Problem> {
        let reply = self.send(&unit_path(name), PROPERTIES, "GetAll", &interface).await?;
        reply.body().deserialize().map_err(|error| refused("GetAll", &error))
    }

    async fn send(
        &self,
        path: &str,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<zbus::Message, Problem> {
        let connection = self.connection(method).await?;
        let call = connection.call_method(Some(BUS_NAME), path, Some(interface), method, arguments);
        call.await.map_err(|error| refused(method, &error))
    }

    async fn connection(&self, method: &str) -> Result<Connection, Problem> {
        if let Some(open) = self.connection.borrow().clone().filter(|it| !it.is_closed()) {
            return Ok(open);
        }
        if !Self::is_running() {
            let cause = "this host doesn't run systemd, which services, scripts and packages need";
            let advice = "Skip them here with `when`.";
            return Err(Problem::new(Reason::Unsupported, cause).advise(advice));
        }
        let new = Self::connect().await.map_err(|error| refused(method, &error))?;
        // If another call has connected meanwhile, that connection stays, because it may hold units.
        let mut connection = self.connection.borrow_mut();
        connection.take_if(|connection| connection.is_closed());
        Ok(connection.get_or_insert(new).clone())
    }
}

pub fn is_bus(connection: &Connection) -> bool {
    connection.unique_name().is_some()
}

/// A row of `ListUnits`. It starts with the name, the description and the load state.
type ListedUnit =
    (String, String, String, String, String, String, OwnedObjectPath, u32, String, OwnedObjectPath);

/// Whether a service is on the bus now. Asking does not start it.
pub async fn has_owner(bus: &Connection, name: &str) -> bool {
    let daemon = Some("org.freedesktop.DBus");
    let reply = bus.call_method(daemon, "/org/freedesktop/DBus", daemon, "NameHasOwner", &name);
    reply.await.is_ok_and(|reply| reply.body().deserialize().unwrap_or(false))
}

/// The name has no dash, because systemd would take such a slice for the child of another.
fn slice_for(unit: &str) -> String {
    format!("hostconfig_{}.slice", hex::encode(&Sha256::digest(unit)[..8]))
}

fn refused(method: &str, error: &zbus::Error) -> Problem {
    let (cause, advice) = match error {
        zbus::Error::MethodError(_, Some(detail), _) => (
            format!("systemd refused {method}: {}", detail.trim_end_matches('.')),
            "See `journalctl _PID=1` on the node.",
        ),
        other => (
            format!("can't ask systemd for {method}: {other}"),
            "Check that `systemctl status` works on the host.",
        ),
    };
    Problem::new(Reason::HostError, cause).advise(advice)
}

/// The unit's D-Bus object, as systemd's signals name it.
pub fn unit_path(name: &str) -> String {
    let mut path = format!("{MANAGER_PATH}/unit/");
    for (at, byte) in name.bytes().enumerate() {
        if byte.is_ascii_alphabetic() || (at > 0 && byte.is_ascii_digit()) {
            path.push(char::from(byte));
        } else {
            path.push_str(&format!("_{byte:02x}"));
        }
    }
    path
}

#[cfg(test)]
mod tests {
    #[test]
    fn unit_paths_are_escaped_as_systemd_does() {
        assert_eq!(
            super::unit_path("9p-a@1.service"),
            "/org/freedesktop/systemd1/unit/_39p_2da_401_2eservice"
        );
    }
}
