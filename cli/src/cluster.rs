//! Bounded requests to the API server, and errors that say what to do.

use std::{fmt::Debug, time::Duration};

use hostconfig_crds::{GROUP, host_config::HostConfig, validate};
use hostconfig_text as text;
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
    NoSuch { kind: &'static str, name: String, hint: String },
    #[error("{0}")]
    Other(String),
}

impl Error {
    pub fn has_code(&self, code: u16) -> bool {
        matches!(self, Self::Refused { status, .. } if status.code == code)
    }

    /// Worth another try, as when a rollout reboots the control plane.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status.code, 410 | 429 | 500..),
            other => matches!(other, Self::Unanswered { .. }),
        }
    }

    pub fn no_such(
        kind: &'static str,
        name: &str,
        known: impl IntoIterator<Item: AsRef<str>>,
    ) -> Self {
        Self::NoSuch { kind, name: name.to_owned(), hint: text::did_you_mean(name, known) }
    }
}

pub struct Cluster {
    pub client: Client,
    pub server: String,
    /// The operator's.
    pub namespace: String,
    pub request_timeout: Duration,
}

impl Cluster {
    /// Untyped, so that an object from a newer operator fails no list.
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<DynamicObject> {
        Api::all_with(self.client.clone(), &ApiResource::erase::<K>(&()))
    }

    pub fn configs(&self) -> Api<DynamicObject> {
        self.all::<HostConfig>()
    }

    pub async fn send<T>(
        &self,
        action: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let unanswered = |why| Error::Unanswered { server: self.server.clone(), why };
        let limit = Some(self.request_timeout).filter(|limit| !limit.is_zero());
        match tokio::time::timeout(limit.unwrap_or(Duration::MAX), request).await {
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

    /// Summarises page by page, so that a large fleet's objects are never all held.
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

    pub async fn names(&self, what: &str, api: Api<DynamicObject>) -> Result<Vec<String>, Error> {
        self.list(what, api, ListParams::default(), |object| object.name_any()).await
    }

    /// One object by name, with near names if there is none.
    pub async fn get(
        &self,
        kind: &'static str,
        api: Api<DynamicObject>,
        name: &str,
    ) -> Result<DynamicObject, Error> {
        match self.send(&format!("get {name}"), api.get_opt(name)).await? {
            Some(object) => Ok(object),
            None => Err(Error::no_such(kind, name, self.names(&format!("{kind}s"), api).await?)),
        }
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

    /// It may have gone already.
    pub async fn delete(&self, api: &Api<DynamicObject>, name: &str) -> Result<(), Error> {
        match self
            .send(&format!("delete {name}"), api.delete(name, &DeleteParams::background()))
            .await
        {
            Err(error) if !error.has_code(404) => Err(error),
            _ => Ok(()),
        }
    }

    pub async fn patch(
        &self,
        api: &Api<DynamicObject>,
        name: &str,
        merge: Value,
    ) -> Result<DynamicObject, Error> {
        let params =
            PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..Default::default() };
        self.send(&format!("change {name}"), api.patch(name, &params, &Patch::Merge(merge))).await
    }
}

/// Names go into URLs and selectors, so nothing else may pass for one.
pub fn object_name(name: &str) -> Result<String, String> {
    validate::object_name(name).map(|()| name.to_owned())
}

/// `NAME`, or as kubectl writes it, such as `hc/NAME`.
pub fn config_name(text: &str) -> Result<String, String> {
    let kinds = ["hc/", "hostconfig/", "hostconfigs/", "hostconfig.hostconfig.dev/"];
    object_name(kinds.iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text))
}

pub fn node_name(text: &str) -> Result<String, String> {
    object_name(text.strip_prefix("node/").unwrap_or(text))
}
