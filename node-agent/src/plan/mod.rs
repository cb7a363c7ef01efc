//! Every decision of the engine. It does no I/O and reads no clock: it is told what has happened,
//! and answers with what to do.

mod activate;
mod admit;
mod aliases;
mod assemble;
mod assertions;
mod batch;
mod check;
mod checkpoint;
mod commit;
mod committed;
mod config;
mod confirm;
mod conflicts;
mod deletion;
mod drain_order;
mod due;
mod effect;
mod events;
mod findings;
mod finish;
mod forecast;
mod foresight;
mod grant;
mod guard;
mod handover;
mod headline;
mod health;
mod history;
mod input;
mod judge;
mod load;
mod node_spec;
mod outcome;
mod output;
mod package_lock;
mod plan_report;
mod reboot;
mod report;
mod resource;
mod restore;
mod retry;
mod revision;
mod rollback;
mod scans;
mod soak;
mod sort;
mod starvation;
mod state;
mod step;
mod survey;
mod trial;
mod trial_report;
mod trial_spec;
mod undo;
mod walk;
mod wind_up;

pub use self::{
    effect::{Arming, Changed, Check, CheckItem, Effect, Log, Probe, Ticket, Triggers, Work},
    input::{Checked, CheckedItem, Done, HostChange, Input, RenderedRevision},
    state::{Settings, State},
    step::step,
};
