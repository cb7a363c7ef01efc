//! Fits a repository's files to the host, so that what others have put in and beside them stays.

use hostconfig_crds::revision::Blob;

use super::{
    apt_effect, dnf_effect,
    layout::{MARKER, definition},
    sections,
    settings::Files,
};
use crate::{
    host::packages::Format,
    kinds::{
        contract::Cx,
        procedure::{Texts, read, read_text, text},
    },
    model::problem::Problem,
};

type Wanted = Vec<(String, Option<Blob>)>;

pub fn sources(cx: &mut Cx<'_>, format: Format) -> Files {
    if format == Format::Deb { apt_effect::sources(cx) } else { dnf_effect::sources(cx) }
}

/// Turns the files of a host that has no other repository into those for this host.
pub fn fit(cx: &mut Cx<'_>, name: &str, format: Format, alone: Wanted) -> Result<Wanted, Problem> {
    let (own, sources) = (definition(name, format), sources(cx, format));
    let mut wanted = Vec::new();
    for (path, content) in alone {
        if format == Format::Deb || path != own {
            wanted.push((path, content));
            continue;
        }
        // dnf goes by the id. Ours is written first, so that the id is defined at every moment.
        let defining =
            sources.iter().filter(|it| it.0 != own && !sections::get(&it.1, name).is_empty());
        let others = defining.map(|(path, _)| (path.clone(), String::new()));
        let mut section = as_text(&content);
        if content.is_some() {
            let mut earlier = sources.iter().map(|(_, text)| sections::get(text, name));
            section += &sections::filters(&earlier.find(|it| !it.is_empty()).unwrap_or_default());
        }
        for (path, section) in [(path, section)].into_iter().chain(others) {
            let now = read_text(cx, &path)?;
            wanted.push((path.clone(), with_section(&path, now, name, &section)));
        }
    }
    Ok(sparing_keys(wanted, &sources))
}

/// Gives the files that take our change back, and no change that someone has made since.
pub fn undo(
    cx: &mut Cx<'_>,
    name: &str,
    format: Format,
    original: &Texts,
) -> Result<Wanted, Problem> {
    let (own, mut wanted) = (definition(name, format), Vec::new());
    for (path, before) in original {
        let now = read(cx, path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let content = match &now {
            _ if is_key_or_pin(path) => before.clone(),
            _ if format == Format::Rpm => match undo_section(path, now, name, before) {
                Some(content) => content,
                None => continue,
            },
            None => before.clone(),
            Some(now) => {
                let is_ours = |stanza: &&str| stanza.lines().any(|line| line == MARKER);
                if !now.split("\n\n").any(|it| is_ours(&it)) {
                    continue;
                }
                let earlier = as_text(before);
                let is_added = |it: &&str| !is_ours(it) && !earlier.contains(it.trim());
                let added = Vec::from_iter(now.split("\n\n").filter(is_added));
                let all = format!("{}\n\n{}", earlier.trim_end(), added.join("\n\n").trim());
                if added.is_empty() { before.clone() } else { text(format!("{}\n", all.trim())) }
            }
        };
        wanted.push((path.clone(), content));
    }
    // A key comes before the definition that names it, and goes after it.
    wanted.sort_by_key(|(path, content)| (is_key_or_pin(path) != content.is_some(), *path == own));
    Ok(sparing_keys(wanted, &sources(cx, format)))
}

/// Gives nothing where the file is to be left alone.
fn undo_section(
    path: &str,
    now: Option<String>,
    id: &str,
    before: &Option<Blob>,
) -> Option<Option<Blob>> {
    let (earlier, present) = (as_text(before), now.clone().unwrap_or_default());
    let section = sections::get(&present, id);
    if !section.is_empty() && !section.starts_with(MARKER) {
        return None;
    }
    let rest = |text: &str| {
        with_section(path, Some(text.to_owned()), id, "")
            .as_ref()
            .map(|it| it.bytes().trim_ascii().to_vec())
    };
    let is_rest_unchanged =
        rest(&present).unwrap_or_default() == rest(&earlier).unwrap_or_default();
    Some(if is_rest_unchanged {
        before.clone()
    } else {
        with_section(path, now, id, &sections::get(&earlier, id))
    })
}

/// A file goes with its last section.
fn with_section(path: &str, now: Option<String>, id: &str, section: &str) -> Option<Blob> {
    let old = now.as_deref().unwrap_or_default();
    let new = sections::set(old, id, section);
    if new == old {
        return now.and_then(text);
    }
    if sections::all(&new).is_empty() && path != dnf_effect::MAIN_FILE { None } else { text(new) }
}

/// A key stays while a source that stays names it.
fn sparing_keys(mut wanted: Wanted, sources: &Files) -> Wanted {
    let later = |(path, now): &(String, String)| {
        wanted.iter().find(|it| it.0 == *path).map_or_else(|| now.clone(), |it| as_text(&it.1))
    };
    let texts = Vec::from_iter(sources.iter().map(later));
    let lines = || texts.iter().flat_map(|it| it.lines()).filter(|it| !it.starts_with('#'));
    wanted.retain(|(path, content)| {
        content.is_some() || !path.ends_with(".asc") || !lines().any(|it| it.contains(path))
    });
    wanted
}

fn is_key_or_pin(path: &str) -> bool {
    path.ends_with(".asc") || path.ends_with(".pref")
}

fn as_text(content: &Option<Blob>) -> String {
    String::from_utf8_lossy(content.as_ref().map_or(&[], Blob::bytes)).into_owned()
}
