//! Users and groups, changed with the host's own tools.

mod access;
mod account;
mod ageing;
mod create;
mod database;
mod draft;
mod group;
mod group_commands;
mod ids;
mod keys;
mod login;
mod login_paths;
mod memo;
mod password;
mod password_source;
mod remove;
mod revive;
mod subordinate;
mod update;
mod user;
mod user_commands;

pub use self::{group::Group, user::User};
