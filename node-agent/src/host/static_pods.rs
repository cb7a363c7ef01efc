//! Compares kubelet's static pod manifests with what the container runtime is running. This needs
//! no API server, which may be one of those pods.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    time::Duration,
};

use hostconfig_crds::reason::Reason;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use sha2::{Digest, Sha256};

use super::interface::{Host, RunningPod};
use crate::model::{Component, Instance, Observation, PodVersion, Problem, Reading, State};

const DEFAULT_GRACE_SECONDS: i64 = 30;
/// A container that crashes at once writes little, so only the start of its log is read.
const LOG_BYTES: u64 = 256 << 10;
const LOG_LINES: usize = 12;

struct Manifest {
    namespace: String,
    /// The pod's name, to which kubelet has added the node's.
    name: String,
    spec: PodSpec,
    digest: String,
}

/// `path` is kubelet's `staticPodPath`, which is a directory or one file.
pub async fn read(host: &dyn Host, path: &Path, socket: &str, node_name: &str) -> Reading {
    let is_hidden =
        |it: &Path| it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    let files = host.list(path).filter(|it| !is_hidden(it)).chain([path.to_owned()]);
    let manifests = files.filter(|it| host.is_file(it)).map(|file| {
        let text = host.lossy_text(&file).map_err(|error| error.to_string());
        (file, text.and_then(|text| parse(&text, node_name)))
    });
    let manifests = Vec::from_iter(manifests);
    let mut files_by_pod = HashMap::<_, Vec<&PathBuf>>::new();
    for (file, manifest) in
        manifests.iter().filter_map(|(file, it)| Some((file, it.as_ref().ok()?)))
    {
        files_by_pod.entry((&manifest.namespace, &manifest.name)).or_default().push(file);
    }
    let mut reading = Reading::new();
    for (file, manifest) in &manifests {
        let seen = match manifest {
            Ok(manifest) => {
                let mut rivals = files_by_pod[&(&manifest.namespace, &manifest.name)].iter();
                observe(host, socket, manifest, rivals.find(|it| **it != file).copied()).await
            }
            Err(error) => {
                Observation::of(Err(problem(format!("it is no pod's manifest: {error}"))))
            }
        };
        reading.insert(Component::StaticPod(file.clone()), seen);
    }
    reading
}

fn parse(text: &str, node_name: &str) -> Result<Manifest, String> {
    // Kubelet reads only the first document of a file.
    let document = serde_yaml::Deserializer::from_str(text).next().ok_or("the file is empty")?;
    let mut value: serde_yaml::Value =
        serde::Deserialize::deserialize(document).map_err(|error| error.to_string())?;
    value.apply_merge().map_err(|error| error.to_string())?;
    let mut json = serde_json::to_value(value).map_err(|error| error.to_string())?;
    json.sort_all_objects();
    let digest = hex::encode(Sha256::digest(json.to_string()));
    // Only these fields are read, since kubelet is the judge of all the others.
    let names = |list: &str| {
        let all = json["spec"][list].as_array().into_iter().flatten();
        Vec::from_iter(all.map(|it| serde_json::json!({"name": it["name"]})))
    };
    let pod: Pod = serde_json::from_value(serde_json::json!({
        "metadata": {"name": json["metadata"]["name"], "namespace": json["metadata"]["namespace"]},
        "spec": {
            "containers": names("containers"),
            "restartPolicy": json["spec"]["restartPolicy"],
            "terminationGracePeriodSeconds": json["spec"]["terminationGracePeriodSeconds"],
        },
    }))
    .map_err(|error| error.to_string())?;
    let name = pod.metadata.name.ok_or("it has no metadata.name")?;
    Ok(Manifest {
        namespace: pod.metadata.namespace.unwrap_or_else(|| "default".to_owned()),
        name: format!("{name}-{}", node_name.to_lowercase()),
        spec: pod.spec.unwrap_or_default(),
        digest,
    })
}

fn problem(cause: String) -> Problem {
    Problem::new(Reason::StaticPodFailed, cause)
}

async fn observe(
    host: &dyn Host,
    socket: &str,
    manifest: &Manifest,
    rival: Option<&PathBuf>,
) -> Observation {
    let Manifest { namespace, name, .. } = manifest;
    let fault = |cause: String, advice: &str| Observation::of(Err(problem(cause).advise(advice)));
    if let Some(rival) = rival {
        let cause = format!("{} defines the pod {namespace}/{name} too", rival.display());
        return fault(cause, "Kubelet runs only one of the two, so keep backups elsewhere.");
    }
    match host.running_pod(socket, namespace, name).await {
        Ok(Some(pod)) => {
            let log = |container: &str, attempt: u32| {
                let pod = format!("{namespace}_{name}_{}", pod.uid);
                let path = format!("/var/log/pods/{pod}/{container}/{attempt}.log");
                host.read(path.as_ref(), LOG_BYTES).map(|it| last_lines(&it)).unwrap_or_default()
            };
            compare(manifest, &pod, host.now().wall, log)
        }
        Ok(None) => fault(
            format!("kubelet doesn't run the static pod {namespace}/{name}"),
            "Kubelet's journal says why it refuses the manifest.",
        ),
        Err(error) => {
            fault(format!("the runtime can't list the pod {namespace}/{name}: {error}"), "")
        }
    }
}

