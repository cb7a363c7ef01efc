//! What is said of many edits at once is what each would say alone.

use std::path::Path;

use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use crate::{Block, Line, MergeFormat, Part, apply_to, contradictions, holding, merge_parts};

const PATTERNS: &[&str] = &[
    "^a",
    "^a ",
    "^b ",
    "^#?c",
    "1$",
    "2$",
    "^$",
    "^.$",
    "(?i)^A = 2",
    "(?-u:\\b)b",
    "\u{fffd}",
    "\\r",
    "^d[^#]$",
    "END",
    "hostconfig y",
    "never",
    "^never",
    "never$",
    "(",
];
const LINES: &[&str] = &["a = 1", "a = 2", "b = 1", "#c", "c", "", "é", "d\u{fffd}", "a = 1\r"];
const FILE_LINES: &[&[u8]] = &[
    b"d\xff",
    b"\xff",
    b"Match all",
    b"# BEGIN hostconfig x",
    b"# END hostconfig x ",
    b"# BEGIN hostconfig y\nc\n# END hostconfig y",
];
const TABLES: &[&str] = &[
    r#"{"a": 1}"#,
    r#"{"a": 2}"#,
    r#"{"a": 1.0}"#,
    r#"{"a": null}"#,
    r#"{"a": {}}"#,
    r#"{"b": 0.0}"#,
    r#"{"b": -0.0}"#,
    r#"{"a": {"b": 1}}"#,
    r#"{"a": {"b": null}}"#,
    r#"{"a": {"b": {"c": 1}}}"#,
    r#"{"a": {"c": 1}, "b": [{"x": 1, "y": 2}]}"#,
    r#"{"b": [{"y": 2, "x": 1}]}"#,
];

fn edit() -> impl Strategy<Value = Vec<Part>> {
    let text = |of: &'static [&'static str]| select(of).prop_map(str::to_owned);
    let line = (option::weighted(0.8, text(PATTERNS)), option::of(text(LINES)), any::<bool>())
        .prop_map(|(pattern, value, present)| {
            Part::Line(Line { pattern, value, present, anchor: None })
        });
    let content = prop_oneof![6 => text(LINES), 1 => text(&["# END hostconfig y"])];
    let block = (text(&["x", "y", "x ", ""]), vec(content, 0..3))
        .prop_map(|(name, lines)| Part::Block(Block { name, content: lines.join("\n") }));
    let keys =
        (select(&[MergeFormat::Json, MergeFormat::Json, MergeFormat::Yaml][..]), select(TABLES))
            .prop_map(|(format, table)| merge_parts(format, table).unwrap());
    let one = prop_oneof![
        5 => line.prop_map(|part| vec![part]),
        2 => block.prop_map(|part| vec![part]),
        2 => keys,
        1 => Just(merge_parts(MergeFormat::Toml, "a = 1").unwrap()),
    ]
    .boxed();
    prop_oneof![5 => one.clone(), 1 => vec(one, 0..3).prop_map(|parts| parts.concat())]
}

fn file() -> impl Strategy<Value = Vec<u8>> {
    let line = prop_oneof![3 => select(LINES).prop_map(str::as_bytes), 1 => select(FILE_LINES)];
    let lines = (vec(line, 0..6), select(&["\n", "\r\n"][..]))
        .prop_map(|(lines, end)| lines.join(end.as_bytes()));
    let start =
        prop_oneof![8 => Just(&b""[..]), 1 => select(vec![&b"\xef\xbb\xbf"[..], b"\xff\xfe"])];
    let text = prop_oneof![3 => lines, 1 => select(TABLES).prop_map(Vec::from)];
    (start, text).prop_map(|(start, text)| [start, &text].concat())
}

fn slices(edits: &[Vec<Part>]) -> Vec<&[Part]> {
    edits.iter().map(Vec::as_slice).collect()
}

fn pair_by_pair(edits: &[Vec<Part>]) -> Vec<(usize, usize)> {
    let pairs = (0..edits.len()).flat_map(|i| (i + 1..edits.len()).map(move |j| (i, j)));
    let clash = |one: &[Part], other: &[Part]| {
        one.iter().any(|one| other.iter().any(|other| one.contradicts(other)))
    };
    pairs.filter(|(i, j)| clash(&edits[*i], &edits[*j])).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn holding_agrees_with_applying(edits in vec(edit(), 0..40), mut content in file(), applied in 0..5usize, ssh in prop::bool::weighted(0.1)) {
        let path = Path::new(if ssh { "/etc/ssh/sshd_config" } else { "/etc/app" });
        for edit in edits.iter().take(applied) {
            content = apply_to(edit, path, &content).map_or(content, |(edited, _)| edited);
        }
        for (edit, holds) in edits.iter().zip(holding(&slices(&edits), path, &content)) {
            let idle = apply_to(edit, path, &content)
                .is_ok_and(|(edited, undos)| edited == content && undos.iter().all(Option::is_none));
            let has_comment = content.contains(&b'#');
            prop_assert!(holds == (idle && !ssh) || (idle && has_comment), "{:?} in {}", edit, content.escape_ascii());
        }
    }

    #[test]
    fn contradictions_are_those_of_each_pair(edits in vec(edit(), 0..30)) {
        prop_assert_eq!(contradictions(&slices(&edits)), pair_by_pair(&edits));
    }
}

fn replacing(pattern: String, value: String) -> Vec<Part> {
    vec![Part::Line(Line {
        pattern: Some(pattern),
        value: Some(value),
        present: true,
        anchor: None,
    })]
}

#[test]
fn patterns_too_large_for_one_set_are_matched_and_one_too_large_alone_is_not() {
    let value = |at: usize| format!("key{at} {}", "x".repeat(15));
    let mut edits =
        Vec::from_iter((0..14).map(|at| replacing(format!("^key{at} \\w{{15}}"), value(at))));
    edits.push(replacing("^key14 \\w{100}".into(), value(14)));
    let mut content = Vec::from_iter((0..15).map(value));
    content.extend([2, 13].map(|at| value(at).replace('x', "y")));

    let holds = holding(&slices(&edits), Path::new(""), content.join("\n").as_bytes());
    assert_eq!(Vec::from_iter((0..15).filter(|at| !holds[*at])), [2, 13, 14]);
}

#[test]
fn each_of_several_sets_answers_for_its_own_patterns() {
    let value = |at: usize| format!("key{at} = new");
    let mut edits = Vec::from_iter((0..200).map(|at| replacing(format!("^key{at} "), value(at))));
    edits.push(replacing("^key(3|99|150) ".into(), value(200)));
    let content = Vec::from_iter((0..=200).map(value)).join("\n").replace("y70 = new", "y70 = old");

    let holds = holding(&slices(&edits), Path::new(""), content.as_bytes());
    assert_eq!(Vec::from_iter((0..=200).filter(|at| !holds[*at])), [70, 200]);
    assert_eq!(contradictions(&slices(&edits)), [(3, 200), (99, 200), (150, 200)]);
}
