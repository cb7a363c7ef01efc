//! Reads manifest files as kubectl and the API server would, and says where each fault is.

mod decode;
mod encoding;
mod node;
mod objects;
mod parse;
mod scalar;

use std::{
    collections::BTreeMap,
    fmt,
    path::{Path, PathBuf},
};

use serde::Serialize;

use self::node::Node;
use crate::{
    graph::Graph,
    host_config::HostConfig,
    resources::KeyRef,
    revision::{Resolved, Revision, SourceKind},
    text,
    validate::{self, Issue},
};

/// Starts the message of a warning that is listed among faults.
pub const WARNING: &str = "warning: ";

/// A fault or a warning, and its place.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Diagnostic {
    pub file: String,
    /// From 1, or 0 where it is about the whole file.
    pub line: usize,
    /// Such as `spec.files[0].mode`; empty where it is about no one field.
    pub field: String,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        let field = if self.field.is_empty() { String::new() } else { format!(" {}:", self.field) };
        let whole = format!("{}{line}:{field} {}", self.file, self.message);
        f.write_str(&text::printable(&whole).replace('\n', "\\n"))
    }
}

/// A [`Diagnostic`] whose file is yet to be named.
#[derive(Debug)]
struct Note {
    line: usize,
    field: String,
    message: String,
}

impl Note {
    fn new(line: usize, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { line, field: field.into(), message: message.into() }
    }

    fn in_file(self, file: &str) -> Diagnostic {
        let Self { line, field, message } = self;
        Diagnostic { file: file.to_owned(), line, field, message }
    }
}

/// Where an object was written.
struct Origin {
    file: String,
    outline: Node,
}

impl Origin {
    fn locate(&self, issue: Issue) -> Diagnostic {
        Note::new(self.outline.line_of(&issue.field), issue.field, issue.message)
            .in_file(&self.file)
    }

    fn place(&self) -> String {
        format!("{}:{}", self.file, self.outline.line_of("metadata.name"))
    }
}

/// A ConfigMap or a Secret.
struct Source {
    place: String,
    values: BTreeMap<String, Vec<u8>>,
}

/// What a set of files holds. It is not `Debug`, since it has Secrets.
#[derive(Default)]
pub struct Manifests {
    /// Valid, and in the order written.
    pub configs: Vec<HostConfig>,
    pub warnings: Vec<Diagnostic>,
    origins: BTreeMap<String, Origin>,
    /// Namespaces are ignored, so a name may be there more than once.
    sources: BTreeMap<(SourceKind, String), Vec<Source>>,
}

/// Reads YAML or JSON files, where `-` is stdin. Kinds other than HostConfig, ConfigMap and Secret
/// are passed over. On failure the warnings follow the faults, since they often explain them.
pub fn read(paths: &[PathBuf]) -> Result<Manifests, Vec<Diagnostic>> {
    let mut manifests = Manifests::default();
    let mut faults = Vec::new();
    for path in paths {
        let file = file_name(path);
        let mut add = |document| manifests.add(&file, document, &mut faults);
        if let Err(note) = encoding::load(path).and_then(|text| parse::documents(&text, &mut add)) {
            faults.push(note.in_file(&file));
        }
    }
    faults.extend(manifests.dependency_cycle());
    if faults.is_empty() && manifests.configs.is_empty() {
        let files: Vec<String> = paths.iter().map(|path| file_name(path)).collect();
        let message = "no HostConfig found; give a file that has one";
        faults.push(Note::new(0, "", message).in_file(&files.join(", ")));
    }
    if faults.is_empty() {
        return Ok(manifests);
    }
    faults.extend(
        manifests.warnings.into_iter().map(|warning| Diagnostic {
            message: format!("{WARNING}{}", warning.message),
            ..warning
        }),
    );
    Err(faults)
}

fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}

fn name_of(config: &HostConfig) -> &str {
    config.metadata.name.as_deref().unwrap_or_default()
}

impl Manifests {
    /// The config's revision, with the ConfigMaps and Secrets of the same files as its sources.
    pub fn resolve(&self, config: &HostConfig) -> Result<Resolved, Vec<Diagnostic>> {
        self.resolve_with(config, |kind, key| self.look_up(kind, key))
    }

