//! Finds configs that restart the units which a node needs to stay reachable.

use std::sync::LazyLock;

use hostconfig_crds::{
    host_config::{HostConfigSpec, Mode, OnFailure},
    node_units::NODE_UNITS,
    validate::Issue,
};
use regex::Regex;

const NETWORK_UNITS: [&str; 9] = [
    "systemd-networkd",
    "NetworkManager",
    "networking",
    "network",
    "wicked",
    "firewalld",
    "nftables",
    "iptables",
    "ufw",
];

/// Matches a command that restarts kubelet, a runtime or a network unit, or reconfigures the network.
static RISKY_COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let units = Vec::from_iter(risky_units().map(regex::escape)).join("|");
    let verb = "(?:try-)?(?:reload-or-)?restart";
    let pattern = format!(
        r"(?m)^[^#\n]*?\b(systemctl [^;&|\n]*?{verb} (?:[^;&|\n]* )?(?:{units})(?:\.service)?|service (?:{units}) restart|netplan apply|ifdown|ifreload|networkctl (?:reload|reconfigure))(?:[\s;&|)]|$)"
    );
    Regex::new(&pattern).expect("the pattern is fixed")
});

fn risky_units() -> impl Iterator<Item = &'static str> {
    NODE_UNITS.into_iter().chain(NETWORK_UNITS)
}

/// Returns each field that can cut a node off, unless the config is in Audit or rolls back on failure.
pub fn unguarded_restarts(spec: &HostConfigSpec) -> Vec<Issue> {
    if spec.mode == Mode::Audit || spec.rollout.on_failure == OnFailure::RollBack {
        return Vec::new();
    }
    let services = spec.services.iter().enumerate().filter_map(|(at, service)| {
        let name = service.name.strip_suffix(".service").unwrap_or(&service.name);
        let is_triggered = !service.restart_on.is_empty()
            || !service.reload_on.is_empty()
            || service.unit.is_some()
            || !service.drop_ins.is_empty();
        (is_triggered && risky_units().any(|unit| unit == name))
            .then(|| (format!("spec.services[{at}]"), format!("restarts {name}")))
    });
    let scripts = spec.scripts.iter().enumerate().filter_map(|(at, script)| {
        let found = RISKY_COMMAND.captures(script.run.as_deref()?)?;
        Some((format!("spec.scripts[{at}].run"), format!("runs `{}`", &found[1])))
    });
    let advice = "so a bad change can cut the node off; set spec.rollout.onFailure: RollBack";
    let warn = |(field, action): (String, String)| Issue::new(field, format!("{action}, {advice}"));
    services.chain(scripts).map(warn).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    fn warnings(spec: Value) -> Vec<String> {
        let issues = super::unguarded_restarts(&serde_json::from_value(spec).unwrap());
        issues.iter().map(|it| it.to_string().split(", so").next().unwrap().to_owned()).collect()
    }

    #[test]
    fn a_trigger_on_a_unit_that_the_node_needs_is_named_unless_it_is_guarded_or_audited() {
        let on = json!([{"file": "/a"}]);
        let mut spec = json!({"services": [
            {"name": "haproxy", "restartOn": on},
            {"name": "kubelet", "state": "Running"},
            {"name": "containerd.service", "restartOn": on},
            {"name": "systemd-networkd", "reloadOn": on},
        ]});
        let expected = [
            "spec.services[2]: restarts containerd",
            "spec.services[3]: restarts systemd-networkd",
        ];
        assert_eq!(warnings(spec.clone()), expected);
        spec["mode"] = json!("Audit");
        assert_eq!(warnings(spec.clone()), [""; 0]);
        (spec["mode"], spec["rollout"]) = (json!("Enforce"), json!({"onFailure": "RollBack"}));
        assert_eq!(warnings(spec), [""; 0]);
    }

    #[test]
    fn so_is_a_command_that_does_the_same() {
        let is_named =
            |run: &str| !warnings(json!({"scripts": [{"name": "a", "run": run}]})).is_empty();
        for run in [
            "a\n  systemctl --no-block restart foo kubelet.service\n",
            "x && netplan apply",
            "service k3s restart",
            "systemctl try-restart crio; y",
        ] {
            assert!(is_named(run), "{run}");
        }
        for run in [
            "# systemctl restart kubelet",
            "systemctl restart kubelet-helper",
            "systemctl restart a; echo kubelet",
            "systemctl is-active kubelet",
        ] {
            assert!(!is_named(run), "{run}");
        }
    }
}
