//! Content from a URL, served on the host's own loopback by `download_server.py`.

use hostconfig_e2e::{Host, eventually};

use crate::{
    agent::*,
    fixtures::*,
    supplies::{Supplies, WEB},
};

/// Makes `/srv/tls/{ca.crt,server.crt,server.key}`, and gives the name to loopback.
pub fn certify(host: &Host, name: &str) {
    host.sh(&format!(
        "dpkg-deb --fsys-tarfile /opt/lab/extras/openssl_*.deb | tar -x -C /tmp ./usr/bin/openssl
        mkdir /srv/tls; cd /srv/tls
        new='/tmp/usr/bin/openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=private -keyout ca.key -out ca.crt -addext basicConstraints=critical,CA:true
        $new -subj /CN={name} -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key \
          -addext subjectAltName=DNS:{name}
        echo 127.0.0.1 {name} >>/etc/hosts"
    ));
}

/// The RHEL-like host is the one with Python.
fn serving() -> Host {
    let host = Host::rhel();
    certify(&host, "files.test");
    host.write("/srv/www/plain", "plain");
    host.write("/srv/server.py", include_str!("download_server.py"));
    host.sh("systemd-run --quiet python3 /srv/server.py");
    eventually("the server listens", || host.exists("/run/requests"));
    host
}

/// An entry of `files` for `/srv/out/NAME`.
fn fetched(name: &str, url: &str, sha256: &str, member: Option<&str>) -> String {
    let member = member.map(|member| format!(", archiveMember: {member}")).unwrap_or_default();
    format!("{{path: /srv/out/{name}, contentFrom: {{url: '{url}', sha256: '{sha256}'{member}}}}}")
}

fn files(entries: &[String]) -> String {
    config(&format!("files: [{}]", entries.join(", ")))
}

/// Applies with `HOSTCONFIG_DOWNLOAD_*` settings.
#[track_caller]
fn run_with(host: &Host, settings: &[&str], manifest: &str, code: i32) -> Report {
    let settings: Vec<_> = settings.iter().map(|it| format!("HOSTCONFIG_DOWNLOAD_{it}")).collect();
    let mut command = vec!["env"];
    command.extend(settings.iter().map(String::as_str));
    host.run_under(&command, manifest, code)
}

/// The requests since the last call, sorted.
fn requests(host: &Host) -> String {
    host.sh("sort /run/requests | paste -sd,; : >/run/requests")
}

#[track_caller]
fn assert_nothing_kept(host: &Host) {
    assert_eq!(host.sh("find /var/lib/hostconfig -path '*/downloads/*'"), "");
}

#[test]
fn a_file_or_an_archive_member_is_fetched_only_while_it_is_wrong() {
    let host = serving();
    let member = Some("app/tool");
    let manifest = files(&[
        fetched("plain", &format!("{WEB}/moved"), &host.served_sha256("plain"), None),
        fetched("tar", &format!("{WEB}/app.tar.gz"), &host.served_sha256("app.tar.gz"), member),
        fetched("zip", &format!("{WEB}/app.zip"), &host.served_sha256("app.zip"), member),
    ]);
    let contents = || host.sh("cd /srv/out; grep -r '' . | sort | paste -sd,");
    assert_eq!(host.run(&["--audit"], &manifest, 2).plan().len(), 3);
    assert_eq!(requests(&host), "");

    host.converge(&manifest);
    assert_eq!(contents(), "./plain:plain,./tar:from tar,./zip:from zip");
    assert_eq!(host.stat("/srv/out/tar", "%a"), "644", "the archive's mode counts for nothing");
    assert_eq!(host.sh("find / -xdev -name 'stray-*'"), "");
    let all = "8000 GET /app.tar.gz,8000 GET /app.zip,8000 GET /moved,8000 GET /plain";
    assert_eq!(requests(&host), all);
    host.run(&["--audit"], &manifest, 0);

    let watch = host.watch(&manifest);
    watch.ready();
    host.sh("chmod 600 /srv/out/zip; touch /srv/out/plain; printf 'FROM TAR' >/srv/out/tar");
    assert_eq!(watch.repaired(1).repairs(), ["file:/srv/out/tar update content"]);
    assert_eq!(contents(), "./plain:plain,./tar:from tar,./zip:from zip");
    assert_eq!(requests(&host), "8000 GET /app.tar.gz");
    hostconfig_e2e::eventually_eq("no download is kept", "", || {
        host.sh("find /var/lib/hostconfig -path '*/downloads/*'")
    });
}

#[test]
fn several_members_of_one_archive_cost_one_download() {
    let host = serving();
    let (url, sha256) = (format!("{WEB}/app.tar.gz"), host.served_sha256("app.tar.gz"));
    let members = [("a", "app/tool"), ("b", "app/large"), ("c", "app/tool")];
    let entries = members.map(|(name, member)| fetched(name, &url, &sha256, Some(member)));
    let validated = entries[0].replace("contentFrom", "validate: 'test -s $1', contentFrom");
    let late = entries[2].replace("contentFrom", "requires: [{file: /srv/out/a}], contentFrom");
    host.converge(&files(&[validated, entries[1].clone(), late]));
    assert_eq!(host.sh("cd /srv/out; cat a c; wc -c <b"), "from tarfrom tar100000");
    assert_eq!(requests(&host), "8000 GET /app.tar.gz");
    assert_nothing_kept(&host);
}

