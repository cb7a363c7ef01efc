//! Protects what others have put in and beside a repository's files.

use hostconfig_crds::{reason::Reason, revision::Blob};

use crate::{
    host::repositories::{Files, Repositories, Wanted, lossy_text},
    kinds::{
        contract::Cx,
        procedure::{Texts, read},
    },
    model::Problem,
};

/// Turns the files for a host that has no other repository into the files for this host.
pub fn fit(
    cx: &mut Cx<'_>,
    repositories: &dyn Repositories,
    name: &str,
    files: Wanted,
) -> Result<Wanted, Problem> {
    let sources = repositories.sources(cx);
    Ok(sparing_keys(repositories.fit(cx, name, files)?, &sources))
}

/// Returns the files that take our change back, and keep the changes that others have made since.
pub fn undo(
    cx: &mut Cx<'_>,
    repositories: &dyn Repositories,
    name: &str,
    original: &Texts,
) -> Result<Wanted, Problem> {
    let mut wanted = Vec::new();
    for (path, before) in original {
        let now = read(cx, path)?.map(Blob::from);
        if !repositories.is_definition(path) {
            wanted.push((path.clone(), before.clone()));
            continue;
        }
        let text = now.is_some().then(|| lossy_text(&now));
        let Some(content) = repositories.undo(name, path, text.as_deref(), before) else {
            continue;
        };
        // Content that was put together from lossy text would damage the file.
        let is_lossy = now.iter().chain(before).any(|it| str::from_utf8(it.bytes()).is_err());
        if is_lossy && content != *before && lossy_text(&content).contains('\u{fffd}') {
            let cause = format!("{path} is not UTF-8, or was not before, and is left untouched");
            let advice = "Move what others have added to it to another file.";
            return Err(Problem::new(Reason::ParseError, cause).advise(advice));
        }
        wanted.push((path.clone(), content));
    }
    // A key is written before the definition that names it, and is removed after that definition.
    let own = repositories.definition(name);
    wanted.sort_by_key(|(path, content)| {
        (repositories.is_definition(path) == content.is_some(), *path == own)
    });
    Ok(sparing_keys(wanted, &repositories.sources(cx)))
}

/// Drops the removal of each key that some definition will still name afterwards.
fn sparing_keys(mut wanted: Wanted, sources: &Files) -> Wanted {
    let afterwards = |(path, now): &(String, String)| {
        wanted.iter().find(|it| it.0 == *path).map_or_else(|| now.clone(), |it| lossy_text(&it.1))
    };
    let texts = Vec::from_iter(sources.iter().map(afterwards));
    let lines = || texts.iter().flat_map(|it| it.lines()).filter(|it| !it.starts_with('#'));
    wanted.retain(|(path, content)| {
        content.is_some() || !path.ends_with(".asc") || !lines().any(|it| it.contains(path))
    });
    wanted
}
