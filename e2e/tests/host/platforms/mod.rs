//! Hosts that differ from Debian 12 as people's nodes do. docs/platforms.md sums them up.

mod lacking;
mod no_dbus;
mod packages;
mod stateless;
mod ubuntu;
mod units;
