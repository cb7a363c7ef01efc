//! Where lines and blocks go in OpenSSH's files.

use super::*;

const SSHD: &str = "/etc/ssh/sshd_config";
const BEGIN: &str = "# BEGIN hostconfig x\n";
const END: &str = "# END hostconfig x\n";

fn no_root() -> Part {
    line("^#?PermitRootLogin ", Some("PermitRootLogin no"))
}

#[track_caller]
fn text(path: &str, part: Part, before: &str) -> String {
    String::from_utf8(edited(path, part, before.as_bytes())).unwrap()
}

fn applied(part: Part, before: &str) -> Result<String, Error> {
    Ok(String::from_utf8(apply_to(&[part], Path::new(SSHD), before.as_bytes())?.0).unwrap())
}

#[test]
fn a_new_line_goes_above_the_sections_and_one_inside_them_does_not_count() {
    for path in [SSHD, "/srv/sshd_config", "/etc/ssh/sshd_config.d/a.conf"] {
        for sections in [
            "Match User a\n  X 1",
            "\tmatch\tall\n",
            "MATCH=User a\nMatch User b\n",
            "Match User a\n  PermitRootLogin yes\n",
            "Match User a\nPermitRootLogin no\n",
            "Match User a\nPermitRootLogin yes\nMatch User b\n#PermitRootLogin maybe\n",
            "# BEGIN hostconfig y\nMatch User a\n# END hostconfig y\n",
            "permitrootlogin=yes\nMatch User a\n",
        ] {
            let after = text(path, no_root(), &format!("#Match User a\n{sections}"));
            let sections = sections.replace("\nPermitRootLogin yes", "\nPermitRootLogin no");
            assert_eq!(after, format!("#Match User a\nPermitRootLogin no\n{sections}"));
        }
    }
    assert_eq!(text("/etc/other", no_root(), "Match a\n"), "Match a\nPermitRootLogin no\n");
}

#[test]
fn the_client_has_host_sections_and_one_for_every_host_counts() {
    let agent = || line("^ForwardAgent", Some("ForwardAgent no"));
    for path in ["/etc/ssh/ssh_config", "/etc/ssh/ssh_config.d/a.conf", "/root/.ssh/config"] {
        assert_eq!(text(path, agent(), "Host a\n"), "ForwardAgent no\nHost a\n");
        assert_eq!(text(path, agent(), "Host *\nForwardAgent yes\n"), "Host *\nForwardAgent no\n");
    }
}

#[test]
fn what_is_meant_for_a_section_stays_out_of_the_global_part() {
    let before = "A 1\nMatch User a\n  ForceCommand old\n";
    let command = line("ForceCommand", Some("  ForceCommand new"));
    assert_eq!(text(SSHD, command, before), before.replace("old", "new"));
    assert_eq!(text(SSHD, line("^ *Force", None), before), "A 1\nMatch User a\n");
    assert_eq!(text(SSHD, line("b$", Some("Match b")), before), format!("{before}Match b\n"));
    for content in ["# Why.\nMatch User b\n  B 1\n", "  B 1\n"] {
        assert_eq!(text(SSHD, block(content), before), format!("{before}{BEGIN}{content}{END}"));
    }
}

#[test]
fn a_block_goes_or_moves_to_where_it_holds_and_takes_in_no_other_line() {
    let (global, mixed) = ("B 1\n", "B 1\nMatch User b\n");
    for content in [global, mixed] {
        let after = format!("A 1\n{BEGIN}{content}{END}Match User a\n");
        assert_eq!(text(SSHD, block(content), "A 1\nMatch User a\n"), after);
        let appended = format!("A 1\nMatch User a\n{BEGIN}{content}{END}");
        assert_eq!(applied(block(content), &appended), Ok(after));
    }
    let after = applied(block(mixed), &format!("{BEGIN}{global}{END}A 1\n"));
    assert_eq!(after, Ok(format!("A 1\n{BEGIN}{mixed}{END}")));
}

#[test]
fn what_would_have_no_effect_is_refused_with_the_line_at_fault() {
    for (part, before, words) in [
        (no_root(), "A 1\n PermitRootLogin yes\n#PermitRootLogin no\n".into(), "first value"),
        (block("B 1"), format!("A 1\nb 2\n{BEGIN}B 1\n{END}"), "first value"),
        (block("B 1"), format!("Match a\n{BEGIN}B 1\n{END}Match b\n"), "inside a section"),
        (block("B 1\nMatch b"), "A 1\n# BEGIN y\nC 1\nMatch c\n# END y\n".into(), "take in"),
    ] {
        let error = applied(part, &before).unwrap_err().to_string();
        assert!(error.starts_with("line 2,") && error.contains(words), "{error}");
    }
    assert_eq!(text(SSHD, line("^Port 2", Some("Port 2")), "Port 1\n"), "Port 1\nPort 2\n");
}

#[test]
fn a_record_from_before_the_global_line_was_added_still_reverts() {
    for before in ["A 1\nMatch User a\n", "A 1\nMatch User a\nPermitRootLogin yes\nB 1\n"] {
        let (in_section, undos) = apply(&[no_root()], before).unwrap();
        let repaired = applied(no_root(), &in_section).unwrap();
        assert!(repaired.starts_with("A 1\nPermitRootLogin no\nMatch"));
        let mut record = json!(undos[0]);
        record["Line"].as_object_mut().unwrap().remove("added");
        let reverted = serde_json::from_value::<Undo>(record)
            .unwrap()
            .revert_in(Path::new(SSHD), repaired.as_bytes());
        assert_eq!(reverted.unwrap(), before.as_bytes());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_first_global_value_is_ours_or_the_edit_is_refused(lines in vec(proptest::sample::select(vec![
        "Match a\n", "A 1\n", "PermitRootLogin no\n", "PermitRootLogin yes\n", " PermitRootLogin yes\n", "#PermitRootLogin x\n",
    ]), 0..7)) {
        if applied(no_root(), &lines.concat()).is_ok() {
            let after = text(SSHD, no_root(), &lines.concat());
            let first = after.lines().filter(|line| !line.starts_with('#')).find(|line| line.contains("Permit") || line.starts_with("Match"));
            prop_assert_eq!(first, Some("PermitRootLogin no"));
        }
    }
}
