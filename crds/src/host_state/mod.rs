//! `HostState`: the controller writes a node's orders in `spec`, and its agent answers in `status`.

mod spec;
mod status;

pub use self::{
    spec::{
        Admission, Assignment, Drain, EVERY_CONFIG, FailedDrain, HostState, HostStateSpec, Preview,
        Removal, SealedKey, pauses,
    },
    status::{
        Agent, ConfigReport, HostChange, HostStateStatus, Phase, PlannedChange, Platform, Repair,
        ResourceReport, Retained,
    },
};
