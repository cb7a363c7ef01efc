//! What a tree of files holds, and the rules that keep it inside its directory.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const MAX_ENTRIES: usize = 50_000;

/// Each entry's shape and mode, by name. A name has no `.`, `..` or empty part. The parents of every entry
/// are listed too, and sort before it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing(pub BTreeMap<String, (Shape, u32)>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Shape {
    Directory,
    /// A regular file, with the SHA-256 of its content.
    File(String),
    Link(String),
}

/// Strips the first `strip` parts of a name, as tar counts them. Returns `None` if no part is left.
pub fn inner_name(name: &str, strip: usize) -> Result<Option<String>, String> {
    let parts = Vec::from_iter(name.split('/').filter(|part| !part.is_empty()));
    if name.starts_with('/') {
        return Err(format!("{name:?} is an absolute path"));
    } else if parts.contains(&"..") {
        return Err(format!("{name:?} has a `..`"));
    } else if name.len() > 2048 || parts.iter().any(|it| it.len() > 255 || it.contains('\0')) {
        return Err(
            "a name is over the limit of 2048 bytes, or 255 for a part, or has a NUL".into()
        );
    }
    let kept = Vec::from_iter(parts.into_iter().skip(strip).filter(|part| *part != "."));
    Ok((!kept.is_empty()).then(|| kept.join("/")))
}

/// Returns the directory that holds the entry, or "" for an entry at the top.
pub fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Listing {
    /// A later entry replaces an earlier one of the same name, unless tar would fail or follow a link for it.
    /// The mode loses its set-ID bits, and write access for anyone but the owner.
    pub fn add(&mut self, name: String, shape: Shape, mode: u32) -> Result<(), String> {
        for (at, _) in name.match_indices('/') {
            let parent = self.0.entry(name[..at].to_owned()).or_insert((Shape::Directory, 0o755));
            if parent.0 != Shape::Directory {
                return Err(format!("{name:?} is inside a link or a file"));
            }
        }
        if shape != Shape::Directory && self.is_directory(&name) {
            return Err(format!("{name:?} is both a directory and a file or link"));
        }
        if matches!(&shape, Shape::Link(target) if target.len() > 4095 || target.contains('\0')) {
            return Err(format!("the target of {name:?} is over 4095 bytes, or has a NUL"));
        }
        let least = if shape == Shape::Directory { 0o700 } else { 0o400 };
        self.0.insert(name, (shape, mode & 0o755 | least));
        if self.0.len() > MAX_ENTRIES {
            return Err(format!("it has more than the limit of {MAX_ENTRIES} entries"));
        }
        Ok(())
    }

    /// Call this after the last entry is added, because a later entry may replace an earlier one.
    pub fn check(&self) -> Result<(), String> {
        if let Some(name) = self.unexpanded_sparse_file() {
            return Err(format!("{name:?} holds a sparse file that has lost its header"));
        }
        for (name, (shape, _)) in &self.0 {
            if let Shape::Link(target) = shape
                && !self.stays_inside(name, target)
            {
                return Err(format!(
                    "the link {name:?} leads to {target:?}, which may be outside the directory"
                ));
            }
        }
        Ok(())
    }

    /// A reader that doesn't know PAX sparse files leaves their raw data under such a name.
    pub fn unexpanded_sparse_file(&self) -> Option<&String> {
        self.0.keys().find(|name| name.split('/').any(|part| part.starts_with("GNUSparseFile.")))
    }

    fn is_directory(&self, name: &str) -> bool {
        name.is_empty() || self.0.get(name).is_some_and(|(shape, _)| *shape == Shape::Directory)
    }

    /// A `..` in the target is accepted only after a directory of the listing. After a link it could lead
    /// anywhere.
    fn stays_inside(&self, link: &str, target: &str) -> bool {
        let mut parts = target.split('/').filter(|part| !matches!(*part, "" | "."));
        let end = parts.try_fold(parent(link).to_owned(), |here, part| match part {
            ".." => {
                (!here.is_empty() && self.is_directory(&here)).then(|| parent(&here).to_owned())
            }
            _ if here.is_empty() => Some(part.to_owned()),
            _ => Some(format!("{here}/{part}")),
        });
        end.is_some() && !target.is_empty() && !target.starts_with('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_links(links: &[(&str, &str)]) -> Result<(), String> {
        let mut listing = Listing::default();
        listing.add("a/b/file".into(), Shape::File(String::new()), 0o644)?;
        for (name, target) in links {
            listing.add((*name).into(), Shape::Link((*target).into()), 0o777)?;
        }
        listing.check()
    }

    #[test]
    fn no_chain_of_links_leads_out() {
        assert_eq!(
            with_links(&[("a/up", ".."), ("x", "a/up/a/b"), ("a/b/y", "../b/./file")]),
            Ok(())
        );
        for links in [
            &[("x", "..")][..],
            &[("a/x", "../../etc")],
            &[("x", "/etc")],
            &[("a/up", ".."), ("x", "a/up/..")],
            &[("x", "missing/../a")],
            &[("a/b", ".")],
        ] {
            assert!(with_links(links).is_err(), "{links:?}");
        }
    }

    #[test]
    fn parts_are_stripped_as_tar_strips_them() {
        let stripped = |name| inner_name(name, 1).unwrap();
        assert_eq!(stripped("top//bin/./x").as_deref(), Some("bin/x"));
        assert_eq!(stripped("./top/x").as_deref(), Some("top/x"));
        assert_eq!(stripped("top/"), None);
        assert!(inner_name("../x", 1).is_err() && inner_name("/x", 1).is_err());
    }
}
