//! From an earlier release, built from git history, to this build.

use std::fs;

use hostconfig_e2e::{Cluster, Host, eventually, eventually_eq, lab};
use serde_json::Value;

use crate::{config::*, traces::*};

#[path = "../../fixtures/released.rs"]
mod released;

/// As `RELEASE` in the Makefile, which builds it beforehand.
const RELEASE: &str = "98cca96";

/// The earlier release can't read what this build has stored, so the nodes' state is deleted.
fn install_the_release(cluster: &Cluster) {
    let built = lab(&["release", RELEASE]);
    cluster.helm(&["uninstall", "hostconfig", IN_NAMESPACE, "--ignore-not-found", "--no-hooks"]);
    eventually_eq("the operator is gone", "", || cluster.kubectl(&["get", "pods", IN_NAMESPACE]));
    let crds = ["hostconfigs.hostconfig.dev", "hoststates.hostconfig.dev"];
    cluster.kubectl(&[&["delete", "crd", "--ignore-not-found"], &crds[..]].concat());
    cluster.nodes().iter().for_each(|node| drop(node.sh("rm -rf /var/lib/hostconfig/*")));
    cluster.deploy_from(&built);
}

fn spec(version: &str) -> String {
    format!(
        "
        removalPolicy: Revert
        packages: [{{name: @}}]
        files:
          - {{path: /srv/@/conf, content: {version}, mode: '0600'}}
          - {{path: /srv/@/new/token, contentFrom: {{secretKeyRef: {{name: @, key: token}}}}}}
        fileEdits:
          - {{name: line, path: /srv/@/text, line: {{match: ^key=, value: key=ours}}}}
          - {{name: merge, path: /srv/@/a.yaml, merge: {{format: YAML, content: 'a: 2'}}}}
          - {{name: ini, path: /srv/@/a.ini, merge: {{format: INI, content: \"[a]\\nb = 2\"}}}}
        scripts:
          - {{name: once, run: echo once >>/run/@.log, revert: echo undone >>/run/@.log}}
          - {{name: user, run: echo user >>/run/@.log, user: nobody, workingDir: /srv}}
          - {{name: boot, run: echo boot >>/run/@.log, everyBoot: true}}
          - name: slow
            run: echo {version} >>/run/@.log; while test -e /run/@.hold; do sleep 0.1; done
            requires: [{{file: /srv/@/conf}}]
        services:
          - {{name: @, state: Running, restartOn: [{{file: /srv/@/conf}}], requires: [{{script: slow}}]}}"
    )
}

#[test]
fn an_upgrade_in_mid_rollout_repeats_nothing_renames_nothing_and_can_still_revert() {
    let cluster = Cluster::kubernetes_only();
    install_the_release(&cluster);
    let (nodes, app) = (cluster.nodes(), Config::everywhere(&cluster, "upgraded"));
    let originals = |node: &Host| {
        let files = format!("cd /srv/{app}; find . -type f | sort | xargs stat -c '%n %a'");
        (node.sh(&format!("{files}; cat conf text a.yaml a.ini")), node.has_package(&app.name))
    };
    for node in &nodes {
        node.package(&[&app.name, "1.0"]);
        node.run_service(&app);
        node.write(&app.path("conf"), "original\n");
        node.write(&app.path("text"), "key=theirs\n");
        node.write(&app.path("a.yaml"), "a: 1 # theirs\n");
        node.write(&app.path("a.ini"), "[a]\nb = 1\n");
        node.sh(&format!("install --mode=666 /dev/null /run/{app}.log"));
    }
    let before = nodes.each_ref().map(originals);
    app.source("Secret", serde_json::json!({"stringData": {"token": "secret"}}));
    app.converge(&spec("v1"));

    // The first node is through, the second is inside a script and has a restart pending, the third waits.
    let history =
        |node: &Host| (node.sh(&format!("sort /run/{app}.log | xargs")), node.starts(&app));
    let (old, new) = ("boot once user v1".to_owned(), "boot once user v1 v2".to_owned());
    let midway = [(new.clone(), 3), (new.clone(), 2), (old, 2)];
    nodes[1].write(&format!("/run/{app}.hold"), "");
    cluster.apply(&app.manifest(&spec("v2")).replace("100%", "1"));
    eventually_eq("the rollout is midway", midway.clone(), || nodes.each_ref().map(history));
    let revisions = || {
        let status = app.status();
        let stored = cluster.list(&["controllerrevisions", IN_NAMESPACE]).into_iter();
        let stored = stored.map(|it| [text(&it["metadata"]["name"]), text(&it["metadata"]["uid"])]);
        let stored = Vec::from_iter(stored.filter(|[name, _]| name.starts_with(&app.name)));
        let specs = nodes.each_ref().map(|it| cluster.object("hs", it.name())["spec"].take());
        (text(&status["currentRevision"]), text(&status["updateRevision"]), stored, specs)
    };
    let (named, untouched) = (revisions(), nodes.each_ref().map(|node| node.fingerprint(&app)));
    let (pods, controllers) =
        (nodes.each_ref().map(|node| cluster.agent_pod(node)), cluster.controller_pods());

    cluster.deploy(&[]);
    for (node, old) in nodes.iter().zip(pods) {
        eventually("the agent is replaced", || cluster.agent_pod(node) != old);
    }
    eventually("a new controller leads", || {
        cluster.try_leader().is_ok_and(|pod| !pod.is_empty() && !controllers.contains(&pod))
    });
    assert_eq!(nodes.each_ref().map(|node| node.fingerprint(&app)), untouched);
    // A repair shows that the new agent has looked at everything.
    for node in [&nodes[0], &nodes[2]] {
        node.sh(&format!("rm {}", app.path("new/token")));
        node.wait_content(&app.path("new/token"), "secret");
    }
    assert_eq!(nodes.each_ref().map(history), midway);
    assert_eq!(revisions(), named);
    assert!(nodes.iter().all(|node| node.exists("/var/lib/hostconfig/format-1/ext/notes.json")));

    nodes[1].sh(&format!("rm /run/{app}.hold"));
    app.wait_ready_on(3);
    assert_eq!(nodes.each_ref().map(history), [(); 3].map(|()| (new.clone(), 3)));
    assert_eq!(app.status()["currentRevision"], named.1);

    app.delete();
    assert_eq!(nodes.each_ref().map(originals), before);
    assert!(nodes.iter().all(|node| history(node).0 == "boot once undone user v1 v2"));
}

#[test]
fn the_agents_json_only_adds_to_what_each_release_printed() {
    for release in released::releases() {
        let host = Host::debian();
        let read = |name: &str| fs::read_to_string(release.join(name)).unwrap();
        host.sh(&read("prepare"));
        for (options, manifest, printed, code) in [
            (&["--audit"][..], "everything.yaml", "apply-audit.json", 2),
            (&[], "everything.yaml", "apply.json", 0),
            (&[], "second.yaml", "apply-failed.json", 1),
        ] {
            let output = host.try_apply(&[options, &["--output=json"]].concat(), &read(manifest));
            assert_eq!(output.code, Some(code), "{output}");
            let now: Value = serde_json::from_str(&output.stdout).unwrap();
            // What is gone from the host is no longer listed as retained.
            let mut then = released::json(&release, printed);
            let gone = ["package:unwanted", "file:/srv/absent"];
            let retained = then["retained"].as_array_mut().unwrap();
            retained.retain(|it| !gone.iter().any(|name| it["resource"] == *name));
            // A YAML merge has come to keep the comment after a value that it replaces.
            let plan = then
                .pointer_mut("/configs/0/plan")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            plan.filter(|it| it["wanted"] == "a: 2")
                .for_each(|it| it["wanted"] = "a: 2 # kept".into());
            let configs = then["configs"].as_array_mut().unwrap().iter_mut();
            let changes = configs.filter_map(|it| it.get_mut("plan")?.as_array_mut()).flatten();
            let fields = changes.filter_map(Value::as_object_mut).flatten();
            for (_, text) in fields.filter(|(name, _)| ["found", "wanted"].contains(&name.as_str()))
            {
                *text = reworded(text.as_str().unwrap()).into();
            }
            released::assert_says_the_same(&then, &now);
        }
    }
}

/// Today's wording of a `found` or `wanted` value that a release printed. The changelog has the upgrade step.
fn reworded(text: &str) -> String {
    match text {
        "no such line" => "nothing".to_owned(),
        "no good run" => "no successful run yet".to_owned(),
        "no good run in this boot" => "no successful run since the boot".to_owned(),
        "one" => "a successful run".to_owned(),
        "exit 0" => "a command that exits 0".to_owned(),
        _ if text.starts_with("exited ") => format!("a command that {text}"),
        _ if text.contains(" | ") => format!("the lines `{}`", text.replace(" | ", "`, `")),
        _ => text.replace("its check exited", "a check that exited"),
    }
}
