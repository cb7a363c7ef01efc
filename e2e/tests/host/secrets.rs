//! Secrets in what commands print, and in unit files.

use base64::prelude::{BASE64_STANDARD, Engine};
use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::agent::*;

/// A config `keeper` that writes each value of a Secret to a file in `/srv/keys`.
fn keeper(values: Value) -> String {
    named(
        "keeper",
        "
        vars: [{name: password, valueFrom: {secretKeyRef: {name: secret, key: password}}}]
        files:
          - {path: /srv/keys, type: Directory, contentFrom: {secretRef: {name: secret}}}
          - {path: /srv/upper, template: true, content: '{{ vars.password | upper }}'}",
    ) + &source("Secret", "secret", "stringData", values)
}

/// What assertions of another config show of these commands' output.
fn shown(host: &Host, others: &str, commands: &[&str]) -> Vec<String> {
    let assertion = |(at, run)| json!({"name": format!("a{at}"), "run": format!("{run}; false")});
    let assertions = Vec::from_iter(commands.iter().enumerate().map(assertion));
    let manifest = from_json("printer", &json!({"assertions": assertions})) + others;
    let report = Report::of(&host.try_apply(&["--output", "json"], &manifest));
    let plan = report.config("printer")["plan"].as_array().unwrap_or_else(|| panic!("{report}"));
    plan.iter().map(|it| it["output"].as_str().unwrap_or_default().to_owned()).collect()
}

#[test]
fn output_shows_no_secret_of_any_config_in_any_form_not_even_a_rotated_one() {
    let host = Host::debian();
    let numbers = String::from_iter((0..1500).map(|it| (it * 7919).to_string()));
    let token = BASE64_STANDARD.encode(numbers);
    let first = keeper(json!({"name": "shop", "password": "shop-Xk29/f q7", "token": token}));
    host.converge(&first);
    let masked = shown(
        &host,
        &first,
        &[
            "cat /srv/keys/password",
            "cat /srv/upper",
            "head -c 900 /srv/keys/token",
            "echo shop-Xk29%2Ff%20q7",
            "base64 /srv/keys/password | tr -d =",
        ],
    );
    assert_eq!(masked, ["[secret]"; 5]);
    let cut = shown(&host, &first, &["cat /srv/keys/token", "base64 /srv/keys/token | tr -d ="]);
    assert_eq!(cut, ["[the start is cut off]\n[secret]"; 2]);

    host.sh("cp /srv/keys/password /srv/in-use");
    let second = keeper(json!({"password": "rotated-P3w"}));
    host.converge(&second);
    for others in [&second, ""] {
        assert_eq!(shown(&host, others, &["cat /srv/in-use"]), ["[secret]"]);
    }
    host.sh("! grep Xk29 /var/lib/hostconfig/secrets.json");
}

#[test]
fn a_secret_stays_out_of_a_units_directives_and_a_unit_that_reads_one_has_its_output_withheld() {
    let host = Host::debian();
    let with_var = |spec: Value| {
        let from = json!({"secretKeyRef": {"name": "secret", "key": "key"}});
        let mut all = json!({"vars": [{"name": "key", "valueFrom": from}]});
        all.as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        from_json("test", &all)
            + &source("Secret", "secret", "stringData", json!({"key": "marker-7"}))
    };
    let text = "[Service]\nEnvironment=KEY={{ vars.key }}\nExecStart=/bin/true\n";
    let drop_in = "/etc/systemd/system/app.service.d/key.conf";
    for spec in [
        json!({"services": [{"name": "app", "template": true, "unit": text}]}),
        json!({"services": [{"name": "app", "template": true, "dropIns": [{"name": "key", "content": text}]}]}),
        json!({"files": [{"path": drop_in, "template": true, "content": text}]}),
        json!({"fileEdits": [{"name": "key", "path": drop_in, "create": true, "template": true, "block": text}]}),
    ] {
        let output = host.try_apply(&[], &with_var(spec)).expect_failure();
        assert!(output.contains("EnvironmentFile=") && !output.contains("marker"), "{output}");
    }
    host.sh("! grep -r marker-7 /etc/systemd");

    // No redactor could recognise what this unit prints.
    let unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nEnvironmentFile=/srv/app.env\n\
        ExecStart=/bin/sh -c 'printenv KEY | tr a-z A-Z; exit 1'\n";
    let report = host.fail(&with_var(json!({
        "files": [{"path": "/srv/app.env", "template": true, "content": "KEY={{ vars.key }}\n"}],
        "services": [{"name": "app", "state": "Running", "unit": unit}],
    })));
    let message = report.resource("service:app")["message"].to_string();
    assert!(message.contains("withheld") && !report.to_string().contains("MARKER"), "{report}");
}
