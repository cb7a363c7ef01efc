//! Which lines a line edit changes, and which it takes back.

use super::*;

#[track_caller]
fn text(pattern: &str, value: &str, before: &str) -> String {
    String::from_utf8(edited("/a", line(pattern, Some(value)), before.as_bytes())).unwrap()
}

#[test]
fn each_section_keeps_one_line() {
    for (before, after) in [
        ("k=1\nx\nk=2\nk=3\n", "k=9\nx\n"),
        ("k=1\nx\nk=9\n", "x\nk=9\n"),
        ("k=9\nk=9\n", "k=9\nk=9\n"),
        ("#k=1\n#k=2\n", "k=9\n#k=2\n"),
        ("[a]\nk=1\nk=2\n[b]\nk=3\n", "[a]\nk=9\n[b]\nk=9\n"),
        ("a {\nk=1\n}\nb {\nk=2\n}\n", "a {\nk=9\n}\nb {\nk=9\n}\n"),
    ] {
        assert_eq!(text("^#?k=", "k=9", before), after);
    }
}

#[test]
fn spacing_counts_only_where_it_can_change_the_meaning() {
    for (value, found, complies) in [
        ("* hard core 0", "*\thard  core   0 ", true),
        ("key = a b", "key   =  a b", true),
        ("key = a b", "key = a  b", false),
        ("key=a b", "key=a  b", false),
        ("key=a", "key = a", false),
        ("say 'a b'", "say 'a  b'", false),
        ("key: 1", "  key: 1", false),
    ] {
        assert_eq!(text("k|say|core", value, found) == found, complies, "{found}");
    }
}

#[test]
fn a_revert_leaves_another_copy_of_our_line() {
    for (before, changed, reverted) in [
        ("a\n", "k=9\na\nk=9\n", "k=9\na\n"),
        ("a\nk=1\n", "k=9\na\nk=9\n", "k=9\na\nk=1\n"),
        ("a\nk=1\n", "a\nk=9\nk=1\n", "a\nk=1\n"),
        ("[a]\nk=1\n[b]\nk=2\n", "[a]\nk=5\n[b]\nk=9\n", "[a]\nk=5\n[b]\nk=2\n"),
    ] {
        let (_, undos) = apply(&[line("^k=", Some("k=9"))], before).unwrap();
        assert_eq!(undos[0].as_ref().unwrap().revert(changed).unwrap(), reverted);
    }
}

#[test]
fn only_a_pattern_for_every_line_and_a_reference_to_a_group_are_refused() {
    for pattern in ["^foo |", ".*", ".", "^", "x?", r"\S"] {
        assert!(Line::check_match(pattern).is_err(), "{pattern}");
    }
    for pattern in ["^$", r"^\s*$", "^[^#]", "^foo|^bar"] {
        assert_eq!(Line::check_match(pattern), Ok(()));
    }
    for value in [r"a \1", r"\g<x>", "$1", "${x}"] {
        assert!(Line::check_value("(?<x>a)", value).is_err(), "{value}");
    }
    for value in [r"a\040b", r"a\134b", "$2", "$HOME"] {
        assert_eq!(Line::check_value("(?<x>a)", value), Ok(()));
    }
}
