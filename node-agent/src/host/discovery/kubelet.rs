//! Recognises kubelet's process, and reads its settings as kubelet does.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    files::{document, expand},
    flags::{Flags, absolute},
    process::{self, Process},
};
use crate::{host::Host, model::PathPattern};

const DEFAULT_PORT: u16 = 10250;
const DEFAULT_RUNTIME_SOCKET: &str = "/run/containerd/containerd.sock";
/// kubelet reloads its client CA, its serving certificate and resolv.conf while it runs, so their flags are not here.
const FILE_FLAGS: [&str; 5] = [
    "config",
    "kubeconfig",
    "bootstrap-kubeconfig",
    "cloud-config",
    "image-credential-provider-config",
];

pub struct Settings {
    pub static_pod_path: Option<PathBuf>,
    pub port: u16,
    pub runtime_socket: PathBuf,
    pub needed_files: Vec<PathBuf>,
    pub start_files: Vec<PathPattern>,
    /// Every config file could be parsed.
    pub is_whole: bool,
}

/// Whether the process is kubelet, or a program that has kubelet built in.
pub fn is_kubelet(host: &dyn Host, id: u32) -> bool {
    let has = |wanted: &[&str]| {
        let words = process::arguments(host, id);
        words.iter().any(|it| wanted.contains(&it.split('=').next().unwrap_or(it)))
    };
    match process::name(host, id).as_str() {
        "kubelet" => !has(&["--version", "--help", "-h"]),
        "kubelite" => true,
        "k3s" | "k3s-server" | "k3s-agent" => has(&["server", "agent"]),
        name => name.starts_with("kubelet") && has(&["--kubeconfig"]),
    }
}

/// Root's kubelet processes, by their IDs.
pub fn processes(host: &dyn Host) -> Vec<Process> {
    let mut ids = Vec::from_iter(process::ids(host).filter(|id| is_kubelet(host, *id)));
    ids.sort();
    ids.into_iter().filter_map(|id| Process::read(host, id)).collect()
}

/// kubelet's config file and its drop-ins, in the order in which kubelet reads them.
pub fn config_files(host: &dyn Host, flags: &Flags) -> Vec<PathBuf> {
    let drop_ins = drop_ins(flags).map(|it| expand(host, &it)).unwrap_or_default();
    flags.path(&["config"]).into_iter().chain(drop_ins).collect()
}

fn drop_ins(flags: &Flags) -> Option<PathPattern> {
    flags.path(&["config-dir"]).map(|it| PathPattern(it.join("**/*.conf")))
}

impl Settings {
    pub fn read(host: &dyn Host, flags: &Flags) -> Self {
        let main = flags.path(&["config"]);
        let files = config_files(host, flags).into_iter();
        let documents = Vec::from_iter(files.map(|file| document(host, &file)));
        // A flag overrules the files, and a later file overrules an earlier one.
        let key = |name: &str| documents.iter().flatten().rev().find_map(|it| it.get(name));
        let text = |name: &str| key(name).and_then(Value::as_str);

        let static_pod_path = match flags.get(&["pod-manifest-path"]) {
            Some(path) => absolute(&flags.directory, path),
            None => {
                let base = main.as_deref().and_then(Path::parent).unwrap_or(&flags.directory);
                text("staticPodPath").and_then(|path| absolute(base, path))
            }
        };
        let port = flags.get(&["port"]).and_then(|it| it.parse().ok());
        let port = port.or_else(|| key("port")?.as_u64()?.try_into().ok());
        let endpoint = flags.get(&["container-runtime-endpoint"]);
        let endpoint = endpoint.or(text("containerRuntimeEndpoint")).filter(|it| !it.is_empty());
        let socket = endpoint.map_or(DEFAULT_RUNTIME_SOCKET, |it| it.trim_start_matches("unix://"));

        let mut start_files = Vec::from_iter(FILE_FLAGS.iter().filter_map(|it| flags.path(&[it])));
        start_files
            .extend(flags.path(&["image-credential-provider-config"]).map(|it| it.join("*")));
        start_files.extend(flags.path(&["kubeconfig"]).iter().flat_map(|it| authorities(host, it)));
        Self {
            static_pod_path,
            port: port.filter(|it| *it != 0).unwrap_or(DEFAULT_PORT),
            runtime_socket: Path::new("/").join(socket),
            needed_files: main.into_iter().chain(flags.path(&["kubeconfig"])).collect(),
            start_files: start_files.into_iter().map(PathPattern).chain(drop_ins(flags)).collect(),
            is_whole: documents.iter().all(Option::is_some),
        }
    }
}

/// The files with the API server's CA that a kubeconfig names.
fn authorities(host: &dyn Host, kubeconfig: &Path) -> Vec<PathBuf> {
    let document = document(host, kubeconfig).unwrap_or_default();
    let clusters = document["clusters"].as_array().into_iter().flatten();
    let paths = clusters.filter_map(|it| it["cluster"]["certificate-authority"].as_str());
    paths.filter_map(|it| absolute(kubeconfig.parent()?, it)).collect()
}
