//! Asks a container runtime what kubelet asks it, through the CRI over gRPC. The tags are the CRI's field numbers.

mod grpc;
pub mod images;

use std::{collections::HashMap, time::Duration};

use jiff::Timestamp;
use prost::Message;

use crate::host::{Container, RunningPod, RuntimeCondition};

const TIMEOUT: Duration = Duration::from_secs(2);
/// A new pod may have to pull its sandbox image.
const POD_TIMEOUT: Duration = Duration::from_secs(30);
const NAMESPACE_OF_NODE: i32 = 2;
const SANDBOX_READY: i32 = 0;
const CONTAINER_CREATED: i32 = 0;
const CONTAINER_RUNNING: i32 = 1;

#[derive(Message)]
struct StatusResponse {
    #[prost(message, optional, tag = "1")]
    status: Option<RuntimeStatus>,
}

#[derive(Message)]
struct RuntimeStatus {
    #[prost(message, repeated, tag = "1")]
    conditions: Vec<RuntimeCondition>,
}

#[derive(Message)]
struct ListSandboxes {
    #[prost(message, required, tag = "1")]
    filter: SandboxFilter,
}

#[derive(Message)]
struct SandboxFilter {
    #[prost(map = "string, string", tag = "3")]
    labels: HashMap<String, String>,
}

#[derive(Message)]
struct Sandboxes {
    #[prost(message, repeated, tag = "1")]
    items: Vec<Sandbox>,
}

#[derive(Message)]
struct Sandbox {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(message, required, tag = "2")]
    metadata: SandboxMetadata,
    #[prost(int32, tag = "3")]
    state: i32,
    #[prost(int64, tag = "4")]
    created_at: i64,
}

#[derive(Message)]
struct SandboxMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    uid: String,
    #[prost(string, tag = "3")]
    namespace: String,
}

#[derive(Message)]
struct RunSandbox {
    #[prost(message, required, tag = "1")]
    config: SandboxConfig,
}

#[derive(Message)]
struct SandboxConfig {
    #[prost(message, required, tag = "1")]
    metadata: SandboxMetadata,
    #[prost(message, required, tag = "8")]
    linux: LinuxConfig,
}

#[derive(Message)]
struct LinuxConfig {
    #[prost(string, tag = "1")]
    cgroup_parent: String,
    #[prost(message, required, tag = "2")]
    security: SecurityContext,
}

#[derive(Message)]
struct SecurityContext {
    #[prost(message, required, tag = "1")]
    namespaces: Namespaces,
}

#[derive(Message)]
struct Namespaces {
    #[prost(int32, tag = "1")]
    network: i32,
}

/// The answer to a request to run a sandbox, and the request to remove one.
#[derive(Message)]
struct SandboxId {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
struct ListContainers {
    #[prost(message, required, tag = "1")]
    filter: ContainerFilter,
}

#[derive(Message)]
struct ContainerFilter {
    #[prost(string, tag = "3")]
    sandbox_id: String,
}

#[derive(Message)]
struct Containers {
    #[prost(message, repeated, tag = "1")]
    items: Vec<ListedContainer>,
}

#[derive(Message)]
struct ListedContainer {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(message, required, tag = "3")]
    metadata: ContainerMetadata,
    #[prost(int32, tag = "6")]
    state: i32,
    #[prost(int64, tag = "7")]
    created_at: i64,
}

#[derive(Message)]
struct ContainerMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    attempt: u32,
}

#[derive(Message)]
struct VersionResponse {
    #[prost(string, tag = "2")]
    runtime_name: String,
    #[prost(string, tag = "3")]
    runtime_version: String,
}

pub async fn version(socket: &str) -> Result<(String, String), String> {
    let response: VersionResponse = call(socket, "Version", ()).await?;
    Ok((response.runtime_name, response.runtime_version))
}

pub async fn status(socket: &str) -> Result<Vec<RuntimeCondition>, String> {
    let response: StatusResponse = call(socket, "Status", ()).await?;
    Ok(response.status.map(|it| it.conditions).unwrap_or_default())
}

pub async fn running_pod(
    socket: &str,
    namespace: &str,
    name: &str,
) -> Result<Option<RunningPod>, String> {
    let labels = [("namespace", namespace), ("name", name)]
        .map(|(key, value)| (format!("io.kubernetes.pod.{key}"), value.to_owned()));
    let filter = SandboxFilter { labels: labels.into() };
    let sandboxes: Sandboxes = call(socket, "ListPodSandbox", ListSandboxes { filter }).await?;
    let ready = sandboxes.items.into_iter().filter(|it| it.state == SANDBOX_READY);
    let Some(sandbox) = ready.max_by_key(|it| it.created_at) else { return Ok(None) };
    let filter = ContainerFilter { sandbox_id: sandbox.id };
    let containers: Containers = call(socket, "ListContainers", ListContainers { filter }).await?;
    let started = containers.items.into_iter().filter(|it| it.state != CONTAINER_CREATED);
    let containers = started.map(|it| Container {
        id: it.id,
        name: it.metadata.name,
        attempt: it.metadata.attempt,
        has_exited: it.state != CONTAINER_RUNNING,
        created: Timestamp::from_nanosecond(it.created_at.into()).unwrap_or_default(),
    });
    Ok(Some(RunningPod { uid: sandbox.metadata.uid, containers: containers.collect() }))
}

/// If this is cancelled half way, kubelet removes the sandbox, as it does every pod that it doesn't know.
pub async fn try_new_pod(socket: &str) -> Result<(), String> {
    let (name, uid) = ("hostconfig-probe".to_owned(), format!("{:032x}", fastrand::u128(..)));
    let metadata = SandboxMetadata { name, uid, namespace: "hostconfig".to_owned() };
    let security = SecurityContext { namespaces: Namespaces { network: NAMESPACE_OF_NODE } };
    // A slice suits both the systemd and the cgroupfs driver.
    let linux = LinuxConfig { cgroup_parent: "/system.slice".to_owned(), security };
    let request = RunSandbox { config: SandboxConfig { metadata, linux } };
    let SandboxId { id } = call(socket, "RunPodSandbox", request).await?;
    for method in ["StopPodSandbox", "RemovePodSandbox"] {
        // Kubelet may have removed the sandbox already.
        let _: Result<(), _> = call(socket, method, SandboxId { id: id.clone() }).await;
    }
    Ok(())
}

async fn call<T: Message + Default>(
    socket: &str,
    method: &str,
    request: impl Message,
) -> Result<T, String> {
    let limit = if method.starts_with("List") || ["Status", "Version"].contains(&method) {
        TIMEOUT
    } else {
        POD_TIMEOUT
    };
    grpc::call(socket, &format!("runtime.v1.RuntimeService/{method}"), request, limit).await
}
