//! Modes, owners and groups that a config leaves out.

use hostconfig_e2e::Host;

use crate::agent::*;

#[test]
fn taking_over_a_set_id_file_clears_the_bits() {
    let host = Host::debian();
    host.sh("cd /srv; for name in owned written grouped; do install -m 6755 -o nobody -g nogroup /dev/null $name; done
        install -m 4755 /dev/null lent");
    host.converge(&config(
        "
        files:
          - {path: /srv/owned, owner: root}
          - {path: /srv/written, owner: root, content: a}
          - {path: /srv/grouped, group: root}
          - {path: /srv/lent, owner: nobody, removalPolicy: Revert}",
    ));
    assert_eq!(
        host.sh("cd /srv; stat -c %a owned written grouped lent | xargs"),
        "755 755 755 755"
    );

    // Whatever the user has put in it meanwhile must not come to run as root.
    let report = host.converge(&config(""));
    assert!(report.json["retained"].to_string().contains("set-ID"), "{report}");
    assert_eq!(host.stat("/srv/lent", "%a %U"), "755 nobody");
}

#[test]
fn a_file_that_comes_to_hold_a_secret_is_closed_to_others() {
    let host = Host::debian();
    host.sh("cd /srv; install -m 644 -o daemon /dev/null theirs; install -m 640 -g adm /dev/null shared");
    let manifest = |source: &str| {
        let file = |name: &str| format!("{{path: /srv/{name}, {source}}}, ");
        let files = ["ours", "theirs", "shared"].map(file).concat();
        config(&format!("files: [{files}{{path: /srv/declared, mode: '0644', {source}}}]"))
            + "---\n{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: one, b: two}}"
    };
    let modes = || host.sh("cd /srv; stat -c '%a %U:%G' ours theirs shared declared");
    let closed = "600 root:root\n600 daemon:root\n640 root:adm\n644 root:root";
    host.converge(&manifest("content: one"));

    host.converge(&manifest("contentFrom: {secretKeyRef: {name: s, key: a}}"));
    assert_eq!(modes(), closed);
    host.sh("chmod 644 /srv/ours");
    host.converge(&manifest("contentFrom: {secretKeyRef: {name: s, key: b}}"));
    assert_eq!([modes(), host.read("/srv/ours")], [closed, "two"]);
}

#[test]
fn what_is_deleted_comes_back_with_the_mode_and_owner_that_it_had() {
    let host = Host::debian();
    host.sh("cd /srv; echo ours >text; install -d -m 700 -o daemon folder
        for name in right edited; do install -m 600 -o daemon -g adm text $name; done
        install -m 600 -o daemon /dev/null written");
    let manifest = config(
        r#"
        files:
          - {path: /srv/right, content: "ours\n"}
          - {path: /srv/written, content: ours}
          - {path: /srv/folder, type: Directory}
          - {path: /srv/later, content: ours}
        fileEdits: [{name: a, path: /srv/edited, create: true, line: {value: ours}}]"#,
    );
    host.converge(&manifest);
    host.sh("chmod 640 /srv/later");
    host.unchanged(&manifest);
    let names = "right written folder later edited";
    let listing = || host.sh(&format!("cd /srv; stat -c '%n %a %U:%G' {names}"));
    let before = listing();

    host.sh(&format!("cd /srv; rm -r {names}"));
    assert_eq!(host.converge(&manifest).changes().len(), 5);
    assert_eq!(listing(), before);
}

#[test]
fn what_is_new_in_a_shared_directory_is_like_what_is_made_by_hand() {
    let host = Host::debian();
    host.sh("cd /srv; for side in hand ours; do install -d -m 2775 -g adm $side; setfacl -d -m u:daemon:r $side; done
        install -m 644 -g root /dev/null ours/old
        cd hand; umask 022; mkdir folder deep; touch file deep/file edited; ln -s a link
        chmod 644 file deep/file edited; chmod 755 folder");
    host.converge(&config(
        "
        files:
          - {path: /srv/ours/file, content: a}
          - {path: /srv/ours/deep/file, content: a}
          - {path: /srv/ours/folder, type: Directory}
          - {path: /srv/ours/link, type: Symlink, linkTarget: a}
          - {path: /srv/ours/old, content: a}
          - {path: /srv/ours/declared, content: a, group: root}
        fileEdits: [{name: a, path: /srv/ours/edited, create: true, line: {value: a}}]",
    ));
    let listing = |side: &str| {
        let names = "file deep/file folder edited";
        host.sh(&format!("cd /srv/{side}; stat -c '%n %a %G' {names} link; getfacl {names}"))
    };
    assert_eq!(listing("ours"), listing("hand"));
    assert_eq!(host.sh("cd /srv/ours; stat -c %G old declared | xargs"), "root root");
}
