//! `glob` and `recursive`.

use hostconfig_e2e::{Host, eventually_eq};

use crate::agent::*;

fn modes(host: &Host, paths: &str) -> String {
    host.sh(&format!("cd /srv; echo $(stat -c %a {paths})"))
}

#[test]
fn a_hardening_config_applies_to_a_used_host_and_goes_back() {
    let host = Host::debian();
    host.sh("useradd -m ann; useradd -m bob; chmod 755 /home/*; echo + >/home/ann/.rhosts; chown ann /home/ann/.rhosts
        ln -s /etc/hostname /home/bob/.rhosts; ln -s /etc /home/link; touch /home/note
        cd /usr/bin; cp true loose; chmod 4777 loose; ln loose loose2");
    let picture =
        "find /home /usr/bin /etc/hostname -printf '%p %y %m %u %s %l\\n' | sort | sha256sum";
    let before = host.sh(picture);
    let manifest = |most: &str| {
        config(&format!(
            "
            files:
              - {{path: /usr/bin, recursive: true, maxMode: '{most}'}}
              - {{path: '/home/*', glob: true, type: Directory, mode: '0700'}}
              - {{path: '/home/*/.rhosts', glob: true, state: Absent}}
              - {{path: '/etc/nothing.*', glob: true, maxMode: '0600'}}"
        ))
    };
    assert_eq!(
        host.run(&["--audit"], &manifest("6755"), 2).differences(),
        [
            "file:/usr/bin: /usr/bin/loose (mode 4777), /usr/bin/loose2 (mode 4777) -> mode 6755 or stricter",
            "file:/home/*: /home/ann (mode 0755), /home/bob (mode 0755) -> mode 0700",
            "file:/home/*/.rhosts: /home/ann/.rhosts, /home/bob/.rhosts -> no match",
        ]
    );
    host.fail(&manifest("0755")).assert_reason("file:/usr/bin", "Protected", &["set-ID", "6755"]);
    host.converge(&manifest("6755"));
    assert_eq!(modes(&host, "/usr/bin/loose /home/ann /home/note /etc"), "4755 700 644 755");
    host.sh("test -e /etc/hostname; test -z \"$(find /home -name .rhosts)\"");

    let watch = host.watch(&manifest("6755"));
    watch.ready();
    host.sh("mkdir -p /srv/eve; echo new >/srv/eve/.rhosts; mv /srv/eve /home");
    eventually_eq("the new home is repaired", "700", || {
        host.sh("stat -c %a /home/eve; ls -A /home/eve")
    });
    drop(watch);
    host.converge(&config("files: []"));
    assert_eq!(host.sh("stat -c %a /home/eve; cat /home/eve/.rhosts; rm -r /home/eve"), "755\nnew");
    assert_eq!(host.sh(picture), before);
}

#[test]
fn a_recursive_entry_stays_inside_its_directory() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir -p app/sub app/disk; touch app/sub/data app/tool app/own outside; chmod 755 app/tool
        ln -s ../outside app/link; ln outside app/hard; mount -t tmpfs tmpfs app/disk; touch app/disk/data");
    let manifest = |more: &str| {
        named("own", "files: [{path: /srv/app/own, mode: '0604'}]")
            + &config(&format!(
                "
                files:
                  - {{path: /srv/app, type: Directory, recursive: true, owner: daemon{more}}}
                  - {{path: /srv/new/one, type: Directory, recursive: true, mode: '0700'}}"
            ))
    };
    let all = "app app/sub app/sub/data app/tool app/own app/disk/data outside new/one";
    let report = host.fail(&manifest(", mode: '0750'"));
    report.assert_reason("file:/srv/app", "WrongType", &["/srv/app/hard", "hard link"]);
    assert_eq!(modes(&host, all), "750 750 640 750 604 644 644 700");
    host.sh("rm /srv/app/hard");
    let report = host.converge(&manifest(", mode: '0750'"));
    report.assert_reason("file:/srv/app", "PassedOver", &["/srv/app/disk", "/srv/app/own"]);

    host.converge(&manifest(""));
    assert_eq!(modes(&host, all), "755 755 644 755 604 644 644 700");
    assert_eq!(
        host.sh("cd /srv; echo $(stat -c %U app/tool app/link outside)"),
        "daemon root root"
    );
    host.converge(&config("files: []"));
    host.sh("test ! -e /srv/new; test -z \"$(find /srv -user daemon)\"");
}

