//! Package repositories. One is tried out of sight first, so that a bad one never reaches apt or dnf.

mod apt;
mod dnf;
mod layout;

use std::time::Duration;

use hostconfig_crds::{
    formats::openpgp,
    reason::Reason,
    reference::Kind,
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

pub use self::layout::definition;
use self::layout::{Layout, Source};
use super::{
    ca_certificate,
    context::Cx,
    describe::{Describe, Edge, Peers, UndoOrder, Watch, Written},
    procedure::{Assessed, Procedural, Procedure, Run, Texts, earliest, rewrite},
    verdict::{Clash, Difference, Verdict},
};
use crate::{
    host::{Host, files::Remote, packages::Format},
    model::{
        records::Records,
        renderer::{Failure, Renderer},
    },
};

const PROOF_TIMEOUT: Duration = Duration::from_secs(600);
/// Gives a proof a directory of its own. /tmp may be in memory, and an index is large.
const WORKPLACE: &str = r#"work=$(mktemp -d /var/tmp/hostconfig-repository.XXXXXX)
trap 'rm -rf "$work"' EXIT
trap 'exit 143' TERM
chmod 755 "$work"
"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    name: String,
    /// Nothing where it is Absent.
    source: Option<Source>,
    undoing: Option<Texts>,
}

impl Source {
    fn shown_url(&self) -> String {
        Remote { url: self.url.clone(), sha256: String::new(), member: None }.shown()
    }
}

impl Describe for Repository {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let (Some(ours), Some(theirs)) = (&self.source, &other.get::<Self>()?.source) else {
            return Clash::on([("state", self.source != other.get::<Self>()?.source)]);
        };
        Clash::on([
            ("url", ours.url != theirs.url),
            ("suites", ours.suites != theirs.suites),
            ("components", ours.components != theirs.components),
            ("key", ours.key != theirs.key),
            ("priority", ours.priority != theirs.priority),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn writes(&self, host: &dyn Host) -> Vec<Written> {
        let (name, source) = (&self.name, self.source.as_ref());
        let layout = match host.packages().map(|it| it.format()) {
            Ok(Format::Deb) => apt::layout(name, source),
            Ok(Format::Rpm) => dnf::layout(name, source),
            Err(_) => return Vec::new(),
        };
        let written = layout.texts.into_iter().filter(|(_, text)| text.is_some());
        written.map(|(path, _)| Written::whole(path)).collect()
    }

    /// Reaching it may take a certificate, or a proxy or login that a file sets.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let certificates = peers.of_kind(Kind::CaCertificate).map(|(at, _)| at);
        let package = |(at, it): (usize, &dyn Describe)| match it.key() {
            ca_certificate::PACKAGE => Edge::After(at),
            _ => Edge::Before(at),
        };
        let earlier = certificates.chain(peers.package_sources.iter().copied()).map(Edge::After);
        earlier.chain(peers.of_kind(Kind::Package).map(package)).collect()
    }

    /// An old version may be had only from the old repository.
    fn undo_order(&self, _: &Records) -> UndoOrder {
        UndoOrder::First
    }
}

impl Procedural for Repository {
    type Spec = spec::Repository;
    type Original = Texts;

    fn render(spec: &spec::Repository, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::file_name)?;
        let Some(url) = spec.url.as_ref().filter(|_| spec.state == Presence::Present) else {
            return Ok(Self { name, source: None, undoing: None });
        };
        let source = Source {
            url: renderer.field("url", url, validate::repository_url)?,
            suites: renderer.each("suites", &spec.suites, validate::repository_word)?,
            components: renderer.each("components", &spec.components, validate::repository_word)?,
            key: renderer.parsed(
                "key",
                spec.key.as_deref(),
                spec.key_from.as_ref(),
                openpgp::armoured,
            )?,
            priority: spec.priority,
        };
        Ok(Self { name, source: Some(source), undoing: None })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Texts> {
        let (name, source) = (&self.name, self.source.as_ref());
        let format = cx.host.packages()?.format();
        let layout = match (&self.undoing, format) {
            (Some(texts), _) => {
                let mut texts = Vec::from_iter(texts.clone());
                // A definition goes first, and comes last.
                texts.sort_by_key(|(path, text)| {
                    (*path == definition(name, format)) == text.is_some()
                });
                Layout { texts, alternative: None, proof: None }
            }
            (None, Format::Deb) => apt::layout(name, source),
            (None, Format::Rpm) => dnf::layout(name, source),
        };
        let (steps, mut before) = rewrite(cx, layout.texts).await?;
        let mut alternative = None;
        if let Some(texts) = layout.alternative {
            let (other_steps, other_before) = rewrite(cx, texts).await?;
            if other_steps.is_empty() {
                return Ok(Verdict::Converged(None));
            }
            before.extend(other_before);
            alternative = Some(other_steps);
        }
        let proof = layout.proof.zip(source).map(|((script, args), source)| {
            let url = source.shown_url();
            let args = Vec::from_iter(args.iter().map(String::as_str));
            Run::script(&format!("the refresh of {name}, at {url},"), &format!("{WORKPLACE}{script}"), &args)
                .within(PROOF_TIMEOUT)
                .failing_as(Reason::RefreshFailed, "The host's repositories are left as they were. Correct its URL or key; the output says which.")
        });
        let summary = match before.get(&definition(name, format)) {
            Some(None) => "add",
            _ if source.is_none() && self.undoing.iter().flatten().all(|(_, it)| it.is_none()) => {
                "remove"
            }
            _ => "update",
        };
        let found = match summary {
            "add" => "not defined".to_owned(),
            "remove" => "defined".to_owned(),
            _ => format!(
                "other content in {}",
                Vec::from_iter(before.keys().map(String::as_str)).join(", ")
            ),
        };
        let wanted = match source {
            Some(source) => source.shown_url(),
            None if summary == "remove" => "not defined".to_owned(),
            None => "what was there before".to_owned(),
        };
        Ok(Procedure { proof, alternative, ..Procedure::new(steps, before) }.verdict(
            summary,
            Difference::of(found, wanted),
            true,
        ))
    }

    fn merge(first: Texts, later: Texts) -> Texts {
        earliest(first, later)
    }

    fn restoring(name: &str, original: Texts) -> Self {
        Self { name: name.to_owned(), source: None, undoing: Some(original) }
    }
}
