//! Package repositories. Each is first tried in a scratch directory, so a bad one never reaches the host.

mod settings;
mod shared_files;

use std::time::Duration;

use hostconfig_crds::{
    formats::openpgp,
    reason::Reason,
    reference::Kind,
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

use self::settings::WORK_DIRECTORY;
use super::{
    ca_certificate,
    contract::{Clash, Cx, Describe, Difference, Edge, Peers, UndoOrder, Verdict, Written},
    procedure::{Assessed, Procedural, Procedure, Run, Texts, earliest, rewrite},
};
use crate::{
    host::{
        Host,
        command::Finished,
        files::shown_url,
        packages::PackageManager,
        repositories::{Layout, Source},
    },
    model::{Failure, Problem, Records, Renderer},
};

const PROOF_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repository {
    name: String,
    /// This is `None` for an Absent repository.
    source: Option<Source>,
    undoing: Option<Texts>,
    /// The URL and suites of an Absent repository, if it declares them. No other file may define that source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unwanted: Option<Source>,
}

/// The command that tries a repository before any of its files is put in place.
fn proof(
    cx: &mut Cx<'_>,
    manager: &dyn PackageManager,
    name: &str,
    source: &Source,
    (script, args): (&str, Vec<String>),
) -> Run {
    let (profile, repositories) = (manager.profile(), manager.repositories());
    let subject = format!("the refresh of {name}, at {},", shown_url(&source.url));
    let args = Vec::from_iter(args.iter().map(String::as_str));
    let run = Run::script(&subject, &format!("{WORK_DIRECTORY}{script}"), &args);
    let (mut others, source) = (repositories.sources(cx), source.clone());
    others.retain(|(path, _)| *path != repositories.definition(name));
    run.within(PROOF_TIMEOUT).diagnosed(move |_: &dyn Host, finished: &Finished| {
        let problem = match repositories.explain_conflict(&others, &source, &finished.output) {
            Some(advice) => Problem::new(Reason::RefreshFailed, "the repository is not added").advise(advice).with_output(&finished.output),
            None => finished.problem(Reason::RefreshFailed, &subject, "The host's repositories are left as they were. Correct its URL or key; the output says which."),
        };
        Some(profile.without_progress(problem))
    })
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

    fn writes(&self, host: &dyn Host) -> Vec<Written> {
        let Ok(repositories) = host.packages().map(|it| it.repositories()) else {
            return Vec::new();
        };
        let layout = repositories.layout(&self.name, self.source.as_ref());
        let extent = |path: String| {
            if repositories.is_shared(&path) { Written::part(path) } else { Written::whole(path) }
        };
        let written = layout.files.into_iter().filter(|(_, content)| content.is_some());
        written.map(|(path, _)| extent(path)).collect()
    }

    /// A repository comes after certificates and source files, because reaching it may need a proxy or a
    /// login.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let certificates = peers.of_kind(Kind::CaCertificate).map(|(at, _)| at);
        let package = |(at, it): (usize, &dyn Describe)| match it.key() {
            ca_certificate::PACKAGE => Edge::After(at),
            _ => Edge::Before(at),
        };
        let earlier = certificates.chain(peers.package_sources.iter().copied()).map(Edge::After);
        earlier.chain(peers.of_kind(Kind::Package).map(package)).collect()
    }

    /// `unwanted` is left out because it changes nothing on the host, and stored digests must stay valid.
    fn digest(&self, records: &Records) -> Option<String> {
        #[derive(Serialize)]
        enum Tagged {
            Repository(Repository),
        }
        Some(records.digest(&Tagged::Repository(Self { unwanted: None, ..self.clone() })))
    }

    /// Repositories are undone first, because only the old repository may have a package's old version.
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
            let unwanted = Some(Source { url, suites, ..Source::default() });
            return Ok(Self { unwanted, ..absent });
        }
        let components =
            renderer.each("components", &spec.components, validate::repository_word)?;
        let (key, key_from) = (spec.key.as_deref(), spec.key_from.as_ref());
        let key = renderer.parsed("key", key, key_from, openpgp::armoured)?;
        let source = Source { url, suites, components, key, priority: spec.priority };
        Ok(Self { source: Some(source), ..absent })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Texts> {
        let (name, source) = (&self.name, self.source.as_ref());
        let manager = cx.host.packages()?;
        let repositories = manager.repositories();
        let layout = match &self.undoing {
            Some(original) => {
                let files = shared_files::undo(cx, repositories, name, original)?;
                Layout { files, ..Layout::default() }
            }
            None => {
                let layout = repositories.layout(name, source);
                Layout { files: shared_files::fit(cx, repositories, name, layout.files)?, ..layout }
            }
        };
        let (steps, mut before) = rewrite(cx, layout.files).await?;
        let mut alternative = None;
        if !steps.is_empty()
            && let Some(files) = layout.alternative
        {
            let files = shared_files::fit(cx, repositories, name, files)?;
            let (other_steps, other_before) = rewrite(cx, files).await?;
            before.extend(other_before);
            alternative = Some(other_steps);
        }
        if steps.is_empty() || alternative.as_ref().is_some_and(Vec::is_empty) {
            if self.undoing.is_none() {
                repositories.expect_in_effect(cx, name, source, self.unwanted.as_ref()).await?;
            }
            return Ok(Verdict::Converged(None));
        }
        let script = layout.proof.zip(source);
        let proof = script.map(|(script, source)| proof(cx, manager, name, source, script));
        let removes = source.is_none() && self.undoing.iter().flatten().all(|(_, it)| it.is_none());
        let (summary, found) = match before.get(&repositories.definition(name)) {
            Some(None) => ("add", "not defined".to_owned()),
            _ if removes => ("remove", "defined".to_owned()),
            _ => {
                let paths = Vec::from_iter(before.keys().map(String::as_str));
                ("update", format!("other content in {}", paths.join(", ")))
            }
        };
        let wanted = match source {
            Some(source) => &shown_url(&source.url),
            None if removes => "not defined",
            None => "what was there before",
        };
        let procedure = Procedure { proof, alternative, ..Procedure::new(steps, before) };
        Ok(procedure.verdict(summary, Difference::of(found, wanted), true))
    }

    fn merge(first: Texts, later: Texts) -> Texts {
        earliest(first, later)
    }

    fn restoring(name: &str, original: Texts) -> Self {
        Self { name: name.to_owned(), source: None, undoing: Some(original), unwanted: None }
    }
}
