//! Reads manifest files as kubectl and the API server would, lints them, and gives the line of each error.

mod collection;
mod decode;
mod diagnostic;
mod encoding;
mod node;
mod objects;
pub mod package_sets;
mod parse;
mod scalar;
pub mod vars_from;
mod warnings;

use std::path::{Path, PathBuf};

pub use self::{
    collection::Manifests,
    diagnostic::{Diagnostic, Severity},
    warnings::FACTS,
};
use self::{diagnostic::Note, node::Node};

/// Reads YAML or JSON files, where `-` is stdin. Kinds other than HostConfig, ConfigMap and Secret
/// are skipped. On failure, the warnings follow the errors, because they often explain them.
pub fn read(paths: &[PathBuf]) -> Result<Manifests, Vec<Diagnostic>> {
    let mut manifests = Manifests::default();
    let mut errors = Vec::new();
    for path in paths {
        let file = file_name(path);
        let parsed = parse_file(path, &mut |document| manifests.add(&file, document, &mut errors));
        if let Err(note) = parsed {
            errors.push(note.error_in(&file));
        }
    }
    errors.extend(manifests.dependency_cycle());
    if errors.is_empty() && manifests.configs.is_empty() {
        let files: Vec<String> = paths.iter().map(|path| file_name(path)).collect();
        let message = "no HostConfig found; give a file that has one";
        errors.push(Note::new(0, "", message).error_in(&files.join(", ")));
    }
    if errors.is_empty() { Ok(manifests) } else { Err([errors, manifests.warnings].concat()) }
}

fn parse_file(path: &Path, take: &mut impl FnMut(Node)) -> Result<(), Note> {
    parse::documents(&encoding::text(&encoding::load(path)?)?, parse::Keys::AsKubectlReads, take)
}

fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}
