//! Writes for one config: its finalizer and its status.

use std::time::Duration;

use hostconfig_crds::{config_status::HostConfigStatus, host_config::HostConfig, undo};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{
    Api, CustomResourceExt,
    api::{DeleteParams, DynamicObject, Patch, Preconditions},
};
use serde_json::{Value, json};
use tracing::warn;

use super::{
    pace::Job,
    params::{concurrently, patching},
    patch,
    writer::Writer,
};
use crate::{
    decide::ConfigWrite,
    fleet::{Change, Config, Deletion, FINALIZER, Fleet},
    request::{self, Failure, send},
};

impl Writer {
    /// Finds out whether configs are being deleted along with their CRD. This reads the CRD on each pass that
    /// has a deletion, because a watch of the CRD could lag behind the watch of the configs.
    pub async fn check_crd_deletion(&mut self, fleet: &mut Fleet) {
        fleet.deletion = Deletion::Unknown;
        let deleting = fleet.configs.items().values().any(|config| config.deleting);
        if !deleting || !self.pace.is_due(Job::LookUpCrd, "") {
            return;
        }
        let crds = Api::<CustomResourceDefinition>::all(self.client.clone());
        match send(crds.get_metadata_opt(HostConfig::crd_name())).await {
            Ok(Some(crd)) if crd.metadata.deletion_timestamp.is_none() => {
                fleet.deletion = Deletion::ByUser;
            }
            Ok(_) => fleet.deletion = Deletion::WithCrd,
            Err(error) => {
                warn!(%error, "can't tell whether the CRD is being deleted; reverts wait");
                self.pace.failed(Job::LookUpCrd, "");
            }
        }
    }

    /// Deletes each config only at the version in the snapshot, because an edit may have made it a real config.
    pub(super) async fn delete_expired(&mut self, names: &[String], fleet: &Fleet) {
        let api = request::configs(self.client.clone());
        for (name, copy) in names.iter().filter_map(|name| Some((name, fleet.configs.get(name)?))) {
            if !self.pace.is_due(Job::Expire, name) {
                continue;
            }
            let params = DeleteParams::background().preconditions(Preconditions {
                uid: Some(copy.meta.uid.clone()),
                resource_version: Some(copy.meta.version.to_string()),
            });
            if let Err(error) = send(api.delete(name, &params)).await
                && !error.has_code(404)
            {
                warn!(config = name, %error, "can't delete the temporary config");
                self.pace.failed(Job::Expire, name);
            }
        }
    }

    pub(super) async fn write_configs(&mut self, mut writes: Vec<ConfigWrite>, fleet: &mut Fleet) {
        self.events.rollout_changes().keep_only(|name, revision| {
            let latest = fleet.latest_revision(name).map(String::as_str);
            let updating =
                fleet.configs.get(name).and_then(|it| it.status.update_revision.as_deref());
            [latest, updating].contains(&Some(revision))
        });
        writes.retain(|write| {
            let old = fleet.configs.get(&write.name).map(|config| &config.status);
            let urgent = write.changes_metadata()
                || old.map(urgent_fields) != write.status.as_ref().map(urgent_fields);
            self.pace.is_due(Job::Config, &write.name)
                && (urgent || self.pace.is_due(Job::Counts, &write.name))
        });
        let requests = writes.iter().map(async |it| (&it.name, self.write_config(it, fleet).await));
        let answers = concurrently(requests).await;

        let between_counts = Duration::from_millis(500 + fleet.nodes.items().len() as u64);
        for (name, answer) in answers {
            match answer {
                Ok(config) => {
                    fleet.configs.update(Change::Answered(name.clone(), config), Timestamp::now());
                    self.pace.succeeded(Job::Config, name);
                    self.pace.pause(Job::Counts, name, between_counts);
                }
                Err(error) => {
                    warn!(config = name, %error, "can't write the config");
                    self.pace.failed(Job::Config, name);
                }
            }
        }
    }

    /// Returns the config after the write. If its metadata must change, the status is left for the next pass.
    async fn write_config(
        &self,
        write: &ConfigWrite,
        fleet: &Fleet,
    ) -> Result<Option<Config>, Failure> {
        let (name, Some(old)) = (&write.name, fleet.configs.get(&write.name)) else {
            return Ok(None);
        };
        let api = request::configs(self.client.clone());
        let written = if let Some(present) = write.finalizer {
            set_finalizer(&api, name, old, present).await
        } else if write.ends_undo {
            patch_metadata(&api, name, old, json!({"annotations": {undo::ANNOTATION: null}})).await
        } else {
            let operations = vec![
                json!({"op": "test", "path": "/metadata/uid", "value": old.meta.uid}),
                json!({"op": "add", "path": "/status", "value": write.status}),
            ];
            let written =
                send(api.patch_status(name, &patching(), &patch::json_patch(operations))).await;
            let report = |new: &Config| self.events.report_rollout(name, old, &new.status);
            written.map(Config::from).inspect(report)
        };
        match written {
            // Removing the last finalizer deletes the config, even if the response shows the finalizer.
            Ok(_) if old.deleting && write.finalizer.is_some() && old.finalizers.len() == 1 => {
                Ok(None)
            }
            Ok(config) => Ok(Some(config)),
            Err(failure @ Failure::Unanswered(_)) => Err(failure),
            Err(failure) => match send(api.get_opt(name)).await?.map(Config::from) {
                Some(live) if live.meta == old.meta => Err(failure),
                live => Ok(live),
            },
        }
    }
}

/// The fields of a status that users wait for. A write that changes only other fields may be delayed.
fn urgent_fields(status: &HostConfigStatus) -> impl PartialEq {
    let conditions: Vec<_> = status.conditions.iter().map(|it| (&it.type_, &it.status)).collect();
    let round = status.updates.as_ref().map(|it| (&it.scanned_at, it.collecting, &it.frozen_in));
    let revisions = (&status.current_revision, &status.update_revision);
    (status.observed_generation, revisions, conditions, round)
}

pub async fn set_finalizer(
    api: &Api<DynamicObject>,
    name: &str,
    config: &Config,
    present: bool,
) -> Result<Config, Failure> {
    let others = config.finalizers.iter().map(String::as_str).filter(|other| *other != FINALIZER);
    let finalizers: Vec<&str> = others.chain(present.then_some(FINALIZER)).collect();
    patch_metadata(api, name, config, json!({"finalizers": finalizers})).await
}

/// Merges `metadata` into the config, unless the config has changed since the snapshot.
async fn patch_metadata(
    api: &Api<DynamicObject>,
    name: &str,
    config: &Config,
    mut metadata: Value,
) -> Result<Config, Failure> {
    metadata["resourceVersion"] = config.meta.version.to_string().into();
    let merge = Patch::Merge(json!({"metadata": metadata}));
    send(api.patch(name, &patching(), &merge)).await.map(Config::from)
}
