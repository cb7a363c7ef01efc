mod bytes;
mod intent;
mod key_value;
mod lines;
mod lists;
mod many;
mod replace;
mod settings;
mod ssh;
mod unnamed_keys;

use std::path::Path;

use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::RngSeed,
};
use serde_json::{Value, json};

use super::{syntax::Syntax, *};

/// Applies, checks that applying again changes nothing, and gives the text before and after a revert.
fn round_trip(parts: &[Part], text: &str) -> Result<(String, String), Error> {
    let (edited, undos) = apply(parts, text)?;
    let (again, nothing) = apply(parts, &edited).unwrap();
    assert_eq!((&again, nothing.iter().flatten().count()), (&edited, 0), "not idempotent");
    let revert = |text: String| {
        undos.iter().flatten().rev().fold(text, |text, undo| undo.revert(&text).unwrap())
    };
    let reverted = revert(edited.clone());
    assert_eq!(revert(reverted.clone()), reverted, "reverting twice changes more");
    Ok((edited, reverted))
}

/// The edited file, which a second apply keeps, and a revert by way of the ledger restores.
#[track_caller]
fn edited(path: &str, part: Part, before: &[u8]) -> Vec<u8> {
    let (path, parts) = (Path::new(path), [part]);
    let (after, undos) = apply_to(&parts, path, before).unwrap();
    assert_eq!(apply_to(&parts, path, &after).unwrap(), (after.clone(), vec![None]));
    let stored: Vec<Option<Undo>> = serde_json::from_value(json!(undos)).unwrap();
    if let Some(undo) = &stored[0] {
        for from in [&after[..], before] {
            let reverted = undo.revert_in(path, from).unwrap();
            assert_eq!(reverted.escape_ascii().to_string(), before.escape_ascii().to_string());
        }
    }
    after
}

fn block(content: &str) -> Part {
    Part::Block(Block { name: "x".into(), content: content.into() })
}

fn merged(format: MergeFormat, text: &str, content: &str) -> String {
    let (edited, reverted) = round_trip(&merge_parts(format, content).unwrap(), text).unwrap();
    assert_eq!(reverted, text);
    edited
}

fn line(pattern: &str, value: Option<&str>) -> Part {
    Part::Line(Line {
        anchor: None,
        pattern: Some(pattern.into()),
        value: value.map(Into::into),
        present: value.is_some(),
    })
}

#[test]
fn toml_keeps_comments_layout_and_line_ends() {
    let text = "# top\r\nversion = 2\r\n\r\n[plugins.\"a.b\"]\r\n  image   = 'old' # why\r\n\r\n[z]\r\nk = 1\r\n";
    let edited = merged(
        MergeFormat::Toml,
        text,
        "[plugins.\"a.b\"]\nimage = \"new\"\n[plugins.\"a.b\".runtimes.x]\ntype = 1\n",
    );
    assert_eq!(
        edited,
        text.replace(
            "'old' # why\r\n",
            "\"new\" # why\r\n\r\n[plugins.\"a.b\".runtimes.x]\r\ntype = 1\r\n"
        )
    );
}

#[test]
fn json_keeps_order_and_indentation() {
    let edited = merged(
        MergeFormat::Json,
        "{\n    \"z\": 1,\n    \"a\": 2\n}\n",
        r#"{"z": 3, "m": {"k": true}}"#,
    );
    assert_eq!(
        edited,
        "{\n    \"z\": 3,\n    \"a\": 2,\n    \"m\": {\n        \"k\": true\n    }\n}\n"
    );
}

#[test]
fn yaml_keeps_every_line_that_it_does_not_own() {
    let text = "# top\nmode: 0644\nswap: no\nlist:\n- a\n- b\ngates:\n    A: true # why\n\n# end\nmaxPods: 110 # default\n";
    let edited = merged(
        MergeFormat::Yaml,
        text,
        "maxPods: 77\ngates: {B: false}\nlist:\n  - \"no\"\nnew:\n  text: |\n    # kept\n    x\n",
    );
    let expected = "# top\nmode: 0644\nswap: no\nlist:\n  - \"no\"\ngates:\n    A: true # why\n    B: false\n\n# end\nmaxPods: 77 # default\nnew:\n  text: |\n    # kept\n    x\n";
    assert_eq!(edited, expected);
}

