//! systemd, asked over D-Bus.

use std::{cell::RefCell, collections::BTreeMap, path::Path, time::Duration};

use hostconfig_crds::reason::Reason;
use serde::{Serialize, de::DeserializeOwned};
use zbus::{Connection, DeserializeDict, DynamicType, OwnedObjectPath, Type, Variant};

use crate::problem::Problem;

pub const BUS_NAME: &str = "org.freedesktop.systemd1";
pub const MANAGER_PATH: &str = "/org/freedesktop/systemd1";
pub const MANAGER: &str = "org.freedesktop.systemd1.Manager";
pub const UNIT: &str = "org.freedesktop.systemd1.Unit";

/// Where unit files and drop-ins live, SysV scripts included.
pub const UNIT_DIRECTORIES: [&str; 6] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
    "/etc/init.d",
];
const OTHER_UNIT_TYPES: [&str; 10] =
    ["socket", "timer", "target", "mount", "automount", "swap", "path", "slice", "scope", "device"];

#[derive(Clone, Debug, DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
pub struct Unit {
    /// The real name, where an alias was asked for.
    pub id: String,
    pub load_state: String,
    pub load_error: (String, String),
    pub active_state: String,
    pub sub_state: String,
    pub job: (u32, OwnedObjectPath),
    pub can_reload: bool,
    pub need_daemon_reload: bool,
    pub condition_result: bool,
    pub triggered_by: Vec<String>,
    pub wanted_by: Vec<String>,
    /// As of the last reload.
    pub unit_file_state: String,
    pub fragment_path: String,
    pub source_path: String,
    #[zbus(rename = "InvocationID")]
    pub invocation_id: Vec<u8>,
    pub active_enter_timestamp_monotonic: u64,
}

impl Unit {
    pub fn is_active(&self) -> bool {
        matches!(self.active_state.as_str(), "active" | "reloading" | "refreshing")
    }

    pub fn is_down(&self) -> bool {
        matches!(self.active_state.as_str(), "inactive" | "failed")
    }

    pub fn has_job(&self) -> bool {
        self.job.0 != 0
    }

    /// New at each start, and empty before the first.
    pub fn invocation(&self) -> String {
        hex::encode(&self.invocation_id)
    }

    pub fn active_for(&self) -> Duration {
        monotonic().saturating_sub(Duration::from_micros(self.active_enter_timestamp_monotonic))
    }
}

/// What only `.service` units have.
#[derive(Debug, Default, DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
pub struct ServiceDetails {
    #[zbus(rename = "Type")]
    pub kind: String,
    pub remain_after_exit: bool,
    pub result: String,
    pub reload_result: Option<String>,
    pub exec_main_exit_timestamp_monotonic: u64,
}

impl ServiceDetails {
    /// It is inactive again once it has done its work.
    pub fn is_oneshot(&self) -> bool {
        self.kind == "oneshot" && !self.remain_after_exit
    }
}

