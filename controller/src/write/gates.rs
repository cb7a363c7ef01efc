//! Reading the objects that gates are about.

use std::time::Duration;

use futures::future::join_all;
use hostconfig_crds::{gate::Expression, host_config::Gate};
use hostconfig_text as text;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, GroupVersionKind, ListParams},
    core::Selector,
    discovery::{Scope, pinned_kind},
};
use serde_json::json;
use tokio::time::Instant;

use super::{pace::Job, writer::Writer};
use crate::{
    fleet::{Fleet, GateReading},
    request::{Failure, send},
};

const WHILE_CLOSED: Duration = Duration::from_secs(5);
const WHILE_OPEN: Duration = Duration::from_millis(200);
const PAGE: u32 = 500;

impl Writer {
    pub(super) async fn read_gates(&mut self, configs: &[String], fleet: &mut Fleet) {
        fleet.spend_gates(configs);
        let due = configs.iter().filter(|name| self.pace.is_due(Job::Gates, name));
        let due = Vec::from_iter(due.filter_map(|name| Some((name, fleet.configs.get(name)?))));
        let readings = join_all(due.into_iter().map(async |(name, config)| {
            let gates = config.spec.rollout.gates.iter();
            let closed = join_all(gates.map(async |gate| {
                let why = self.judge(gate).await.err()?;
                Some(text::head(
                    &text::printable(&format!("gate {} is closed: {why}", gate.name)),
                    768,
                ))
            }));
            let closed = closed.await.into_iter().flatten().next();
            (name, GateReading { generation: config.generation, closed })
        }))
        .await;
        for (name, reading) in readings {
            self.pace.pause(
                Job::Gates,
                name,
                if reading.closed.is_some() { WHILE_CLOSED } else { WHILE_OPEN },
            );
            self.pace.book(Instant::now());
            fleet.gates.insert(name.clone(), reading);
        }
    }

    /// Fails with why it is closed.
    async fn judge(&self, gate: &Gate) -> Result<(), String> {
        let expression =
            Expression::compile(&gate.expr).map_err(|why| format!("its expr {why}"))?;
        let (api, kind) = (self.api(gate).await?, &gate.kind);
        let (mut params, mut matched) = (matching(gate)?, false);
        loop {
            let page = send(api.list(&params)).await.map_err(|failure| unread(gate, &failure))?;
            for object in &page.items {
                let name = || {
                    object
                        .namespace()
                        .map_or(object.name_any(), |it| format!("{it}/{}", object.name_any()))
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

    async fn api(&self, gate: &Gate) -> Result<Api<DynamicObject>, String> {
        let (group, version) = gate.group_and_version();
        let wanted = GroupVersionKind::gvk(group, version, &gate.kind);
        let (resource, abilities) =
            send(pinned_kind(&self.client, &wanted)).await.map_err(|failure| {
                format!(
                    "can't find {} in {} ({failure}); correct its apiVersion and kind",
                    gate.kind, gate.api_version
                )
            })?;
        // Drains go on under an invalid spec, and the controller may list its own namespace's Secrets.
        if resource.group.is_empty() && resource.plural == "secrets" {
            return Err("Secrets are never read".to_owned());
        }
        Ok(match gate.namespace.as_ref().filter(|_| abilities.scope == Scope::Namespaced) {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, &resource),
            None => Api::all_with(self.client.clone(), &resource),
        })
    }
}

fn matching(gate: &Gate) -> Result<ListParams, String> {
    let mut params = ListParams::default().limit(PAGE);
    params.field_selector = gate.object_name.as_ref().map(|name| format!("metadata.name={name}"));
    let Some(selector) = &gate.selector else { return Ok(params) };
    let standard = serde_json::from_value::<LabelSelector>(json!(selector)).ok();
    let selector = standard
        .and_then(|it| Selector::try_from(it).ok())
        .ok_or("its selector is invalid; correct it")?;
    Ok(params.labels_from(&selector))
}

fn unread(gate: &Gate, failure: &Failure) -> String {
    let advice = if failure.has_code(403) { "; allow that in the chart's gates.rules" } else { "" };
    format!("can't list {}: {failure}{advice}", gate.kind)
}
