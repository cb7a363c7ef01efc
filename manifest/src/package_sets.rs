//! Reads the sets of package versions that `updates.setFrom` names.

use hostconfig_crds::updates::{PackageSet, PackageSets, check_exact};

use crate::{
    diagnostic::Note,
    encoding,
    node::{Node, Value},
    parse,
};

/// The error starts with the line.
pub fn read(bytes: &[u8]) -> Result<PackageSets, String> {
    sets(bytes).map_err(|note| format!("line {}: {}", note.line, note.message))
}

fn sets(bytes: &[u8]) -> Result<PackageSets, Note> {
    let mut documents = Vec::new();
    parse::documents(&encoding::text(bytes)?, parse::Keys::AsWritten, &mut |it| {
        documents.push(it)
    })?;
    documents.retain(|it| !it.is_null());
    let [Node { value: Value::Map(platforms), .. }] = &documents[..] else {
        return Err(not_a_set(1));
    };
    platforms.iter().map(|(platform, node)| Ok((platform.clone(), set(node)?))).collect()
}

fn set(node: &Node) -> Result<PackageSet, Note> {
    let Value::Map(packages) = &node.value else { return Err(not_a_set(node.line)) };
    let mut set = PackageSet::new();
    for (name, node) in packages {
        let refuse = |why: &str| Note::new(node.line, "", format!("{name}: {why}"));
        let Value::Text(version) = &node.value else {
            return Err(refuse("the version is no text; put it in quotes"));
        };
        check_exact(name, version).map_err(|why| refuse(&why))?;
        set.insert(name.clone(), version.clone());
    }
    Ok(set)
}

fn not_a_set(line: usize) -> Note {
    Note::new(
        line,
        "",
        "is no set of versions; use the output of `kubectl hostconfig updates --export`",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_set_has_exact_versions_as_text_however_the_file_was_saved() {
        let sets =
            super::read("\u{feff}debian 12 amd64:\r\n  curl: '1.10'\r\n".as_bytes()).unwrap();
        assert_eq!(sets["debian 12 amd64"]["curl"], "1.10");
        for (text, error) in [
            ("", "line 1: is no set"),
            ("curl: 1.10-1", "line 1: is no set"),
            ("debian:\n  curl: 1.10", "line 2: curl: the version is no text"),
            ("debian:\n  curl: 1.*", "line 2: curl: must have one exact version"),
            ("debian:\n  --purge: 1-1", "line 2: --purge: "),
        ] {
            let found = super::read(text.as_bytes()).unwrap_err();
            assert!(found.starts_with(error), "{found}");
        }
    }
}
