//! What `lint` says of file edits.

use std::fs;

use hostconfig_manifest as manifest;

/// Returns the messages about a config with these edits of one file.
fn lint(edits: &[&str]) -> String {
    let file = tempfile::NamedTempFile::new().expect("there is a temporary folder");
    let edit = |(at, edit)| format!("{{name: e{at}, path: /a, {edit}}}");
    let edits = Vec::from_iter(edits.iter().enumerate().map(edit)).join(", ");
    let header = "apiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {name: a}";
    fs::write(&file, format!("{header}\nspec: {{allNodes: true, fileEdits: [{edits}]}}\n"))
        .expect("it is writable");
    match manifest::read(&[file.path().to_owned()]) {
        Ok(all) => {
            all.configs.iter().flat_map(|it| all.lint(it)).map(|it| it.to_string()).collect()
        }
        Err(error) => format!("{error:?}"),
    }
}

#[test]
fn edits_that_contradict_each_other_are_found_if_both_can_apply() {
    let (set, remove) = ("line: {value: A 1}", "line: {match: ^A, state: Absent}");
    let found = lint(&[set, remove]);
    assert!(found.contains("fileEdits[1]") && found.contains("contradicts"), "{found}");
    assert!(lint(&[set, "merge: {format: KeyValue, content: A 2}"]).contains("contradicts"));

    let on = |id: &str, edit: &str| format!("when: os.id == '{id}', {edit}");
    assert_eq!(lint(&[&on("debian", set), &on("ubuntu", remove)]), "");
    assert_eq!(
        lint(&["line: {value: 'A {{ os.id }}'}", "line: {match: '[{]', state: Absent}"]),
        ""
    );
}

#[test]
fn a_wrong_replacement_or_if_exists_is_named_with_its_fix() {
    for (edit, fix) in [
        ("line: {replace: a}", "needs match"),
        ("line: {match: a, replace: b, value: c}", "takes no value"),
        (r"line: {match: (a), replace: '\1'}", "write `$1`"),
        ("line: {match: (a), replace: $2}", "names no group"),
        ("line: {match: '{{ vars.typo }}', replace: b}", "not declared"),
        ("line: {value: a}, create: true, ifExists: true", "drop one of the two"),
    ] {
        let found = lint(&[edit]);
        assert!(found.contains(fix), "{edit}: {found}");
    }
    assert_eq!(lint(&["line: {match: 'a {{ node.name }}', replace: ''}"]), "");
}
