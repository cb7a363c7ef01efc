//! Revert and purge on a host where links, mounts and packages change beside the agent.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::agent::*;

fn reverted(mut spec: Value) -> String {
    spec["removalPolicy"] = json!("Revert");
    from_json("test", &spec) + &source("ConfigMap", "map", "data", json!({"a": "ours"}))
}

fn tree(path: &str, purge: bool) -> Value {
    json!({"path": path, "type": "Directory", "purge": purge, "contentFrom": {"configMapRef": {"name": "map"}}})
}

#[test]
fn each_place_that_a_parent_leads_to_keeps_its_own_originals() {
    let host = Host::debian();
    let manifest = reverted(json!({
        "files": [{"path": "/srv/cur/new", "content": "ours"}, {"path": "/srv/cur/old", "content": "ours"}, tree("/srv/cur/tree", false)],
        "fileEdits": [{"name": "a", "path": "/srv/cur/env", "merge": {"format": "Env", "content": "A=ours"}}],
    }));
    let listing = |release: &str| host.sh(&format!("cd /srv/{release}; grep -r . | sort"));
    for (first, second) in [
        ("ln -s v1 cur", "ln -sfn v2 cur"),
        ("mkdir cur; mount --bind v1 cur", "umount cur; mount --bind v2 cur"),
    ] {
        for applies_again in [true, false] {
            host.sh(&format!(
                "cd /srv; umount cur || true; rm -rf v1 v2 cur /var/lib/hostconfig; mkdir -p v1 v2/tree
                 echo 1 >v1/old; echo A=1 >v1/env; echo 2 >v2/old; echo A=2 >v2/env
                 printf ours >v2/new; echo 2 >v2/tree/a; {first}"
            ));
            let theirs = listing("v2");
            host.converge(&manifest);
            host.sh(&format!("cd /srv; {second}"));
            if applies_again {
                host.converge(&manifest);
            }
            host.run(&[], &reverted(json!({})), 0);
            assert_eq!(listing("v2"), theirs, "{second}, {applies_again}");
        }
    }
}

#[test]
fn what_was_removed_comes_back_with_its_acl_and_capabilities() {
    let host = Host::debian();
    host.sh("mkdir -p /srv/tree/directory; cd /srv; touch file tree/file");
    let each = |perl: &str| {
        host.sh(&format!(
            "cd /srv; for it in file tree/file tree/directory; do perl -e '{perl}' $it; done"
        ))
    };
    // These are setxattr and getxattr. The ACL lets the user 7 read, and the owning group nothing.
    let calls = r#"($set, $get) = `uname -m` =~ /x86/ ? (188, 191) : (5, 8);
        %all = ("user.note" => "kept", "security.capability" => pack("V5", 0x2000001, 1 << 13, 0, 0, 0),
          "system.posix_acl_access" => pack("V(vvl)*", 2, 1, 6, -1, 2, 4, 7, 4, 0, -1, 16, 4, -1, 32, 0, -1));"#;
    each(&format!(
        "{calls} syscall($set, $ARGV[0], $_, $all{{$_}}, length $all{{$_}}, 0) == 0 or die $! for keys %all"
    ));
    let read = format!(
        r#"{calls} for (sort keys %all) {{ $v = " " x 64; print syscall($get, $ARGV[0], $_, $v, 64), unpack("H*", $v) }}"#
    );
    let before = each(&read);
    let absent = json!({"path": "/srv/file", "state": "Absent"});
    host.converge(&reverted(json!({"files": [absent, tree("/srv/tree", true)]})));
    assert!(!host.exists("/srv/tree/directory"));
    host.converge(&reverted(json!({})));
    assert_eq!(each(&read), before);
}

#[test]
fn revert_leaves_a_file_that_a_package_has_come_to_own() {
    let host = Host::debian();
    let files =
        ["adopted", "ours"].map(|it| json!({"path": format!("/etc/{it}"), "content": "ours"}));
    host.converge(&reverted(json!({"files": [files[0], files[1], tree("/etc/tree", false)]})));
    host.package(&["app", "1.0-1", "--conffile", "/etc/adopted=a", "--conffile", "/etc/tree/a=a"]);
    host.sh("apt-get update -qq; apt-get install -qy -o Dpkg::Options::=--force-confold app");
    let report = host.run(&[], &reverted(json!({})), 0);
    assert!(report.json["retained"].to_string().contains("a package"), "{report}");
    host.sh("test -f /etc/adopted; test -f /etc/tree/a; test ! -e /etc/ours");
}

