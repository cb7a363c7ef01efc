//! Whether the operator's service accounts may do what they must.

use futures::future::try_join_all;
use k8s_openapi::api::{authorization::v1::SubjectAccessReview, core::v1::Pod};
use kube::{Api, api::PostParams};
use serde_json::{from_value, json};

use super::finding::{Finding, Level};
use crate::{
    cluster::{Cluster, Error},
    page::some_of,
};

#[derive(Clone, Copy)]
enum Scope {
    Cluster,
    Ours,
    In(&'static str),
}

/// A required permission: the verbs, the target as `RESOURCE[/SUBRESOURCE][.GROUP][ NAME]`, and the namespace.
type Need = (&'static str, &'static str, Scope);

const CONTROLLER: [Need; 14] = [
    ("get list watch patch delete", "hostconfigs.hostconfig.dev", Scope::Cluster),
    ("patch", "hostconfigs/status.hostconfig.dev", Scope::Cluster),
    ("get list watch create patch delete", "hoststates.hostconfig.dev", Scope::Cluster),
    ("get list watch patch", "nodes", Scope::Cluster),
    ("list", "pods", Scope::Cluster),
    ("create", "pods/eviction", Scope::Cluster),
    ("create", "events", Scope::Cluster),
    ("watch", "pods", Scope::Ours),
    ("list watch", "configmaps", Scope::Ours),
    ("list watch create", "secrets", Scope::Ours),
    ("get", "secrets hostconfig-controller-key", Scope::Ours),
    ("get list watch create delete", "controllerrevisions.apps", Scope::Ours),
    ("create", "leases.coordination.k8s.io", Scope::Ours),
    ("get update", "leases.coordination.k8s.io hostconfig-controller", Scope::Ours),
];
const AGENT: [Need; 4] = [
    ("get list watch", "hoststates.hostconfig.dev", Scope::Cluster),
    ("patch", "hoststates/status.hostconfig.dev", Scope::Cluster),
    ("get", "controllerrevisions.apps", Scope::Ours),
    ("get", "leases.coordination.k8s.io", Scope::In("kube-node-lease")),
];

pub async fn check(cluster: &Cluster, controller: &Pod, agent: &Pod) -> Result<Finding, Error> {
    let mut questions = Vec::new();
    for (pod, needs) in [(controller, &CONTROLLER[..]), (agent, &AGENT[..])] {
        let account = pod.spec.as_ref().and_then(|it| it.service_account_name.as_deref());
        for need @ (verbs, ..) in needs {
            let ask = |verb| refusal(cluster, account.unwrap_or("default"), verb, need);
            questions.extend(verbs.split(' ').map(ask));
        }
    }
    let refusals = match try_join_all(questions).await {
        Err(error) if error.has_code(403) => {
            return Ok(Level::Unknown.of("RBAC", error.to_string()));
        }
        answers => Vec::from_iter(answers?.into_iter().flatten()),
    };
    if refusals.is_empty() {
        return Ok(
            Level::Ok.of("RBAC", "the controller and the agents have the rights that they need")
        );
    }
    let message = format!("{}; apply the chart's roles and bindings again", some_of(&refusals));
    Ok(Level::Problem.of("RBAC", message))
}

async fn refusal(
    cluster: &Cluster,
    account: &str,
    verb: &str,
    &(_, what, scope): &Need,
) -> Result<Option<String>, Error> {
    let (kind, name) = what.split_once(' ').unwrap_or((what, ""));
    let (path, group) = kind.split_once('.').unwrap_or((kind, ""));
    let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
    let ours = cluster.namespace.as_str();
    let namespace = match scope {
        Scope::Cluster => None,
        Scope::Ours => Some(ours),
        Scope::In(other) => Some(other),
    };
    let review = json!({"metadata": {}, "spec": {
        "user": format!("system:serviceaccount:{ours}:{account}"),
        "groups": ["system:authenticated", "system:serviceaccounts", format!("system:serviceaccounts:{ours}")],
        "resourceAttributes": {
            "verb": verb, "group": group, "resource": resource, "subresource": subresource,
            "name": name, "namespace": namespace,
        },
    }});
    let review: SubjectAccessReview = from_value(review).expect("the review is well formed");
    let api = Api::all(cluster.client.clone());
    let answer = cluster.send("review access", api.create(&PostParams::default(), &review)).await?;
    let is_allowed = answer.status.is_some_and(|status| status.allowed);
    Ok((!is_allowed).then(|| format!("{account} may not {verb} {what}")))
}
