//! Reads manifest files as kubectl and the API server would, and says where each fault is.

mod collection;
mod decode;
mod diagnostic;
mod encoding;
mod node;
mod objects;
mod parse;
mod scalar;

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};

pub use self::{collection::Manifests, diagnostic::Diagnostic};
use self::{diagnostic::Note, node::Node};

/// Starts the message of a warning that is listed among faults.
pub const WARNING: &str = "warning: ";

const PARSED_AHEAD: usize = 4;

/// Reads YAML or JSON files, where `-` is stdin. Kinds other than HostConfig, ConfigMap and Secret
/// are passed over. On failure the warnings follow the faults, since they often explain them.
pub fn read(paths: &[PathBuf]) -> Result<Manifests, Vec<Diagnostic>> {
    let mut manifests = Manifests::default();
    let mut faults = Vec::new();
    // One document is checked while the next are parsed.
    let (sender, parsed) = mpsc::sync_channel::<(&PathBuf, Result<Node, Note>)>(PARSED_AHEAD);
    thread::scope(|scope| {
        scope.spawn(|| {
            for (path, outcome) in parsed {
                match outcome {
                    Ok(document) => manifests.add(&file_name(path), document, &mut faults),
                    Err(note) => faults.push(note.in_file(&file_name(path))),
                }
            }
        });
        for path in paths {
            let send = |outcome: Result<Node, Note>| drop(sender.send((path, outcome)));
            parse_file(path, &mut |it| send(Ok(it))).unwrap_or_else(|note| send(Err(note)));
        }
        drop(sender);
    });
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

fn parse_file(path: &Path, take: &mut impl FnMut(Node)) -> Result<(), Note> {
    parse::documents(&encoding::text(&encoding::load(path)?)?, take)
}

fn file_name(path: &Path) -> String {
    if path == Path::new("-") { "<stdin>".to_owned() } else { path.display().to_string() }
}
