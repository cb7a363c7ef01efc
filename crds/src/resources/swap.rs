use super::{
    common::Presence,
    declare::{Rules, resource},
};
use crate::{
    check::{Checker, names},
    is_default,
};

resource! {
    /// A swap file or device, which is turned on or off now and at every boot.
    Swap, triggers [], rules [{
        "rule": "self.path != '*' || (has(self.state) && self.state == 'Absent')",
        "message": "path * needs state: Absent",
    }, {
        "rule": "!has(self.size) || !(has(self.state) && self.state == 'Absent')",
        "message": "Absent swap takes no size",
    }] {
        /// A file, or a device that has a swap signature. With `Absent`, `*` means all swap that no config
        /// declares. Rendered as a template.
        #[schemars(length(min = 1, max = 4095))]
        pub path: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// The size of a swap file, such as `2Gi`. Without a size, the file must exist. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub size: Option<String>,
    }
}

impl Rules for Swap {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("path", Some(&self.path), names::swap_path);
        checker.rendered("size", self.size.as_deref(), |it| names::swap_size(it).map(drop));
        let is_absent = self.state == Presence::Absent;
        checker.rule(self.path != "*" || is_absent, "path * needs state: Absent");
        checker.rule(self.size.is_none() || !is_absent, "Absent swap takes no size");
    }
}