#[test]
fn archives_share_a_directory_and_each_is_fetched_only_for_its_own_files() {
    let host = serving();
    host.sh(
        "cd /tmp; mkdir a b clash; echo same | tee a/LICENSE >b/LICENSE; echo other >clash/LICENSE
        for name in a b clash; do echo $name >$name/$name; tar -cf /srv/www/$name $name; done",
    );
    let manifest = |names: &[&str]| {
        let source = |name: &&str| {
            let sha256 = host.served_sha256(name);
            format!("{{url: '{WEB}/{name}', sha256: '{sha256}', stripComponents: 1}}")
        };
        let sources = Vec::from_iter(names.iter().map(source)).join(", ");
        files(&[format!(
            "{{path: /srv/out, type: Directory, contentFrom: {{sources: [{sources}]}}}}"
        )])
    };
    let contents = || host.sh("cd /srv/out; grep '' * | paste -sd,");
    host.converge(&manifest(&["a"]));
    assert_eq!(requests(&host), "8000 GET /a");
    host.converge(&manifest(&["a", "b"]));
    assert_eq!(requests(&host), "8000 GET /b");
    host.sh("echo drift >/srv/out/b");
    host.converge(&manifest(&["a", "b"]));
    assert_eq!(requests(&host), "8000 GET /b");
    host.sh("rm -r /srv/out");
    host.converge(&manifest(&["a", "b"]));
    assert_eq!(requests(&host), "8000 GET /a,8000 GET /b");

    let words = ["sources[0]", "/clash", "LICENSE"];
    host.fail(&manifest(&["a", "b", "clash"])).assert_reason("file:/srv/out", "Conflict", &words);
    assert_eq!(contents(), "LICENSE:same,a:a,b:b");
    assert_eq!(requests(&host), "8000 GET /clash");
    host.converge(&manifest(&["b"]));
    assert_eq!((&*contents(), &*requests(&host)), ("LICENSE:same,b:b", ""));
    assert_nothing_kept(&host);
}

#[test]
fn a_download_that_goes_wrong_leaves_the_old_file() {
    let host = serving();
    host.running("app", "");
    let [plain, tar, zip] = ["plain", "app.tar.gz", "app.zip"].map(|name| host.served_sha256(name));
    host.sh("head -c 60000 /dev/zero >/srv/www/large");
    let cases = [
        ("plain", &tar, None, "DigestMismatch", plain.as_str()),
        ("app.tar.gz", &zip, Some("app/tool"), "DigestMismatch", &tar),
        ("absent", &plain, None, "DownloadFailed", "404"),
        ("app.tar.gz", &tar, Some("tool"), "MemberNotFound", "app/tool"),
        ("app.tar.gz", &tar, Some("app/link"), "MemberNotFound", "regular file"),
        ("app.zip", &zip, Some("app/link"), "MemberNotFound", "regular file"),
        ("plain", &plain, Some("app/tool"), "DownloadFailed", "archive"),
        ("large", &host.served_sha256("large"), None, "DownloadFailed", "50000 bytes"),
        ("app.tar.gz", &tar, Some("app/large"), "DownloadFailed", "50000 bytes. Raise"),
        ("trickle", &plain, None, "DownloadFailed", "longer than 3s"),
    ];
    let mut entries = Vec::new();
    for (n, (served, sha256, member, ..)) in cases.iter().enumerate() {
        let url = format!("{WEB}/{served}");
        entries.push(fetched(&n.to_string(), &url, sha256, *member));
    }
    host.sh(&format!("mkdir /srv/out; cd /srv/out; echo old | tee $(seq 0 {})", cases.len() - 1));
    let manifest = files(&entries) + "  services: [{name: app, restartOn: [{file: /srv/out/0}]}]\n";
    let report = run_with(&host, &["MAX_BYTES=50000", "TIMEOUT=3s"], &manifest, 1);
    for (n, (.., reason, words)) in cases.iter().enumerate() {
        report.assert_reason(&format!("file:/srv/out/{n}"), reason, &[words]);
    }
    assert_eq!(host.sh("find /srv/out -type f -exec cat {} +"), ["old"; 10].join("\n"));
    assert_eq!(host.starts("app"), 1);
    assert_nothing_kept(&host);
}

#[test]
fn a_private_ca_and_a_proxy_are_honoured() {
    let host = serving();
    let url = "https://files.test:8443/plain";
    let manifest = files(&[fetched("a", url, &host.served_sha256("plain"), None)]);
    let fetch = |settings: &[&str]| {
        run_with(&host, settings, &manifest, 0).assert_changes(&["file:/srv/out/a create"]);
        run_with(&host, settings, &manifest, 0).assert_changes(&[]);
        assert_eq!(host.sh("cat /srv/out/a; rm /srv/out/a"), "plain");
        requests(&host)
    };
    host.fail(&manifest).assert_reason("file:/srv/out/a", "DownloadFailed", &["certificate"]);

    let ca = format!("CA={}", host.read("/srv/tls/ca.crt"));
    let proxy = "PROXY=http://127.0.0.1:3128";
    assert_eq!(fetch(&[&ca]), "8443 GET /plain");
    assert_eq!(fetch(&[&ca, proxy, "NO_PROXY=other.test, .test"]), "8443 GET /plain");

    // Behind a proxy, a node often can't resolve outside names.
    host.sh("sed -i /files.test/d /etc/hosts
        install -D /srv/tls/ca.crt /etc/pki/tls/certs/ca-bundle.crt");
    assert_eq!(fetch(&[proxy]), "3128 CONNECT files.test:8443,8443 GET /plain");
    assert_nothing_kept(&host);
}
