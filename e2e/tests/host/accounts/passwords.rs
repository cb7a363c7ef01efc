//! Passwords from Secrets.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::by_default;
use crate::agent::*;

/// Hashes a password with the host's own crypt(3).
fn hash(host: &Host, word: &str) -> String {
    host.sh(&format!("perl -e 'print crypt(q({word}), q($6$salt$))'"))
}

fn shadow(host: &Host, user: &str) -> String {
    host.sh(&format!("getent shadow {user} | cut -d: -f2"))
}

fn secret(values: Value) -> String {
    source("Secret", "hashes", "stringData", values)
}

#[test]
fn a_password_is_set_repaired_rotated_locked_and_taken_back_without_being_shown() {
    let host = Host::debian();
    let [old, one, two] = ["old", "one", "two"].map(|word| hash(&host, word));
    host.sh(&format!("useradd ann; echo 'ann:{old}' | chpasswd -e; usermod -p '!' root"));
    let hashes = || ["root", "ann", "bo"].map(|user| shadow(&host, user));
    let team = |hash: &str, locked: Option<bool>| {
        let root = json!({"secretKeyRef": {"name": "hashes", "key": "ann"}});
        let each = json!({"secretRef": {"name": "hashes"}});
        let mut user =
            json!({"name": "{{ item }}", "forEach": "['ann', 'bo']", "passwordHashFrom": each});
        if let Some(locked) = locked {
            user["locked"] = locked.into();
        }
        by_default(json!([{"name": "root", "passwordHashFrom": root}, user]))
            + &secret(json!({"ann": format!("{hash}\n"), "bo": hash}))
    };
    let mut shown = host.run(&["--audit"], &team(&one, None), 2).to_string();
    shown += &host.converge(&team(&one, None)).to_string();
    assert_eq!(hashes(), [&*one; 3]);
    host.sh("perl -e 'print q(one), chr 0' | unix_chkpwd root nonull");

    host.sh("echo ann:mine | chpasswd; passwd -l bo");
    let report = host.fail(&team(&one, None));
    report.assert_reason("user:bo", "LoginRefused", &["locked"]);
    assert_eq!(shadow(&host, "ann"), one);
    shown += &(report.to_string() + &host.converge(&team(&two, Some(true))).to_string());
    assert_eq!(hashes(), [two.clone(), format!("!{two}"), format!("!{two}")]);
    host.converge(&team(&one, Some(false)));
    assert_eq!(hashes(), [&*one; 3]);

    // bo drops only the field, and the others are dropped whole.
    shown += &host.converge(&by_default(json!([{"name": "bo", "locked": false}]))).to_string();
    assert_eq!(hashes(), ["!", &old, "*"]);
    shown += &host.sh("journalctl --output=export | tr -d '\\0'");
    assert!([old, one, two].iter().all(|it| !shown.contains(&it[8..30])), "{shown}");
}

#[test]
fn a_bad_or_missing_hash_is_refused_without_being_shown() {
    let host = Host::debian();
    let ann = |from: Value| by_default(json!([{"name": "ann", "passwordHashFrom": from}]));
    let whole = ann(json!({"secretRef": {"name": "hashes"}}));
    let one = ann(json!({"secretKeyRef": {"name": "hashes", "key": "ann"}}));
    for manifest in [&whole, &one] {
        let manifest = manifest.clone() + &secret(json!({"ann": "hunter2"}));
        let output = host.refuse(&manifest, &["passwordHashFrom", "crypt hash"]);
        assert!(!output.to_string().contains("hunter2"), "{output}");
    }
    let output = host.try_apply(&[], &(whole + &secret(json!({"bo": hash(&host, "one")}))));
    assert!(!output.success() && output.to_string().contains("has no key ann"), "{output}");
    host.refuse(&ann(json!({"configMapKeyRef": {"name": "a", "key": "b"}})), &["configMapKeyRef"]);
}

#[test]
fn an_expired_password_is_not_ready_and_an_earlier_one_comes_back_as_old_as_it_was() {
    let host = Host::debian();
    host.sh("useradd ann; echo ann:temporary | chpasswd; chage -d 0 ann");
    let before = host.sh("getent shadow ann");
    let from = json!({"secretKeyRef": {"name": "hashes", "key": "ann"}});
    let declared = by_default(json!([{"name": "ann", "passwordHashFrom": from}]))
        + &secret(json!({"ann": hash(&host, "one")}));
    for without in [json!([{"name": "ann"}]), json!([])] {
        host.converge(&declared);
        for (lapse, mend) in [("-d 9 -M 30 -I 5", "-M -1 -I -1"), ("-E 9", "-E -1")] {
            host.sh(&format!("chage {lapse} ann"));
            host.fail(&declared).assert_reason("user:ann", "LoginRefused", &["expired"]);
            host.sh(&format!("chage {mend} ann"));
        }
        host.sh("chage -M 99999 ann");
        host.converge(&by_default(without));
        assert_eq!(host.sh("getent shadow ann"), before);
    }
}
