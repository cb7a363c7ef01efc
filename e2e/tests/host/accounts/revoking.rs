//! Taking access away, with the default policy.

use hostconfig_e2e::{Host, eventually};
use serde_json::{Value, json};

use super::{by_default, login, users, with_sshd};
use crate::{
    agent::*,
    rollback::node::{Node, failing, reason},
    supplies::Supplies,
};

/// The comments of the user's keys, in both files.
fn keys_of(host: &Host, user: &str) -> String {
    host.sh(&format!("cat /home/{user}/.ssh/authorized_keys* 2>/dev/null | cut -d' ' -f3 | xargs"))
}

#[test]
fn a_group_that_we_added_is_left_when_no_config_lists_it() {
    let host = Host::debian();
    host.sh("useradd -m -G disk ann");
    let ann = |config: &str, groups: &[&str]| {
        from_json(config, &json!({"users": [{"name": "ann", "groups": groups}]}))
    };
    let groups = || host.sh("id -Gn ann");
    host.converge(&(ann("a", &["adm", "disk", "sudo"]) + &ann("b", &["adm"])));
    host.converge(&(ann("a", &[]) + &ann("b", &["adm"])))
        .assert_changes(&["user:ann leave groups"]);
    assert_eq!(groups(), "ann adm disk");
    host.converge(&(ann("a", &["sudo"]) + &ann("b", &[])));
    assert_eq!(groups(), "ann disk sudo");

    // A renamed config answers for the groups too, and a mistake elsewhere doesn't hold that up.
    host.converge(&ann("renamed", &["sudo"]));
    host.fail(&ann("renamed", &["dokcer"])).assert_reason("user:ann", "UnknownUser", &["dokcer"]);
    assert_eq!(groups(), "ann disk");
    host.sh("gpasswd --add ann sudo");
    host.unchanged(&ann("renamed", &[]));
}

#[test]
fn a_dropped_user_loses_our_keys_and_groups_under_every_policy() {
    let host = Host::debian();
    let [ours, shared, own] = ["ours", "shared", "own"].map(|name| host.ssh_key(name));
    host.sh(&format!(
        "useradd -m -G disk ann; runuser -u ann -- sh -c 'mkdir ~/.ssh; echo {own} >~/.ssh/authorized_keys'"
    ));
    let state = || format!("{}; {}", keys_of(&host, "ann"), host.sh("id -Gn ann"));
    let other = from_json("other", &json!({"users": [{"name": "ann", "sshKeys": [shared]}]}));
    let ann = json!({"name": "ann", "groups": ["disk", "sudo"], "sshKeys": [ours, shared, own]});
    let mut unwanted = ann.clone();
    unwanted["when"] = json!("false");
    for (policy, after) in
        [("Retain", json!([])), ("Retain", json!([unwanted])), ("Revert", json!([]))]
    {
        let team = |all: Value| from_json("team", &json!({"removalPolicy": policy, "users": all}));
        host.converge(&(team(json!([ann])) + &other));
        assert!(state().contains("ours") && state().contains("sudo"), "{}", state());
        // Neither a copy in sshd's second file nor an open home saves the key.
        host.sh(&format!(
            "runuser -u ann -- sh -c 'echo {ours} >~/.ssh/authorized_keys2'; chmod 777 /home/ann"
        ));
        host.converge(&(team(after) + &other));
        assert_eq!(state(), "own shared; ann disk", "{policy}");
        host.sh("chmod 755 /home/ann");
    }

    // The account stays, and is listed.
    let report = host.converge(&from_json("other", &json!({"removalPolicy": "Retain"})));
    assert_eq!((state().as_str(), report.retained()), ("own; ann disk", vec!["user:ann"]));
}

