//! Removing and reverting accounts harms nothing that belongs to others.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use super::{by_default, users};
use crate::{agent::*, supplies::Supplies};

fn groups(all: Value) -> String {
    from_json("test", &json!({"removalPolicy": "Revert", "groups": all}))
}

#[test]
fn a_group_of_the_users_name_goes_only_if_we_made_it_with_the_user() {
    let host = Host::debian();
    host.sh("groupadd -g 3000 media; gpasswd -A root media; useradd theirs");
    let files = || host.sh("cat /etc/group /etc/gshadow /etc/login.defs");
    let before = files();
    host.converge(&users("test", json!([{"name": "media", "system": true}, {"name": "ours"}])));
    host.converge(&users("test", json!([])));
    assert_eq!(files(), before);

    host.converge(&by_default(json!([{"name": "media"}, {"name": "ours"}])));
    let absent = ["media", "ours", "theirs"].map(|name| json!({"name": name, "state": "Absent"}));
    host.converge(&by_default(json!(absent)));
    assert_eq!(files(), before);
    assert_eq!(host.try_sh("getent passwd media ours theirs").stdout, "");
}

#[test]
fn a_removed_account_comes_back_with_its_ageing_ranges_and_rights() {
    let host = Host::debian();
    host.sh("useradd first; useradd -m eve; userdel first; echo eve:word | chpasswd
        chage -d 19000 -m 2 -M 90 -W 3 -I 5 eve; usermod --add-subuids 900000-900009 eve
        groupadd ops; gpasswd -A eve,root -M eve ops; echo ops:word | chgpasswd; gpasswd -A eve adm");
    let files = || {
        host.sh(
            "cd /etc; sed s/root,eve/eve,root/ passwd shadow group gshadow subuid subgid | sort",
        )
    };
    let before = files();
    for manifest in [
        users("test", json!([{"name": "eve", "state": "Absent"}])),
        groups(json!([{"name": "ops", "state": "Absent"}])),
    ] {
        host.converge(&manifest);
        assert_ne!(files(), before);
        host.converge(&users("test", json!([])));
        assert_eq!(files(), before);
    }
}

#[test]
fn revert_leaves_what_someone_else_has_recreated_or_changed() {
    let host = Host::debian();
    let key = host.ssh_key("one");
    host.sh("useradd edited; useradd gone; groupadd -g 3000 renumbered");
    let spec = json!({
        "removalPolicy": "Revert",
        "users": [
            {"name": "again", "sshKeys": [key]},
            {"name": "used"},
            {"name": "edited", "shell": "/bin/bash"},
            {"name": "gone", "state": "Absent"},
        ],
        "groups": [
            {"name": "remade", "gid": 3100},
            {"name": "joined"},
            {"name": "renumbered", "gid": 3001},
        ],
    });
    host.converge(&from_json("test", &spec));
    host.sh("uid=$(id -u again); userdel again; useradd -u $uid again; echo again:word | chpasswd
        echo used:word | chpasswd; usermod -s /bin/dash edited; useradd -N -u 4000 gone
        groupdel remade; groupadd -g 3100 remade; gpasswd -a root joined; groupmod -g 5000 renumbered");
    let others =
        || host.sh("getent passwd again edited gone; getent group again remade joined renumbered");
    let before = others();
    let report = host.converge(&users("test", json!([])));
    assert_eq!(others(), before);
    let mut retained = report.retained();
    retained.sort_unstable();
    assert_eq!(
        retained,
        [
            "file:/home/used",
            "group:joined",
            "group:remade",
            "group:renumbered",
            "user:again",
            "user:gone"
        ]
    );
    // A password doesn't make our account someone else's, and our key goes from one that stays.
    assert!(!host.try_sh("id used").success() && !host.exists("/home/again/.ssh/authorized_keys"));
}