#[test]
fn yaml_rewrites_only_the_flow_mapping_that_it_enters() {
    assert_eq!(
        merged(MergeFormat::Yaml, "a: {z: \"1\"}\nb: {y:  2}\n", "a:\n  k: 3"),
        "a: {z: \"1\", k: 3}\nb: {y:  2}\n"
    );
    assert_eq!(merged(MergeFormat::Yaml, "{\"a\": 1}", "a: 2"), "{\"a\": 2}");
}

#[test]
fn an_empty_yaml_value_is_told_from_a_written_null() {
    for text in ["a:\nb: 1", "a: # why", "{a: , b: null}", "a:\n- \n- b", "a: {b: }"] {
        assert!(has_empty_value(text), "{text}");
    }
    assert!(!has_empty_value("a: ~\nb: null\nc: ''\nd: {}\ne: [~]"));
}

#[test]
fn a_change_that_would_reach_other_keys_is_refused() {
    let parts = merge_parts(MergeFormat::Yaml, "a: 2").unwrap();
    assert!(matches!(apply(&parts, "a: &shared 1\nb: *shared\n"), Err(Error::Refused(_))));
    let parts = merge_parts(MergeFormat::Toml, "a.b = 2").unwrap();
    assert_eq!(
        apply(&parts, "a = 1\n").unwrap_err().to_string(),
        "a is not a table, so it can't hold b"
    );
}

#[test]
fn a_file_that_does_not_parse_is_refused_with_the_position() {
    let cases = [
        (MergeFormat::Toml, "a = 1", "a = 1\nb = = 2\n"),
        (MergeFormat::Json, "{\"a\": 1}", "{\n  \"b\" 2}"),
        (MergeFormat::Yaml, "a: 1", "a: 1\nb: c: d\n"),
    ];
    for (format, content, text) in cases {
        let error = apply(&merge_parts(format, content).unwrap(), text).unwrap_err();
        assert!(matches!(error, Error::Syntax { line: 2, .. }), "{format:?}: {error}");
    }
}

#[test]
fn a_value_that_someone_has_changed_since_is_not_reverted() {
    let (_, undos) = apply(&merge_parts(MergeFormat::Toml, "a = 2").unwrap(), "a = 1\n").unwrap();
    assert_eq!(undos[0].as_ref().unwrap().revert("a = 3\n"), Err(Error::ChangedSince));
}

#[test]
fn a_block_is_replaced_where_it_stands_and_broken_markers_are_refused() {
    let block = |content: &str| [Part::Block(Block { name: "x".into(), content: content.into() })];
    let (first, _) = apply(&block("one"), "a\r\nb").unwrap();
    assert_eq!(first, "a\r\nb\r\n# BEGIN hostconfig x\r\none\r\n# END hostconfig x\r\n");
    assert_eq!(
        apply(&block("two\n"), &format!("{first}c\r\n")).unwrap().0,
        first.replace("one", "two") + "c\r\n"
    );
    assert!(matches!(
        apply(&block("one"), "a\n# BEGIN hostconfig x\nb\n"),
        Err(Error::Syntax { line: 2, .. })
    ));
}

#[test]
fn a_removed_line_returns_beside_its_neighbour() {
    let (edited, undos) = apply(&[line("swap", None)], "root\nswap\nhome\n").unwrap();
    assert_eq!(
        undos[0].as_ref().unwrap().revert(&format!("new\n{edited}")).unwrap(),
        "new\nroot\nswap\nhome\n"
    );
}

