//! The objects that have been read, and the checks that need more than one object.

use std::collections::BTreeMap;

use hostconfig_crds::{
    graph::Graph,
    host_config::HostConfig,
    resources::KeyRef,
    revision::{Resolved, Revision, SourceKind},
    validate::{self, Issue},
};
use hostconfig_text as text;

use super::{
    diagnostic::{Diagnostic, Severity},
    node::Node,
    warnings,
};

/// The file and lines in which a config was written.
pub(super) struct Origin {
    pub(super) file: String,
    pub(super) outline: Node,
    pub(super) needs_lint: bool,
}

impl Origin {
    pub(super) fn place(&self) -> String {
        format!("{}:{}", self.file, self.outline.line_of("metadata.name"))
    }
}

/// A ConfigMap or a Secret.
pub(super) struct Source {
    pub(super) place: String,
    pub(super) values: BTreeMap<String, Vec<u8>>,
}

/// The contents of a set of files. This has no `Debug`, because it holds Secrets.
#[derive(Default)]
pub struct Manifests {
    /// The valid configs, in the order of the files.
    pub configs: Vec<HostConfig>,
    pub warnings: Vec<Diagnostic>,
    pub(super) origins: BTreeMap<String, Origin>,
    /// The sources by kind and name. Namespaces are ignored, so one name may have several sources.
    pub(super) sources: BTreeMap<(SourceKind, String), Vec<Source>>,
}

fn name_of(config: &HostConfig) -> &str {
    config.metadata.name.as_deref().unwrap_or_default()
}

/// The name of each config that this config waits for, after the field that names it.
fn waits_for(config: &HostConfig) -> impl Iterator<Item = (String, &str)> {
    let needed = config.spec.depends_on.iter().enumerate();
    let earlier = config.spec.rollout.after.iter().enumerate();
    (needed.map(|(at, it)| (format!("spec.dependsOn[{at}]"), it.name.as_str())))
        .chain(earlier.map(|(at, it)| (format!("spec.rollout.after[{at}]"), it.name.as_str())))
}

impl Manifests {
    /// Returns the config's revision, with the ConfigMaps and Secrets of the same files as its sources.
    pub fn resolve(&self, config: &HostConfig) -> Result<Resolved, Vec<Diagnostic>> {
        self.resolve_with(config, |_, _| true)
    }

    /// Checks the config's sources that are in the files. The other sources may exist in a cluster.
    pub fn check_given_sources(&self, config: &HostConfig) -> Vec<Diagnostic> {
        self.resolve_given(config).err().unwrap_or_default()
    }

    fn resolve_given(&self, config: &HostConfig) -> Result<Resolved, Vec<Diagnostic>> {
        self.resolve_with(config, |kind, name| self.given(kind, name).is_some())
    }

    /// Finds likely mistakes in a valid config. The errors come before the warnings.
    pub fn lint(&self, config: &HostConfig) -> Vec<Diagnostic> {
        if self.origins.get(name_of(config)).is_some_and(|origin| !origin.needs_lint) {
            return Vec::new();
        }
        let Ok(resolved) = self.resolve_given(config) else { return Vec::new() };
        let found = warnings::find(&config.spec, &resolved).into_iter();
        found.map(|(severity, issue)| self.locate(config, severity, issue)).collect()
    }

    /// Returns the values of a ConfigMap or Secret that is in the files.
    pub fn given(&self, kind: SourceKind, name: &str) -> Option<&BTreeMap<String, Vec<u8>>> {
        Some(&self.sources.get(&(kind, name.to_owned()))?.first()?.values)
    }

