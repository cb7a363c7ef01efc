//! What systemd says of a unit, and what can be asked of it.

use std::time::Duration;

use zbus::{DeserializeDict, OwnedObjectPath, Type};

use crate::model::Moment;

#[derive(Clone, Debug, Default, DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
pub struct Unit {
    /// The unit's real name, even if it was asked for by an alias.
    pub id: String,
    /// The real name and all aliases.
    pub names: Vec<String>,
    pub load_state: String,
    pub load_error: (String, String),
    pub active_state: String,
    pub sub_state: String,
    pub job: (u32, OwnedObjectPath),
    pub can_reload: bool,
    pub refuse_manual_start: bool,
    pub refuse_manual_stop: bool,
    pub need_daemon_reload: bool,
    pub condition_result: bool,
    pub triggered_by: Vec<String>,
    pub triggers: Vec<String>,
    pub wants: Vec<String>,
    pub wanted_by: Vec<String>,
    pub requires: Vec<String>,
    pub required_by: Vec<String>,
    pub requisite_of: Vec<String>,
    pub binds_to: Vec<String>,
    pub bound_by: Vec<String>,
    pub consists_of: Vec<String>,
    pub conflicts: Vec<String>,
    pub conflicted_by: Vec<String>,
    /// systemd has this property and the next one since version 249.
    pub upholds: Option<Vec<String>>,
    pub propagates_stop_to: Option<Vec<String>>,
    /// Whether the unit was enabled at systemd's last reload.
    pub unit_file_state: String,
    pub fragment_path: String,
    /// The drop-ins, in the order in which systemd applies them.
    pub drop_in_paths: Vec<String>,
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

    /// Whether the unit has failed, or waits for systemd to start it again.
    pub fn has_crashed(&self) -> bool {
        self.active_state == "failed" || self.sub_state.starts_with("auto-restart")
    }

    pub fn has_job(&self) -> bool {
        self.job.0 != 0
    }

    /// Returns an id that is new at each start of the unit, and empty before the first start.
    pub fn invocation(&self) -> String {
        hex::encode(&self.invocation_id)
    }

    pub fn active_for(&self, now: Moment) -> Duration {
        now.since(Moment(Duration::from_micros(self.active_enter_timestamp_monotonic)))
    }
}

/// The properties that only `.service` units have, and two settings of sockets.
#[derive(Debug, Default, DeserializeDict, Type)]
#[zbus(signature = "a{sv}", rename_all = "PascalCase")]
pub struct ServiceDetails {
    #[zbus(rename = "Type")]
    pub kind: String,
    pub remain_after_exit: bool,
    pub result: String,
    pub restart: Option<String>,
    /// Whether the last main process has exited or was killed, as a `CLD_*` code.
    pub exec_main_code: Option<i32>,
    pub n_restarts: Option<u32>,
    pub reload_result: Option<String>,
    pub exec_main_exit_timestamp_monotonic: u64,
    #[zbus(rename = "MainPID")]
    pub main_pid: Option<u32>,
    pub exec_start: Option<Vec<ExecCommand>>,
    /// The path of each `EnvironmentFile=`, and whether the file may be missing.
    pub environment_files: Option<Vec<(String, bool)>>,
    /// Whether a socket starts a service for each connection.
    pub accept: Option<bool>,
    /// The type and address of each thing that a socket listens on.
    pub listen: Option<Vec<(String, String)>>,
}

/// A program and its arguments, followed by the details of its last run.
pub type ExecCommand = (String, Vec<String>, bool, u64, u64, u64, u64, u32, i32, i32);

impl ServiceDetails {
    /// Whether systemd has restarted the service by itself since anyone last started it.
    pub fn follows_crash(&self) -> bool {
        self.n_restarts.is_some_and(|count| count > 0)
    }

    /// For a service that has stopped without failing, tells whether it may just have finished its work. systemd
    /// doesn't record who ended a service, but a daemon is killed by a signal, has a `Restart=`, or another type.
    pub fn has_ended_by_itself(&self) -> bool {
        const EXITED: i32 = 1;
        let is_job = matches!(&*self.kind, "simple" | "exec" | "idle")
            && self.restart.as_deref() == Some("no")
            && self.exec_main_code == Some(EXITED);
        is_job || self.kind == "dbus"
    }

    /// Whether the service becomes inactive again once it has done its work.
    pub fn is_oneshot(&self) -> bool {
        self.kind == "oneshot" && !self.remain_after_exit
    }
}

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Operation {
    Unmask,
    DaemonReload,
    Enable,
    Disable,
    /// Adds or removes single links, which the caller does. systemd only reloads.
    Relink,
    Start,
    Stop,
    Restart,
    Reload,
    Mask,
}

impl Operation {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn is_job(self) -> bool {
        matches!(self, Self::Start | Self::Stop | Self::Restart | Self::Reload)
    }
}
