//! Certificates in the host's trust store.

use std::path::Path;

use hostconfig_crds::{
    formats::certificates, reason::Reason, reference::Kind, resources as spec, validate,
};
use serde::{Deserialize, Serialize};

use super::{
    context::Cx,
    describe::{Describe, Edge, Peers, Watch, Written},
    procedure::{Assessed, Procedural, Procedure, Run, Texts, earliest, read, rewrite, text},
    verdict::{Clash, Difference, Verdict},
};
use crate::host::Host;
use crate::model::{
    problem::Problem,
    raw::Raw,
    renderer::{Failure, Renderer},
};

pub const PACKAGE: &str = "ca-certificates";

struct Store {
    tool: &'static str,
    anchors: &'static str,
    bundle: &'static str,
    update: &'static str,
}

const STORES: [Store; 2] = [
    Store {
        tool: "/usr/bin/update-ca-trust",
        anchors: "/etc/pki/ca-trust/source/anchors",
        bundle: "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        update: "\"$1\" extract",
    },
    // It makes OpenSSL's links only when a name comes or goes, and not when a certificate is renewed.
    Store {
        tool: "/usr/sbin/update-ca-certificates",
        anchors: "/usr/local/share/ca-certificates",
        bundle: "/etc/ssl/certs/ca-certificates.crt",
        update: "\"$1\"\nfind /etc/ssl/certs -xtype l -lname \"$2/*\" -delete\nopenssl rehash /etc/ssl/certs",
    },
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaCertificate {
    name: String,
    /// None, where it is Absent.
    certificates: Vec<String>,
    undoing: Option<Texts>,
}

impl Store {
    fn of(host: &dyn Host) -> Option<&'static Self> {
        STORES.iter().find(|it| host.is_file(it.tool.as_ref()))
    }
}

impl Describe for CaCertificate {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        Clash::on([("content", self != other.get()?)])
    }

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn writes(&self, host: &dyn Host) -> Vec<Written> {
        let Some(store) = Store::of(host) else { return Vec::new() };
        let written = self.texts(store, host).into_iter().filter(|(_, text)| text.is_some());
        written.map(|(path, _)| Written::whole(path)).chain([Written::part(store.bundle)]).collect()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        Vec::from_iter(peers.find(Kind::Package, PACKAGE).map(Edge::After))
    }

    fn still_differs(&self, _: &str) -> Problem {
        let message = "the host's own tool has left it out of the trust store. Check that it is a CA's certificate, and that the host doesn't distrust it.";
        Problem::new(Reason::NotConverged, message)
    }
}

impl Procedural for CaCertificate {
    type Spec = spec::CaCertificate;
    type Original = Texts;

    fn render(spec: &spec::CaCertificate, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let (inline, from) = (spec.content.as_deref(), spec.content_from.as_ref());
        Ok(Self {
            name: renderer.field("name", &spec.name, validate::file_name)?,
            certificates: renderer
                .parsed("content", inline, from, certificates::parse)?
                .unwrap_or_default(),
            undoing: None,
        })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Texts> {
        cx.watches.extend(STORES.iter().map(|it| Watch::Path(it.tool.into())));
        let Some(store) = Store::of(cx.host) else {
            if self.certificates.is_empty() {
                return Ok(Verdict::Converged(None));
            }
            let message = format!(
                "the host has no update-ca-certificates or update-ca-trust. Declare the package {PACKAGE}."
            );
            return Err(Problem::new(Reason::NotFound, message));
        };
        let wanted = self.undoing.clone().unwrap_or_else(|| self.texts(store, cx.host));
        let (mut steps, before) = rewrite(cx, wanted).await?;
        let bundle = joined(&String::from_utf8_lossy(&read(cx, store.bundle)?.unwrap_or_default()));
        // Only the memo tells that a certificate whose file has gone may still be trusted.
        let is_unfinished: bool = cx.records().memos.get(cx.id);
        let is_trusted = self.certificates.iter().all(|it| bundle.contains(&joined(it)));
        let (summary, found, wanted) = match &steps[..] {
            [] if is_trusted && !is_unfinished => return Ok(Verdict::Converged(None)),
            [] => ("update the trust store", "a stale bundle", "a bundle that has it"),
            _ if self.certificates.is_empty() => ("remove", "trusted", "not trusted"),
            _ if before.values().any(Option::is_some) => {
                ("trust", "another certificate", "the declared one")
            }
            _ => ("trust", "not installed", "trusted"),
        };
        steps.push(Run::script(store.tool, store.update, &[store.tool, store.anchors]).into());
        let memos = Some((Raw::of(&true), Raw::of(&false)));
        Ok(Procedure { memos, ..Procedure::new(steps, before) }.verdict(
            summary,
            Difference::of(found, wanted),
            true,
        ))
    }

    fn merge(first: Texts, later: Texts) -> Texts {
        earliest(first, later)
    }

    fn restoring(name: &str, original: Texts) -> Self {
        Self { name: name.to_owned(), certificates: Vec::new(), undoing: Some(original) }
    }
}

impl CaCertificate {
    /// OpenSSL passes over a file with more than one, so each has its own: NAME.crt, NAME+2.crt, and so on.
    fn texts(&self, store: &Store, host: &dyn Host) -> Texts {
        let stem = format!("{}/{}", store.anchors, self.name);
        let path = |number: usize| {
            if number == 1 { format!("{stem}.crt") } else { format!("{stem}+{number}.crt") }
        };
        let found = host.list(Path::new(store.anchors)).map(|it| it.to_string_lossy().into_owned());
        let stale = found.filter(|it| it.starts_with(&format!("{stem}+"))).chain([path(1)]);
        let wanted = (1..).map(path).zip(self.certificates.iter().map(text));
        stale.map(|path| (path, None)).chain(wanted).collect()
    }
}

fn joined(text: &str) -> String {
    text.split_whitespace().collect()
}
