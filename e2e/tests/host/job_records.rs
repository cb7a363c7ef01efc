//! What the host keeps of each job: in its journal, and of withheld output.

use hostconfig_e2e::{Host, eventually};
use serde_json::json;

use crate::{agent::*, fixtures::*};

#[test]
fn each_job_is_named_in_its_unit_and_the_journal_has_its_exit_status() {
    let host = Host::debian();
    host.package(&["app", "1.0-1"]);
    let watch = host.watch(&named(
        "web.a",
        &format!(
            "
        packages: [{{name: app}}]
        scripts:
          - {{name: '100% $x \"é\"', run: '{GATE}; echo private; exit 3'}}
          - {{name: slow, run: sleep 60, timeout: 1s}}"
        ),
    ));
    host.wait_at_gate();
    let units =
        host.sh("systemctl list-units --full --no-legend 'hostconfig-script-web-a-100-x-*'");
    assert!(units.contains("script:100% $x \"é\" of config web.a"), "{units}");
    host.open_gate();
    let lines = [
        "package:app of config web.a exited 0",
        "script:100% $x \"é\" of config web.a exited 3",
        "script:slow of config web.a timed out",
    ];
    let journal = eventually("the journal has each end", || {
        let journal = host.sh("journalctl --output=cat --unit='hostconfig-*'");
        if lines.iter().all(|line| journal.contains(line)) { Ok(journal) } else { Err(journal) }
    });
    assert!(!journal.contains("private"), "{journal}");
    host.sh("journalctl --output=cat -t hostconfig HOSTCONFIG_CONFIG=web.a | grep -x 'web.a: package:app: install'");
    drop(watch);
}

#[test]
fn withheld_output_is_where_the_message_says_and_for_root_alone() {
    let host = Host::debian();
    let manifest = config(
        "
        files: [{path: /srv/a, contentFrom: {secretKeyRef: {name: secret, key: key}}, validate: 'cat \"$1\"; false'}]
        scripts:
          - name: ../fed
            env: [{name: VALUE, valueFrom: {secretKeyRef: {name: secret, key: key}}}]
            run: seq 100000; echo $VALUE; exit 1",
    ) + &source("Secret", "secret", "stringData", json!({"key": "marker-91c2"}));
    let report = host.fail(&manifest);
    assert!(!report.to_string().contains("marker"), "{report}");
    for resource in ["file:/srv/a", "script:../fed"] {
        let path =
            report.resource(resource)["message"].as_str().unwrap().rsplit(' ').next().unwrap();
        let kept = host.read(path);
        assert!(
            path.starts_with("/var/lib/hostconfig/")
                && kept.ends_with("marker-91c2\n")
                && kept.len() <= 4096,
            "{path}"
        );
        assert_eq!(host.stat(path, "%a %U"), "600 root");
    }
    host.sh("journalctl --sync; ! journalctl --output=export | grep marker-91c2");
}

#[test]
fn what_is_queued_names_the_job_that_is_ahead_of_it_now() {
    let host = Host::debian();
    host.package(&[
        "app",
        "1.0-1",
        "--postinst",
        "until test -e /srv/installed; do sleep 0.05; done",
    ]);
    let watch = host.watch(&(named("first", &format!("packages: [{{name: app, requires: [{{script: user}}]}}]\nscripts: [{{name: user, run: '{GATE}'}}]"))
        + &named("second", "files: [{path: /srv/a, content: a}]")));
    host.wait_at_gate();
    host.write("/srv/a", "drift");
    watch.reason("file:/srv/a", "Queued").assert_reason(
        "file:/srv/a",
        "Queued",
        &["script:user of config first"],
    );
    host.open_gate();
    watch.until("apt is at work", |report| {
        report.has("package:app", "Applying") && report.resource("script:user").is_null()
    });
    eventually("it is unpacked", || host.try_sh("pgrep -f app.postinst").result());
    host.write("/srv/a", "drift");
    watch.until("apt is named", |report| {
        report.resource("file:/srv/a")["message"].to_string().contains("work on app")
    });
    host.write("/srv/installed", "");
    watch.ready();
}
