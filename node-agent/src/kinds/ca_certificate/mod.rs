//! Certificates in the host's trust store.

mod store;

use std::path::{Path, PathBuf};

use hostconfig_crds::{
    formats::certificates,
    reason::Reason,
    reference::{Kind, ResourceId},
    resources as spec, validate,
};
use serde::{Deserialize, Serialize};

use self::store::{Bundle, STORES, Store, certificates_in};
use super::{
    contract::{Clash, Cx, Describe, Difference, Edge, Peers, Verdict, Watch, Written},
    procedure::{Assessed, Procedural, Procedure, Run, Texts, earliest, rewrite, text},
};
use crate::{
    host::Host,
    model::{Failure, Problem, Raw, Renderer},
};

pub const PACKAGE: &str = "ca-certificates";

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Memo {
    /// The certificate files have changed, and the update tool may not have run since.
    is_unfinished: bool,
    /// The certificates that `Absent` has removed. Another file may still hold a copy.
    removed: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaCertificate {
    name: String,
    /// The list is empty if the state is `Absent`.
    certificates: Vec<String>,
    undoing: Option<Texts>,
}

impl Describe for CaCertificate {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        Clash::on([("content", self != other.get()?)])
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
        let cause = "the host's own tool has left it out of the trust store";
        let advice = "Check that it is a CA's certificate, and that the host doesn't distrust it.";
        Problem::new(Reason::NotConverged, cause).advise(advice)
    }
}

impl Procedural for CaCertificate {
    type Spec = spec::CaCertificate;
    type Original = Texts;

    fn render(spec: &spec::CaCertificate, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let (inline, from) = (spec.content.as_deref(), spec.content_from.as_ref());
        let name = renderer.field("name", &spec.name, validate::file_name)?;
        let parsed = renderer.parsed("content", inline, from, certificates::parse)?;
        Ok(Self { name, certificates: parsed.unwrap_or_default(), undoing: None })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Texts> {
        cx.watches.extend(STORES.iter().map(|it| Watch::Path(it.tool.into())));
        let Some(store) = Store::of(cx.host) else {
            if self.certificates.is_empty() {
                return Ok(Verdict::Converged(None));
            }
            let cause = "the host has no update-ca-certificates or update-ca-trust";
            let advice = format!("Declare the package {PACKAGE}.");
            return Err(Problem::new(Reason::NotFound, cause).advise(advice));
        };
        let wanted = self.undoing.clone().unwrap_or_else(|| self.texts(store, cx.host));
        let (mut steps, before) = rewrite(cx, wanted).await?;
        let (bundle, memo) = (store.read_bundle(cx)?, Memo::of(cx));
        let is_absent = self.certificates.is_empty() && self.undoing.is_none();
        let is_trusted = (1..).zip(&self.certificates).all(|(number, it)| {
            bundle.has(it) && store.has_link(cx, self.path(store, number).as_ref(), it)
        });
        let is_stale =
            memo.is_unfinished || (is_absent && store.has_dangling_link(cx.host, &self.name));
        let (summary, found, wanted) = match &steps[..] {
            [] if is_trusted && !is_stale => {
                if is_absent {
                    self.expect_distrusted(cx, store, &bundle, memo.removed)?;
                }
                return Ok(Verdict::Converged(None));
            }
            [] => ("update the trust store", "a stale trust store", "an updated one"),
            _ if self.certificates.is_empty() => ("remove", "trusted", "not trusted"),
            _ if before.values().any(Option::is_some) => {
                ("trust", "another certificate", "the declared one")
            }
            _ => ("trust", "not installed", "trusted"),
        };
        steps.push(Run::script(store.tool, store.update, &[store.tool, store.anchors]).into());
        let mut removed = memo.removed;
        removed.extend(before.keys().flat_map(|path| certificates_in(cx.host, path.as_ref())));
        if !is_absent {
            removed.clear();
        }
        let memo = |is_unfinished| Raw::of(&Memo { is_unfinished, removed: removed.clone() });
        let memos = Some((memo(true), memo(false)));
        let procedure = Procedure { memos, ..Procedure::new(steps, before) };
        Ok(procedure.verdict(summary, Difference::of(found, wanted), true))
    }

    fn merge(first: Texts, later: Texts) -> Texts {
        earliest(first, later)
    }

    fn restoring(name: &str, original: Texts) -> Self {
        Self { name: name.to_owned(), certificates: Vec::new(), undoing: Some(original) }
    }
}

impl Memo {
    fn of(cx: &Cx<'_>) -> Self {
        let memos = &cx.records().memos;
        // A memo in the old format is only the `is_unfinished` flag.
        let Some(is_unfinished) = memos.get_if_type::<bool>(cx.id) else { return memos.get(cx.id) };
        Self { is_unfinished, ..Self::default() }
    }
}

impl CaCertificate {
    /// Returns NAME.crt, NAME+2.crt, and so on. Each certificate has its own file, because OpenSSL
    /// skips a file with several.
    fn path(&self, store: &Store, number: usize) -> String {
        let suffix = if number == 1 { String::new() } else { format!("+{number}") };
        format!("{}/{}{suffix}.crt", store.anchors, self.name)
    }

    /// Returns the wanted content of each file of this name, with `None` for the files to remove.
    fn texts(&self, store: &Store, host: &dyn Host) -> Texts {
        let (path, further) =
            (|number| self.path(store, number), format!("{}/{}+", store.anchors, self.name));
        let found = host.list(Path::new(store.anchors)).map(|it| it.to_string_lossy().into_owned());
        let stale = found.filter(|it| it.starts_with(&further)).chain([path(1)]);
        let wanted = (1..).map(path).zip(self.certificates.iter().map(text));
        stale.map(|path| (path, None)).chain(wanted).collect()
    }

    /// Fails if the store still trusts a removed certificate, or another one of this name. A certificate
    /// that a config declares under another name is meant to be trusted.
    fn expect_distrusted(
        &self,
        cx: &Cx<'_>,
        store: &Store,
        bundle: &Bundle,
        removed: Vec<String>,
    ) -> Result<(), Problem> {
        let is_declared = |file: &PathBuf| {
            let stem = file.file_stem().unwrap_or_default().to_string_lossy();
            let name = stem.split('+').next().unwrap_or_default();
            file.parent() == Some(store.anchors.as_ref())
                && file.extension().is_some_and(|it| it == "crt")
                && cx.records().ledger.is_claimed(&ResourceId::new(Kind::CaCertificate, name))
        };
        let named = store
            .certificates_named(cx.host, &self.name)
            .into_iter()
            .chain(bundle.labelled(&self.name));
        for certificate in named.chain(removed).filter(|it| bundle.has(it)) {
            let sources = store.sources_of(cx.host, &certificate);
            if !sources.iter().any(is_declared) {
                let source = sources.first().map_or(Path::new(store.bundle), PathBuf::as_path);
                let (source, own) = (source.display(), self.path(store, 1));
                let cause = format!(
                    "the host still trusts the certificate through {source}, and `Absent` removes only {own}"
                );
                return Err(Problem::new(Reason::NotInEffect, cause).advise(store.advice));
            }
        }
        Ok(())
    }
}