fn compare(
    manifest: &Manifest,
    pod: &RunningPod,
    now: Timestamp,
    log: impl Fn(&str, u32) -> String,
) -> Observation {
    let Manifest { namespace, name, spec, digest } = manifest;
    let latest =
        |name: &str| pod.containers.iter().filter(|it| it.name == name).max_by_key(|it| it.attempt);
    let main = Vec::from_iter(spec.containers.iter().map(|it| latest(&it.name)));
    let is_complete = main.iter().all(Option::is_some);
    // An init container is meant to exit, but kubelet runs it again only after a failure.
    let failing_init = pod.containers.iter().filter(|it| !is_complete && it.attempt > 0);
    let has_exited = main.iter().flatten().copied().chain(failing_init).find(|it| it.has_exited);
    let newest = main.iter().flatten().max_by_key(|it| it.created);
    let state = match (has_exited, newest) {
        // The containers of such a pod are meant to exit.
        _ if spec.restart_policy.as_ref().is_some_and(|it| it != "Always") => {
            State::UpFor(Duration::MAX)
        }
        (Some(container), _) => {
            let cause = format!(
                "the container {} of the static pod {namespace}/{name} has exited",
                container.name
            );
            State::Failed(problem(cause).with_output(&log(&container.name, container.attempt)))
        }
        (None, Some(newest)) if is_complete => {
            State::UpFor(now.duration_since(newest.created).try_into().unwrap_or_default())
        }
        _ => State::Starting,
    };
    let grace = spec.termination_grace_period_seconds.unwrap_or(DEFAULT_GRACE_SECONDS);
    let grace_period = Duration::from_secs(grace.unsigned_abs());
    let version = PodVersion { manifest: digest.clone(), uid: pod.uid.clone(), grace_period };
    let id = main.iter().flatten().map(|it| &*it.id).collect();
    let follows_crash = newest.is_some_and(|it| it.attempt > 0);
    Observation { state, instance: Instance { id, pod: Some(version) }, follows_crash }
}

/// Each line of a container's log starts with a time, a stream and a flag.
fn last_lines(log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let lines = Vec::from_iter(log.lines().filter_map(|line| line.splitn(4, ' ').nth(3)));
    lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::interface::Container;

    const POD: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: web}\nspec:\n  containers: [{name: a}, {name: b}]\n";

    #[test]
    fn only_the_meaning_of_a_manifest_counts() {
        let digest = |text: &str| parse(text, "Node-1").map(|it| it.digest);
        let json = r#"{"kind": "Pod", "apiVersion": "v1", "spec": {"containers": [{"name": "a"}, {"name": "b"}]}, "metadata": {"name": "web"}}"#;
        assert_eq!(digest(&format!("# note\r\n---\n{POD}---\n")), digest(json));
        assert_ne!(digest(&format!("{POD}  hostNetwork: true\n")), digest(POD));
        let manifest = parse(POD, "Node-1").unwrap();
        assert_eq!((&*manifest.namespace, &*manifest.name), ("default", "web-node-1"));
        for bad in ["", "just words", "spec: [", "[1]", "metadata: {name: [a]}"] {
            assert!(digest(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_pod_is_up_only_while_each_of_its_containers_runs() {
        let now = Timestamp::from_second(100).unwrap();
        // Each container is a name, its attempt, whether it has exited, and its age.
        let state = |policy: &str, containers: &[(&str, u32, bool, u64)]| {
            let containers = containers.iter().map(|&(name, attempt, has_exited, age)| Container {
                id: format!("{name}{attempt}"),
                name: name.to_owned(),
                attempt,
                has_exited,
                created: now - Duration::from_secs(age),
            });
            let pod = RunningPod { uid: "u".into(), containers: containers.collect() };
            let manifest = parse(&format!("{POD}  restartPolicy: {policy}"), "n").unwrap();
            match compare(&manifest, &pod, now, |name, attempt| format!("{name}/{attempt}")).state {
                State::UpFor(age) => format!("up {}", age.as_secs().min(99)),
                State::Failed(problem) => format!("failed {}", problem.output.unwrap()),
                other => format!("{other:?}"),
            }
        };
        let a = ("a", 0, false, 50);
        assert_eq!(state("Always", &[]), "Starting");
        assert_eq!(state("Always", &[("init", 0, true, 60), a]), "Starting");
        assert_eq!(state("Always", &[("init", 2, true, 1)]), "failed init/2");
        assert_eq!(state("Always", &[("init", 2, true, 60), a, ("b", 0, false, 7)]), "up 7");
        assert_eq!(state("Always", &[a, ("b", 0, true, 9), ("b", 1, false, 3)]), "up 3");
        assert_eq!(state("Always", &[a, ("b", 1, true, 3), ("b", 0, true, 9)]), "failed b/1");
        assert_eq!(state("OnFailure", &[a, ("b", 0, true, 9)]), "up 99");
    }
}
