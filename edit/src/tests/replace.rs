//! Replacements within lines.

use super::*;

fn replace(pattern: &str, new: &str) -> Part {
    Part::Replace(Replace::new(pattern, new).unwrap())
}

#[test]
fn only_the_match_changes() {
    let name = || replace(r"^(127\.0\.0\.1\s.*?)\s+n(\s|$)", "$1$2");
    let before = b"127.0.0.1 a\n127.0.0.1 a n\r\n10.0.0.1 n\n127.0.0.1\ta n #\xff";
    let after = b"127.0.0.1 a\n127.0.0.1 a\r\n10.0.0.1 n\n127.0.0.1\ta #\xff";
    assert_eq!(edited("hosts", name(), before), after);
    assert_eq!(edited("hosts", name(), b"other\n"), b"other\n");
    assert_eq!(edited("a", replace("(?<x>a)-", "$1b${x}$$1"), b"a- a-\n"), b"aba$1 aba$1\n");
}

#[test]
fn a_replacement_that_never_settles_or_names_no_group_is_refused() {
    let error = apply(&[replace("^(A=.*)", "$1 more")], "\nA=1\n").unwrap_err().to_string();
    assert!(error.starts_with("line 2") && error.contains("again"), "{error}");
    for new in ["$2", "$HOME", "${x}", "${1", "a$"] {
        assert!(Replace::new("(a)", new).is_err(), "{new}");
    }
    let error = apply(&[replace("a", &"b".repeat(4000))], &"a".repeat(99_999)).unwrap_err();
    assert!(error.to_string().contains("64 KiB"));
}

#[test]
fn a_new_replacement_starts_from_the_old_line() {
    let (text, mut undos) = apply(&[replace("quiet", "a")], "x quiet\n").unwrap();
    let first = undos.remove(0).unwrap();
    let (text, mut undos) =
        apply(&[replace("quiet", "b").replacing(&first).unwrap()], &text).unwrap();
    assert_eq!(text, "x b\n");
    assert_eq!(first.and(undos.remove(0).unwrap()).revert(&text).unwrap(), "x quiet\n");
}

#[test]
fn two_replacements_in_one_line_are_reverted_in_any_order() {
    let (text, undos) = apply(&[replace(" a", ""), replace(" b", "")], "x a b\n").unwrap();
    let undos = Vec::from_iter(undos.iter().flatten());
    assert_eq!(revert_all(&undos, Path::new(""), text.as_bytes()), (b"x a b\n".to_vec(), None));
}

#[test]
fn a_replacement_contradicts_the_edits_whose_text_it_would_change() {
    for (theirs, contradicts) in [
        (replace("a", "c"), true),
        (replace("b", "a"), true),
        (replace("x", "y"), false),
        (block("1 a"), true),
        (line("^1", Some("1 b")), false),
    ] {
        let found = contradictions(&[&[replace("a", "b")], &[theirs]]);
        assert_eq!(!found.is_empty(), contradicts);
    }
}

#[test]
fn revert_tells_our_line_from_an_equal_one() {
    let undo =
        apply(&[replace("on=1", "on=0")], "[a]\non=0\n[b]\non=1\n").unwrap().1.remove(0).unwrap();
    for reverted in [
        "#\n[a]\non=0\n[b]\non=1\n",
        "#\n#\n[a]\non=0\n[b]\nx\non=1\n",
        "[b]\non=1\n[a]\non=0\n",
        "[c]\non=0\n[a]\non=0\n[b]\non=1\n",
    ] {
        assert_eq!(undo.revert(&reverted.replace("on=1", "on=0")).unwrap(), reverted);
        assert_eq!(undo.revert(reverted).unwrap(), reverted);
    }
    assert_eq!(undo.revert("[a]\non=0\n[c]\non=0\n[d]\non=0\n"), Err(Error::ChangedSince));
}

#[test]
fn a_line_that_a_later_replacement_has_changed_is_reported() {
    let (text, undos) = apply(&[replace(",b", ""), replace(",c", "")], "a,b,c\n").unwrap();
    let undos = Vec::from_iter(undos.iter().flatten());
    assert_eq!(undos[0].revert(&text), Err(Error::ChangedSince));
    assert_eq!(revert_all(&undos, Path::new(""), b"a,b,c\n").1, None);
}

#[test]
fn a_pattern_that_needs_a_line_break_is_refused() {
    for pattern in [r"a\nb", "a\nb", r"a\r?\n", r"a[\r\n]+b", r"a\x0Ab"] {
        assert!(Line::check_match(pattern).is_err(), "{pattern}");
    }
    for pattern in [r"a[^\n]*", r"a\\n", r"a\n?", r"a[ \n]", "(?x)a\nb"] {
        assert_eq!(Line::check_match(pattern), Ok(()), "{pattern}");
    }
}
