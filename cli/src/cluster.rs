//! Requests to the API server, with timeouts and with errors that say what to do.

use std::{fmt::Debug, time::Duration};

use hostconfig_crds::{GROUP, host_config::HostConfig, revision::SourceKind, validate};
use hostconfig_text as text;
use k8s_openapi::api::apps::v1::ControllerRevision;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, Patch, PatchParams, PostParams},
    core::Status,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::name::FIELD_MANAGER;

const PAGE: u32 = 500;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't use the kubeconfig: {0}")]
    Kubeconfig(String),
    #[error("can't {action}: {}", status.message)]
    Refused { action: String, status: Box<Status> },
    #[error("can't reach {server}: {why}")]
    Unanswered { server: String, why: String },
    #[error("the cluster has no {GROUP} API; install the hostconfig chart, or check --context")]
    NotInstalled,
    #[error("there is no {kind} {name:?}.{hint}")]
    NoSuch { kind: String, name: String, hint: String },
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn other(message: impl Into<String>) -> Self {
        Self::Other(message.into())
    }

    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Refused { status, .. } if status.code == code)
    }

    /// Whether the request is worth trying again, for example because the control plane is rebooting.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status.code, 410 | 429 | 500..),
            other => matches!(other, Self::Unanswered { .. }),
        }
    }

    pub fn no_such(kind: &str, name: &str, known: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let hint = text::did_you_mean(name, known);
        Self::NoSuch { kind: kind.to_owned(), name: name.to_owned(), hint }
    }
}

/// A kind of object that is known at compile time.
pub trait Kind: Resource<DynamicType = ()> {}

impl<K: Resource<DynamicType = ()>> Kind for K {}

pub struct Cluster {
    pub client: Client,
    pub server: String,
    /// The namespace that the operator runs in.
    pub namespace: String,
    pub request_timeout: Duration,
}

impl Cluster {
    /// The API is untyped, so that one unreadable object does not fail a whole list.
    pub fn all<K: Kind>(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<K>(&()))
    }

    /// Reads the fields of a stored revision.
    pub async fn revision(&self, name: &str) -> Result<serde_json::Map<String, Value>, Error> {
        let namespace = &self.namespace;
        let api: Api<ControllerRevision> = Api::namespaced(self.client.clone(), namespace);
        let stored = self.send("get the ControllerRevision", api.get_opt(name)).await?;
        let Some(Value::Object(fields)) = stored.and_then(|it| it.data).map(|data| data.0) else {
            return Err(Error::Other(format!(
                "there is no ControllerRevision {name} in {namespace}; if the operator runs elsewhere, give --namespace"
            )));
        };
        Ok(fields)
    }

    pub fn configs(&self) -> Api<DynamicObject> {
        self.all::<HostConfig>()
    }

    pub fn sources(&self, kind: SourceKind, namespace: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), namespace, &source_resource(kind))
    }

    pub async fn send<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let unanswered = |why| Error::Unanswered { server: self.server.clone(), why };
        let limit =
            if self.request_timeout.is_zero() { Duration::MAX } else { self.request_timeout };
        match tokio::time::timeout(limit, request).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => {
                Err(Error::Refused { action: action.to_owned(), status })
            }
            // A parser's message may quote the object, which may be a Secret.
            Ok(Err(kube::Error::SerdeError(_))) => Err(unanswered("its answer is not JSON".into())),
            Ok(Err(error)) => {
                let causes =
                    std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
                Err(unanswered(causes.last().unwrap_or(&error).to_string()))
            }
            Err(_) => Err(unanswered(format!("no answer in {:?}", self.request_timeout))),
        }
    }

    /// Lists and summarises the objects page by page, so that a large fleet is never in memory in full.
    pub async fn list<K: Clone + DeserializeOwned + Debug, T>(
        &self,
        what: &str,
        api: Api<K>,
        mut params: ListParams,
        summarize: impl Fn(K) -> T,
    ) -> Result<Vec<T>, Error> {
        let mut all = Vec::new();
        params.limit = Some(PAGE);
        loop {
            let page = match self.send(&format!("list {what}"), api.list(&params)).await {
                Err(error) if error.has_code(404) => return Err(Error::NotInstalled),
                page => page?,
            };
            all.extend(page.items.into_iter().map(&summarize));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    pub async fn names<K: Kind>(&self) -> Result<Vec<String>, Error> {
        let what = format!("{}s", K::kind(&()));
        self.list(&what, self.all::<K>(), ListParams::default(), |object| object.name_any()).await
    }

    /// Gets one object by name. If it does not exist, the error suggests similar names.
    pub async fn get<K: Kind>(&self, name: &str) -> Result<DynamicObject, Error> {
        match self.send(&format!("get {name}"), self.all::<K>().get_opt(name)).await? {
            Some(object) => Ok(object),
            None => Err(self.no_such::<K>(name).await),
        }
    }

    /// The error for a missing object, or the error from listing the names to suggest.
    pub async fn no_such<K: Kind>(&self, name: &str) -> Error {
        let known = self.names::<K>().await;
        known.map_or_else(|error| error, |known| Error::no_such(&K::kind(&()), name, known))
    }

    pub async fn create(
        &self,
        action: &str,
        api: &Api<DynamicObject>,
        object: &DynamicObject,
    ) -> Result<DynamicObject, Error> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        self.send(action, api.create(&params, object)).await
    }

    /// Deletes the object, and succeeds if it is already gone.
    pub async fn delete(&self, api: &Api<DynamicObject>, name: &str) -> Result<(), Error> {
        let (action, params) = (format!("delete {name}"), DeleteParams::background());
        match self.send(&action, api.delete(name, &params)).await {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn patch<K: Kind>(&self, name: &str, merge: Value) -> Result<(), Error> {
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        let (api, merge) = (self.all::<K>(), Patch::Merge(merge));
        self.send(&format!("change {name}"), api.patch(name, &params, &merge)).await.map(drop)
    }
}

pub fn source_resource(kind: SourceKind) -> ApiResource {
    match kind {
        SourceKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        SourceKind::Secret => ApiResource::erase::<Secret>(&()),
    }
}

/// Repeats `attempt` a few times, for as long as someone else changes the object that it has read.
pub async fn retry_conflicts<T>(attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
    let mut conflicts = 0;
    loop {
        match attempt().await {
            Err(error) if error.has_code(409) && conflicts < 5 => conflicts += 1,
            outcome => return outcome,
        }
    }
}

/// Accepts only a valid object name, because names are put into URLs and selectors.
pub fn object_name(name: &str) -> Result<String, String> {
    validate::object_name(name).map(|()| name.to_owned())
}

/// Accepts `NAME`, or a name with its kind as kubectl writes it, such as `hc/NAME`.
pub fn config_name(text: &str) -> Result<String, String> {
    let kinds = ["hc/", "hostconfig/", "hostconfigs/", "hostconfig.hostconfig.dev/"];
    object_name(kinds.iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text))
}

pub fn node_name(text: &str) -> Result<String, String> {
    object_name(text.strip_prefix("node/").unwrap_or(text))
}
