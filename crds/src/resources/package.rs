use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::Presence,
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A package, managed with the host's apt or dnf.
    Package, triggers [], rules [{
        "rule": "!has(self.state) || self.state != 'Absent' || !(has(self.version) || (has(self.hold) && self.hold))",
        "message": "an Absent package takes no version or hold",
    }, {
        "rule": "!has(self.state) || self.state != 'Absent' || !has(self.source)",
        "message": "an Absent package takes no source",
    }] {
        /// The exact package name. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// An exact version, or a prefix that ends in `*`, in quotes. The epoch is optional. Rendered as a
        /// template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub version: Option<String>,
        /// Whether upgrades of the package are blocked, with apt hold or dnf versionlock.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub hold: Option<bool>,
        /// Whether an installation brings apt's Recommends or dnf's weak dependencies. By default, the host's
        /// own setting decides. A package that is installed already is not changed.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub recommends: Option<bool>,
        /// A .deb or .rpm file to install the package from. Its dependencies come from the repositories.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub source: Option<PackageSource>,
    }
}

/// A package file to download.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PackageSource {
    /// An http or https URL. Rendered as a template.
    #[schemars(length(min = 1, max = 4095))]
    pub url: String,
    /// The SHA-256 of what the URL serves, in hex. Rendered as a template.
    #[schemars(length(min = 1, max = 4095))]
    pub sha256: String,
}

impl Rules for Package {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::package_name);
        checker.rendered("version", self.version.as_deref(), names::package_version);
        let is_present = self.state == Presence::Present;
        if let Some(PackageSource { url, sha256 }) = &self.source {
            checker.rendered("source.url", Some(url), names::url);
            checker.rendered("source.sha256", Some(sha256), names::sha256);
            checker.rule(is_present, "an Absent package takes no source");
        }
        let pinned = self.version.is_some() || self.hold == Some(true);
        checker.rule(is_present || !pinned, "an Absent package takes no version or hold");
    }

    fn format(&self) -> u32 {
        if self.recommends.is_some() { 3 } else { 1 }
    }
}
