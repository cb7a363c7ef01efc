//! Tests on standalone hosts, one module per topic. Each test boots its own, so they run in parallel.

mod agent;
mod aliases;
mod attributes;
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
mod neighbours;
mod order;
mod packages;
mod removal;
mod repositories;
mod scripts;
mod services;
mod state;
mod sysctls;
mod templates;
mod validators;