#[test]
fn a_purge_spares_the_source_of_a_bind_mount() {
    let host = Host::debian();
    host.sh("mkdir -p /srv/tree/live /srv/tree/declared /mnt/live; cd /srv/tree
        touch live/data declared/data stray; mount --bind live /mnt/live");
    let mount = json!({"path": "/mnt/declared", "source": "/srv/tree/declared", "type": "none", "options": ["bind"]});
    host.converge(&reverted(json!({"files": [tree("/srv/tree", true)], "mounts": [mount]})));
    host.sh("test -f /mnt/live/data; test -f /mnt/declared/data; test ! -e /srv/tree/stray");
}

#[test]
fn a_config_that_one_apply_left_out_still_reverts_and_revokes() {
    let host = Host::debian();
    let user = json!({"name": "ann", "groups": ["sudo"]});
    let file = json!({"path": "/srv/file", "content": "ours", "removalPolicy": "Revert"});
    host.converge(&from_json("test", &json!({"users": [user], "files": [file]})));
    host.converge(&named("other", "files: [{path: /srv/other, content: ''}]"));
    host.sh("test -f /srv/file; id -nG ann | grep -w sudo");
    host.converge(&config("removalPolicy: Retain\nfiles: [{path: /srv/stays, content: ''}]"));
    assert_eq!(host.sh("id -nG ann"), "ann");
    assert!(!host.exists("/srv/file"));
}

#[test]
fn what_someone_wrote_while_a_file_was_retained_is_its_original() {
    let host = Host::debian();
    host.sh("cd /srv; echo A=1 >env; echo first >untouched");
    let spec = |content: &str| {
        json!({
            "files": [{"path": "/srv/file", "content": content}, {"path": "/srv/untouched", "content": content}, tree("/srv/tree", false)],
            "fileEdits": [{"name": "a", "path": "/srv/env", "merge": {"format": "Env", "content": "A=2"}}],
        })
    };
    host.converge(&reverted(spec("1")).replace("Revert", "Retain"));
    host.converge(&config("removalPolicy: Retain"));
    host.sh("cd /srv; echo A=theirs | tee env file tree/a");
    host.converge(&reverted(spec("2")));
    host.converge(&reverted(json!({})));
    assert_eq!(
        host.sh("cd /srv; cat env file tree/a untouched | xargs"),
        "A=theirs A=theirs A=theirs first"
    );
}

#[test]
fn new_content_reaches_a_bind_mount_of_the_file() {
    let host = Host::debian();
    host.sh("cd /srv; echo old >source; touch view; mount --bind source view");
    host.converge(&reverted(json!({"files": [{"path": "/srv/source", "content": "new"}]})));
    assert_eq!(host.read("/srv/view"), "new");
    host.converge(&reverted(json!({})));
    assert_eq!(host.read("/srv/view"), "old\n");
}

#[test]
fn the_files_in_a_tmpfs_outlast_a_revert_and_another_source() {
    let host = Host::debian();
    let mount = |source: &str, file_system: &str, option: &str| {
        reverted(
            json!({"mounts": [{"path": "/mnt/a", "source": source, "type": file_system, "options": [option]}]}),
        )
    };
    host.converge(&mount("tmpfs", "tmpfs", "size=1m"));
    host.write("/mnt/a/theirs", "");
    host.fail(&mount("/srv", "none", "bind")).assert_reason(
        "mount:/mnt/a",
        "DirectoryNotEmpty",
        &[],
    );
    assert_eq!(host.run(&[], &reverted(json!({})), 0).retained(), ["mount:/mnt/a"]);
    assert!(host.exists("/mnt/a/theirs"));
}

#[test]
fn a_tree_opens_no_private_file_names_what_it_purges_and_comes_before_its_link() {
    let host = Host::debian();
    host.sh("mkdir /srv/old; install -m 600 /dev/null /srv/old/a; touch /srv/old/stray");
    let link = json!({"path": "/srv/current", "type": "Symlink", "linkTarget": "new"});
    let report = host.converge(&reverted(
        json!({"files": [tree("/srv/old", true), link, tree("/srv/new", false)]}),
    ));
    assert_eq!(host.stat("/srv/old/a", "%a"), "600");
    assert!(report.log.contains("purging from /srv/old: stray"), "{report}");
    assert_eq!(report.changes().last().unwrap(), "file:/srv/current create");
}

#[test]
fn a_scripts_revert_does_not_run_for_a_new_name_or_after_failures_alone() {
    let host = Host::debian();
    let mut script = json!({"name": "a", "run": "mkdir /srv/data", "revert": "rm -r /srv/data"});
    host.sh("mkdir /srv/data");
    host.fail(&reverted(json!({"scripts": [script]})));
    assert_eq!(host.run(&[], &reverted(json!({})), 0).retained(), ["script:a"]);
    host.sh("rmdir /srv/data");

    script["check"] = json!("test -d /srv/data");
    host.converge(&reverted(json!({"scripts": [script]})));
    script["name"] = json!("b");
    host.unchanged(&reverted(json!({"scripts": [script]})));
    host.converge(&reverted(json!({})));
    assert!(!host.exists("/srv/data"));
}

#[test]
fn a_new_user_gets_no_rights_from_a_group_of_its_name() {
    let host = Host::debian();
    host.sh("groupadd ops; mkdir -p /etc/sudoers.d; echo '%ops ALL=(ALL) ALL' >/etc/sudoers.d/ops");
    for name in ["ops", "disk"] {
        host.fail(&reverted(json!({"users": [{"name": name}]}))).assert_reason(
            &format!("user:{name}"),
            "IdTaken",
            &["administrator"],
        );
    }
    host.converge(&reverted(json!({"users": [{"name": "ops", "group": "ops"}]})));
}

#[test]
fn a_failure_does_not_print_the_hosts_own_repository_password() {
    let host = Host::rhel();
    host.package(&["app", "1.0-1"]);
    host.sh(
        r"sed -i 's/^gpgcheck=.*/gpgcheck=1\nusername=me\npassword=HostsOwn/' /etc/yum.repos.d/*",
    );
    let report = host.fail(&reverted(json!({"packages": [{"name": "app"}]}))).to_string();
    assert!(report.contains("password") && !report.contains("HostsOwn"), "{report}");
}

#[test]
fn an_enabled_service_that_runs_without_its_unit_file_is_not_ready() {
    let host = Host::debian();
    let mut service = json!({"name": "app", "enabled": true, "state": "Running"});
    service["unit"] = json!(hostconfig_e2e::unit_text(""));
    host.converge(&from_json("test", &json!({"services": [service]})));
    host.fail(&config("services: [{name: app, enabled: true}]")).assert_reason(
        "service:app",
        "UnitNotFound",
        &[],
    );
}
