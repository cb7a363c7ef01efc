//! The rules by which systemd reads unit files and the config files of its own daemons.

mod daemons;
mod overrides;
mod syntax;

pub use self::{
    daemons::{expect_in_effect, is_daemon_file},
    overrides::{overridden, override_problem},
    syntax::{read_settings, settings, words},
};
