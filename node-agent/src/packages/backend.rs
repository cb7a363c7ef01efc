//! What a package manager registers.

use std::rc::Rc;

use crate::{
    host::{command::Runner, packages::PackageManager},
    model::Os,
};

type Manager = Box<dyn PackageManager>;

pub struct Backend {
    pub name: &'static str,
    /// Returns the manager if this host uses it.
    pub detect: fn(&Os, Rc<dyn Runner>) -> Option<Manager>,
    /// The files and directories that hold the manager's repositories, keys and settings.
    pub source_paths: &'static [&'static str],
    /// Takes an architecture as Kubernetes names it. Returns the manager's name for that architecture, and
    /// its name for packages that run on all architectures.
    pub native_architectures: fn(&str) -> [&str; 2],
}
