//! Sends the engine a spec, after the revisions that the spec names.

use std::collections::HashSet;

use hostconfig_crds::host_state::HostStateSpec;
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{Api, api::GetParams, core::Request};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc;

use super::api::request;
use crate::model::protocol::ToEngine;

pub struct Delivery<'a> {
    revisions: &'a Api<ControllerRevision>,
    engine: &'a mpsc::Sender<ToEngine>,
    /// The revisions that the engine has, by name and `sealedFor`. A revision that is deleted and created
    /// again has another key.
    delivered: HashSet<(String, Option<String>)>,
}

impl<'a> Delivery<'a> {
    pub fn new(revisions: &'a Api<ControllerRevision>, engine: &'a mpsc::Sender<ToEngine>) -> Self {
        Self { revisions, engine, delivered: HashSet::new() }
    }

    /// Returns whether every revision could be fetched.
    pub async fn deliver(
        &mut self,
        generation: i64,
        spec: HostStateSpec,
    ) -> Result<bool, mpsc::error::SendError<ToEngine>> {
        let named = spec.assignments.iter().map(|it| (it.revision.clone(), it.sealed_for.clone()));
        let wanted: HashSet<_> = named.collect();
        self.delivered.retain(|revision| wanted.contains(revision));
        for (name, sealed_for) in &wanted - &self.delivered {
            match self.fetch(&name).await {
                Ok(data) => {
                    self.engine.send(ToEngine::Revision { name: name.clone(), data }).await?;
                    self.delivered.insert((name, sealed_for));
                }
                Err(error) => {
                    tracing::warn!(revision = name, error, "can't fetch a revision; will try again")
                }
            }
        }
        self.engine.send(ToEngine::Spec { generation, spec: Box::new(spec) }).await?;
        Ok(self.delivered.len() == wanted.len())
    }

    /// The data stays unparsed, because parsed JSON would take several times the memory.
    async fn fetch(&self, name: &str) -> Result<Box<RawValue>, String> {
        #[derive(Deserialize)]
        struct Stored {
            data: Option<Box<RawValue>>,
        }
        let get = Request::new(self.revisions.resource_url()).get(name, &GetParams::default());
        let get = get.map_err(|error| error.to_string())?;
        let client = self.revisions.clone().into_client();
        let stored: Stored = request(client.request(get)).await?;
        Ok(stored.data.ok_or("it has no data")?)
    }
}
