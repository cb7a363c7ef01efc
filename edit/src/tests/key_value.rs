//! Files of `KEY value` lines.

use super::*;

const SSHD: &str = "/etc/ssh/sshd_config";

fn keys(path: &str, content: &str) -> Result<Vec<Part>, Error> {
    merge_parts_for(path.as_ref(), MergeFormat::KeyValue, content, &[])
}

/// The edited file, which a second apply keeps, and a revert in either order restores.
#[track_caller]
fn set(path: &str, before: &str, content: &str) -> String {
    let (parts, path) = (keys(path, content).unwrap(), Path::new(path));
    let (after, undos) = apply_to(&parts, path, before.as_bytes()).unwrap();
    assert!(apply_to(&parts, path, &after).unwrap().1.iter().all(Option::is_none));
    let stored: Vec<Option<Undo>> = serde_json::from_value(json!(undos)).unwrap();
    let mut undos = Vec::from_iter(stored.iter().flatten());
    for from in [&after[..], &after[..], before.as_bytes()] {
        let (reverted, refusal) = revert_all(&undos, path, from);
        assert_eq!((&*String::from_utf8_lossy(&reverted), refusal), (before, None));
        undos.reverse();
    }
    String::from_utf8(after).unwrap()
}

#[test]
fn only_values_change_and_a_new_key_goes_below_its_default() {
    let before = "# UMASK is a mask.\r\nUMASK\t\t022\r\n#SU_NAME su\r\n# A is prose\r\nZ 1";
    assert_eq!(
        set("login.defs", before, "# Ours.\nUMASK 027\nA b\nSU_NAME\tx\nZ   1\n"),
        "# UMASK is a mask.\r\nUMASK\t\t027\r\n#SU_NAME su\r\nSU_NAME\tx\r\n# A is prose\r\nZ 1\r\nA b"
    );
}

#[test]
fn a_repeated_key_is_a_list_and_a_key_may_have_no_value() {
    let before = "server a\npool p\nserver b\npool q\nallow\nlocal stratum 1\n";
    assert_eq!(
        set("chrony.conf", before, "server x\npool y\nallow 10/8\nlocal\nrtcsync"),
        "server x\npool y\nallow 10/8\nlocal\nrtcsync\n"
    );
    assert_eq!(set("c", "server a\nb\n", "server a\nserver c"), "server a\nserver c\nb\n");
}

#[test]
fn openssh_has_its_own_spelling_and_sections() {
    let before = "x11forwarding=yes # why\nX11Forwarding yes\nMatch user a\n\tBanner /a\n";
    let content = "X11Forwarding no\nBanner=none\nMatch User a\nPermitTTY no\nMatch User A\nBanner /b\nPermitTTY no";
    assert_eq!(
        set(SSHD, before, content),
        "x11forwarding=no # why\nBanner=none\nMatch user a\n\tBanner /a\n\tPermitTTY no\nMatch User A\n    Banner /b\n    PermitTTY no\n"
    );
    assert_eq!(set("ldap.conf", "host a\nb 1\n", "host c\nb 2"), "host c\nb 2\n");
}

#[test]
fn what_is_unclear_is_refused() {
    for (path, content, why) in [
        ("a", "A=1", "INI or Env"),
        ("a", "A 1\na 2", "spell the two alike"),
        ("a", "# A 1", "no key"),
        (SSHD, "Banner a\nbanner b", "give it once"),
        (SSHD, "Banner", "needs a value"),
        (SSHD, "Match User a\nMatch User b\nBanner a", "line 1"),
    ] {
        let error = keys(path, content).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    for (file, why) in [("umask 1\n", "spell the two alike"), ("UMASK=1\n", "INI or Env")] {
        let error = apply(&keys("a", "UMASK 2").unwrap(), file).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
    assert!(has_key_with_empty_value("allow \n") && !has_key_with_empty_value("allow\nb 1 \n"));
}

#[test]
fn a_key_contradicts_the_edits_that_want_another_value() {
    let ours = keys(SSHD, "Banner /a").unwrap();
    for (theirs, contradicts) in [
        (keys(SSHD, "banner=/a").unwrap(), false),
        (keys(SSHD, "banner /b").unwrap(), true),
        (keys(SSHD, "Match User a\nBanner /b").unwrap(), false),
        (vec![line("^Banner", None)], true),
        (vec![line("^Banner", Some("Banner /a"))], false),
        (vec![block("Banner /a")], true),
        (vec![block("Match User a\nBanner /b")], false),
    ] {
        assert_eq!(!contradictions(&[&ours, &theirs]).is_empty(), contradicts, "{theirs:?}");
    }
}

#[test]
fn revert_keeps_a_changed_key_and_never_moves_a_line_into_a_section() {
    let (parts, path) = (keys(SSHD, "Port 3").unwrap(), Path::new(SSHD));
    let undo = apply_to(&parts, path, b"Port 1\nA b\nPort 2\n").unwrap().1.remove(0).unwrap();
    assert_eq!(undo.revert_in(path, b"Port 4\n"), Err(Error::ChangedSince));
    let reverted = undo.revert_in(path, b"Port 3\nMatch all\nA b\n").unwrap();
    assert_eq!(reverted, b"Port 1\nPort 2\nMatch all\nA b\n");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_merge_is_reverted_to_the_byte(
        file in vec("(#?(Port|HostKey|port)[ \t=][12]|Match User [ab]|)\n", 0..10),
        content in vec("(Match User [ac]\n)?(Port|HostKey) [123]\n", 1..5),
    ) {
        set(SSHD, &file.concat(), &content.concat());
    }
}

#[test]
fn a_table_is_refused() {
    for (path, content) in [
        ("a", "* soft nofile 1"),
        ("a", "@dev soft nofile 1"),
        ("/etc/fstab", "tmpfs /tmp tmpfs defaults"),
        ("/etc/security/limits.d/a.conf", "root soft nofile 1"),
    ] {
        assert!(keys(path, content).unwrap_err().to_string().contains("use `line`"), "{content}");
    }
    let error =
        apply(&keys("a", "root soft nofile 1").unwrap(), "root hard core 0\n* soft core 0\n");
    assert!(error.unwrap_err().to_string().starts_with("line 2"));
}

#[test]
fn a_key_in_an_indented_section_is_refused() {
    let error = apply(&keys("a", "max 3").unwrap(), "global\n  max 1\ndefaults\n  max 2\n");
    assert!(error.unwrap_err().to_string().contains("indented"));
}

#[test]
fn lines_that_would_lose_their_order_or_their_continuation_are_refused() {
    let error = keys("chrony.conf", "allow 10/8\ndeny all 10.1/16\nallow 10.1.2/24").unwrap_err();
    assert!(error.to_string().contains("`block`"), "{error}");
    let parts = keys("c", "no_proxy c").unwrap();
    let error = apply_to(&parts, "c".as_ref(), b"no_proxy a \\\n  b\n").unwrap_err();
    assert!(error.to_string().contains("next line"), "{error}");
}
