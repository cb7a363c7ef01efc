//! Users and groups, changed with the host's own tools.

mod database;
mod group;
mod keys;
mod user;
mod user_commands;

pub use self::{group::Group, user::User};