/// Connects on first use, and again after the bus has restarted.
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

    pub async fn connect() -> zbus::Result<Connection> {
        let builder = zbus::connection::Builder::address("unix:path=/run/dbus/system_bus_socket");
        builder.method_timeout(Duration::from_secs(60)).build().await
    }

    /// Calls a method of the manager, and ignores what it returns.
    pub fn ask(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<(), Problem> {
        self.send(MANAGER_PATH, MANAGER, method, arguments).map(drop)
    }

    pub fn query<R: DeserializeOwned + Type>(
        &self,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<R, Problem> {
        self.send(MANAGER_PATH, MANAGER, method, arguments)?
            .body()
            .deserialize()
            .map_err(|error| refused(method, &error))
    }

    /// Nothing where systemd can't be asked.
    pub fn is_stopping(&self) -> Option<bool> {
        let property = (MANAGER, "SystemState");
        let reply = self.send(MANAGER_PATH, "org.freedesktop.DBus.Properties", "Get", &property);
        let body = reply.ok()?.body();
        body.deserialize().ok().map(|state: Variant<'_>| state == "stopping".into())
    }

    /// Asking by path loads the unit if need be, and follows aliases.
    pub fn unit(&self, name: &str) -> Result<Unit, Problem> {
        let unit: Unit = self.properties(name, UNIT)?;
        if unit.id != name {
            self.aliases.borrow_mut().insert(unit_path(name), unit_path(&unit.id));
        }
        Ok(unit)
    }

    /// Signals name only the real unit. This gives every object path that it has been asked for by.
    pub fn paths_of(&self, path: String) -> Vec<String> {
        let aliases = self.aliases.borrow();
        aliases
            .iter()
            .filter(|(_, real)| **real == path)
            .map(|(alias, _)| alias.clone())
            .chain([path.clone()])
            .collect()
    }

    pub fn details(&self, unit: &Unit) -> Result<ServiceDetails, Problem> {
        if unit.id.ends_with(".service") {
            self.properties(&unit.id, "org.freedesktop.systemd1.Service")
        } else {
            Ok(ServiceDetails::default())
        }
    }

    pub fn unit_names(&self) -> Result<Vec<String>, Problem> {
        let files: Vec<(String, String)> = self.query("ListUnitFiles", &())?;
        Ok(files
            .iter()
            .filter_map(|(path, _)| path.rsplit('/').next())
            .map(str::to_owned)
            .collect())
    }

    fn properties<R: DeserializeOwned + Type>(
        &self,
        name: &str,
        interface: &str,
    ) -> Result<R, Problem> {
        let reply =
            self.send(&unit_path(name), "org.freedesktop.DBus.Properties", "GetAll", &interface)?;
        reply.body().deserialize().map_err(|error| refused("GetAll", &error))
    }

    fn send(
        &self,
        path: &str,
        interface: &str,
        method: &str,
        arguments: &(impl Serialize + DynamicType),
    ) -> Result<zbus::Message, Problem> {
        let mut connection = self.connection.borrow_mut();
        connection.take_if(|connection| connection.is_closed());
        if connection.is_none() && !Self::is_running() {
            let message = "this host doesn't run systemd, which services, scripts and packages need. Skip them here with `when`.";
            return Err(Problem::new(Reason::Unsupported, message));
        }
        let call = async {
            let connection = match &mut *connection {
                Some(open) => open,
                closed => closed.insert(Self::connect().await?),
            };
            connection.call_method(Some(BUS_NAME), path, Some(interface), method, arguments).await
        };
        zbus::block_on(call).map_err(|error| refused(method, &error))
    }
}

fn refused(method: &str, error: &zbus::Error) -> Problem {
    let message = match error {
        zbus::Error::MethodError(_, Some(detail), _) => {
            format!("systemd refused {method}: {detail}")
        }
        other => {
            format!("can't ask systemd for {method}: {other}. Check that D-Bus runs on the host.")
        }
    };
    Problem::new(Reason::HostError, message)
}

/// `.service` may be left out of a name.
pub fn unit_name(name: &str) -> String {
    if has_other_type(name) || name.ends_with(".service") {
        name.to_owned()
    } else {
        format!("{name}.service")
    }
}

/// Without `.service`, where that leaves no doubt.
pub fn short_name(unit: &str) -> &str {
    unit.strip_suffix(".service").filter(|stem| !has_other_type(stem)).unwrap_or(unit)
}

/// `getty@.service` for `getty@tty1.service`.
pub fn template_of(unit: &str) -> Option<String> {
    Some(format!("{}@.{}", unit.split_once('@')?.0, unit.rsplit_once('.')?.1))
}

fn has_other_type(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, suffix)| OTHER_UNIT_TYPES.contains(&suffix))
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

/// The clock of systemd's timestamps.
pub fn monotonic() -> Duration {
    Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Monotonic))
        .unwrap_or_default()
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
