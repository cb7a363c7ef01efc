use super::{
    common::Presence,
    declare::{Rules, resource},
    sources::{Source, SourcedField},
};
use crate::{
    check::{Checker, names},
    formats::certificates,
    is_default,
};

resource! {
    /// Certificates in the host's trust store.
    CaCertificate, triggers [], rules [{
        "rule": "(has(self.state) && self.state == 'Absent') ? !has(self.content) && !has(self.contentFrom) : has(self.content) != has(self.contentFrom)",
        "message": "a Present certificate needs content or contentFrom, not both, and an Absent one takes neither",
    }] {
        /// The name of the file, without `.crt`. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// The certificates, in PEM format. A private key is refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content: Option<String>,
        /// The ConfigMap or Secret to take the certificates from.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub content_from: Option<Source>,
    }
}

impl Rules for CaCertificate {
    fn check(&self, checker: &mut Checker) {
        checker.rendered("name", Some(&self.name), names::file_name);
        let given = usize::from(self.content.is_some()) + usize::from(self.content_from.is_some());
        checker.rule(
            given == usize::from(self.state == Presence::Present),
            "a Present certificate needs content or contentFrom, not both, and an Absent one takes neither",
        );
        if let Some(content) = &self.content {
            checker.record("content", certificates::parse(content.as_bytes()).map(drop));
        }
        checker.source("contentFrom", &self.content_from);
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        let form = |bytes: &[u8]| certificates::parse(bytes).map(drop);
        self.content_from.iter().map(|it| it.as_bytes_field("contentFrom", form)).collect()
    }
}
