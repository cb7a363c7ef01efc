//! A user with keys is Ready just when a real sshd lets the user in.

use hostconfig_e2e::{Host, eventually};
use serde_json::json;

use super::{KEYS, by_default, login, with_sshd};
use crate::{agent::*, supplies::Supplies};

const DROP_IN: &str = "/etc/ssh/sshd_config.d/0.conf";

/// Logs in to an sshd that reads its config now, as the service would after a reload.
fn is_admitted(host: &Host, user: &str) -> bool {
    let options =
        "-o BatchMode=yes -o StrictHostKeyChecking=no -o 'ProxyCommand=/usr/sbin/sshd -i'";
    host.try_sh(&format!("ssh {options} -i /var/tmp/one {user}@127.0.0.1 true")).success()
}

#[test]
fn ready_agrees_with_sshd_about_each_setting_and_each_fault_of_the_account() {
    let host = Host::debian();
    with_sshd(&host);
    let key = host.ssh_key("one");
    let ann = by_default(json!([{"name": "ann", "groups": ["adm"], "sshKeys": [key]}]));
    host.converge(&ann);
    host.sh("echo ann:word | chpasswd; mkdir /run/saved; cp -a /etc/passwd /etc/shadow /run/saved");
    let setting = |text: &str| format!("printf '%s\\n' '{text}' >{DROP_IN}");
    let cases = [
        (setting("AuthorizedKeysFile /etc/ssh/keys/%u"), Some("AuthorizedKeysFile")),
        (setting("AuthorizedKeysFile /none /home/%u/.ssh/authorized_keys"), None),
        (setting("Match Group adm\nPubkeyAuthentication no"), Some("PubkeyAuthentication")),
        (setting("AllowUsers bob"), Some("AllowUsers")),
        (setting("AllowUsers bob a?n@*\nAllowGroups ad*\nDenyUsers ann@10.*"), None),
        (setting("DenyUsers a*"), Some("DenyUsers")),
        (setting("AllowGroups sudo"), Some("AllowGroups")),
        (setting("DenyGroups adm"), Some("DenyGroups")),
        (setting("AuthenticationMethods password"), Some("AuthenticationMethods")),
        (setting("PubkeyAcceptedAlgorithms rsa-sha2-512"), Some("ssh-ed25519")),
        (setting("RevokedKeys /var/tmp/one.pub"), Some("RevokedKeys")),
        (setting("ChrootDirectory %h"), Some("ChrootDirectory")),
        (setting("UsePAM no") + "; usermod -L ann", Some("UsePAM")),
        (setting("StrictModes no") + "; chmod 777 /home/ann", None),
        ("chmod 775 /home/ann".to_owned(), None),
        ("chmod 775 /home/ann; chgrp adm /home/ann; gpasswd -a root adm".to_owned(), Some("go-w")),
        ("chmod 700 /home".to_owned(), Some("/home is closed")),
        ("chage -E 2 ann".to_owned(), Some("expired")),
        ("chage -d 100 -M 5 ann".to_owned(), Some("password has expired")),
        ("usermod -s /usr/sbin/nologin ann".to_owned(), Some("nologin")),
        ("touch /etc/nologin".to_owned(), Some("/etc/nologin")),
    ];
    for (fault, cause) in cases {
        host.sh(&format!(
            "rm -f {DROP_IN} /etc/nologin; cp -a /run/saved/* /etc; chmod 755 /home /home/ann; chgrp ann /home/ann
            {fault}"
        ));
        assert_eq!(is_admitted(&host, "ann"), cause.is_none(), "{fault}");
        if let Some(cause) = cause {
            host.fail(&ann).assert_reason("user:ann", "LoginRefused", &[cause]);
        } else {
            host.unchanged(&ann);
        }
    }
    host.sh("rm /etc/nologin");

    let mistyped = by_default(json!([{"name": "ann", "sshKeys": [format!("no-ptyy {key}")]}]));
    host.fail(&mistyped).assert_reason("user:ann", "LoginRefused", &["no-ptyy"]);
    assert!(!is_admitted(&host, "ann"));

    let root = by_default(json!([{"name": "root", "sshKeys": [key]}]));
    host.sh(&setting("PermitRootLogin no"));
    host.fail(&root).assert_reason("user:root", "LoginRefused", &["PermitRootLogin"]);
    host.sh(&setting("PermitRootLogin no\nMatch Address 127.0.0.1\nPermitRootLogin yes"));
    host.sh("systemctl restart ssh");
    host.converge(&root);
    login(&host, "root", "one", "true").unwrap();
}

#[test]
fn a_file_of_the_same_config_can_let_a_user_in_or_shut_the_user_out() {
    let host = Host::debian();
    with_sshd(&host);
    let key = host.ssh_key("one");
    let allowing = |user: &str| {
        let content = format!("AllowUsers {user}\n");
        let file = json!({"path": DROP_IN, "content": content, "requires": [{"user": "ann"}]});
        from_json("test", &json!({"users": [{"name": "ann", "sshKeys": [key]}], "files": [file]}))
    };
    host.fail(&allowing("bob")).assert_reason("user:ann", "LoginRefused", &["AllowUsers"]);
    host.converge(&allowing("ann"));

    let watch = host.watch(&allowing("ann"));
    watch.ready();
    host.sh("chmod 777 /home/ann");
    watch.reason("user:ann", "LoginRefused");
    host.sh("chmod 700 /home/ann");
    eventually("it is Ready again", || watch.reports().last().is_some_and(Report::is_ready));
}

#[test]
fn a_key_only_user_never_ages_out_and_gets_a_key_into_roots_directory() {
    let host = Host::debian();
    with_sshd(&host);
    let [one, two] = ["one", "two"].map(|name| host.ssh_key(name));
    host.sh("sed -i 's/^PASS_MAX_DAYS.*/PASS_MAX_DAYS 90/' /etc/login.defs; useradd -D -f 30
        useradd -m -p '*' old; chage -d 100 old");
    let spec = |keys: &[&String]| {
        let file = json!({"path": "/home/ann/.ssh/config", "owner": "ann", "content": "#\n"});
        let old = json!({"name": "old", "locked": false, "sshKeys": [one]});
        from_json(
            "test",
            &json!({"users": [{"name": "ann", "sshKeys": keys}, old], "files": [file]}),
        )
    };
    host.converge(&spec(&[]));
    host.sh("chage -d 100 ann; chown root: /home/ann/.ssh");
    host.converge(&spec(&[&one]));
    assert!(is_admitted(&host, "ann") && is_admitted(&host, "old"));

    // An admin has taken the file from the user, and it stays root's.
    host.sh(&format!("chown root: {KEYS}; chmod 644 {KEYS}"));
    host.converge(&spec(&[&two]));
    assert_eq!((host.read(KEYS), host.stat(KEYS, "%U %a")), (two + "\n", "root 644".to_owned()));
}
