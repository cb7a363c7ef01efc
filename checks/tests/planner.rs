//! The planner is made of parts, and only `plan/mod.rs` sees all of them.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// Each part, and the other parts that it may import. This is the table in docs/architecture.md.
const PARTS: [(&str, &[&str]); 10] = [
    ("configs", &[]),
    ("node", &["configs"]),
    ("findings", &["configs"]),
    ("ownership", &["configs", "findings"]),
    ("undo", &["configs", "findings", "ownership"]),
    ("converge", &["configs", "node", "findings", "ownership", "undo"]),
    ("rollback", &["configs", "node", "findings", "undo", "converge"]),
    ("loading", &["configs", "node", "ownership", "undo", "converge", "rollback"]),
    ("status", &["configs", "node", "findings", "rollback"]),
    ("sync", &[]),
];
/// These files hold no part's state, and any part may import them.
const SHARED: [&str; 4] = ["context", "effect", "input", "mode"];

fn plan() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("node-agent/src/plan")
}

/// The folder or file right below `plan/` that a file belongs to.
fn part_of(file: &Path) -> Option<String> {
    let top = file.strip_prefix(plan()).ok()?.iter().next()?;
    Some(top.to_string_lossy().trim_end_matches(".rs").to_owned())
}

fn survey() -> hostconfig_checks::Survey {
    hostconfig_checks::survey(&plan().with_file_name("lib.rs")).expect("the source should parse")
}

/// No row allows `mod`, where the whole state is defined.
#[test]
fn each_part_imports_only_the_parts_below_it() {
    let mut seen = BTreeSet::new();
    for (file, imports) in &survey().imports {
        let Some(part) = part_of(file).filter(|part| part != "mod") else { continue };
        let allowed = match PARTS.iter().find(|(name, _)| *name == part) {
            Some((_, allowed)) => *allowed,
            None if SHARED.contains(&&*part) => &[],
            None => panic!("add {part} to this test, and to docs/architecture.md"),
        };
        for (imported, path) in imports {
            let Some(other) = part_of(imported).filter(|other| *other != part) else { continue };
            let is_allowed = allowed.contains(&&*other) || SHARED.contains(&&*other);
            assert!(is_allowed, "{} may not import {path}", file.display());
        }
        seen.insert(part);
    }
    assert!(PARTS.iter().all(|(name, _)| seen.contains(*name)), "{seen:?}");
}

/// A part may call another part's functions, but it gets at that part's state only if it names the type.
#[test]
fn no_file_of_a_part_names_more_than_three_of_the_states() {
    let top = fs::read_to_string(plan().join("mod.rs")).unwrap();
    let fields = top.split_once("\nstruct State {").unwrap().1.split_once('}').unwrap().0;
    let states =
        Vec::from_iter(fields.lines().filter_map(|it| it.split_once(": ")?.1.strip_suffix(',')));
    assert!(states.len() > 6 && !fields.contains("pub"), "{fields}");
    for file in survey().files.iter().filter(|it| part_of(it).is_some_and(|part| part != "mod")) {
        let text = fs::read_to_string(file).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        let words =
            BTreeSet::from_iter(code.flat_map(|it| it.split(|c: char| !c.is_alphanumeric())));
        let named = Vec::from_iter(states.iter().filter(|state| words.contains(**state)));
        // `converge/mod.rs` also re-exports its second state, the watchers.
        let limit = if file.ends_with("converge/mod.rs") { 4 } else { 3 };
        assert!(named.len() <= limit, "{} names {named:?}", file.display());
    }
}