#[test]
fn a_user_who_moves_to_another_config_keeps_only_what_that_one_lists() {
    let host = Host::debian();
    let [one, two] = ["one", "two"].map(|name| host.ssh_key(name));
    let both = |a: Value, b: Value| {
        from_json("a", &json!({"users": a})) + &from_json("b", &json!({"users": b}))
    };
    let ann = |keys: &[&String]| json!([{"name": "ann", "sshKeys": keys}]);
    host.converge(&both(ann(&[&one, &two]), json!([])));
    host.converge(&both(json!([]), ann(&[&one, &two]))).assert_changes(&[]);
    host.converge(&both(ann(&[&one]), json!([])));
    assert_eq!(keys_of(&host, "ann"), "one");

    // No key waits in an old home, or in the home of a removed user.
    let moved = json!([{"name": "ann", "home": "/home/new", "sshKeys": [one]}]);
    host.converge(&both(moved, json!([])));
    assert_eq!([keys_of(&host, "ann"), keys_of(&host, "new")], ["", "one"]);
    host.converge(&both(json!([{"name": "ann", "state": "Absent"}]), json!([])));
    assert_eq!(keys_of(&host, "new"), "");
}

#[test]
fn a_user_with_a_process_is_locked_at_once_and_removed_when_it_ends() {
    let host = Host::debian();
    with_sshd(&host);
    let key = host.ssh_key("own");
    host.sh(&format!(
        "useradd -m ann; echo ann:word | chpasswd
        runuser -u ann -- sh -c 'mkdir ~/.ssh; echo {key} >~/.ssh/authorized_keys'
        systemd-run --quiet --unit busy --service-type exec --uid ann sleep infinity"
    ));
    let is_admitted = || login(&host, "ann", "own", "true").is_ok();
    let shadow = || host.sh("getent shadow ann");
    let (before, absent) = (shadow(), json!([{"name": "ann", "state": "Absent"}]));
    for (removing, back) in [
        (by_default(absent.clone()), by_default(json!([{"name": "ann"}]))),
        (users("test", absent.clone()), users("test", json!([]))),
    ] {
        host.fail(&removing).assert_reason("user:ann", "InUse", &["process", "locked"]);
        assert!(!is_admitted());
        host.converge(&back);
        assert!(is_admitted() && shadow() == before, "{}", shadow());
    }

    // usermod refuses the new home while the process runs, and the lock doesn't wait for that.
    host.fail(&by_default(json!([{"name": "ann", "locked": true, "home": "/home/new"}])));
    assert!(!is_admitted());

    let watch = host.watch(&by_default(absent));
    watch.reason("user:ann", "InUse");
    host.sh("systemctl stop busy");
    eventually("the user is removed", || !host.try_sh("id ann").success());
}

#[test]
fn an_id_that_we_have_freed_goes_only_to_the_same_name() {
    let host = Host::debian();
    let accounts = |users: Value, groups: Value| {
        from_json("test", &json!({"removalPolicy": "Revert", "users": users, "groups": groups}))
    };
    let pair = |user: &str, daemon: &str| json!([{"name": user}, {"name": daemon, "system": true}]);
    let ids = |user: &str, daemon: &str, group: &str| {
        let script = format!(
            "id -u {user}; id -u {daemon}; grep -h ^{user}: /etc/subuid /etc/subgid | cut -d: -f2
            getent group {user} {daemon} {group} | cut -d: -f3"
        );
        Vec::from_iter(host.sh(&script).lines().map(str::to_owned))
    };
    let first = accounts(pair("ann", "old"), json!([{"name": "ops"}]));
    host.converge(&first);
    let freed = ids("ann", "old", "ops");
    // A home that is on another disk must not be the only record.
    host.sh("mv /home/ann /srv/ann");
    host.converge(&accounts(pair("bob", "new"), json!([{"name": "dev"}])));
    let given = ids("bob", "new", "dev");
    assert!(given.iter().all(|id| !freed.contains(id)), "{freed:?} {given:?}");

    host.sh("mv /srv/ann /home/ann");
    host.fail(&accounts(
        json!([{"name": "eve", "uid": freed[0].parse::<u32>().unwrap()}]),
        json!([]),
    ))
    .assert_reason("user:eve", "IdTaken", &["/home/ann"]);
    host.converge(&first);
    assert_eq!(ids("ann", "old", "ops"), freed);
}

