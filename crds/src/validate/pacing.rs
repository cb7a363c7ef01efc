//! Checks the fields that decide when changes go out: a rollout's soak, zones, gates and drains, and `updates`.

use crate::{
    check::{Checker, names},
    gate::Expression,
    host_config::{DrainSettings, Gate, Hook, PrometheusQuery, Rollout, time_zone},
    updates::{Schedule, Updates},
};

impl Checker {
    pub(super) fn pacing(&mut self, rollout: &Rollout) {
        let can_soak = rollout.canary_soak.is_none() || rollout.canary.is_some();
        self.require(
            can_soak,
            "canarySoak",
            "needs canaries; select them with spec.rollout.canary",
        );
        self.optional("topologyKey", &rollout.topology_key, names::label_key);
        self.keyed("gates", "name", rollout.gates.iter().map(|gate| &gate.name), 20);
        self.each("gates", &rollout.gates, Self::gate);
        self.keyed("after", "name", rollout.after.iter().map(|it| &it.name), 100);
        self.each("after", &rollout.after, |checker, earlier| {
            checker.record("name", names::object_name(&earlier.name));
        });
        self.within("drain", |checker| checker.drain(&rollout.drain));
        self.within("hooks", |checker| {
            checker.hooks("beforeDrain", &rollout.hooks.before_drain);
            checker.hooks("afterUncordon", &rollout.hooks.after_uncordon);
        });
    }

    fn drain(&mut self, drain: &DrainSettings) {
        let is_selector = |text: &str| match text.trim() {
            "" => {
                Err("is empty, and would match every pod; write a selector such as app=db".into())
            }
            _ => Ok(()),
        };
        self.positive("timeout", drain.timeout);
        for (list, selectors) in
            [("skipPods", &drain.skip_pods), ("waitForPods", &drain.wait_for_pods)]
        {
            self.each_value(list, selectors.as_deref().unwrap_or_default(), 20, is_selector);
        }
    }

    fn hooks(&mut self, list: &str, hooks: &[Hook]) {
        self.keyed(list, "name", hooks.iter().map(|hook| &hook.name), 10);
        self.each(list, hooks, |checker, hook| {
            checker.record("name", names::label(&hook.name));
            checker.exactly_one(&[hook.run.is_some(), hook.cron_job.is_some()], "run and cronJob");
            checker.command("run", hook.run.as_deref(), false);
            let fits = hook.run.as_ref().is_none_or(|it| it.len() <= Hook::MAX_SCRIPT_BYTES);
            let advice = "is longer than 16 KiB; declare the script as a file, and run that";
            checker.require(fits, "run", advice);
            checker.optional("cronJob", &hook.cron_job, names::object_name);
            checker.positive("timeout", hook.timeout);
        });
    }

    fn prometheus(&mut self, PrometheusQuery { url, query }: &PrometheusQuery) {
        let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
        let is_plain = rest.is_some_and(|it| !it.is_empty() && !it.contains(['@', '?', '#', ' ']));
        let advice = "must be such as http://prometheus.monitoring:9090, with no password or query";
        self.require(is_plain, "url", advice);
        self.require(!query.trim().is_empty(), "query", "is empty; write a query in PromQL");
    }

    fn gate(&mut self, gate: &Gate) {
        self.record("name", names::label(&gate.name));
        if let Some(query) = &gate.prometheus {
            let (name, prometheus) = (gate.name.clone(), gate.prometheus.clone());
            let is_alone = *gate == Gate { name, prometheus, ..Gate::default() };
            self.rule(is_alone, "set either prometheus, or all of apiVersion, kind and expr");
            return self.within("prometheus", |checker| checker.prometheus(query));
        }
        let (group, version) = gate.group_and_version();
        let is_valid = (version == gate.api_version || names::object_name(group).is_ok())
            && names::object_name(version).is_ok();
        self.require(is_valid, "apiVersion", "must be such as v1 or ceph.rook.io/v1");
        self.record("kind", names::identifier(&gate.kind));
        let is_secret = group.is_empty() && gate.kind.eq_ignore_ascii_case("Secret");
        let message = "is Secret, whose values a gate would give away; use another object";
        self.require(!is_secret, "kind", message);
        self.optional("namespace", &gate.namespace, names::object_name);
        self.optional("objectName", &gate.object_name, names::object_name);
        self.selector("selector", gate.selector.as_ref());
        let has_both = gate.object_name.is_some() && gate.selector.is_some();
        self.rule(!has_both, "set at most one of objectName and selector");
        self.record("expr", Expression::compile(&gate.expr).map(drop));
    }

    pub(super) fn updates(&mut self, updates: &Updates) {
        let is_pattern = |pattern: &str| {
            names::package_name(&pattern.replace(['*', '?'], "a"))
                .map_err(|_| "must be one package's name, in which * and ? are wildcards".into())
        };
        self.each_value("exclude", &updates.exclude, 100, is_pattern);
        self.each_value("include", &updates.include, 100, is_pattern);
        if let Some(source) = &updates.set_from {
            let name = &source.config_map_key_ref.name;
            self.record("setFrom.configMapKeyRef.name", names::object_name(name));
        }
        if let Some(schedule) = &updates.schedule {
            self.require(schedule.len() <= 255, "schedule", "is longer than 255 bytes");
            self.record("schedule", Schedule::parse(schedule).map(drop));
        }
        self.time_zone(updates.time_zone.as_deref());
    }

    pub(super) fn time_zone(&mut self, name: Option<&str>) {
        let message = "is not an IANA time zone such as Europe/Berlin";
        self.require(time_zone(name).is_some(), "timeZone", message);
    }
}
