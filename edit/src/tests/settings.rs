//! INI and Env files, and where a new line goes.

use std::path::Path;

use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    Anchor, Error, Line,
    MergeFormat::{self, Env, Ini},
    Part, Undo, apply, apply_to, contradictions, merge_parts,
};

/// The result, which a second time changes nothing, and which goes back in either order.
#[track_caller]
pub fn edited(parts: &[Part], before: &[u8]) -> Vec<u8> {
    let path = Path::new("");
    let (after, undos) = apply_to(parts, path, before).unwrap();
    let (again, none) = apply_to(parts, path, &after).unwrap();
    assert!(again == after && none.iter().all(Option::is_none), "{}", again.escape_ascii());
    let stored: Vec<Option<Undo>> = serde_json::from_value(serde_json::json!(undos)).unwrap();
    let undos = Vec::from_iter(stored.iter().flatten());
    for order in [undos.clone(), undos.into_iter().rev().collect()] {
        let back = order.iter().fold(after.clone(), |text, it| it.revert_in(path, &text).unwrap());
        assert_eq!(back.escape_ascii().to_string(), before.escape_ascii().to_string());
    }
    after
}

/// Also with a byte order mark, CRLF, and no end to the last line.
#[track_caller]
fn check(format: MergeFormat, content: &str, before: &str, after: &str) {
    let ways: [fn(&str) -> String; 4] = [
        str::to_owned,
        |text| format!("\u{feff}{text}"),
        |text| text.replace('\n', "\r\n"),
        |text| text.strip_suffix('\n').unwrap_or(text).to_owned(),
    ];
    for saved in ways.iter().take(if before.is_empty() { 2 } else { 4 }) {
        let parts = merge_parts(format, &saved(content)).unwrap();
        let found = edited(&parts, saved(before).as_bytes());
        assert_eq!(String::from_utf8_lossy(&found), saved(after));
    }
}

#[test]
fn an_ini_value_changes_in_its_own_section_and_keeps_its_spacing() {
    check(
        Ini,
        "[b]\nkey=new\n",
        "[a]\nkey = 1\n\n[b] ; second\n  key\t=  2  \nkey2 = 3\n# key = 4\n",
        "[a]\nkey = 1\n\n[b] ; second\n  key\t=  new  \nkey2 = 3\n# key = 4\n",
    );
}

#[test]
fn a_new_ini_key_goes_under_its_commented_default_or_in_its_section() {
    let before = "#top=1\n[Journal]\n#Storage=auto\n#Seal=yes\nA=1\n\n# next\n[Other]\n";
    check(
        Ini,
        "top=0\n[Journal]\nStorage=persistent\nB=2\n[Other]\nC=3\n[New]\nD=4\nskip-this\n",
        before,
        "#top=1\ntop=0\n[Journal]\n#Storage=auto\nStorage=persistent\n#Seal=yes\nA=1\nB=2\n\n# next\n[Other]\nC=3\n\n[New]\nD=4\nskip-this\n",
    );
    check(Ini, "[a]\nx=1\n[b]\ny=2\n", "", "[a]\nx=1\n\n[b]\ny=2\n");
}

#[test]
fn a_repeated_ini_key_is_a_list() {
    let one = "[Service]\nExecStart=/a\nUser=b\n";
    let two = "[Service]\nExecStart=\nExecStart=/c\nUser=b\n";
    check(Ini, "[Service]\nExecStart=\nExecStart=/c\n", one, two);
    let spread = "[s]\nk=1\nx=0\nk=2\nk=3\ny=0\n[t]\nk=9\n";
    check(Ini, "[s]\nk=4\n", spread, "[s]\nk=4\nx=0\ny=0\n[t]\nk=9\n");
}

#[test]
fn a_continued_ini_value_is_replaced_whole() {
    check(Ini, "[s]\na=x\n", "[s]\na=1 \\\n  b=2\nb=3\n", "[s]\na=x\nb=3\n");
    check(Ini, "[r]\nurl=c\n", "[r]\nurl=a\n    http://b/?q=1\non=1\n", "[r]\nurl=c\non=1\n");
}

#[test]
fn an_env_value_keeps_its_export_and_its_comment() {
    check(
        Env,
        "A=\"new one\"\nAB='x'\nC=--d --e\nD=4\nSAME=\"yes\"\nNEW=1\n",
        "# don't\nexport A='old\nB=inside' # why\nAB=1; export AB\nC=--a --b\n#D=0\nSAME=yes\nXA=1\n",
        "# don't\nexport A=\"new one\" # why\nAB='x'; export AB\nC=\"--d --e\"\n#D=0\nSAME=yes\nXA=1\nD=4\nNEW=1\n",
    );
    check(Env, "B=2\n", "#B=0\nA=1\n", "#B=0\nB=2\nA=1\n");
    check(Env, "A=3\n", "export A=1 B=2\n", "export A=3 B=2\n");
    check(Env, "export A=1\n", "A=1\n", "A=1\nexport A=1\n");
    check(Env, "A=--a --b\n", "A=--a --b\n", "A=--a --b\n");
    check(Env, "A=2\nB=$A\n", "A=1\nB=$A\n", "A=2\nB=$A\n");
    let code = "A=1\nif true; then\n  A=2\n  #B=0\nfi\n";
    check(Env, "A=3\nB=1\n", code, "A=3\nif true; then\n  A=3\n  #B=0\nfi\nB=1\n");
}

