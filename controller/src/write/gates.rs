//! Reads the objects that a config's gates refer to, and evaluates the gates.

use std::time::Duration;

use futures::future::join_all;
use hostconfig_crds::{gate::Expression, host_config::Gate};
use hostconfig_text as text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, GroupVersionKind, ListParams},
    core::Selector,
    discovery::{Scope, pinned_kind},
};
use serde_json::json;
use tokio::task::yield_now;

use super::{pace::Job, prometheus, writer::Writer};
use crate::{
    fleet::{Fleet, GateReading},
    request::{Failure, send},
};

const WHILE_CLOSED: Duration = Duration::from_secs(5);
const WHILE_OPEN: Duration = Duration::from_millis(200);
const PAGE: u32 = 500;

impl Writer {
    /// Stops the readings that are no longer wanted, or are of an earlier spec.
    pub(super) fn cancel_gate_readings(&mut self, wanted: &[String], fleet: &Fleet) {
        self.gate_readings.keep_only(|name, (uid, generation)| {
            let config = fleet.configs.get(name);
            wanted.contains(name)
                && config.is_some_and(|it| it.meta.uid == *uid && it.generation == *generation)
        });
    }

    pub(super) fn start_gate_readings(&mut self, wanted: &[String], fleet: &mut Fleet) {
        fleet.expire_gates(wanted);
        for name in wanted {
            let Some(config) = fleet.configs.get(name) else { continue };
            if self.gate_readings.is_running(name) || !self.pace.is_due(Job::Gates, name) {
                continue;
            }
            let (client, urls) = (self.client.clone(), self.prometheus_urls.clone());
            let (spec, generation) = (config.spec.clone(), config.generation);
            self.gate_readings.start(name, (config.meta.uid.clone(), generation), async move {
                GateReading {
                    generation,
                    closed: first_closed(&client, &urls, &spec.rollout.gates).await,
                }
            });
        }
    }

    pub(super) fn record_gates(&mut self, config: String, reading: GateReading, fleet: &mut Fleet) {
        let pause = if reading.closed.is_some() { WHILE_CLOSED } else { WHILE_OPEN };
        self.pace.pause(Job::Gates, &config, pause);
        fleet.gates.insert(config, reading);
    }
}

/// Names the first gate that is closed, and says why.
async fn first_closed(client: &Client, urls: &[String], gates: &[Gate]) -> Option<String> {
    let closed = join_all(gates.iter().map(async |gate| {
        let why = match &gate.prometheus {
            Some(query) => prometheus::check(query, urls).await.err()?,
            None => check(client, gate).await.err()?,
        };
        Some(text::head(&text::printable(&format!("gate {} is closed: {why}", gate.name)), 768))
    }));
    closed.await.into_iter().flatten().next()
}

/// Returns `Ok` if the gate is open, or an error that says why it is closed.
async fn check(client: &Client, gate: &Gate) -> Result<(), String> {
    let expression = Expression::compile(&gate.expr).map_err(|why| format!("its expr {why}"))?;
    let (api, kind) = (api(client, gate).await?, &gate.kind);
    let (mut params, mut matched) = (matching(gate)?, false);
    loop {
        let page = send(api.list(&params)).await.map_err(|failure| list_error(gate, &failure))?;
        for object in &page.items {
            // Yield, because an expression can be slow and the main loop runs on this thread too.
            yield_now().await;
            let name = || match object.namespace() {
                Some(namespace) => format!("{namespace}/{}", object.name_any()),
                None => object.name_any(),
            };
            match expression.holds(&json!(object)) {
                Ok(true) => matched = true,
                Ok(false) => {
                    return Err(format!("{} is false of {kind} {}", gate.expr.trim(), name()));
                }
                Err(why) => return Err(format!("its expr fails on {kind} {}: {why}", name())),
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            let advice = "create one, or correct the gate's namespace, objectName or selector";
            return matched.then_some(()).ok_or_else(|| format!("no {kind} matches; {advice}"));
        }
    }
}

async fn api(client: &Client, gate: &Gate) -> Result<Api<DynamicObject>, String> {
    let (group, version) = gate.group_and_version();
    let wanted = GroupVersionKind::gvk(group, version, &gate.kind);
    let found = send(pinned_kind(client, &wanted)).await;
    let (resource, abilities) = found.map_err(|failure| {
        let Gate { kind, api_version, .. } = gate;
        format!("can't find {kind} in {api_version} ({failure}); correct its apiVersion and kind")
    })?;
    // Validation refuses such a gate, but drains read gates even under an invalid spec, and the controller
    // has the right to list the Secrets in its own namespace.
    if resource.group.is_empty() && resource.plural == "secrets" {
        return Err("Secrets are never read".to_owned());
    }
    Ok(match &gate.namespace {
        Some(namespace) if abilities.scope == Scope::Namespaced => {
            Api::namespaced_with(client.clone(), namespace, &resource)
        }
        _ => Api::all_with(client.clone(), &resource),
    })
}

fn matching(gate: &Gate) -> Result<ListParams, String> {
    let mut params = ListParams::default().limit(PAGE);
    params.field_selector = gate.object_name.as_ref().map(|name| format!("metadata.name={name}"));
    let Some(selector) = &gate.selector else { return Ok(params) };
    let standard = serde_json::from_value::<LabelSelector>(json!(selector)).ok();
    let selector = standard.and_then(|it| Selector::try_from(it).ok());
    Ok(params.labels_from(&selector.ok_or("its selector is invalid; correct it")?))
}

fn list_error(gate: &Gate, failure: &Failure) -> String {
    let advice = if failure.has_code(403) { "; allow that in the chart's gates.rules" } else { "" };
    format!("can't list {}: {failure}{advice}", gate.kind)
}
