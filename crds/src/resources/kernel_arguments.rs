use hostconfig_template::has_markup;

use super::{
    common::Disruption,
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    formats::command_line::{self, Changes},
};

resource! {
    /// Arguments on the kernel's command line. A change drains and reboots the node, and is tried for one boot
    /// before it becomes permanent.
    KernelArguments, triggers [], rules [{
        "rule": "!has(self.rebootIf)",
        "message": "kernel arguments take no rebootIf: the node reboots if /proc/cmdline differs",
    }] {
        /// The name of this set of arguments. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// Arguments to add, in this order. They replace other arguments with the same keys. Each is rendered
        /// as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub present: Vec<String>,
        /// Arguments to remove, as `key` or `key=value`. Each is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub absent: Vec<String>,
    }
}

impl Rules for KernelArguments {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::file_name);
        checker.each_rendered("present", &self.present, 100, command_line::argument);
        checker.each_rendered("absent", &self.absent, 100, command_line::argument);
        let plain = |all: &[String]| all.iter().filter(|it| !has_markup(it)).cloned().collect();
        let changes = Changes { present: plain(&self.present), absent: plain(&self.absent) };
        checker.record("", changes.check());
        let message =
            "kernel arguments take no rebootIf: the node reboots if /proc/cmdline differs";
        checker.rule(self.reboot_if.is_none(), message);
    }

    fn implied_disruption(&self) -> Option<Disruption> {
        Some(Disruption::Reboot)
    }
}
