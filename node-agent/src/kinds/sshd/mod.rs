//! The effective configuration of the host's SSH server, from all its config files together.

mod config;
mod effective;
mod include;
mod options;
mod overrides;
mod reload;
mod words;

pub use self::{
    config::{keywords_set_by_address, may_be_config},
    effective::{Settings, effective},
    overrides::{expect_file_in_effect, expect_in_effect, note_written, wait_after_write},
    reload::{needs_reload, reload_if_pending},
};
