//! The filters, tests and methods that Ansible's users know, and that minijinja lacks.

mod collections;
mod formats;
mod methods;
mod patterns;
mod types;
mod yaml;

use minijinja::Environment;

pub fn add_to(environment: &mut Environment<'_>) {
    collections::add_to(environment);
    formats::add_to(environment);
    patterns::add_to(environment);
    environment.set_unknown_method_callback(methods::call);
}
