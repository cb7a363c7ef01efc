//! Assertions report, and block nothing.

use hostconfig_e2e::Host;

use crate::{agent::*, fixtures::*};

const RULES: &str = "
    assertions:
      - {name: first, description: a flag, run: 'seq 2000; test -e /srv/flag'}
      - {name: holds, run: echo >>/srv/runs}
      - {name: typo, run: no-such-program}
      - {name: elsewhere, run: 'false', when: os.family == \"rhel\"}";
const FINDINGS: [&str; 2] = [
    "assertion:first: a command that exited 1 -> a flag",
    "assertion:typo: a command that exited 127 -> a command that exits 0",
];

#[test]
fn all_are_run_whatever_else_fails_and_each_keeps_its_output() {
    let host = Host::debian();
    let broken = "\n    scripts: [{name: broken, run: 'false'}]";
    for (options, more, code) in [(&[][..], "", 0), (&[], broken, 1), (&["--audit"], "", 2)] {
        let report = host.run(options, &config(&format!("{RULES}{more}")), code);
        assert_eq!(report.differences(), FINDINGS);
        report.assert_planned("assertion:first", "does not hold", &["1999\\n2000"]);
        report.assert_planned("assertion:typo", "does not hold", &["not found"]);
        assert_eq!(report.config("test")["skipped"], serde_json::json!(["assertion:elsewhere"]));
    }
    assert_eq!(host.lines("/srv/runs"), 3);
    let text = host.apply(&config(RULES));
    assert!(
        text.starts_with("test: Drifted")
            && text.contains("found:  a command that exited 1\n    wanted: a flag"),
        "{text}"
    );
}

#[test]
fn they_see_the_configs_own_changes_follow_the_host_and_hold_nothing_up() {
    let host = Host::debian();
    let watch = host.watch(&config(&format!(
        "
        interval: 1s
        files: [{{path: /srv/ours, content: a}}]
        assertions:
          - {{name: ours, run: test -e /srv/ours}}
          - {{name: slow, run: '{GATE}; test -e /srv/flag'}}"
    )));
    host.wait_at_gate();
    watch.ready();
    host.write("/srv/ours", "drift");
    watch.repaired(1);
    host.open_gate();
    watch.until("it fails", |report| {
        report.is_ready() && report.plan() == ["assertion:slow does not hold"]
    });
    host.write("/srv/flag", "");
    watch.until("it holds", |report| report.config("test")["conditions"][1]["reason"] == "InSync");
}
