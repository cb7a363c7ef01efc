//! The host's trust store, and what it trusts.

use std::path::{Path, PathBuf};

use hostconfig_crds::formats::certificates;

use crate::{
    host::{Host, files::Entry},
    kinds::{
        contract::{Cx, Watch},
        procedure::read,
    },
    model::Problem,
};

const MAX_DEPTH: usize = 4;

pub struct Store {
    pub tool: &'static str,
    pub anchors: &'static str,
    pub bundle: &'static str,
    pub update: &'static str,
    /// Every directory that the tool takes certificates from.
    sources: [&'static str; 2],
    /// OpenSSL looks a certificate up in this directory, by a link that is named after its hash.
    links: Option<&'static str>,
    /// The advice on how to distrust a certificate that the config didn't install.
    pub advice: &'static str,
}

pub const STORES: [Store; 2] = [
    Store {
        tool: "/usr/bin/update-ca-trust",
        anchors: "/etc/pki/ca-trust/source/anchors",
        bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        update: "\"$1\" extract",
        sources: ["/etc/pki/ca-trust/source", "/usr/share/pki/ca-trust-source"],
        links: None,
        advice: "Put the certificate into /etc/pki/ca-trust/source/blocklist (blacklist on RHEL 8), and run `update-ca-trust extract`.",
    },
    // The tool updates OpenSSL's links only when a file is added or removed, not when a certificate
    // is renewed.
    Store {
        tool: "/usr/sbin/update-ca-certificates",
        anchors: "/usr/local/share/ca-certificates",
        bundle: "/etc/ssl/certs/ca-certificates.crt",
        update: "\"$1\"\nfind /etc/ssl/certs -xtype l -lname \"$2/*\" -delete\nopenssl rehash /etc/ssl/certs",
        sources: ["/usr/local/share/ca-certificates", "/usr/share/ca-certificates"],
        links: Some("/etc/ssl/certs"),
        advice: "Remove that file, or for one of the distribution's put `!` before its line in /etc/ca-certificates.conf. Then run `update-ca-certificates`.",
    },
];

/// The file of all trusted certificates, which most programs read.
pub struct Bundle {
    text: String,
    without_whitespace: String,
}

impl Store {
    pub fn of(host: &dyn Host) -> Option<&'static Self> {
        STORES.iter().find(|it| host.is_file(it.tool.as_ref()))
    }

    pub fn read_bundle(&self, cx: &mut Cx<'_>) -> Result<Bundle, Problem> {
        let text =
            String::from_utf8_lossy(&read(cx, self.bundle)?.unwrap_or_default()).into_owned();
        Ok(Bundle { without_whitespace: without_whitespace(&text), text })
    }

    /// Whether OpenSSL finds the certificate through a hash link. Always true for a store without such links.
    pub fn has_link(&self, cx: &mut Cx<'_>, file: &Path, certificate: &str) -> bool {
        let Some(directory) = self.links else { return true };
        let is_hashed = |link: &PathBuf| {
            link.extension().and_then(|it| it.to_str()).is_some_and(|it| it.parse::<u8>().is_ok())
        };
        let mut links = Vec::from_iter(cx.host.list(directory.as_ref()).filter(is_hashed));
        // Try the tool's link to this file first, which usually saves reading the others.
        let own = file.with_extension("pem");
        let is_own = |link: &PathBuf| match cx.host.find(link) {
            Ok(Some(found)) => {
                matches!(found.entry, Entry::Symlink(to) if Path::new(&to).file_name() == own.file_name())
            }
            _ => false,
        };
        if let Some(at) = links.iter().position(is_own) {
            links.swap(0, at);
        }
        let link = links.into_iter().find(|link| has_certificate(cx.host, link, certificate));
        cx.watches.extend(link.clone().map(Watch::Path));
        link.is_some()
    }

    /// Whether the certificate's file was deleted by hand, and the tool has not run since.
    pub fn has_dangling_link(&self, host: &dyn Host, name: &str) -> bool {
        let link = self.links.map(|directory| Path::new(directory).join(format!("{name}.pem")));
        link.is_some_and(|link| host.is_link(&link) && host.stat(&link).is_none())
    }

    /// Returns the certificates in the files of this name, ignoring case and punctuation.
    pub fn certificates_named(&self, host: &dyn Host, name: &str) -> Vec<String> {
        let is_named = |file: &PathBuf| {
            let names = [file.file_stem(), file.file_name()].into_iter().flatten();
            names.filter_map(|it| it.to_str()).any(|it| is_same_name(it, name))
        };
        let files = self.source_files(host).into_iter().filter(is_named);
        files.flat_map(|file| certificates_in(host, &file)).collect()
    }

    pub fn sources_of(&self, host: &dyn Host, certificate: &str) -> Vec<PathBuf> {
        self.source_files(host)
            .into_iter()
            .filter(|file| has_certificate(host, file, certificate))
            .collect()
    }

    fn source_files(&self, host: &dyn Host) -> Vec<PathBuf> {
        let (mut files, mut level) = (Vec::new(), Vec::from(self.sources.map(PathBuf::from)));
        for _ in 0..MAX_DEPTH {
            let entries = level.iter().flat_map(|directory| host.list(directory));
            let (found, deeper): (Vec<_>, Vec<_>) = entries.partition(|path| host.is_file(path));
            files.extend(found);
            level = deeper;
        }
        files.sort();
        files
    }
}

impl Bundle {
    pub fn has(&self, certificate: &str) -> bool {
        self.without_whitespace.contains(&without_whitespace(certificate))
    }

    /// Returns the certificates with this label. Red Hat's bundle has a label in a comment above each one.
    pub fn labelled(&self, name: &str) -> Vec<String> {
        let labelled = self.text.split("# ").filter_map(|part| part.split_once('\n'));
        let named = labelled.filter(|(label, _)| is_same_name(label, name));
        named
            .filter_map(|(_, pem)| certificates::parse(pem.as_bytes()).ok()?.into_iter().next())
            .collect()
    }
}

pub fn certificates_in(host: &dyn Host, file: &Path) -> Vec<String> {
    certificates::parse(host.lossy_text(file).unwrap_or_default().as_bytes()).unwrap_or_default()
}

fn has_certificate(host: &dyn Host, file: &Path, certificate: &str) -> bool {
    host.lossy_text(file)
        .is_ok_and(|text| without_whitespace(&text).contains(&without_whitespace(certificate)))
}

fn is_same_name(one: &str, other: &str) -> bool {
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    letters(one) == letters(other)
}

fn without_whitespace(text: &str) -> String {
    text.split_whitespace().collect()
}
