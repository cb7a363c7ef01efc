//! Checks the operator itself: its versions, and whether its pods are admitted.

use std::{collections::BTreeSet, fmt::Debug};

use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment},
        core::v1::{Pod, PodTemplateSpec},
    },
};
use kube::{
    Api,
    api::{ListParams, PostParams},
};
use serde::de::DeserializeOwned;

use super::{
    access,
    finding::{Finding, Level},
};
use crate::{
    cluster::{Cluster, Error, Kind},
    page::some_of,
    pods::{COMPONENT, OURS},
    snapshot::Snapshot,
};

/// The oldest minor version of Kubernetes 1 that works. The operator uses only stable APIs, so there is no newest.
const OLDEST_MINOR: u32 = 30;
const OWN_VERSION: &str = env!("CARGO_PKG_VERSION");

pub async fn check(cluster: &Cluster, snapshot: &Snapshot) -> Result<Vec<Finding>, Error> {
    let server = cluster.send("read the version", cluster.client.apiserver_version()).await?;
    let version = kubernetes(&server.git_version);
    let pods = tokio::try_join!(
        template(cluster, "controller", |it: Deployment| Some(it.spec?.template)),
        template(cluster, "agent", |it: DaemonSet| Some(it.spec?.template)),
    );
    let (controller, agent) = match pods {
        Ok((Some(controller), Some(agent))) => (controller, agent),
        Ok(_) => {
            let message = format!(
                "{} lacks the controller's Deployment or the agents' DaemonSet; install the chart, or give --namespace",
                cluster.namespace
            );
            return Ok(vec![version, Level::Problem.of("Operator", message)]);
        }
        Err(error) if error.has_code(403) => {
            return Ok(vec![version, Level::Unknown.of("Operator", error.to_string())]);
        }
        Err(error) => return Err(error),
    };
    let operator = match snapshot.pods.warning() {
        Some(warning) if snapshot.pods.forbidden => Level::Unknown.of("Operator", warning),
        Some(_) if snapshot.pods.controllers.is_empty() => {
            Level::Problem.of("Operator", "the controller has no pod, so nothing rolls out")
        }
        Some(warning) => Level::Problem.of("Operator", warning),
        None => Level::Ok.of("Operator", "a controller is Ready"),
    };
    let mut findings = vec![version, operator, version_skew(&controller, snapshot)];
    findings.extend(admission(cluster, [&agent, &controller]).await?);
    findings.push(access::check(cluster, &controller, &agent).await?);
    Ok(findings)
}

/// Builds a pod from the template of the component's Deployment or DaemonSet.
async fn template<K: Kind<Scope = NamespaceResourceScope> + Clone + DeserializeOwned + Debug>(
    cluster: &Cluster,
    component: &str,
    of: fn(K) -> Option<PodTemplateSpec>,
) -> Result<Option<Pod>, Error> {
    let api = Api::<K>::namespaced(cluster.client.clone(), &cluster.namespace);
    let ours = ListParams::default().labels(&format!("{OURS},{COMPONENT}={component}"));
    let found = cluster.list(&K::plural(&()), api, ours, of).await?.into_iter().flatten().next();
    Ok(found.map(|PodTemplateSpec { metadata, spec }| {
        let mut metadata = metadata.unwrap_or_default();
        metadata.generate_name = Some(format!("hostconfig-{component}-"));
        Pod { metadata, spec, status: None }
    }))
}

fn kubernetes(version: &str) -> Finding {
    let (level, words) = match version.split('.').nth(1).and_then(|it| it.parse().ok()) {
        Some(OLDEST_MINOR..) => (Level::Ok, String::new()),
        Some(_) => (Level::Problem, format!(" is too old; upgrade to 1.{OLDEST_MINOR} or later")),
        None => (Level::Note, format!(" is no known version; 1.{OLDEST_MINOR} or later is needed")),
    };
    level.of("Kubernetes", format!("{version}{words}"))
}

fn version_skew(controller: &Pod, snapshot: &Snapshot) -> Finding {
    let labels = controller.metadata.labels.as_ref();
    let chart =
        labels.and_then(|it| it.get("app.kubernetes.io/version")).map_or("unknown", |it| it);
    let agents = snapshot.nodes.values().filter_map(|node| node.status.agent.as_ref());
    let agents = Vec::from_iter(BTreeSet::from_iter(agents.map(|agent| agent.version.as_str())));
    if agents.iter().chain([&chart]).all(|version| *version == OWN_VERSION) {
        return Level::Ok
            .of("Versions", format!("the plugin, the chart and the agents are {OWN_VERSION}"));
    }
    let message = format!(
        "the plugin is {OWN_VERSION}, the chart {chart} and the agents {}; let the upgrade finish, and use the same release of all three",
        some_of(&agents)
    );
    Level::Problem.of("Versions", message)
}

/// Creates each pod as a dry run, which passes the same admission checks and defaults as a real pod.
async fn admission(cluster: &Cluster, pods: [&Pod; 2]) -> Result<Vec<Finding>, Error> {
    let (namespace, mut refusals) = (&cluster.namespace, Vec::new());
    let api = Api::<Pod>::namespaced(cluster.client.clone(), namespace);
    for pod in pods {
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        match cluster.send("try a pod", api.create(&dry_run, pod)).await {
            Err(Error::Refused { status, .. }) => refusals.push(status.message),
            Err(error) => return Err(error),
            Ok(_) => {}
        }
    }
    let Some(refusal) = refusals.first() else {
        return Ok(vec![
            Level::Ok.of("PodSecurity", "privileged pods are admitted"),
            Level::Ok.of("Quota", "no quota blocks the operator's pods"),
        ]);
    };
    let (level, check, fix) = if refusal.contains("cannot create resource") {
        (Level::Unknown, "Admission", "ask someone who may create pods there".to_owned())
    } else if refusal.contains("PodSecurity") {
        let label = "pod-security.kubernetes.io/enforce=privileged";
        let fix = format!("run: kubectl label --overwrite namespace {namespace} {label}");
        (Level::Problem, "PodSecurity", fix)
    } else if refusal.contains("quota") {
        let fix = format!("set quota.enabled=true, and see: kubectl -n {namespace} describe quota");
        (Level::Problem, "Quota", fix)
    } else {
        (Level::Problem, "Admission", format!("exempt {namespace} from that policy"))
    };
    Ok(vec![level.of(check, format!("{refusal}; {fix}"))])
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::host_state::Agent;

    use super::*;
    use crate::node::Node;

    #[test]
    fn a_providers_suffix_does_not_hide_the_version() {
        let levels = ["v1.29.9", "v1.30.4-eks-a737599", "v1.34.1-gke.100", "v1.35.0+k3s1"];
        let expected = [Level::Problem, Level::Ok, Level::Ok, Level::Ok];
        assert_eq!(levels.map(|version| kubernetes(version).level), expected);
    }

    #[test]
    fn one_agent_of_another_release_is_skew() {
        let (mut controller, mut snapshot) = (Pod::default(), Snapshot::default());
        controller.metadata.labels =
            Some([("app.kubernetes.io/version".into(), OWN_VERSION.into())].into());
        for (version, level) in [(OWN_VERSION, Level::Ok), ("0.0.9", Level::Problem)] {
            let mut node = Node::default();
            node.status.agent = Some(Agent { version: version.into(), ..Agent::default() });
            snapshot.nodes.insert(version.into(), node);
            let finding = version_skew(&controller, &snapshot);
            assert!(finding.level == level && finding.message.contains(version), "{finding:?}");
        }
    }
}
