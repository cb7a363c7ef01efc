//! A repository as it is declared, and as files.

use hostconfig_crds::revision::Blob;
use serde::{Deserialize, Serialize};

use crate::host::packages::Format;

/// The first line of each definition that we write.
pub const MARKER: &str = "# Managed by hostconfig.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub url: String,
    pub suites: Vec<String>,
    pub components: Vec<String>,
    /// Armoured.
    pub key: Option<String>,
    pub priority: Option<i32>,
}

/// A repository as one package manager has it. A key comes before the file that names it.
pub struct Layout {
    pub texts: Vec<(String, Option<Blob>)>,
    /// As good, where the proof says so.
    pub alternative: Option<Vec<(String, Option<Blob>)>>,
    /// A script, and its arguments.
    pub proof: Option<(&'static str, Vec<String>)>,
}

/// The file that defines the repository of this name.
pub fn definition(name: &str, format: Format) -> String {
    match format {
        Format::Deb => format!("/etc/apt/sources.list.d/{name}.sources"),
        Format::Rpm => format!("/etc/yum.repos.d/{name}.repo"),
    }
}
