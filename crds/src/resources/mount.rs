//! Mounts.

use hostconfig_template::has_markup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::PATH_PATTERN,
    declare::{Rules, resource},
    sources::SourcedField,
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A file system, mounted now and through /etc/fstab. A boot goes on without it.
    Mount, triggers [], rules [{
        "rule": "(has(self.source) && has(self.type)) || (has(self.state) && self.state == 'Absent')",
        "message": "a Mounted mount needs source and type",
    }] {
        /// The mount point, which is made if it is missing. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// `Mounted` (default), or `Absent`: unmounted, never by force, and out of /etc/fstab.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: MountState,
        /// As in fstab: a device, `UUID=...`, `LABEL=...`, `host:/export`, a directory to bind, or `tmpfs`. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub source: Option<String>,
        /// Such as `ext4`, `xfs`, `nfs`, `tmpfs`, or `none` for a bind mount. Rendered as a template.
        #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub file_system: Option<String>,
        /// Such as `noatime`. Each is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub options: Vec<String>,
        /// Makes the file system, but only on a device with no signature or partition table of any kind.
        #[serde(default, skip_serializing_if = "is_default")]
        pub format: bool,
        /// Allows hiding what the directory holds.
        #[serde(default, skip_serializing_if = "is_default")]
        pub over_existing: bool,
    }
}

impl Rules for Mount {
    fn check(&self, field: &str, checker: &mut Checker) {
        checker.rendered(format_args!("{field}.path"), Some(&self.path), names::mount_path);
        checker.rendered(
            format_args!("{field}.source"),
            self.source.as_deref(),
            names::mount_source,
        );
        checker.rendered(
            format_args!("{field}.type"),
            self.file_system.as_deref(),
            names::mount_type,
        );
        checker.each_rendered(&format!("{field}.options"), &self.options, 100, names::mount_option);
        let is_complete = self.source.is_some() && self.file_system.is_some();
        checker.require(
            is_complete || self.state == MountState::Absent,
            field,
            "a Mounted mount needs source and type",
        );
        let is_device = |source: &String| {
            source.starts_with("/dev/") || source.starts_with("PART") || has_markup(source)
        };
        checker.require(
            !self.format || self.source.as_ref().is_none_or(is_device),
            field,
            "format needs a source that a blank device has, such as /dev/disk/by-id/...",
        );
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        Vec::new()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MountState {
    #[default]
    Mounted,
    Absent,
}
