//! Edits whose plain result would not mean what was asked for, or would lose someone's words.

use super::round_trip;
use crate::{
    Line,
    MergeFormat::{Toml, Yaml},
    Part, apply, merge_parts, merge_parts_by,
};

#[test]
fn a_word_that_kubernetes_reads_as_a_flag_or_a_number_differs_from_its_quoted_text() {
    for (content, before, after) in [
        ("a: 'yes'", "a: yes\n", "a: 'yes'\n"),
        ("a: '0644'", "a: 0644\n", "a: '0644'\n"),
        ("{a: off}", "a: \"off\"\n", "a: off\n"),
        ("a: 'no'", "a: \"no\"\n", "a: \"no\"\n"),
        ("a: on", "{\"a\": \"on\"}\n", "{\"a\": \"on\"}\n"),
    ] {
        let parts = merge_parts(Yaml, content).unwrap();
        assert_eq!(round_trip(&parts, before).unwrap(), (after.into(), before.into()));
    }
}

#[test]
fn revert_keeps_the_comments_that_someone_has_put_in_a_table_of_ours() {
    for (format, content, before) in
        [(Toml, "[t]\nk = 2", "a = 1\n"), (Yaml, "t:\n  k: 2", "a: 1\n")]
    {
        let (edited, undos) = apply(&merge_parts(format, content).unwrap(), before).unwrap();
        let note = |line: &str| match line.trim().chars().next() {
            Some(first @ ('[' | 't' | 'k')) => format!("# above {first}\n{line}\n"),
            _ => format!("{line}\n"),
        };
        let noted = String::from_iter(edited.lines().map(note));
        let reverted = undos[0].as_ref().unwrap().revert(&noted).unwrap();
        assert_eq!(reverted.matches("# above").count(), 2, "{reverted}");
        assert!(!reverted.contains('2'), "{reverted}");
    }
}

#[test]
fn a_flag_does_not_go_after_the_end_of_the_flags() {
    let parts = merge_parts_by(Yaml, "args: [--v=2]", &["name".into()]).unwrap();
    let error = apply(&parts, "args: [--a, --, file]\n").unwrap_err();
    assert!(error.to_string().contains("ends the flags"), "{error}");
}

#[test]
fn a_continued_line_is_not_cut_off_from_its_rest() {
    let line = |value: &str| {
        let (pattern, value) = (Some("^A=".into()), Some(value.into()));
        apply(&[Part::Line(Line { pattern, value, present: true, anchor: None })], "A=1 \\\n  2\n")
    };
    assert!(line("A=3").unwrap_err().to_string().contains("line 1 goes on"));
    assert_eq!(line("A=3 \\").unwrap().0, "A=3 \\\n  2\n");
}
