//! Budgets, health checks, drains and reboots.

mod budget;
mod chaos;
mod drain;
mod faults;
mod nodes;
mod reboot;
mod scenario;
mod timeline;
