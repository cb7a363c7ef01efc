use super::declare::{Rules, resource};
use crate::check::{Checker, names};

resource! {
    /// A kernel parameter, set now and at every boot.
    Sysctl, triggers [], rules [] {
        /// The name of the parameter, such as `net.ipv4.ip_forward`. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// The value, in quotes. Spacing between several values doesn't matter. Rendered as a template.
        #[schemars(length(max = 4095))]
        pub value: String,
    }
}

impl Rules for Sysctl {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::sysctl_name);
        checker.rendered("value", Some(&self.value), names::one_line);
    }
}
