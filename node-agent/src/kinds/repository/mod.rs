//! Package repositories. One is tried out of sight first, so that a bad one never reaches apt or dnf.

mod apt;
mod apt_effect;
mod dnf;
mod dnf_effect;
mod layout;
mod neighbours;
mod sections;
mod settings;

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
use self::{
    layout::{Layout, Source},
    settings::WORKPLACE,
};
use super::{
    ca_certificate,
    contract::{Clash, Cx, Describe, Difference, Edge, Peers, UndoOrder, Verdict, Watch, Written},
    procedure::{Assessed, Procedural, Procedure, Run, Texts, earliest, rewrite},
};
use crate::{
    host::{
        Host,
        command::Finished,
        files::Remote,
        packages::{Format, without_progress},
    },
    model::{
        problem::Problem,
        records::Records,
        renderer::{Failure, Renderer},
    },
};

const PROOF_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    name: String,
    /// Nothing where it is Absent.
    source: Option<Source>,
    undoing: Option<Texts>,
    /// The URL and suites of an Absent repository, if it has them. No other file may give those to apt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unwanted: Option<Source>,
}

impl Repository {
    /// Asks the package manager, once the files are right.
    async fn expect_in_effect(&self, cx: &mut Cx<'_>, format: Format) -> Assessed<Texts> {
        match (format, &self.source, &self.unwanted) {
            _ if self.undoing.is_some() => {}
            (Format::Rpm, source, _) => {
                dnf_effect::expect(cx, &self.name, source.is_some()).await?
            }
            (Format::Deb, Some(source), _) => {
                apt_effect::expect_used(cx, &self.name, source).await?
            }
            (Format::Deb, _, Some(source)) => {
                apt_effect::expect_unused(cx, &self.name, source).await?
            }
            (Format::Deb, None, None) => {}
        }
        Ok(Verdict::Converged(None))
    }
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
        // A file of dnf's may define other repositories too.
        let extent = |path: String| {
            if path.ends_with(".repo") { Written::part(path) } else { Written::whole(path) }
        };
        let written = layout.texts.into_iter().filter(|(_, text)| text.is_some());
        written.map(|(path, _)| extent(path)).collect()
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

    /// `unwanted` changes nothing on the host, and a revision's digest must outlast an upgrade.
    fn digest(&self, records: &Records) -> Option<String> {
        #[derive(Serialize)]
        enum Tagged {
            Repository(Repository),
        }
        Some(records.digest(&Tagged::Repository(Self { unwanted: None, ..self.clone() })))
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
        let absent = Self { name, source: None, undoing: None, unwanted: None };
        let Some(url) = &spec.url else { return Ok(absent) };
        let url = renderer.field("url", url, validate::repository_url)?;
        let suites = renderer.each("suites", &spec.suites, validate::repository_word)?;
        if spec.state == Presence::Absent {
            return Ok(Self {
                unwanted: Some(Source { url, suites, ..Source::default() }),
                ..absent
            });
        }
        let source = Source {
            url,
            suites,
            components: renderer.each("components", &spec.components, validate::repository_word)?,
            key: renderer.parsed(
                "key",
                spec.key.as_deref(),
                spec.key_from.as_ref(),
                openpgp::armoured,
            )?,
            priority: spec.priority,
        };
        Ok(Self { source: Some(source), ..absent })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Texts> {
        let (name, source) = (&self.name, self.source.as_ref());
        let format = cx.host.packages()?.format();
        let layout = match (&self.undoing, format) {
            (Some(original), _) => {
                let texts = neighbours::undo(cx, name, format, original)?;
                Layout { texts, alternative: None, proof: None }
            }
            (None, Format::Deb) => apt::layout(name, source),
            (None, Format::Rpm) => dnf::layout(name, source),
        };
        if name == "main" && format == Format::Rpm {
            let message =
                "dnf keeps the name `main` for its own settings. Give the repository another name.";
            return Err(Problem::new(Reason::Unsupported, message));
        }
        let texts = match self.undoing {
            Some(_) => layout.texts,
            None => neighbours::fit(cx, name, format, layout.texts)?,
        };
        let (steps, mut before) = rewrite(cx, texts).await?;
        if steps.is_empty() {
            return self.expect_in_effect(cx, format).await;
        }
        let mut alternative = None;
        if let Some(texts) = layout.alternative {
            let texts = neighbours::fit(cx, name, format, texts)?;
            let (other_steps, other_before) = rewrite(cx, texts).await?;
            if other_steps.is_empty() {
                return self.expect_in_effect(cx, format).await;
            }
            before.extend(other_before);
            alternative = Some(other_steps);
        }
        let proof = layout.proof.zip(source).map(|((script, args), source)| {
            let url = source.shown_url();
            let rivals = apt_effect::rivals(&neighbours::sources(cx, format), name, source);
            let source = source.clone();
            let diagnose = move |_: &dyn Host, finished: &Finished| {
                (apt_effect::is_clash(&finished.output, &source) && !rivals.is_empty()).then(|| {
                    let advice = apt_effect::clash_advice(&rivals);
                    let message = format!("the repository is not added. {advice}");
                    without_progress(Problem::new(Reason::RefreshFailed, message).with_output(&finished.output))
                })
            };
            let args = Vec::from_iter(args.iter().map(String::as_str));
            Run::script(&format!("the refresh of {name}, at {url},"), &format!("{WORKPLACE}{script}"), &args)
                .within(PROOF_TIMEOUT)
                .diagnosed(diagnose)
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
        Self { name: name.to_owned(), source: None, undoing: Some(original), unwanted: None }
    }
}
