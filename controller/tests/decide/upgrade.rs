//! The objects that each release left in a cluster.

use std::path::Path;

use hostconfig_controller::{
    decide::{Plan, decide},
    fleet::{
        AgentPod, Change, Config, Deletion, Fleet, Node, Resolution, Resources, State,
        StoredRevision,
    },
};
use hostconfig_crds::{
    host_config::HostConfig,
    host_state::HostState,
    revision::{Revision, SourceKind},
    seal::{self, Key},
    validate,
};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::api::DynamicObject;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{fixture::Fixture, objects::resolution};

#[path = "../../../e2e/fixtures/released.rs"]
mod released;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).expect("this build reads it")
}

fn source(release: &Path, kind: SourceKind, name: &str, key: &str) -> Vec<u8> {
    let mut all = released::objects(release, &format!("{kind:?}")).into_iter();
    let (_, object) = all.find(|(found, _)| found == name).expect("the source was recorded");
    match kind {
        SourceKind::Secret => read::<Secret>(object).data.expect("data")[key].0.clone(),
        SourceKind::ConfigMap => read::<ConfigMap>(object).data.expect("data")[key].clone().into(),
    }
}

#[test]
fn every_field_that_a_release_stored_is_read() {
    for release in released::releases() {
        for (_, old) in released::objects(&release, "HostConfig") {
            released::assert_only_adds(&old, &json!(read::<HostConfig>(old.clone())));
        }
        for (_, old) in released::objects(&release, "HostState") {
            let new = json!(read::<HostState>(old.clone()));
            released::assert_only_adds(&old, &new);
            assert_eq!(new["spec"], old["spec"], "older agents refuse any other field");
        }
    }
}

#[test]
fn taking_over_from_a_release_renames_no_revision_and_writes_nothing() {
    for release in released::releases() {
        let now = std::fs::read_to_string(release.join("time")).unwrap().trim().parse().unwrap();
        let key = source(&release, SourceKind::Secret, seal::CONTROLLER_SECRET, "key");
        let key: Key = String::from_utf8(key).unwrap().parse().unwrap();
        let all = |kind| released::objects(&release, kind);
        let mut fleet = Fleet { deletion: Deletion::ByUser, ..Fleet::default() };
        let ours = |(_, it): &(String, Value)| it["data"]["spec"].is_null();
        for (name, object) in all("ControllerRevision").into_iter().filter(ours) {
            let stored =
                StoredRevision::summarize(read(object), &seal::recipient_id(&key.public()));
            assert!(!stored.unusable, "{name}");
            fleet.revisions.update(Change::Seen(name, stored), now);
        }
        for (name, object) in all("HostConfig") {
            let config = Config::from(read::<DynamicObject>(object));
            assert!(config.unreadable.is_none() && validate::spec(&config.spec).is_empty());
            let mut revision = Revision::of(&config.spec);
            let frozen_in = config.status.updates.as_ref().and_then(|it| it.frozen_in.as_ref());
            if let (Some(updates), Some(frozen_in)) = (&mut revision.updates, frozen_in) {
                updates.sets = fleet.revisions.get(frozen_in).unwrap().sets.clone();
            }
            let resources = Resources::of(&revision);
            let resolved =
                revision.resolve(|kind, it| Ok(source(&release, kind, &it.name, &it.key)));
            let revision = resolved.unwrap().name(&name, &key);
            assert_eq!(config.status.update_revision.as_ref(), Some(&revision));
            let resolution = Resolution { resources, ..resolution(revision, config.meta.created) };
            fleet.resolutions.insert(name.clone(), resolution);
            fleet.configs.update(Change::Seen(name, config), now);
        }
        for (name, object) in all("Node") {
            fleet.update_nodes(Change::Seen(name, Node::summarize(read(object), now)), now);
        }
        for (name, object) in all("HostState") {
            fleet.update_states(Change::Seen(name, State::summarize(read(object), now)), now);
        }
        for (name, object) in all("Pod").into_iter().filter(|(name, _)| name.contains("agent")) {
            fleet.agents.pods.update(Change::Seen(name, AgentPod::from(read::<Pod>(object))), now);
        }
        fleet.agents.review(&fleet.nodes, &fleet.configs, now);

        let plan = decide(&fleet, &Fixture::new(0).limits, now);
        for write in &plan.configs {
            let old = &fleet.configs.items()[&write.name].status;
            released::assert_says_the_same(&json!(old), &json!(write.status));
        }
        assert_eq!(Plan { configs: Vec::new(), wake: None, ..plan }, Plan::default());
    }
}
