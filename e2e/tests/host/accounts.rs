//! Users and groups, and logging in as one.

mod logins;
mod ownership;
mod passwords;
mod revoking;

use hostconfig_e2e::{Host, eventually};
use serde_json::{Value, json};

use crate::{agent::*, fixtures::*, supplies::Supplies};

const KEYS: &str = "/home/ann/.ssh/authorized_keys";

fn users(name: &str, all: Value) -> String {
    from_json(name, &json!({"removalPolicy": "Revert", "users": all}))
}

/// A config with the default removal policy.
fn by_default(all: Value) -> String {
    from_json("test", &json!({"users": all}))
}

pub fn with_sshd(host: &Host) {
    host.sh("lab-extras; DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends openssh-server");
    eventually("sshd listens", || host.try_sh("ssh-keyscan 127.0.0.1").result());
}

/// Runs a command through sshd, with a key from [`Supplies::ssh_key`].
pub fn login(host: &Host, user: &str, key: &str, command: &str) -> Result<String, String> {
    let options = "-o BatchMode=yes -o StrictHostKeyChecking=no -o IdentitiesOnly=yes";
    host.try_sh(&format!("ssh {options} -i /var/tmp/{key} {user}@127.0.0.1 {command}")).result()
}

#[test]
fn a_user_logs_in_with_a_managed_key_until_it_is_removed_or_the_account_is_locked() {
    let host = Host::debian();
    with_sshd(&host);
    let [one, two, own] = ["one", "two", "own"].map(|name| host.ssh_key(name));
    let admitted = || {
        ["one", "two", "own"]
            .map(|key| login(&host, "ann", key, "id -un").is_ok_and(|it| it == "ann"))
    };
    // With the default policy, as most configs have it.
    let ann = |fields: Value| {
        let mut user =
            json!({"name": "ann", "sshKeysFrom": {"secretKeyRef": {"name": "keys", "key": "all"}}});
        user.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        from_json("test", &json!({"users": [user]}))
    };
    let secret = |text: &str| source("Secret", "keys", "stringData", json!({"all": text}));
    let saved = format!("\u{feff}# The team\r\n\r\n{two}\r\n");
    host.converge(
        &(ann(json!({"sshKeys": [format!("from=\"127.0.0.1\",no-pty {one}")]})) + &secret(&saved)),
    );
    assert_eq!(admitted(), [true, true, false]);
    assert_eq!(host.sh(&format!("stat -c '%a %U' /home/ann/.ssh {KEYS}")), "700 ann\n600 ann");

    host.sh(&format!("printf '# mine\\n%s' '{own}' >>{KEYS}"));
    host.converge(&(ann(json!({})) + &secret(&saved))).assert_changes(&["user:ann update keys"]);
    assert_eq!(admitted(), [false, true, true]);

    // Locking only the password, as `usermod -L` does, would let a key in.
    host.converge(&(ann(json!({"locked": true})) + &secret(&saved)));
    assert_eq!(admitted(), [false, false, false]);
    host.converge(&(ann(json!({"locked": false, "exclusiveKeys": true})) + &secret(&saved)));
    assert_eq!(admitted(), [false, true, false]);
    assert_eq!(host.read(KEYS), format!("{two}\n# mine\n"));

    // Without PAM, sshd takes the `!` of a new account for a lock.
    host.sh("echo UsePAM no >/etc/ssh/sshd_config.d/0.conf; systemctl restart ssh");
    assert_eq!(admitted(), [false, true, false]);
    host.converge(&(ann(json!({})) + &secret("# nobody")));
    assert_eq!(admitted(), [false, false, false]);
}

