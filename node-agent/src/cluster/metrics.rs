//! Builds the text of `/metrics` from the engine's reports. No series names a resource.

use std::collections::BTreeMap;

use hostconfig_crds::{conditions::READY, host_state::ConfigReport, reason::Reason};
use prometheus_client::{
    encoding::prometheus_text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::model::protocol::Report;

type Labels = Vec<(&'static str, String)>;
type Gauges = Family<Labels, Gauge>;

/// A report lists only the latest repairs. In a burst, the omitted repairs are counted under this config
/// name.
const UNKNOWN_CONFIG: &str = "";

#[derive(Default)]
pub struct Metrics {
    latest: Option<Report>,
    repairs: BTreeMap<String, u64>,
    counted: u64,
}

impl Metrics {
    pub fn engine_answers(&self) -> bool {
        self.latest.is_some()
    }

    pub fn engine_is_hung(&self) -> bool {
        self.latest.as_ref().is_some_and(|report| report.is_hung)
    }

    pub fn record(&mut self, report: &Report) {
        for repair in &report.repairs {
            let Some(omitted) = repair.sequence.checked_sub(self.counted + 1) else { continue };
            *self.repairs.entry(UNKNOWN_CONFIG.to_owned()).or_default() += omitted;
            *self.repairs.entry(repair.config.clone()).or_default() += 1;
            self.counted = repair.sequence;
        }
        // Each config's counter starts at 0, or Prometheus would miss its first increase.
        let names = report.configs.iter().map(|config| config.name.as_str());
        let count = |name: &str| (name.to_owned(), self.repairs.get(name).copied().unwrap_or(0));
        self.repairs = names.chain([UNKNOWN_CONFIG]).map(count).collect();
        self.latest = Some(report.clone());
    }

    pub fn text(&self) -> Result<String, std::fmt::Error> {
        let mut registry = Registry::with_prefix("hostconfig_agent");
        let working: Gauge = Gauge::default();
        working.set(self.latest.as_ref().is_some_and(|report| report.problem.is_none()).into());
        registry.register("working", "1 unless something stops every config on the node", working);

        let repairs = Family::<Labels, Counter>::default();
        for (config, count) in &self.repairs {
            repairs.get_or_create(&vec![("config", config.clone())]).inc_by(*count);
        }
        registry.register("repairs", "Drift that was put right", repairs);

        let mut register = |name: &str, help: &str| {
            let gauges = Gauges::default();
            registry.register(name, help, gauges.clone());
            gauges
        };
        let gauges = [
            register("config_state", "1 for the config's phase and reason on the node"),
            register("unready_resources", "Resources and health checks that are not Ready"),
            register("contested_resources", "Resources that something keeps changing back"),
        ];
        for config in self.latest.iter().flat_map(|report| &report.configs) {
            describe(config, &gauges);
        }
        let pending = register("pending_updates", "Package updates that the node lacks");
        let reboot = register("reboot_required", "1 while the host asks for a reboot");
        for updates in self.latest.iter().flat_map(|report| &report.updates) {
            let labels = vec![("config", updates.config.clone())];
            let count = updates.pending().count().try_into().unwrap_or(i64::MAX);
            pending.get_or_create(&labels).set(count);
            reboot.get_or_create(&labels).set(updates.reboot.is_some().into());
        }

        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text)
    }
}

fn describe(config: &ConfigReport, [state, unready, contested]: &[Gauges; 3]) {
    let add = |gauges: &Gauges, more: &[(&'static str, &str)], count: i64| {
        let labels = [("config", config.name.as_str())].into_iter().chain(more.iter().copied());
        let labels = labels.map(|(key, value)| (key, value.to_owned())).collect();
        gauges.get_or_create(&labels).inc_by(count);
    };
    let reason = config.condition(READY).map_or("", |ready| &ready.reason);
    add(state, &[("phase", &format!("{:?}", config.phase)), ("reason", reason)], 1);
    add(contested, &[], 0);
    for entry in &config.resources {
        add(contested, &[], (entry.reason == Reason::Contested.as_str()).into());
        if !entry.ready {
            let kind = entry.resource.split_once(':').map_or("", |(kind, _)| kind);
            add(unready, &[("kind", kind), ("reason", &entry.reason)], 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::RangeInclusive;

    use hostconfig_crds::{conditions::api_time, host_state::Repair};

    use super::*;

    fn report(config: &str, repairs: RangeInclusive<u64>) -> Report {
        let repair = |sequence| Repair {
            sequence,
            time: api_time(jiff::Timestamp::UNIX_EPOCH),
            config: "web".into(),
            resource: "file:/a".into(),
            action: "create".into(),
        };
        Report {
            configs: vec![ConfigReport { name: config.into(), ..Default::default() }],
            repairs: repairs.map(repair).collect(),
            ..Report::default()
        }
    }

    #[test]
    fn each_repair_counts_once_even_in_a_burst_and_goes_with_its_config() {
        let mut metrics = Metrics::default();
        for repairs in [1..=2, 1..=2, 1..=3, 21..=30] {
            metrics.record(&report("web", repairs));
        }
        let text = metrics.text().unwrap();
        assert!(text.contains("hostconfig_agent_repairs_total{config=\"web\"} 13\n"), "{text}");
        assert!(text.contains("hostconfig_agent_repairs_total{config=\"\"} 17\n"), "{text}");

        metrics.record(&report("other", 21..=30));
        assert!(!metrics.text().unwrap().contains("web"));
    }
}
