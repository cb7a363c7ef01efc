//! Directories that are filled from an archive, a ConfigMap or a Secret.

mod images;
mod purge;

use hostconfig_e2e::Host;
use serde_json::json;

use crate::{
    agent::*,
    supplies::{Supplies, WEB},
};

fn serving() -> Host {
    let host = Host::debian();
    host.serve();
    host
}

/// An entry of `files` for /opt/trees/NAME, from /srv/www/NAME.
fn tree(host: &Host, name: &str, strip: u32) -> String {
    let from = format!(
        "{{url: '{WEB}/{name}', sha256: '{}', stripComponents: {strip}}}",
        host.served_sha256(name)
    );
    format!("{{path: /opt/trees/{name}, type: Directory, contentFrom: {from}}}")
}

fn files(entries: &[String]) -> String {
    config(&format!("removalPolicy: Revert\nfiles: [{}]", entries.join(", ")))
}

#[test]
fn every_format_gives_the_same_tree_with_no_owner_or_set_id_of_its_own() {
    let host = serving();
    host.borrow_programs("xz-utils zstd bzip2 zip");
    host.sh("mkdir -p /tmp/top/bin /tmp/top/empty; cd /tmp/top
        seq 100000 >bin/tool; ln bin/tool 'bin/ha rd é'; ln -s bin/tool link; chown -R daemon .; chmod 6777 bin/tool
        cd /tmp; tar -cf /srv/www/tar top; zip -qry /srv/www/a.zip top; cd /srv/www; mv a.zip zip
        for tool in gzip xz zstd bzip2; do $tool <tar >$tool; done
        { head -c 1024 tar | zstd; tail -c +1025 tar | zstd; } >frames; pzstd -q <tar >parallel");
    let names = ["tar", "zip", "gzip", "xz", "zstd", "bzip2", "frames", "parallel"];
    let manifest = files(&names.map(|name| tree(&host, name, 1)));
    host.converge(&manifest);
    for name in names {
        assert_eq!(
            host.sh(&format!("cd /opt/trees/{name}; cmp link /tmp/top/link; find . -mindepth 1 -printf '%P %y %m %u\\n' | sort")),
            "bin d 755 root\nbin/ha rd é f 755 root\nbin/tool f 755 root\nempty d 755 root\nlink l 777 root",
            "{name}"
        );
    }
    host.sh("mv /srv/www /srv/away; test -z \"$(ls /var/lib/hostconfig/downloads)\"");
    host.unchanged(&manifest);

    host.sh("echo mine >/opt/trees/tar/bin/tool; touch /opt/trees/zip/empty/mine");
    assert_eq!(host.converge(&files(&[])).retained().len(), 2);
    assert_eq!(
        host.sh("cd /opt/trees; find . -type f | sort | xargs"),
        "./tar/bin/tool ./zip/empty/mine"
    );
}

#[test]
fn sparse_files_repeated_names_and_hard_links_come_out_as_tar_unpacks_them() {
    let host = serving();
    host.sh("mkdir /tmp/top; cd /tmp; printf head >top/holes; truncate -s 1M top/holes; printf tail >>top/holes
        echo linked >top/a; ln top/a top/b; echo first >top/again
        for form in 0.0 0.1 1.0; do tar --posix -S --sparse-version=$form --sort=name -cf /srv/www/$form top; done
        echo second >top/again; for form in /srv/www/*; do tar --posix -rf $form top/again; done");
    let forms = ["0.0", "0.1", "1.0"];
    let from = format!("url: '{WEB}/1.0', sha256: '{}'", host.served_sha256("1.0"));
    let members = ["holes", "again", "a", "b"].map(|name| {
        format!("{{path: /opt/members/{name}, contentFrom: {{{from}, archiveMember: top/{name}}}}}")
    });
    host.converge(&files(&[&forms.map(|form| tree(&host, form, 1))[..], &members].concat()));
    host.sh("for folder in /opt/trees/* /opt/members; do diff -r /tmp/top $folder; done");
}

#[test]
fn an_archive_that_would_escape_or_is_past_a_limit_is_refused_whole() {
    let host = serving();
    host.borrow_programs("zip");
    host.sh("mkdir -p /tmp/in/d /srv/victim; cd /tmp/in; echo x >good; echo x >evil; mkfifo pipe; w=/srv/www
        ln -s /srv/victim absolute; ln -s ../../../srv/victim relative; ln -s .. d/up; ln -s d/up/.. chained; ln -s d inner; ln evil hard
        tar -cPf $w/dots good --transform 's|evil|d/../../../../srv/victim/evil|' evil
        tar -cPf $w/root good --transform 's|evil|/srv/victim/evil|' evil
        for link in absolute relative; do tar -cf $w/$link good $link; done
        tar -cf $w/chained good d chained
        tar -cf $w/through good d inner --transform 's|evil|inner/evil|' evil
        tar -cPf $w/hard evil hard --transform 's|evil|/etc/shadow|RS'
        tar -cf $w/device good pipe
        (cd d; zip -q $w/a.zip ../good); zip -qy $w/b.zip good absolute; mv $w/a.zip $w/zip-dots; mv $w/b.zip $w/zip-link
        yes d | head -n 50001 | tar -czf $w/many --no-recursion -T -
        truncate -s 3M large; tar -czf $w/large good large; tar -cf $w/shallow good");
    let refusals = [
        ("dots", "has a `..`"),
        ("root", "is an absolute path"),
        ("absolute", "outside the directory"),
        ("relative", "outside the directory"),
        ("chained", "outside the directory"),
        ("through", "is inside a link"),
        ("hard", "/etc/shadow"),
        ("device", "a device or a pipe"),
        ("zip-dots", "has a `..`"),
        ("zip-link", "outside the directory"),
        ("many", "limit of 50000 entries"),
    ];
    let mut entries = Vec::from(refusals.map(|(name, _)| tree(&host, name, 0)));
    entries.extend([tree(&host, "large", 0), tree(&host, "shallow", 1)]);
    let report =
        host.run_under(&["env", "HOSTCONFIG_DOWNLOAD_MAX_BYTES=2000000"], &files(&entries), 1);
    for (name, cause) in refusals {
        report.assert_reason(&format!("file:/opt/trees/{name}"), "ArchiveRefused", &[cause]);
    }
    report.assert_reason("file:/opt/trees/large", "DownloadFailed", &["limit of 2000000 bytes"]);
    report.assert_reason("file:/opt/trees/shallow", "ArchiveRefused", &["stripComponents"]);
    assert_eq!(host.sh("find /opt/trees /srv/victim /var/lib/hostconfig/downloads -mindepth 1 2>/dev/null || true"), "");
}

#[test]
fn a_link_on_the_host_leads_no_file_out() {
    let host = serving();
    host.sh("mkdir -p /tmp/in/bin /srv/victim /opt/trees/a; touch /tmp/in/bin/tool; tar -cf /srv/www/a -C /tmp/in bin
        ln -s /srv/victim /opt/trees/a/bin");
    let entry = tree(&host, "a", 0);
    host.fail(&files(std::slice::from_ref(&entry))).assert_reason(
        "file:/opt/trees/a",
        "WrongType",
        &["/opt/trees/a/bin is a symbolic link"],
    );
    host.converge(&files(&[entry.replace("type:", "purge: true, type:")]));
    host.sh("test -f /opt/trees/a/bin/tool; test -z \"$(ls /srv/victim)\"");
}

#[test]
fn only_our_files_go_unless_it_purges_and_then_not_what_is_declared_or_mounted() {
    let host = Host::debian();
    host.sh("mkdir -p /etc/app/mounted; cd /etc/app; touch foreign; mount -t tmpfs tmpfs mounted; touch mounted/data");
    let manifest = |purge: bool, keys: &[&str]| {
        let values = keys.iter().map(|key| ((*key).to_owned(), json!("{{ node.name }}"))).collect();
        let from = json!({"secretRef": {"name": "s"}});
        let spec = json!({
            "files": [
                {"path": "/etc/app", "type": "Directory", "contentFrom": from, "purge": purge, "template": true},
                {"path": "/etc/app/deep/declared", "content": ""},
            ],
            "scripts": [{"name": "reload", "run": "echo >>/run/reloads", "runOn": [{"file": "/etc/app"}]}],
        });
        from_json("test", &spec) + &source("Secret", "s", "stringData", values)
    };
    let listed = || {
        host.sh(
            "cd /etc/app; find . -type f -printf '%P:%m\\n' | sort | xargs; wc -l </run/reloads",
        )
    };
    host.converge(&manifest(false, &["a", "b"]));
    assert_eq!(host.read("/etc/app/a"), host.name());
    host.converge(&manifest(false, &["a"]))
        .assert_changes(&["file:/etc/app remove 1", "script:reload run"]);
    assert_eq!(listed(), "a:600 deep/declared:644 foreign:644 mounted/data:644\n2");
    host.converge(&manifest(true, &["a"]));
    assert_eq!(listed(), "a:600 deep/declared:644 mounted/data:644\n3");

    let system = manifest(true, &["a"]).replace("\"/etc/app\"", "\"/usr/bin\"");
    host.refuse(&system, &["/usr/bin is the system's, and is never purged"]);
}
