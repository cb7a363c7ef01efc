/// The systemd units of kubelet and the container runtimes, without `.service`.
pub const NODE_UNITS: [&str; 14] = [
    "kubelet",
    "k3s",
    "k3s-agent",
    "rke2-server",
    "rke2-agent",
    "k0sworker",
    "k0scontroller",
    "containerd",
    "crio",
    "cri-docker",
    "snap.microk8s.daemon-kubelite",
    "snap.microk8s.daemon-containerd",
    "snap.k8s.kubelet",
    "snap.k8s.containerd",
];