#[test]
fn exclusive_keys_clear_both_files_but_never_from_an_empty_source() {
    let host = Host::debian();
    let [ours, other] = ["ours", "other"].map(|name| host.ssh_key(name));
    host.write("/root/.ssh/authorized_keys", format!("{other}\n"));
    host.write("/root/.ssh/authorized_keys2", format!("{other}\n"));
    let keys = || host.sh("cat /root/.ssh/* | cut -d' ' -f3 | xargs");
    let root = |text: &str| {
        let from = json!({"configMapKeyRef": {"name": "keys", "key": "all"}});
        users("test", json!([{"name": "root", "exclusiveKeys": true, "sshKeysFrom": from}]))
            + &source("ConfigMap", "keys", "data", json!({"all": text}))
    };
    let blank = users("test", json!([{"name": "root", "exclusiveKeys": true, "sshKeys": ["#"]}]));
    for manifest in [root(""), root("# nobody\n"), blank] {
        let output = host.try_apply(&[], &manifest);
        assert!(!output.success() && output.to_string().contains("has no key"), "{output}");
        assert_eq!(keys(), "other other");
    }
    host.converge(&root(&ours));
    assert_eq!(keys(), "ours");
    host.converge(&users("test", json!([])));
    assert_eq!(keys(), "");
}

#[test]
fn a_key_that_exclusive_keys_removed_is_back_after_a_rollback_or_a_deletion_but_not_a_drop() {
    let host = Host::debian();
    let [old, new] = ["old", "new"].map(|name| host.ssh_key(name));
    host.sh(&format!(
        "useradd -m ann; runuser -u ann -- sh -c 'mkdir ~/.ssh; echo {old} >~/.ssh/authorized_keys'"
    ));
    let ann = json!([{"name": "ann", "exclusiveKeys": true, "sshKeys": [new]}]);
    let node = Node::new(&host, "5m");
    assert_eq!(reason(&node.assign(&failing(json!({"users": ann})))), "RolledBack");
    assert_eq!(keys_of(&host, "ann"), "old");
    node.assign(&json!({"users": ann}));
    assert_eq!(keys_of(&host, "ann"), "new");
    node.delete();
    assert_eq!(keys_of(&host, "ann"), "old");

    host.sh("rm -r /var/lib/hostconfig");
    host.converge(&by_default(ann));
    assert_eq!(keys_of(&host, "ann"), "new");
    let report = host.converge(&by_default(json!([])));
    assert_eq!((keys_of(&host, "ann").as_str(), report.retained()), ("", vec!["user:ann"]));
    assert!(report.json["retained"].to_string().contains("not given back"), "{report}");
}

#[test]
fn a_user_is_kept_out_of_absent_groups_until_a_rollback_or_a_deletion() {
    let host = Host::debian();
    host.sh("useradd -m -G adm,sudo ann");
    let groups = || host.sh("id -Gn ann");
    let without = |groups: &[&str]| json!([{"name": "ann", "absentGroups": groups}]);
    let node = Node::new(&host, "5m");
    node.assign(&failing(json!({"users": without(&["sudo"])})));
    assert_eq!(groups(), "ann adm sudo");
    node.assign(&json!({"users": without(&["sudo"])}));
    assert_eq!(groups(), "ann adm");
    node.delete();
    assert_eq!(groups(), "ann adm sudo");

    host.sh("rm -r /var/lib/hostconfig");
    let manifest = by_default(without(&["sudo", "wheel"]));
    host.converge(&manifest).assert_changes(&["user:ann leave groups"]);
    host.sh("gpasswd --add ann sudo");
    host.converge(&manifest);
    assert_eq!(groups(), "ann adm");
    let adding = users("other", json!([{"name": "ann", "groups": ["sudo"]}]));
    host.fail(&(manifest + &adding)).assert_config("other", "Conflict", &["groups"]);
    host.fail(&by_default(without(&["ann"]))).assert_reason("user:ann", "InUse", &["primary"]);
    let both = json!([{"name": "ann", "groups": ["sudo"], "absentGroups": ["sudo"]}]);
    host.refuse(&by_default(both), &["absentGroups", "sudo is also in"]);

    for dropped in [json!([{"name": "ann"}]), json!([])] {
        let report = host.converge(&by_default(dropped));
        assert_eq!((groups().as_str(), report.retained()), ("ann adm", vec!["user:ann"]));
    }
}
