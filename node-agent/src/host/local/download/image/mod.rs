//! Takes a file or a tree from an image. The node's runtime pulls and unpacks the image, and the agent reads the
//! unpacked layers where they are. Nothing is run, mounted or leased, so a kill leaves nothing to clean up.

mod content;
mod layers;
#[cfg(test)]
mod tests;

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use hostconfig_crds::reason::Reason;

use self::{
    content::{Error, Save},
    layers::Layers,
};
use crate::{
    host::{
        archives::Listing,
        critical::CRI_SOCKETS,
        files::Runtime,
        local::cri::images::{self, Mount, Snapshot},
    },
    model::Problem,
};

const CANCEL_CHECK: Duration = Duration::from_millis(200);
const USE_A_URL: &str = "Take the content from a `url` on this node.";

pub struct Image {
    name: String,
    socket: String,
    snapshot: Snapshot,
    mounts: Vec<Mount>,
    layers: Layers,
}

impl Image {
    /// Pulls the image, unless the runtime has it already.
    pub fn pull(
        name: &str,
        runtime: &Runtime,
        timeout: Duration,
        cancelled: &AtomicBool,
    ) -> Result<Self, Problem> {
        let failed = |cause: &str| {
            Problem::new(Reason::DownloadFailed, format!("can't pull {name}: {cause}")).advise(
                "Check `image`, and the mirrors, CAs and credentials of the node's runtime.",
            )
        };
        let cancellation = async {
            while !cancelled.load(Ordering::Relaxed) {
                tokio::time::sleep(CANCEL_CHECK).await;
            }
        };
        block_on(async {
            let socket = find_containerd(runtime).await?;
            if let Ok(Some(id)) = images::find(socket, name).await
                && let Ok(image) = Self::locate(name, socket, id).await
            {
                return Ok(image);
            }
            let id = tokio::select! {
                id = images::pull(socket, name, timeout) => id.map_err(|cause| failed(&cause))?,
                () = cancellation => return Err(failed("it is not needed any more")),
            };
            Self::locate(name, socket, id).await
        })
    }

    /// Finds the directories that hold the image's layers.
    async fn locate(name: &str, socket: &str, id: String) -> Result<Self, Problem> {
        let not_found = |cause: &str| {
            let cause = format!("can't find the layers of {name} in containerd: {cause}");
            Problem::new(Reason::DownloadFailed, cause)
                .advise("See containerd's journal on the node.")
        };
        let mut problem = not_found("it has not unpacked them");
        for snapshot in images::snapshots(socket, id).await.map_err(|it| not_found(&it))? {
            match images::mounts(socket, &snapshot).await.map(|it| (Layers::of(&it), it)) {
                Ok((Some(layers), mounts)) => {
                    let (name, socket) = (name.to_owned(), socket.to_owned());
                    return Ok(Self { name, socket, snapshot, mounts, layers });
                }
                Ok((None, _)) => {
                    let cause = format!(
                        "the agent can't read images from containerd's snapshotter {}",
                        snapshot.snapshotter
                    );
                    problem = Problem::new(Reason::Unsupported, cause).advise(USE_A_URL);
                }
                Err(cause) => problem = not_found(&cause),
            }
        }
        Err(problem)
    }

    /// Passes the content of the file at `path` to `save`, and returns the SHA-256 that `save` gives.
    pub fn file(&self, path: &str, save: Save<'_>) -> Result<String, Problem> {
        self.confirm(path, content::file(&self.layers, path, save))
    }

    /// Lists the directory at `path`, and passes the content of each file in it to `save`.
    pub fn tree(&self, path: &str, save: Save<'_>) -> Result<Listing, Problem> {
        self.confirm(path, content::tree(&self.layers, path, save))
    }

    /// Accepts what was read only if the image is still there, since kubelet may remove an unused image at
    /// any time. containerd forgets a layer before it deletes the files, and never uses a directory twice.
    fn confirm<T>(&self, path: &str, read: Result<T, Error>) -> Result<T, Problem> {
        let name = &self.name;
        let mounts = block_on(async { Ok(images::mounts(&self.socket, &self.snapshot).await) })?;
        if mounts.as_ref() != Ok(&self.mounts) {
            let cause = mounts.err().unwrap_or_else(|| "it was unpacked again".to_owned());
            let cause = format!("{name} went away while it was being read: {cause}");
            return Err(Problem::new(Reason::DownloadFailed, cause).advise("It is pulled again."));
        }
        read.map_err(|error| error.explain(name, path))
    }
}

/// Returns the socket of the runtime that kubelet uses. If that is not known, the usual sockets are tried.
async fn find_containerd(runtime: &Runtime) -> Result<&str, Problem> {
    let mut sockets = Vec::from_iter(runtime.sockets.iter().map(String::as_str));
    if sockets.is_empty() {
        sockets.extend(CRI_SOCKETS.into_iter().filter(|it| Path::new(it).exists()));
    }
    let cause = "no container runtime is running on this host, so no image can be pulled";
    let mut problem = Problem::new(Reason::Unsupported, cause)
        .advise("Start containerd, or take the content from a `url`.");
    for socket in sockets {
        problem = match images::runtime_name(socket).await {
            Ok(name) if name == "containerd" => return Ok(socket),
            Ok(name) => {
                let cause = format!(
                    "the agent reads images only from containerd, and the runtime is {name}"
                );
                return Err(Problem::new(Reason::Unsupported, cause).advise(USE_A_URL));
            }
            Err(cause) => {
                let cause = format!("the container runtime at {socket} does not answer: {cause}");
                Problem::new(Reason::DownloadFailed, cause).advise("See its journal on the node.")
            }
        };
    }
    Err(problem)
}

/// A download has a thread of its own, which is outside the engine's event loop.
fn block_on<T>(work: impl Future<Output = Result<T, Problem>>) -> Result<T, Problem> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Problem::io("ask the container runtime", error))?.block_on(work)
}
