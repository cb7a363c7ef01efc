//! ConfigMaps, downloads, templates and node values.

mod image;

use hostconfig_e2e::{Cluster, Host, eventually};
use serde_json::json;

use crate::{config::*, traces::*};

#[test]
fn one_config_serves_apt_and_dnf_nodes_and_writes_nothing_once_converged() {
    let cluster = Cluster::get();
    let (debian, rhel) = (cluster.node(1), cluster.add_node("rhel", &["--rhel"]));
    let app = Config::labelled(&cluster, "mixed", "role", "web");
    debian.package(&[&format!("{app}-apache2"), "1.0-1"]);
    rhel.package(&[&format!("{app}-httpd"), "1.0-1"]);
    cluster.kubectl(&["label", "node", "node-1", "role=web", "rack=r1"]);
    cluster.kubectl(&["label", "node", "rhel", "role=web"]);
    app.source("Secret", json!({"stringData": {"token": "t0ken"}}));
    app.converge(
        "
        vars:
          - name: server
            cases:
              - {when: os.family == 'debian', value: apache2}
              - {when: os.family == 'rhel', value: httpd}
          - {name: rack, valueFrom: {nodeLabel: rack, default: unracked}}
          - {name: token, valueFrom: {secretKeyRef: {name: @, key: token}}}
        packages: [{name: '@-{{ vars.server }}'}]
        files:
          - path: /srv/@/{{ vars.server }}.conf
            template: true
            content: '{{ node.name }} {{ vars.rack }} {{ vars.token }}'
          - {path: /srv/@/sysconfig, content: a, when: os.family == 'rhel'}",
    );
    assert_eq!(app.status()["summary"], "2/2");
    assert!(debian.has_package(&format!("{app}-apache2")));
    rhel.sh(&format!("rpm --query {app}-httpd"));
    let contents = |node: &Host| node.sh(&format!("cd /srv/{app}; grep -H '' *"));
    assert_eq!(contents(&debian), "apache2.conf:node-1 r1 t0ken");
    assert_eq!(contents(&rhel), "httpd.conf:rhel unracked t0ken\nsysconfig:a");

    // Rechecks then fall inside the time that is watched.
    app.patch(json!({"interval": "1s"}));
    app.wait_ready();
    wait_until_answered(&cluster);
    let before = writes(&cluster);
    assert_no_writes_since(&cluster, &before);
    cluster.kubectl(&["label", "nodes", "--all", "unrelated=yes"]);
    cluster.kubectl(&["annotate", "nodes", "--all", "unrelated=yes"]);
    assert_no_writes_since(&cluster, &before);

    let version = || cluster.object("hs", "node-1")["metadata"]["resourceVersion"].take();
    let before = version();
    // The status notes the Secret's new version, and no node hears of it.
    let sources = app.status()["observedSources"].take();
    cluster.kubectl(&["label", "secret", IN_NAMESPACE, &app.name, "unrelated=yes"]);
    app.wait_status("the Secret is seen", |status| status["observedSources"] != sources);
    cluster.kubectl(&["label", "node", "rhel", "rack=r2"]);
    rhel.wait_content(&app.path("httpd.conf"), "rhel r2 t0ken");
    app.wait_ready_on(2);
    assert_eq!(version(), before);
    cluster.remove_node(&rhel);
    app.wait_ready_on(1);
}