#[test]
fn bytes_that_are_not_utf8_stay() {
    for format in [Ini, Env] {
        let parts = merge_parts(format, "a=2").unwrap();
        assert_eq!(edited(&parts, b"# caf\xe9\na=\xff\nb=\xe9\n"), b"# caf\xe9\na=2\nb=\xe9\n");
    }
}

#[test]
fn what_would_go_wrong_is_refused_with_its_cause() {
    for (format, content, file, cause) in [
        (Env, "A=1", "B=1\nA=\"open\n", "line 2, column 1: a quote or bracket"),
        (Env, "A=\"$A more\"", "A=base\n", "refers to the old one"),
        (Env, "A=1\nA=2", "", "line 2, column 1: this is set twice"),
        (Env, "[section]", "", "not an assignment"),
        (Ini, "[a]\nb=1", "[a\n", "no closing ]"),
        (Ini, "[a]\nb=1", "[a]\nc=1 \\\n", "stray backslash"),
        (Env, "A=2", "A=1\nB=$A\n", "line 2, column 1: this line uses A"),
        (Env, "A=2", "[ -e /a ] || return\n", "could keep the shell"),
        (Env, "A=2", "if true; then\n", "never ends"),
        (Env, "A=a&b", "", "not an assignment"),
        (Env, "A=$B c", "", "put it in quotes"),
        (Ini, "[a]\nb=1\n[a]\nb=2", "", "comes twice"),
        (Ini, "[a]\nb=1", "[a]\n[c]\n[a]\n", "line 3, column 1: this section comes more"),
        (Ini, "[a]\nb=1", "[ a ]\n", "spaces inside these brackets"),
        (Ini, "[a]\nb=1", "[a]\nB=2\n", "spell the two alike"),
        (Ini, "[a]\nb=1", "[a]\nb=2\n  c d = 3\n", "same indent"),
        (Ini, "[a]\nb=1", "[a]\nc=2 \\\nb=3\n", "ends in a backslash"),
        (Ini, "[a]\nb=1", "[a]\nb=2\n# why\n  3\n", "would be lost"),
        (Ini, "[a]\nb=1", "[A]\n", "only in case"),
        (Ini, "b=1", "[a]\n", "write its [section]"),
        (Ini, "# nothing", "", "no key to merge"),
    ] {
        let error = merge_parts(format, content).and_then(|it| apply(&it, file)).unwrap_err();
        assert!(error.to_string().contains(cause), "{content}: {error}");
    }
}

#[test]
fn a_setting_that_someone_has_changed_is_not_taken_back() {
    let (_, undos) = apply(&merge_parts(Ini, "a=2").unwrap(), "a=1\n").unwrap();
    assert_eq!(undos[0].as_ref().unwrap().revert("a=3\n"), Err(Error::ChangedSince));
}

#[test]
fn only_two_values_for_one_setting_contradict() {
    let all =
        ["[a]\nk=1", "[b]\nk=2", "[a]\nk = 1", "[a]\nk=3"].map(|it| merge_parts(Ini, it).unwrap());
    assert_eq!(contradictions(&all.each_ref().map(|it| &it[..])), [(0, 3), (2, 3)]);
}

#[test]
fn an_anchor_places_a_new_line_and_moves_no_old_one() {
    let line = |anchor: Anchor| {
        let value = Some("new".to_owned());
        [Part::Line(Line {
            pattern: Some("^old".into()),
            value,
            present: true,
            anchor: Some(anchor),
        })]
    };
    let (before, after) = (line(Anchor::Before("^x".into())), line(Anchor::After("^x".into())));
    assert_eq!(edited(&before, b"a\r\nx1\r\nx2\r\n"), b"a\r\nnew\r\nx1\r\nx2\r\n");
    assert_eq!(edited(&after, b"x1\nx2\nb\n"), b"x1\nx2\nnew\nb\n");
    assert_eq!(edited(&after, b"x1"), b"x1\nnew\n");
    assert_eq!(edited(&after, b"old\nx1\n"), b"new\nx1\n");
    assert!(apply(&after, "a\n").unwrap_err().to_string().contains("no line matches `after`"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(15),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_setting_leaves_all_other_lines_and_goes_back(
        lines in prop::collection::vec(
            prop::sample::select(&["[s]", "[t]", "a=1", " a = 2 ", "b=\"x y\"", "#a=0", "; c", "", "ab=3"][..]),
            0..10,
        ),
        (format, content) in prop::sample::select(&[(Ini, "a=9"), (Ini, "[s]\na=9"), (Ini, "[u]\na=8\na=9"), (Env, "a=9")][..]),
        end in prop::sample::select(&["\n", "\r\n"][..]),
    ) {
        let before: String = lines.iter().flat_map(|line| [*line, end]).collect();
        let parts = merge_parts(format, content).unwrap();
        if format == Ini && apply(&parts, &before).is_err() {
            return Ok(());
        }
        let after = edited(&parts, before.as_bytes());
        let others = |text: &str| {
            let is_ours = |line: &&str| line.replace(' ', "").starts_with("a=") || line.starts_with('[');
            text.split_inclusive('\n').filter(|it| !is_ours(it) && it.trim() != "").collect::<String>()
        };
        prop_assert_eq!(others(&String::from_utf8_lossy(&after)), others(&before));
    }
}