    /// Resolves and validates a revision, without the sources for which `is_needed` is false.
    fn resolve_with(
        &self,
        config: &HostConfig,
        is_needed: impl Fn(SourceKind, &str) -> bool,
    ) -> Result<Resolved, Vec<Diagnostic>> {
        let locate = |issues: Vec<Issue>| -> Vec<Diagnostic> {
            issues.into_iter().map(|issue| self.locate(config, Severity::Error, issue)).collect()
        };
        let revision = Revision::of(&config.spec);
        let sources = revision.sources();
        // Check for duplicates before the lookup, where a var's default would hide the error.
        let ambiguous = Vec::from_iter(sources.iter().filter_map(|source| {
            let (kind, name) = (source.kind, &source.key.name);
            let [first, second] = self.sources.get(&(kind, name.clone()))?.first_chunk()?;
            let (first, second) = (&first.place, &second.place);
            let message = format!("{kind:?} {name:?} is at {first} and at {second}; keep one");
            Some(Issue::new(&source.field, message))
        }));
        if !ambiguous.is_empty() {
            return Err(locate(ambiguous));
        }
        let has_sources = !sources.is_empty();
        let lookup = |kind: SourceKind, key: &KeyRef| {
            if is_needed(kind, &key.name) { self.look_up(kind, key) } else { Ok(Vec::new()) }
        };
        let keys = |kind: SourceKind, name: &str| match is_needed(kind, name) {
            true => Ok(self.find(kind, name)?.values.keys().cloned().collect()),
            false => Ok(Vec::new()),
        };
        let mut resolved = revision.resolve_listing(lookup, keys).map_err(locate)?;
        let is_kept = |kind, key: &str| is_needed(kind, key.split('/').next().unwrap_or(key));
        resolved.revision.config_maps.retain(|key, _| is_kept(SourceKind::ConfigMap, key));
        resolved.secrets.retain(|key, _| is_kept(SourceKind::Secret, key));
        // `read` has already validated everything in a config that has no sources.
        let mut issues = if has_sources { validate::resolved(&resolved) } else { Vec::new() };
        issues.extend(crate::vars_from::check(&resolved));
        if issues.is_empty() { Ok(resolved) } else { Err(locate(issues)) }
    }

    fn find(&self, kind: SourceKind, name: &str) -> Result<&Source, String> {
        self.sources.get(&(kind, name.to_owned())).and_then(|all| all.first()).ok_or_else(|| {
            let peers = self.sources.keys().filter(|peer| peer.0 == kind).map(|peer| &peer.1);
            let hint = text::did_you_mean(name, peers);
            format!("{kind:?} {name:?} is in none of the files given; add it.{hint}")
        })
    }

    fn look_up(&self, kind: SourceKind, KeyRef { name, key }: &KeyRef) -> Result<Vec<u8>, String> {
        let source = self.find(kind, name)?;
        source.values.get(key).cloned().ok_or_else(|| {
            let hint = text::did_you_mean(key, source.values.keys());
            format!("{kind:?} {name:?} at {} has no key {key:?}; add it.{hint}", source.place)
        })
    }

    fn locate(&self, config: &HostConfig, severity: Severity, issue: Issue) -> Diagnostic {
        let origin = self.origins.get(name_of(config));
        let file = origin.map_or(name_of(config), |it| &it.file).to_owned();
        let line = origin.map_or(0, |it| it.outline.line_of(&issue.field));
        Diagnostic { severity, file, line, field: issue.field, message: issue.message }
    }

    pub(super) fn dependency_cycle(&self) -> Option<Diagnostic> {
        let names: Vec<&str> = self.configs.iter().map(name_of).collect();
        let positions: BTreeMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let mut graph = Graph::new(names.len());
        for (at, config) in self.configs.iter().enumerate() {
            let given = waits_for(config).filter_map(|(_, name)| positions.get(name));
            given.for_each(|&needed| graph.add(at, needed));
        }
        let cycle = graph.order().err()?;
        let (field, _) = waits_for(&self.configs[cycle[0]]).find(|it| it.1 == names[cycle[1]])?;
        let whole: Vec<&str> = cycle.iter().map(|&at| names[at]).collect();
        let message =
            format!("dependency cycle: {}; remove one of these dependencies", whole.join(" -> "));
        let issue = Issue::new(field, message);
        Some(self.locate(&self.configs[cycle[0]], Severity::Error, issue))
    }
}
