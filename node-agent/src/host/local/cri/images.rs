//! Has an image pulled through the CRI, and asks containerd's own services where it has unpacked the layers.
//! The tags are the field numbers of those APIs.

use std::{collections::BTreeMap, time::Duration};

use prost::Message;
use tokio::sync::Mutex;

use super::grpc;

const TIMEOUT: Duration = Duration::from_secs(30);
/// An image's config has this label for each snapshotter that has unpacked it. The value names the top layer.
const SNAPSHOT_LABEL: &str = "containerd.io/gc.ref.snapshot.";
/// Every view has this name, so the next view replaces one that a killed agent has left.
const VIEW: &str = "hostconfig-view";

#[derive(Message)]
struct Version {
    #[prost(string, tag = "2")]
    runtime_name: String,
}

/// Any message of which only the first field matters, and is a name or a digest.
#[derive(Message)]
struct Name {
    #[prost(string, tag = "1")]
    name: String,
}

/// The request for an image's status or for its pull, and the answer about its status.
#[derive(Message)]
struct AboutImage {
    #[prost(message, optional, tag = "1")]
    image: Option<Name>,
}

#[derive(Message)]
struct InfoResponse {
    #[prost(message, required, tag = "1")]
    info: Info,
}

#[derive(Message)]
struct Info {
    #[prost(btree_map = "string, string", tag = "5")]
    labels: BTreeMap<String, String>,
}

/// The request to make a view of the snapshot `parent`. Without `parent`, it is the request to remove the view.
#[derive(Message)]
struct View {
    #[prost(string, tag = "1")]
    snapshotter: String,
    #[prost(string, tag = "2")]
    key: String,
    #[prost(string, tag = "3")]
    parent: String,
}

#[derive(Message)]
struct Mounts {
    #[prost(message, repeated, tag = "1")]
    mounts: Vec<Mount>,
}

#[derive(PartialEq, Message)]
pub struct Mount {
    #[prost(string, tag = "1")]
    pub kind: String,
    #[prost(string, tag = "2")]
    pub source: String,
    #[prost(string, repeated, tag = "4")]
    pub options: Vec<String>,
}

/// The top layer of an unpacked image.
pub struct Snapshot {
    pub snapshotter: String,
    name: String,
}

pub async fn runtime_name(socket: &str) -> Result<String, String> {
    let version: Version =
        grpc::call(socket, "runtime.v1.RuntimeService/Version", (), TIMEOUT).await?;
    Ok(version.runtime_name)
}

/// Returns the image's ID, if the runtime has the image.
pub async fn find(socket: &str, image: &str) -> Result<Option<String>, String> {
    let method = "runtime.v1.ImageService/ImageStatus";
    let status: AboutImage = grpc::call(socket, method, about(image), TIMEOUT).await?;
    Ok(status.image.map(|it| it.name))
}

/// Returns the image's ID. Dropping the future cancels the pull.
pub async fn pull(socket: &str, image: &str, limit: Duration) -> Result<String, String> {
    let method = "runtime.v1.ImageService/PullImage";
    grpc::call(socket, method, about(image), limit).await.map(|id: Name| id.name)
}

fn about(image: &str) -> AboutImage {
    AboutImage { image: Some(Name { name: image.to_owned() }) }
}

/// An image's ID is the digest of its config, which containerd keeps even if it discards the packed layers.
pub async fn snapshots(socket: &str, id: String) -> Result<Vec<Snapshot>, String> {
    let method = "containerd.services.content.v1.Content/Info";
    let answer: InfoResponse = grpc::call(socket, method, Name { name: id }, TIMEOUT).await?;
    let snapshots = answer.info.labels.into_iter().filter_map(|(label, name)| {
        Some(Snapshot { snapshotter: label.strip_prefix(SNAPSHOT_LABEL)?.to_owned(), name })
    });
    Ok(snapshots.collect())
}

/// Returns the mounts that would show the snapshot, and mounts nothing. containerd tells them only for a
/// view, so one is made and removed at once. The view has no lease, so if the agent is killed in between,
/// containerd's next garbage collection removes the view.
pub async fn mounts(socket: &str, snapshot: &Snapshot) -> Result<Vec<Mount>, String> {
    static ONE_VIEW: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_VIEW.lock().await;
    let view = |parent: &str| View {
        snapshotter: snapshot.snapshotter.clone(),
        key: VIEW.to_owned(),
        parent: parent.to_owned(),
    };
    let remove = async || {
        let method = "containerd.services.snapshots.v1.Snapshots/Remove";
        // There may be no view to remove.
        let _: Result<(), _> = grpc::call(socket, method, view(""), TIMEOUT).await;
    };
    remove().await;
    let method = "containerd.services.snapshots.v1.Snapshots/View";
    let answer = grpc::call(socket, method, view(&snapshot.name), TIMEOUT).await;
    remove().await;
    answer.map(|it: Mounts| it.mounts)
}
