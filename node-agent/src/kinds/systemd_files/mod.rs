//! How systemd reads its files: those of units, and those of its own daemons.

mod daemons;
mod overrides;
mod syntax;

pub use self::{
    daemons::{expect_in_effect, is_daemon_file},
    overrides::overridden,
    syntax::{settings, words},
};
