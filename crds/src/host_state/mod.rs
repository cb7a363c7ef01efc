//! `HostState`: the controller writes a node's assignments in `spec`, and the agent reports in `status`.

mod hooks;
mod packed;
mod spec;
mod status;

pub use self::{
    hooks::{HookFailure, HookReport, HookRun, HookStage, QueuedHook},
    packed::pack,
    spec::{
        Admission, Assignment, Drain, EVERY_CONFIG, FailedDrain, HostState, HostStateSpec, Preview,
        Removal, SealedKey, Suspected, pauses,
    },
    status::{
        Agent, ConfigReport, HostChange, HostStateStatus, Omitted, Phase, PlannedChange, Platform,
        Repair, ResourceReport, Retained,
    },
};