#[test]
fn parts_contradict_only_where_both_cannot_hold() {
    let key = |content: &str| merge_parts(MergeFormat::Toml, content).unwrap().remove(0);
    assert!(
        key("a.b = 1").contradicts(&key("a.b = 2")) && key("a = 1").contradicts(&key("a.b = 1"))
    );
    assert!(
        !key("a.b = 1").contradicts(&key("a.b = 1"))
            && !key("a.b = 1").contradicts(&key("a.c = 2"))
            && !key("[a]").contradicts(&key("a.b = 1"))
    );
    assert!(
        line("^Port", Some("Port 1")).contradicts(&line("^#?Port ", Some("Port 2")))
            && line("swap", None).contradicts(&line("^x", Some("x swap")))
    );
    assert!(!line("^Port", Some("Port 1")).contradicts(&line("^Port ", Some("Port 1"))));
}

fn table(nulls: bool) -> impl Strategy<Value = Value> {
    let key = || prop_oneof![Just("a"), Just("b"), Just("c.d"), Just("no")].prop_map(String::from);
    let text = prop_oneof![Just("x"), Just("# y: \"z\""), Just("two\nlines\n"), Just("")];
    let null = if nulls { Value::Null } else { json!(1.5) };
    let leaf = prop_oneof![
        Just(null),
        any::<bool>().prop_map(Value::from),
        (0..3).prop_map(Value::from),
        text.prop_map(Value::from),
        Just(json!([1, 2])),
        Just(json!([{"k": 1}]))
    ];
    let value = leaf.prop_recursive(3, 12, 3, move |inner| {
        btree_map(key(), inner, 0..3).prop_map(|table| json!(table))
    });
    btree_map(key(), value, 0..4).prop_map(|table| json!(table))
}