#[test]
fn a_changed_source_rolls_out_and_a_missing_one_leaves_the_last_revision_in_force() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let app = Config::on(&cluster, "source", &node);
    let publish = |word: &str, template: &str| {
        let run = format!("echo $WORD >>/srv/{app}/runs");
        let data = json!({"word": word, "run": run, "template": template});
        app.source("ConfigMap", json!({"data": data, "binaryData": {"blob": "AP8NCg=="}}));
    };
    app.apply(
        "
        vars: [{name: word, valueFrom: {configMapKeyRef: {name: @, key: word}}}]
        files:
          - {path: /srv/@/blob, contentFrom: {configMapKeyRef: {name: @, key: blob}}}
          - {path: /srv/@/text, template: true, contentFrom: {configMapKeyRef: {name: @, key: template}}}
        scripts:
          - name: log
            runFrom: {configMapKeyRef: {name: @, key: run}}
            env: [{name: WORD, valueFrom: {configMapKeyRef: {name: @, key: word}}}]",
    );
    let missing = app.wait_reason("Stalled", "MissingSource");
    assert_mentions(missing, &["ConfigMap", &app.name, "namespace hostconfig"]);
    publish("one", "{{ vars.word }}\n");
    app.wait_ready();
    assert_eq!(node.read_bytes(&app.path("blob")), b"\0\xff\r\n");
    assert_eq!(node.read(&app.path("text")), "one\n");

    let first = app.status()["currentRevision"].take();
    publish("two", "{{ vars.word }}\n");
    app.wait_status("a new revision is through", |status| status["currentRevision"] != first);
    assert_eq!(node.read(&app.path("text")), "two\n");
    assert_eq!(node.read(&app.path("runs")), "one\ntwo\n");

    let is_still_enforced = || {
        node.write(&app.path("text"), "drift");
        node.wait_content(&app.path("text"), "two\n");
    };
    cluster.kubectl(&["delete", "configmap", IN_NAMESPACE, &app.name]);
    app.wait_reason("Stalled", "MissingSource");
    is_still_enforced();
    publish("three", "fine\n{{ vars.word + 1 }}\n");
    assert_mentions(app.wait_reason("Stalled", "RolloutHalted"), &["spec.files[1]", "line 2"]);
    is_still_enforced();
    publish("two", "{{ vars.word }}\n");
    app.wait_ready();
    assert_eq!(node.read(&app.path("runs")), "one\ntwo\n");
}

#[test]
fn downloads_follow_the_charts_values() {
    let cluster = Cluster::get();
    let node = cluster.node(2);
    let app = Config::on(&cluster, "download", &node);
    let sha256 = node.sh(&format!(
        "mkdir -p /srv/{app}/www; cd /srv/{app}
        dpkg-deb --fsys-tarfile $(ls /opt/lab/extras/openssl_*.deb) | tar -x ./usr/bin/openssl
        new='usr/bin/openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=private -keyout ca.key -out ca.crt -addext basicConstraints=critical,CA:true
        $new -subj /CN=localhost -keyout key -out crt -CA ca.crt -CAkey ca.key -addext subjectAltName=DNS:localhost
        printf small >www/small; head -c 2000 /dev/zero >www/large
        systemd-run --quiet --unit {app} -p RuntimeMaxSec=10m --working-directory $PWD/www \
          $PWD/usr/bin/openssl s_server -WWW -accept 127.0.0.1:8443 -cert ../crt -key ../key
        sha256sum <www/small | cut -c-64"
    ));
    let values = json!({
        "caBundle": node.read(&app.path("ca.crt")),
        "maxBytes": 1000,
        // Nothing listens there.
        "proxy": "http://127.0.0.1:3128",
        "noProxy": "localhost",
    });
    cluster.deploy(&[&format!("--set-json=downloads={values}")]);
    let from = |url: &str| format!("contentFrom: {{url: '{url}', sha256: '{sha256}'}}");
    app.apply(&format!(
        "
        files:
          - {{path: /srv/@/small, {}}}
          - {{path: /srv/@/large, {}}}
          - {{path: /srv/@/proxied, {}}}",
        from("https://localhost:8443/small"),
        from("https://localhost:8443/large"),
        from("https://127.0.0.1:8443/small"),
    ));
    eventually("the file is there", || node.exists(&app.path("small")));
    assert_eq!(node.read(&app.path("small")), "small");
    let failure =
        |name: &str| app.wait_resource(&node, &format!("file:/srv/@/{name}"), "DownloadFailed");
    assert_mentions(failure("large"), &["1000 bytes"]);
    assert_mentions(failure("proxied"), &["refused"]);
    node.sh(&format!("systemctl stop {app}"));
}