#[test]
fn two_patterns_that_disagree_do_not_take_turns() {
    let host = Host::debian();
    host.sh("cd /srv; touch a.key b.key c.crt");
    let wide = named("wide", "files: [{path: '/srv/*', glob: true, mode: '0640'}]");
    let narrow = named("narrow", "files: [{path: '/srv/*.key', glob: true, mode: '0600'}]");
    host.converge(&wide);
    let report = host.fail(&(wide + &narrow));
    report.assert_changes(&[]).assert_reason("file:/srv/*.key", "Conflict", &["wide", "a.key"]);
}

#[test]
fn a_removal_that_may_be_a_mistake_removes_nothing() {
    let host = Host::debian();
    host.sh("cd /srv; mkdir -p full/in many; touch kept '*'; cd many; seq 20001 | xargs touch");
    let removing = |fields: &str| {
        config(&format!(
            "
            vars: [{{name: empty, value: ''}}]
            files: [{{state: Absent, {fields}}}]"
        ))
    };
    for (fields, words) in [
        ("glob: true, path: '/srv/{{ vars.empty }}*'", "is empty"),
        ("glob: true, path: '/etc/*'", "Protected"),
        ("glob: true, path: '/usr/sbin/user*'", "Protected"),
        ("glob: true, path: '/srv/f*', type: Directory", "DirectoryNotEmpty"),
        ("glob: true, path: '/srv/many/*'", "more than 20000"),
    ] {
        let output = host.try_apply(&["--output", "json"], &removing(fields));
        assert!(!output.success() && output.to_string().contains(words), "{output}");
    }
    host.converge(&removing("glob: false, path: '/srv/*'"));
    assert_eq!(host.sh("cd /srv; test ! -e '*'; echo f* k* $(ls many | wc -l)"), "full kept 20001");
    let closing = config("files: [{path: /etc/passwd, maxMode: '0600'}]");
    host.fail(&closing).assert_reason("file:/etc/passwd", "Protected", &["`maxMode`"]);
}

#[test]
fn a_link_in_place_of_a_directory_is_named() {
    let host = Host::debian();
    host.sh("mkdir /srv/moved; touch /srv/moved/.rhosts; ln -s /srv/moved /home/ann");
    let report =
        host.converge(&config("files: [{path: /home/*/.rhosts, glob: true, state: Absent}]"));
    report.assert_reason("file:/home/*/.rhosts", "PassedOver", &["/home/ann (a link)"]);
    assert!(host.exists("/srv/moved/.rhosts"));
}

#[test]
fn revert_does_not_open_a_file_that_was_written_while_it_was_closed() {
    let host = Host::debian();
    host.sh("mkdir /srv/app; cd /srv/app; echo a >same; echo a >replaced; echo a >rewritten");
    host.converge(&config(r#"files: [{path: /srv/app, recursive: true, mode: "0600"}]"#));
    host.sh("cd /srv/app; umask 077; echo b >new; mv new replaced; echo b >rewritten");
    host.converge(&config("files: []"));
    assert_eq!(host.sh("cd /srv/app; stat -c %a same replaced rewritten"), "644\n600\n600");
}

#[test]
fn a_new_owner_costs_no_capability_and_gets_no_set_id_program() {
    let host = Host::debian();
    host.sh("mkdir /srv/app; cd /srv/app; cp /bin/true suid; chmod 4755 suid
        cp /bin/true capable; setcap cap_net_raw+ep capable");
    host.converge(&config("files: [{path: /srv/app, recursive: true, owner: nobody}]"));
    host.sh("setpriv --reuid nobody sh -c 'cat /bin/false >/srv/app/suid'");
    let report = host.run(&[], &config("files: []"), 0);
    assert!(report.to_string().contains("was set-ID"), "{report}");
    host.unchanged(&config("files: []"));
    assert_eq!(host.sh("stat -c '%a %U' /srv/app/suid"), "755 root");
    assert_eq!(host.sh("getcap /srv/app/capable"), "/srv/app/capable cap_net_raw=ep");
}

#[test]
fn a_pattern_that_removes_a_file_does_not_flip_its_own_condition() {
    let host = Host::debian();
    host.sh("mkdir /srv/old; echo a >/srv/old/a.repo");
    let removal =
        r#"{path: /srv/old/*.repo, glob: true, state: Absent, when: exists("/srv/old/a.repo")}"#;
    host.converge(&config(&format!("files: [{removal}]")));
    host.converge(&config(&format!("files: [{removal}, {{path: /srv/other, content: a}}]")));
    assert!(!host.exists("/srv/old/a.repo"));
}