#[test]
fn no_link_in_a_home_redirects_a_write() {
    let host = Host::debian();
    let key = host.ssh_key("one");
    host.sh("useradd -m ann; mkdir -m 700 /srv/private; echo secret >/srv/private/authorized_keys");
    let private = || host.sh("cd /srv/private; stat -c '%n %a %U' . *; cat *");
    let (before, manifest) = (private(), users("test", json!([{"name": "ann", "sshKeys": [key]}])));
    let as_ann = |script: &str| {
        host.sh(&format!("cd /home/ann; rm -rf .ssh; runuser -u ann -- sh -ec '{script}'"))
    };
    for (planted, cause) in [
        ("ln -s /srv/private .ssh", ".ssh is a symbolic link"),
        (
            "mkdir .ssh; ln -s /srv/private/authorized_keys .ssh/",
            "authorized_keys is a symbolic link",
        ),
        ("mkdir .ssh; touch other; ln other .ssh/authorized_keys", "is a hard link"),
        ("mkdir .ssh; mkfifo .ssh/authorized_keys", "wrong type"),
    ] {
        as_ann(planted);
        host.fail(&manifest).assert_reason("user:ann", "WrongType", &[cause]);
    }
    // It doesn't keep the account from being locked.
    host.fail(&users("test", json!([{"name": "ann", "sshKeys": [key], "locked": true}])));
    host.sh("passwd -S ann | grep ' L '; chage -l ann | grep 'Account expires.*1970'");

    as_ann("mkdir -m 777 .ssh; ln -s /srv/private/new .ssh/authorized_keys.hostconfig-new");
    host.converge(&manifest);
    assert_eq!(host.stat("/home/ann/.ssh", "%a"), "755");

    // A link of root's is followed elsewhere, and the user can swap one in at any moment.
    host.sh("cd /home/ann; ln -s /srv/private roots; rm .ssh/*
        systemd-run --quiet --uid ann --unit swapper --working-directory /home/ann perl -e \
          'while (1) { rename \".ssh\", \"real\"; rename \"roots\", \".ssh\"; rename \".ssh\", \"roots\"; rename \"real\", \".ssh\"; unlink \".ssh/authorized_keys\" }'");
    for _ in 0..10 {
        host.try_apply(&[], &manifest);
    }
    host.sh("systemctl stop swapper");
    assert_eq!(private(), before);
    assert_eq!(host.try_sh("grep -r secret /home/ann").stdout, "");
}

#[test]
fn configs_share_a_user_and_each_takes_back_only_its_own() {
    let host = Host::debian();
    let [a, b, theirs] = ["a", "b", "theirs"].map(|name| host.ssh_key(name));
    host.write("/root/.ssh/authorized_keys", format!("{theirs}\n"));
    let root = |name: &str, key: &str, group: &str| {
        users(name, json!([{"name": "root", "sshKeys": [key, theirs], "groups": [group]}]))
    };
    let state = || host.sh("cut -d' ' -f3 /root/.ssh/authorized_keys | xargs; id -Gn root");
    host.converge(&(root("a", &a, "adm") + &root("b", &b, "disk")));
    assert_eq!(state(), "theirs a b\nroot adm disk");
    host.converge(&(users("a", json!([])) + &root("b", &b, "disk")));
    assert_eq!(state(), "theirs b\nroot disk");
    host.converge(&(root("a", &a, "adm") + &root("b", &b, "disk")));
    host.converge(&(users("a", json!([])) + &users("b", json!([]))));
    assert_eq!(state(), "theirs\nroot");

    let alone = users("b", json!([{"name": "root", "sshKeys": [b], "exclusiveKeys": true}]));
    host.fail(&(root("a", &a, "adm") + &alone)).assert_config("b", "Conflict", &["sshKeys"]);
}

#[test]
fn what_would_clash_or_lock_everyone_out_is_refused() {
    let host = Host::debian();
    host.sh("useradd -u 3000 taken; useradd -o -u 0 -g 0 toor; useradd busy; groupadd -g 3100 theirs
        systemd-run --quiet --service-type exec --uid busy sleep infinity
        mkdir -p /var/lib/extrausers; echo 'remote:x:4000:100::/home/remote:/bin/sh' >/var/lib/extrausers/passwd");
    let files = || host.sh("cat /etc/passwd /etc/group /etc/shadow");
    let before = files();
    host.fail(&config(
        "
        users:
          - {name: new, uid: 3000}
          - {name: toor, state: Absent}
          - {name: root, locked: true}
          - {name: shell, shell: /bin/zsh}
          - {name: member, groups: [dokcer]}
          - {name: remote, shell: /bin/bash}
        groups:
          - {name: new2, gid: 3100}
          - {name: taken, state: Absent}",
    ))
    .assert_reason("user:new", "IdTaken", &["taken has the uid 3000"])
    .assert_reason("user:toor", "Protected", &["ID 0"])
    .assert_reason("user:root", "Protected", &["ID 0"])
    .assert_reason("user:shell", "NotFound", &["/bin/zsh"])
    .assert_reason("user:member", "UnknownUser", &["dokcer"])
    .assert_reason("user:remote", "Unsupported", &["directory service"])
    .assert_reason("group:new2", "IdTaken", &["theirs"]);
    host.fail(&config("groups: [{name: taken, state: Absent}]")).assert_reason(
        "group:taken",
        "InUse",
        &["primary group of taken"],
    );
    assert_eq!(files(), before);

    // Neither needs usermod, which refuses the first and doesn't know the second.
    let key = host.ssh_key("one");
    host.converge(&users(
        "test",
        json!([{"name": "busy", "sshKeys": [key]}, {"name": "remote", "groups": ["adm"]}]),
    ));
    host.sh("grep one /home/busy/.ssh/authorized_keys; id -Gn remote | grep adm; ! grep remote /etc/passwd");
}

#[test]
fn a_removed_user_keeps_the_home_and_comes_back_whole() {
    let host = Host::debian();
    host.sh("useradd -m -G adm -c 'Ann B' -s /bin/bash -e 2099-01-01 ann; echo ann:word | chpasswd; touch /home/ann/work");
    let account = || host.sh("getent passwd ann; id ann; getent shadow ann | cut -d: -f2,8");
    let before = account();
    host.converge(&users("test", json!([{"name": "ann", "state": "Absent"}])));
    host.sh("test -e /home/ann/work; ! id ann");
    host.converge(&users("test", json!([])));
    assert_eq!(account(), before);
}

#[test]
fn files_and_scripts_come_after_their_owner() {
    let host = Host::debian();
    let manifest = |groups: &str| {
        config(&format!(
            "
            files: [{{path: /srv/app, type: Directory, owner: app, group: data}}]
            scripts: [{{name: s, user: app, run: id >/srv/app/id}}]
            users: [{{name: app, system: true, groups: [{groups}]}}, {{name: data}}]
            groups: [{{name: data, system: true}}]"
        ))
    };
    let changes = [
        "group:data create",
        "user:app create",
        "user:data create",
        "file:/srv/app create",
        "script:s run",
    ];
    assert_eq!(host.run(&["--audit"], &manifest("adm"), 2).plan().len(), changes.len());
    host.converge(&manifest("adm")).assert_changes(&changes);
    host.converge(&manifest("data"));
    assert_eq!(
        host.sh("id -Gn app; getent passwd app | cut -d: -f7; ls /home"),
        "app data\n/usr/sbin/nologin\ndata"
    );
    assert_eq!(host.lines("/srv/app/id"), 1);
}
