//! A service is Ready only where systemd does what is declared, now and after a boot.

use hostconfig_e2e::Host;
use serde_json::{Value, json};

use crate::{agent::*, fixtures::*};

const IDLE: &str = "[Service]\nExecStart=/bin/sleep infinity\n";

fn services(all: Value) -> String {
    from_json("test", &json!({"services": all}))
}

#[test]
fn a_socket_listens_on_its_new_address_though_its_service_runs() {
    let host = Host::debian();
    host.unit_file("theirs.service", IDLE);
    for address in ["a", "b"] {
        let socket = |name: &str| format!("[Socket]\nListenStream=/run/{name}-{address}.sock\n");
        let on = json!([{"service": "ours.socket"}]);
        host.converge(&from_json("test", &json!({
            "files": [{"path": "/etc/systemd/system/theirs.socket", "content": socket("theirs")}],
            "services": [
                {"name": "ours.socket", "state": "Running", "unit": socket("ours")},
                {"name": "ours", "state": "Running", "unit": unit_text(""), "restartOn": on},
                {"name": "theirs.socket", "state": "Running"},
            ],
        })));
        let listening = host.sh("ss -xl | grep -oE '(ours|theirs)-.' | sort | xargs");
        assert_eq!(listening, format!("ours-{address} theirs-{address}"));
        assert!(address == "a" || host.is_active("theirs"));
        host.sh("systemctl start theirs");
    }

    // Nothing tells this config of the changes, and systemd still calls the socket active.
    for address in ["127.0.0.1:8123", "/run/theirs-c.sock"] {
        host.unit_file("theirs.socket", &format!("[Socket]\nListenStream={address}\n"));
        host.converge(&services(json!([{"name": "theirs.socket", "state": "Running"}])));
        assert!(host.sh("ss -lnxt").contains(address));
    }
}

#[test]
fn links_follow_the_install_section_and_a_link_made_by_hand_stays() {
    let host = Host::debian();
    let manifest = |install: &str| {
        services(
            json!([{"name": "app", "enabled": true, "unit": format!("{IDLE}[Install]\n{install}\n")}]),
        )
    };
    let links =
        || host.sh("cd /etc/systemd/system; find * -type l -lname '*/app.service' | sort | xargs");
    host.converge(&manifest("WantedBy=rescue.target\nAlias=old.service"));
    let at_first = links();
    host.fail(&manifest("WantedBy=multiuser.target")).assert_reason(
        "service:app",
        "NotInEffect",
        &["multiuser.target"],
    );
    assert_eq!(links(), at_first);

    host.sh("systemctl add-wants timers.target app");
    host.converge(&manifest("WantedBy=multi-user.target\nAlias=new.service"));
    let expected =
        "multi-user.target.wants/app.service new.service timers.target.wants/app.service";
    assert_eq!(links(), expected);
}

#[test]
fn a_setting_that_systemd_ignores_or_takes_from_elsewhere_is_not_ready() {
    let host = Host::debian();
    host.unit_file("app.service", IDLE);
    let manifest = |line: &str| {
        let content = format!("[Service]\n{line}\n");
        services(json!([{"name": "app", "dropIns": [{"name": "10-ours", "content": content}]}]))
    };
    for line in ["Restrat=always", "Restart=always # comment", "[Servce]"] {
        host.fail(&manifest(line)).assert_reason("service:app", "NotInEffect", &["10-ours.conf:2"]);
    }
    host.fail(&manifest("ExecStart=/bin/true")).assert_reason("service:app", "UnitInvalid", &[]);

    // systemd only warns about `KillMode`, and follows it.
    let right = manifest("Nice=1\nKillMode=none\nEnvironment=A=1");
    host.converge(&right);
    for (theirs, line) in [
        ("/run/systemd/system/app.service.d/20-theirs.conf", "Nice=2"),
        ("/etc/systemd/system/service.d/20-theirs.conf", "Environment=A=2"),
        ("/etc/systemd/system.control/app.service.d/10-ours.conf", ""),
    ] {
        host.sh(&format!("mkdir -p $(dirname {theirs}); printf '[Service]\n{line}\n' >{theirs}; systemctl daemon-reload"));
        host.fail(&right).assert_reason("service:app", "Overridden", &[theirs]);
        host.sh(&format!("rm {theirs}; systemctl daemon-reload"));
    }
    let watch = host.watch(&right);
    watch.ready();
    host.write("/etc/systemd/system/app.service.d/override.conf", "[Service]\nNice=3\n");
    watch.reason("service:app", "Overridden");
    host.write("/etc/systemd/system/app.service.d/override.conf", "[Service]\nEnvironment=B=1\n");
    watch.ready();
}

