use super::{
    common::Presence,
    declare::{Rules, resource},
    sources::{Source, SourcedField},
};
use crate::{
    check::{Checker, names},
    formats::openpgp,
    is_default,
};

resource! {
    /// A repository for apt or dnf. Signatures are always checked.
    Repository, triggers [], rules [{
        "rule": "has(self.url) || (has(self.state) && self.state == 'Absent')",
        "message": "a Present repository needs url",
    }, {
        "rule": "!(has(self.key) && has(self.keyFrom))",
        "message": "set key or keyFrom, not both",
    }] {
        /// The NAME of the file NAME.sources or NAME.repo, and the id for dnf. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// An http, https or file URL. The package manager fills in its own variables, such as `$(ARCH)` and
        /// `$basearch`. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 4095))]
        pub url: Option<String>,
        /// Suites for apt, such as `bookworm`. Without any, the repository is flat. Each is rendered as a
        /// template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 20))]
        pub suites: Vec<String>,
        /// Components for apt, such as `main`. Each is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 20))]
        pub components: Vec<String>,
        /// The repository's signing key, in ASCII armour. Without a key, the host must trust the signer.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub key: Option<String>,
        /// The ConfigMap or Secret to take the signing key from, armoured or binary.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub key_from: Option<Source>,
        /// For apt, the pin priority of the URL's host, where the highest wins. For dnf, the repository's
        /// priority, where the lowest wins.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = -32768, max = 32767))]
        pub priority: Option<i32>,
    }
}

impl Rules for Repository {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::file_name);
        checker.rendered("url", self.url.as_deref(), names::repository_url);
        let is_absent = self.state == Presence::Absent;
        checker.rule(self.url.is_some() || is_absent, "a Present repository needs url");
        checker.each_rendered("suites", &self.suites, 20, names::repository_word);
        checker.each_rendered("components", &self.components, 20, names::repository_word);
        let fits = |suite: &String| {
            suite.ends_with('}') || suite.ends_with('/') == self.components.is_empty()
        };
        checker.rule(
            self.suites.iter().all(fits) && (self.components.is_empty() || !self.suites.is_empty()),
            "suites and components go together, except that a suite that ends in / takes no components",
        );
        checker.rule(self.key.is_none() || self.key_from.is_none(), "set key or keyFrom, not both");
        checker.optional("key", &self.key, |key| openpgp::armoured(key.as_bytes()).map(drop));
        checker.source("keyFrom", &self.key_from);
        let is_valid = self.priority.is_none_or(|it| it != 0 && i16::try_from(it).is_ok());
        checker.require(is_valid, "priority", "must be from -32768 to 32767, and not 0");
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        let form = |bytes: &[u8]| openpgp::armoured(bytes).map(drop);
        self.key_from.iter().map(|it| it.as_bytes_field("keyFrom", form)).collect()
    }
}
