use hostconfig_template::has_markup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::PATH_PATTERN,
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    is_default, mount_options,
};

const INCOMPLETE: &str = "a Mounted mount needs source and type, or only options";

resource! {
    /// A file system, mounted now and listed in /etc/fstab. The host still boots if the mount fails. With no
    /// `source`, the entry sets only the `options` of a mount that is there.
    Mount, triggers [], rules [{
        "rule": "(has(self.source) && has(self.type)) || (has(self.state) && self.state == 'Absent') || (!has(self.source) && !has(self.type) && has(self.options) && size(self.options) > 0)",
        "message": "a Mounted mount needs source and type, or only options",
    }] {
        /// The mount point, which is created if it is missing. Rendered as a template.
        #[schemars(length(min = 1, max = 4095), regex(pattern = format!("^/$|{PATH_PATTERN}")))]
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
        /// If true, an entry with no `source` does nothing where `path` is not a mount point.
        #[serde(default, skip_serializing_if = "is_default")]
        pub if_exists: bool,
    }
}

impl Mount {
    /// Whether the entry sets only the options of a mount that is there.
    pub fn is_options_only(&self) -> bool {
        self.state == MountState::Mounted && self.source.is_none() && self.file_system.is_none()
    }

    /// Checks the `path` of an entry that sets only options, which may be any mount point.
    pub fn check_existing_point(path: &str) -> Result<(), String> {
        if path == "/" { Ok(()) } else { names::path(path) }
    }

    fn check_options_only(&self, checker: &mut Checker) {
        checker.rendered("path", Some(&self.path), Self::check_existing_point);
        checker.each_rendered("options", &self.options, 100, mount_options::check);
        for option in self.options.iter().filter(|it| !has_markup(it)).flat_map(|it| it.split(','))
        {
            checker.record("options", mount_options::check_harmless(option, &self.path));
        }
        checker.rule(!self.options.is_empty(), INCOMPLETE);
        checker.rule(!self.format && !self.over_existing, "format and overExisting need a source");
    }
}

impl Rules for Mount {
    fn check(&self, checker: &mut Checker) {
        if self.is_options_only() {
            return self.check_options_only(checker);
        }
        checker.require(!self.if_exists, "ifExists", "is only for an entry that has only options");
        checker.rendered("path", Some(&self.path), names::mount_path);
        checker.rendered("source", self.source.as_deref(), names::mount_source);
        checker.rendered("type", self.file_system.as_deref(), names::mount_type);
        checker.each_rendered("options", &self.options, 100, names::mount_option);
        let is_complete = self.source.is_some() && self.file_system.is_some();
        let is_absent = self.state == MountState::Absent;
        checker.rule(is_complete || is_absent, INCOMPLETE);
        let is_device = |source: &String| {
            source.starts_with("/dev/") || source.starts_with("PART") || has_markup(source)
        };
        let message = "format needs a source that a blank device has, such as /dev/disk/by-id/...";
        checker.rule(!self.format || self.source.as_ref().is_none_or(is_device), message);
    }

    fn format(&self) -> u32 {
        if self.is_options_only() && !self.options.is_empty() { 3 } else { 1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MountState {
    #[default]
    Mounted,
    Absent,
}
