//! Stores and prunes ControllerRevisions. They have no owner, because a revert may outlast its config.

use std::sync::Arc;

use hostconfig_crds::{revision::Revision, updates::PackageSets};
use jiff::Timestamp;
use k8s_openapi::{api::apps::v1::ControllerRevision, apimachinery::pkg::runtime::RawExtension};
use kube::{
    Api,
    api::{DeleteParams, ObjectMeta},
};
use serde_json::json;
use tracing::warn;

use super::{
    pace::Job,
    params::{our_labels, post},
    writer::Writer,
};
use crate::{
    decide::ConfigWrite,
    fleet::{CONFIG_ANNOTATION, Change, Fleet, StoredRevision, base_name, listed_name},
    request::{Failure, send},
    sources::Sources,
};

impl Writer {
    /// Stores the configs' revisions, and those for newly frozen package sets. A round of patching keeps
    /// collecting until its revision is stored and named in the status.
    pub(super) async fn store_revisions(
        &mut self,
        configs: &[String],
        writes: &mut Vec<ConfigWrite>,
        fleet: &mut Fleet,
        sources: &Sources,
    ) {
        let freezes =
            |config: &String| writes.iter().any(|it| it.name == *config && it.freeze.is_some());
        fleet.refused_revisions.retain(|config, _| configs.contains(config) || freezes(config));
        for config in configs {
            if self.store_if_due(config, &sources.sets(config), fleet, sources).await.is_some() {
                // Skip the status write: it is already out of date, and would delay the first node.
                writes.retain(|it| it.name != *config || it.changes_metadata());
            }
        }
        for write in writes.iter_mut() {
            let Some(sets) = write.freeze.take() else { continue };
            let stored = self.store_if_due(&write.name, &sets.into(), fleet, sources).await;
            if let Some(updates) = write.status.as_mut().and_then(|it| it.updates.as_mut()) {
                updates.collecting = stored.is_none();
                updates.frozen_in = stored.or(updates.frozen_in.take());
            }
        }
        writes.retain(|it| {
            it.changes_metadata()
                || it.status.as_ref() != fleet.configs.get(&it.name).map(|old| &old.status)
        });
    }

    /// Returns the revision's name if it was stored.
    async fn store_if_due(
        &mut self,
        config: &str,
        sets: &Arc<PackageSets>,
        fleet: &mut Fleet,
        sources: &Sources,
    ) -> Option<String> {
        if !self.pace.is_due(Job::Store, config) {
            return None;
        }
        match self.store_revision(config, sets, fleet, sources).await {
            Ok((name, stored)) => {
                let change = Change::Answered(name.clone(), Some(stored));
                fleet.revisions.update(change, Timestamp::now());
                self.pace.succeeded(Job::Store, config);
                Some(name)
            }
            Err(error) => {
                let message =
                    format!("can't store the revision: {error}; see: kubectl hostconfig doctor");
                warn!(config, "{message}");
                fleet.refused_revisions.insert(config.to_owned(), message);
                self.pace.failed(Job::Store, config);
                None
            }
        }
    }

    async fn store_revision(
        &self,
        config: &str,
        sets: &Arc<PackageSets>,
        fleet: &Fleet,
        sources: &Sources,
    ) -> Result<(String, StoredRevision), Box<dyn std::error::Error>> {
        let found = fleet.configs.get(config).ok_or("its config is gone")?;
        let listing = fleet.listings.get(config);
        let (base, mut content) = if let Some(original) = listing.and_then(|it| it.copy_of.as_ref())
        {
            let data = send(self.revisions().get(original)).await?.data.unwrap_or_default();
            (base_name(original).to_owned(), serde_json::from_value::<Revision>(data.0)?)
        } else {
            let resolved = sources
                .resolve(config, found, sets, &self.key)
                .map_err(|_| "a source is missing")?;
            (resolved.name(config, &self.key), resolved.seal(&self.key)?)
        };
        if let Some(listing) = listing {
            let chosen = listing.chosen.as_ref().map_err(|problem| problem.message.clone())?;
            content.node_lists.clone_from(&chosen.lists);
        }
        let name = listed_name(&base, &content.node_lists);
        let revision = ControllerRevision {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                labels: Some(our_labels()),
                annotations: Some([(CONFIG_ANNOTATION.to_owned(), config.to_owned())].into()),
                ..ObjectMeta::default()
            },
            revision: found.generation,
            data: Some(RawExtension(json!(content))),
        };
        let stored = match send(self.revisions().create(&post(), &revision)).await {
            Err(exists) if exists.has_code(409) => send(self.revisions().get(&name)).await?,
            created => created?,
        };
        let stored = StoredRevision::summarize(stored, &self.recipient);
        if stored.unusable {
            return Err(format!("ControllerRevision {name} is damaged; delete it").into());
        }
        Ok((name, stored))
    }

    pub(super) async fn prune_revisions(&mut self, names: &[String], fleet: &mut Fleet) {
        for name in names {
            if !self.pace.is_due(Job::Prune, name) {
                continue;
            }
            match send(self.revisions().delete(name, &DeleteParams::default())).await {
                Err(error @ Failure::Refused(_)) if !error.has_code(404) => {
                    warn!(revision = name, %error, "can't prune");
                    self.pace.failed(Job::Prune, name);
                }
                // An unanswered request counts as a deletion. Storing the revision again works either way.
                _ => {
                    fleet.revisions.update(Change::Answered(name.clone(), None), Timestamp::now());
                }
            }
        }
    }

    fn revisions(&self) -> Api<ControllerRevision> {
        Api::default_namespaced(self.client.clone())
    }
}
