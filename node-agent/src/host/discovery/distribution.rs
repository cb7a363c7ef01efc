//! k3s, RKE2, k0s and MicroK8s start kubelet themselves. Each has files of its own, and writes some of
//! kubelet's and containerd's files afresh at every start.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    files::{document, expand, with_suffix},
    flags::Flags,
    process::Process,
    unit::Running,
};
use crate::{
    host::Host,
    model::{Daemon, PathPattern},
};

const K3S_RUNTIME_SOCKET: &str = "/run/k3s/containerd/containerd.sock";
const K3S_DOCKER_SOCKET: &str = "/run/k3s/cri-dockerd/cri-dockerd.sock";

/// The distributions that start kubelet with systemd, each with a path that only its nodes have.
const MARKS: [(&str, &str); 4] = [
    ("kubeadm", "/var/lib/kubelet/kubeadm-flags.env"),
    ("eks", "/etc/eks"),
    ("gke", "/home/kubernetes/bin/kubelet"),
    ("aks", "/opt/azure/containers"),
];

/// Returns the value of the fact `kubernetes.distribution`.
pub fn name(host: &dyn Host, running: &Running) -> &'static str {
    let marked = || MARKS.into_iter().find(|(_, path)| host.stat(path.as_ref()).is_some());
    supervisor(host, running).or_else(|| Some(marked()?.0)).unwrap_or("other")
}

/// Names the distribution, if it starts kubelet itself.
fn supervisor(host: &dyn Host, running: &Running) -> Option<&'static str> {
    let main = running.details.main_pid.and_then(|id| Process::read(host, id));
    match (running.process.name.as_str(), main.as_ref().unwrap_or(&running.process).name.as_str()) {
        ("kubelite", _) => Some("microk8s"),
        (name, _) if name.starts_with("k3s") => Some("k3s"),
        (_, "rke2") => Some("rke2"),
        (_, "k0s") => Some("k0s"),
        _ => None,
    }
}

/// The default stands for a kubelet that systemd starts directly.
#[derive(Default)]
pub struct Distribution {
    start_files: Vec<PathBuf>,
    /// The files and directories that each start overwrites. A restart would only undo a change to them.
    generated: Vec<PathBuf>,
    /// The flags of a kubelet that is built into the distribution's program.
    built_in: Option<Vec<String>>,
}

impl Distribution {
    pub fn of(host: &dyn Host, running: &Running) -> Self {
        let main = running.details.main_pid.and_then(|id| Process::read(host, id));
        let main = main.as_ref().unwrap_or(&running.process);
        // These programs hide their arguments, which may hold a token.
        let words = [running.command(), &main.flags.words].concat();
        let flags = Flags { words, ..main.flags.clone() };
        match supervisor(host, running) {
            Some("microk8s") => Self::microk8s(host, &running.process),
            Some("k3s") => Self::rancher(host, "k3s", main, flags),
            Some("rke2") => Self { built_in: None, ..Self::rancher(host, "rke2", main, flags) },
            Some("k0s") => Self::k0s(&flags),
            _ => Self::default(),
        }
    }

    pub fn kubelet_flags(&self, running: &Running) -> Flags {
        let own = &running.process.flags;
        Flags { words: self.built_in.as_ref().unwrap_or(&own.words).clone(), ..own.clone() }
    }

    /// Replaces the generated files of a daemon in the distribution's unit with the files that they are made from.
    pub fn adjust(&self, daemon: &mut Daemon) {
        let is_kept = |path: &Path| !self.generated.iter().any(|it| path.starts_with(it));
        daemon.start_files.retain(|it| is_kept(&it.0));
        daemon.programs.retain(|it| is_kept(it));
        daemon.start_files.extend(self.start_files.iter().cloned().map(PathPattern));
    }