#[test]
fn enabled_and_masked_hold_after_a_boot_or_are_not_ready() {
    let host = Host::debian();
    for name in ["shipped", "masked", "runtime"] {
        host.write(&format!("/lib/systemd/system/{name}.service"), unit_text(""));
    }
    host.write("/run/systemd/system/volatile.service", unit_text(""));
    host.sh("ln -s ../shipped.service /lib/systemd/system/multi-user.target.wants/
        systemctl mask --runtime masked; systemctl enable --runtime runtime");
    host.fail(&services(json!([
        {"name": "shipped", "enabled": false},
        {"name": "volatile", "enabled": true},
        {"name": "sectionless", "enabled": true, "unit": IDLE},
        {"name": "masked", "masked": true},
        {"name": "runtime", "enabled": true},
    ])))
    .assert_reason("service:shipped", "NotInEffect", &["masked: true"])
    .assert_reason("service:volatile", "NotInEffect", &["gone after a boot"])
    .assert_reason("service:sectionless", "NotInEffect", &["[Install]"]);
    assert_eq!(host.sh("systemctl is-enabled masked runtime | xargs"), "masked enabled");
}

#[test]
fn a_boot_that_would_undo_the_declared_state_is_reported() {
    let host = Host::debian();
    let unit =
        |lines: &str| format!("[Unit]\n{lines}\n{IDLE}[Install]\nWantedBy=multi-user.target\n");
    for (name, lines) in
        [("theirs", "Wants=pulled.service\nConflicts=rival.service"), ("pulled", ""), ("rival", "")]
    {
        host.unit_file(&format!("{name}.service"), &unit(lines));
    }
    host.sh("systemctl enable theirs");
    let cycle = unit("After=multi-user.target\nBefore=theirs.service");
    for (entry, cause) in [
        (
            json!({"name": "pulled", "state": "Stopped", "enabled": false}),
            "theirs.service pulls it in",
        ),
        (json!({"name": "cyclic", "enabled": true, "unit": cycle}), "ordering cycle"),
        // This case comes last, because systemd settles a conflict by chance, which can hide a cycle.
        (json!({"name": "rival", "enabled": true}), "theirs.service conflicts"),
    ] {
        let resource = format!("service:{}", entry["name"].as_str().unwrap());
        host.fail(&services(json!([entry]))).assert_reason(&resource, "NotInEffect", &[cause]);
    }
    host.converge(&services(
        json!([{"name": "rival", "enabled": true}, {"name": "theirs", "enabled": false}]),
    ));
}

#[test]
fn a_daemons_setting_that_a_drop_in_overrides_is_reported() {
    let (host, theirs) = (Host::debian(), "/etc/systemd/journald.conf.d/50-theirs.conf");
    host.write(theirs, "[Journal]\nStorage=volatile\n");
    let content = "[Journal]\nStorage=persistent\n";
    let edit = json!({"name": "a", "path": "/etc/systemd/journald.conf", "merge": {"format": "INI", "content": content}});
    host.fail(&from_json("test", &json!({"fileEdits": [edit]}))).assert_reason(
        "fileEdit:a",
        "Overridden",
        &[theirs, "Storage="],
    );
    let drop_in =
        |path: &str| from_json("test", &json!({"files": [{"path": path, "content": content}]}));
    let early = theirs.replace("50-theirs", "10-ours");
    host.fail(&drop_in(&early)).assert_reason(&format!("file:{early}"), "Overridden", &[theirs]);
    let late = theirs.replace("50-theirs", "90-ours");
    host.converge(&drop_in(&late));
    let commented = drop_in(&late).replace("persistent", "persistent # For audits.");
    host.fail(&commented).assert_reason(&format!("file:{late}"), "NotInEffect", &["Storage="]);
}
