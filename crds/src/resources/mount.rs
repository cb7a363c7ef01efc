use hostconfig_template::has_markup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::PATH_PATTERN,
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A file system, mounted now and listed in /etc/fstab. The host still boots if the mount fails.
    Mount, triggers [], rules [{
        "rule": "(has(self.source) && has(self.type)) || (has(self.state) && self.state == 'Absent')",
        "message": "a Mounted mount needs source and type",
    }] {
        /// The mount point, which is created if it is missing. Rendered as a template.
        #[schemars(length(min = 2, max = 4095), regex(pattern = PATH_PATTERN))]
        pub path: String,
        /// `Mounted` (default), or `Absent` to unmount without force and remove the entry from /etc/fstab.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: MountState,
        /// What to mount, as in fstab: a device, `UUID=...`, `LABEL=...`, `host:/export`, a directory to bind,
        /// or `tmpfs`. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub source: Option<String>,
        /// The type, such as `ext4`, `xfs`, `nfs`, `tmpfs`, or `none` to bind. Rendered as a template.
        #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub file_system: Option<String>,
        /// Mount options, such as `noatime`. Each is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub options: Vec<String>,
        /// If true, the file system is created, but only on a device with no signature or partition table.
        #[serde(default, skip_serializing_if = "is_default")]
        pub format: bool,
        /// If true, the mount may hide files that are already in the directory.
        #[serde(default, skip_serializing_if = "is_default")]
        pub over_existing: bool,
    }
}

impl Rules for Mount {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("path", Some(&self.path), names::mount_path);
        checker.rendered("source", self.source.as_deref(), names::mount_source);
        checker.rendered("type", self.file_system.as_deref(), names::mount_type);
        checker.each_rendered("options", &self.options, 100, names::mount_option);
        let is_complete = self.source.is_some() && self.file_system.is_some();
        let is_absent = self.state == MountState::Absent;
        checker.rule(is_complete || is_absent, "a Mounted mount needs source and type");
        let is_device = |source: &String| {
            source.starts_with("/dev/") || source.starts_with("PART") || has_markup(source)
        };
        let message = "format needs a source that a blank device has, such as /dev/disk/by-id/...";
        checker.rule(!self.format || self.source.as_ref().is_none_or(is_device), message);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MountState {
    #[default]
    Mounted,
    Absent,
}