    fn rancher(host: &dyn Host, product: &str, main: &Process, command: Flags) -> Self {
        let variable = format!("{}_CONFIG_FILE", product.to_uppercase());
        let config = command.path(&["config", "c"]);
        let config = config.or_else(|| main.variable(host, &variable).map(PathBuf::from));
        let config = config.unwrap_or(format!("/etc/rancher/{product}/config.yaml").into());
        let drop_ins = with_suffix(&config, ".d/*.y*ml");
        let files =
            [config.clone()].into_iter().chain(expand(host, &PathPattern(drop_ins.clone())));
        let configured = files.filter_map(|it| document(host, &it)).flat_map(|it| as_flags(&it));
        let flags = Flags { words: configured.chain(command.words).collect(), ..command };

        let data = flags.path(&["data-dir", "d"]);
        let data = data.unwrap_or(format!("/var/lib/rancher/{product}").into());
        let registries = flags.path(&["private-registry"]);
        let registries =
            registries.unwrap_or(format!("/etc/rancher/{product}/registries.yaml").into());
        let mut start_files = vec![config, drop_ins, registries];
        let own = ["containerd/*.tmpl", "containerd/*.toml.d/*.toml", "kubelet.conf.d/*.conf"];
        start_files.extend(own.map(|it| data.join("agent/etc").join(it)));

        let has_docker = flags.get(&["docker"]) == Some("true");
        let socket = if has_docker { K3S_DOCKER_SOCKET } else { K3S_RUNTIME_SOCKET };
        let socket = flags.get(&["container-runtime-endpoint"]).unwrap_or(socket);
        let mut built_in = vec![
            "--fail-swap-on=false".to_owned(),
            format!("--container-runtime-endpoint={socket}"),
            format!("--pod-manifest-path={}", data.join("agent/pod-manifests").display()),
            format!("--config-dir={}", data.join("agent/etc/kubelet.conf.d").display()),
        ];
        let extra = flags.all(&["kubelet-arg"]).into_iter();
        built_in.extend(extra.map(|it| format!("--{}", it.trim_start_matches('-'))));
        // RKE2 copies these files of the user's into kubelet's drop-in directory.
        let passed = Flags { words: built_in.clone(), directory: flags.directory.clone() };
        start_files.extend(passed.path(&["config"]));
        start_files.extend(passed.path(&["config-dir"]).map(|it| it.join("**/*.conf")));
        Self { start_files, generated: vec![data], built_in: Some(built_in) }
    }

    /// k0s watches `/etc/k0s/containerd.d` itself.
    fn k0s(flags: &Flags) -> Self {
        let config = flags.path(&["config", "c"]).unwrap_or("/etc/k0s/k0s.yaml".into());
        let data = flags.path(&["data-dir"]).unwrap_or("/var/lib/k0s".into());
        let generated = vec![data, "/run/k0s".into(), "/etc/k0s/containerd.d".into()];
        Self { start_files: vec![config], generated, built_in: None }
    }

    fn microk8s(host: &dyn Host, kubelite: &Process) -> Self {
        let programs = ["kubelet", "proxy", "apiserver", "scheduler", "controller-manager"];
        let file = |program: &str| kubelite.flags.path(&[&format!("{program}-args-file")]);
        let mut text = file("kubelet").and_then(|it| host.lossy_text(&it).ok()).unwrap_or_default();
        for name in ["SNAP_DATA", "SNAP_COMMON", "SNAP"] {
            let value = kubelite.variable(host, name).unwrap_or_default();
            text = text.replace(&format!("${{{name}}}"), &value);
        }
        let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
        let words = lines.flat_map(str::split_whitespace).map(|it| it.replace('"', ""));
        let start_files = programs.into_iter().filter_map(file).collect();
        Self { start_files, generated: Vec::new(), built_in: Some(words.collect()) }
    }
}

/// Each key of a k3s or RKE2 config file is a flag. A key that ends in `+` adds to the earlier values.
fn as_flags(config: &Value) -> Vec<String> {
    let mut words = Vec::new();
    for (key, value) in config.as_object().into_iter().flatten() {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            words.push(format!("--{}={value}", key.trim_end_matches('+')));
        }
    }
    words
}
