//! Tests on standalone hosts, one module per topic. Each test boots its own, so they run in parallel.

mod agent;
mod audit;
mod crash;
mod downloads;
mod dpkg;
mod drift;
mod edits;
mod examples;
mod files;
mod fixtures;
mod kernel;
mod lab;
mod order;
mod packages;
mod removal;
mod scripts;
mod services;
mod state;
mod sysctls;
mod templates;