    /// The faults in those of the config's sources that the files have. A cluster may have the rest.
    pub fn check_given_sources(&self, config: &HostConfig) -> Vec<Diagnostic> {
        let lookup = |kind, key: &KeyRef| match self.given(kind, &key.name) {
            Some(_) => self.look_up(kind, key),
            // Valid as a command, a template and a value.
            None => Ok(b":".to_vec()),
        };
        self.resolve_with(config, lookup).err().unwrap_or_default()
    }

    /// The values of a ConfigMap or Secret in the files.
    pub fn given(&self, kind: SourceKind, name: &str) -> Option<&BTreeMap<String, Vec<u8>>> {
        Some(&self.sources.get(&(kind, name.to_owned()))?.first()?.values)
    }

    fn resolve_with(
        &self,
        config: &HostConfig,
        lookup: impl Fn(SourceKind, &KeyRef) -> Result<Vec<u8>, String>,
    ) -> Result<Resolved, Vec<Diagnostic>> {
        let locate = |issues: Vec<Issue>| -> Vec<Diagnostic> {
            issues.into_iter().map(|issue| self.locate(name_of(config), issue)).collect()
        };
        let revision = Revision::of(&config.spec);
        let sources = revision.sources();
        // Apart from the lookup, where a var's default would hide it.
        let ambiguous: Vec<Issue> = sources
            .iter()
            .filter_map(|source| {
                let (kind, name) = (source.kind, &source.key.name);
                let [first, second, ..] = &self.sources.get(&(kind, name.clone()))?[..] else {
                    return None;
                };
                let (first, second) = (&first.place, &second.place);
                let message = format!("{kind:?} {name:?} is at {first} and at {second}; keep one");
                Some(Issue::new(&source.field, message))
            })
            .collect();
        if !ambiguous.is_empty() {
            return Err(locate(ambiguous));
        }
        let has_sources = !sources.is_empty();
        let resolved = revision.resolve(lookup).map_err(locate)?;
        // Without sources, `read` has checked all that there is.
        let issues = if has_sources { validate::resolved(&resolved) } else { Vec::new() };
        if issues.is_empty() { Ok(resolved) } else { Err(locate(issues)) }
    }

    fn look_up(&self, kind: SourceKind, KeyRef { name, key }: &KeyRef) -> Result<Vec<u8>, String> {
        let Some(source) = self.sources.get(&(kind, name.clone())).and_then(|all| all.first())
        else {
            let peers = self.sources.keys().filter(|peer| peer.0 == kind).map(|peer| &peer.1);
            let hint = text::did_you_mean(name, peers);
            return Err(format!("{kind:?} {name:?} is in none of the files given; add it.{hint}"));
        };
        source.values.get(key).cloned().ok_or_else(|| {
            let hint = text::did_you_mean(key, source.values.keys());
            format!("{kind:?} {name:?} at {} has no key {key:?}; add it.{hint}", source.place)
        })
    }

    fn locate(&self, config: &str, issue: Issue) -> Diagnostic {
        match self.origins.get(config) {
            Some(origin) => origin.locate(issue),
            None => Note::new(0, issue.field, issue.message).in_file(config),
        }
    }

    fn dependency_cycle(&self) -> Option<Diagnostic> {
        let names: Vec<&str> = self.configs.iter().map(name_of).collect();
        let positions: BTreeMap<&str, usize> = names.iter().copied().zip(0..).collect();
        let mut graph = Graph::new(names.len());
        for (at, config) in self.configs.iter().enumerate() {
            let given = config.spec.depends_on.iter().filter_map(|on| positions.get(&*on.name));
            given.for_each(|&needed| graph.add(at, needed));
        }
        let cycle = graph.order().err()?;
        let dependencies = &self.configs[cycle[0]].spec.depends_on;
        let index = dependencies.iter().position(|on| on.name == names[cycle[1]])?;
        let whole: Vec<&str> = cycle.iter().map(|&at| names[at]).collect();
        let message =
            format!("dependency cycle: {}; remove one of these dependencies", whole.join(" -> "));
        Some(self.locate(whole[0], Issue::new(format!("spec.dependsOn[{index}]"), message)))
    }
}