/// Tables under headers, or all inline.
fn as_toml(value: &Value, headers: bool) -> String {
    fn inline(value: &Value) -> String {
        match value {
            Value::Object(table) => format!(
                "{{{}}}",
                table
                    .iter()
                    .map(|(key, value)| format!("{key:?} = {}", inline(value)))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            Value::Array(values) => {
                format!("[{}]", values.iter().map(inline).collect::<Vec<_>>().join(", "))
            }
            scalar => scalar.to_string(),
        }
    }
    fn section(value: &Value, prefix: &str, headers: bool) -> String {
        let (tables, plain): (Vec<_>, Vec<_>) =
            value.as_object().unwrap().iter().partition(|(_, value)| headers && value.is_object());
        let plain =
            plain.iter().map(|(key, value)| format!("{key:?} = {} # note\n", inline(value)));
        let tables = tables.iter().map(|(key, value)| {
            format!("[{prefix}{key:?}]\n{}", section(value, &format!("{prefix}{key:?}."), true))
        });
        plain.chain(tables).collect()
    }
    section(value, "", headers)
}

fn check_merge(
    format: MergeFormat,
    syntax: &dyn Syntax,
    text: &str,
    content: &str,
) -> Result<(), TestCaseError> {
    let Ok(parts) = merge_parts(format, content) else {
        prop_assert_eq!(syntax.parse(content), Ok(json!({})));
        return Ok(());
    };
    match round_trip(&parts, text) {
        Ok((_, reverted)) => {
            prop_assert_eq!(syntax.parse(&reverted), syntax.parse(text));
            prop_assert_eq!(reverted_at_once(&[parts], text), text);
        }
        Err(error) => prop_assert!(error.to_string().contains("is not a table, so"), "{error}"),
    }
    Ok(())
}

/// Applies the edits in turn, and reverts all their parts in one step, as the agent does.
fn reverted_at_once(edits: &[Vec<Part>], text: &str) -> String {
    let (mut text, mut undos) = (text.to_owned(), Vec::new());
    for parts in edits {
        let made;
        (text, made) = apply(parts, &text).unwrap();
        undos.extend(made.into_iter().flatten());
    }
    let stored: Vec<Undo> = serde_json::from_value(json!(undos)).unwrap();
    let undos = Vec::from_iter(stored.iter().rev());
    String::from_utf8(revert_all(&undos, Path::new(""), text.as_bytes()).0).unwrap()
}

#[test]
fn removed_keys_and_replaced_values_come_back_where_and_as_they_were() {
    let json = "{\n  \"a\": 1.50,\n  \"b\": [1,2],\n  \"c\": 3\n}\n";
    let edits =
        [r#"{"a": 2}"#, r#"{"b": null}"#].map(|it| merge_parts(MergeFormat::Json, it).unwrap());
    assert_eq!(reverted_at_once(&edits, json), json);

    let yaml = "a:\n  b: 1 # why\n  l:\n  - 1\nd: text\nlast: q\n";
    let parts = merge_parts(MergeFormat::Yaml, "a: {l: [3], b: null}\nd: null\nnew: 1").unwrap();
    assert_eq!(reverted_at_once(&[parts], yaml), yaml);
}

#[test]
fn putting_lines_back_keeps_what_others_have_changed_since() {
    let parts = merge_parts(MergeFormat::Yaml, "a: null\nb: 5").unwrap();
    let (edited, undos) = apply(&parts, "a: 1\nb: 2\nc: 3\n").unwrap();
    let undos = Vec::from_iter(undos.iter().flatten());
    let revert = |text: String| revert_all(&undos, Path::new(""), text.as_bytes()).0;
    assert_eq!(revert(edited.replace("c: 3", "c: 4 # new")), b"a: 1\nb: 2\nc: 4 # new\n");
    assert_eq!(revert(edited.replace("b: 5", "b: 6")), b"b: 6\nc: 3\na: 1\n");
}

fn any_text() -> impl Strategy<Value = String> {
    let line = (
        prop_oneof![Just("a"), Just("ab"), Just("b"), Just(""), Just("# c")],
        prop_oneof![Just("\n"), Just("\r\n")],
    );
    (
        prop_oneof![Just(""), Just("\u{feff}")],
        vec(line, 0..6),
        prop_oneof![Just(""), Just("a"), Just("z")],
    )
        .prop_map(|(bom, lines, last)| {
            format!(
                "{bom}{}{last}",
                lines.iter().map(|(line, end)| format!("{line}{end}")).collect::<String>()
            )
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_toml_merge_is_idempotent_and_reverts_to_the_same_bytes(file in table(false), content in table(false), headers: [bool; 2]) {
        check_merge(MergeFormat::Toml, &toml::Toml, &as_toml(&file, headers[0]), &as_toml(&content, headers[1]))?;
    }

    #[test]
    fn a_json_merge_is_idempotent_and_reverts_to_the_same_bytes(file in table(true), content in table(true), pretty: bool) {
        check_merge(MergeFormat::Json, &json::Json, &if pretty { format!("{file:#}") } else { file.to_string() }, &content.to_string())?;
    }

    #[test]
    fn a_yaml_merge_is_idempotent_and_reverts_to_the_same_bytes(file in table(true), content in table(true), styles in [0..3, 0..3]) {
        let write = |value: &Value, style| match style {
            0 => serde_yaml::to_string(value).unwrap(),
            1 => value.as_object().unwrap().iter().map(|(key, value)| format!("# note\n{key:?}: {value}\n")).collect(),
            _ => value.to_string(),
        };
        check_merge(MergeFormat::Yaml, &yaml::Yaml, &write(&file, styles[0]), &write(&content, styles[1]))?;
    }

    #[test]
    fn a_block_is_idempotent_and_reverts_to_the_same_bytes(text in any_text(), content in any_text()) {
        let (_, reverted) = round_trip(&[Part::Block(Block { name: "x".into(), content })], &text).unwrap();
        prop_assert_eq!(reverted, text);
    }

    #[test]
    fn a_line_is_idempotent_and_reverts_to_the_same_bytes(
        text in any_text(),
        pattern in prop_oneof![Just("^a"), Just("b$"), Just("^$"), Just("none"), Just("")],
        value in proptest::option::of(prop_oneof![Just("a"), Just("b"), Just("new")]),
    ) {
        let (_, reverted) = round_trip(&[line(pattern, value)], &text).unwrap();
        prop_assert_eq!(reverted, text);
    }
}
