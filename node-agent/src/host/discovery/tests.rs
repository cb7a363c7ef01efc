//! Discovery on fake hosts that are laid out as the real distributions are.

use std::{collections::BTreeSet, path::Path};

use futures::FutureExt;

use crate::{
    host::{
        critical::learn,
        fake::{Fake, FakeProcess, KUBELET_CONFIG},
    },
    model::{CriticalUnits, Daemon},
};

fn found(host: &Fake, known: CriticalUnits) -> CriticalUnits {
    learn(host, known, true).now_or_never().unwrap()
}

fn kubeadm() -> Fake {
    let host = Fake::new(0);
    host.machine().install_node();
    host
}

fn host_with(units: Vec<(&str, Vec<FakeProcess>)>, files: &[(&str, &str)]) -> Fake {
    let host = Fake::new(0);
    files.iter().for_each(|(path, content)| host.machine().write(*path, *content));
    units.into_iter().for_each(|(unit, processes)| host.machine().run_in(unit, processes));
    host
}

#[track_caller]
fn assert_reads(daemon: &Option<Daemon>, read: &[&str], unread: &[&str]) {
    let files = &daemon.as_ref().unwrap().start_files;
    for path in read.iter().chain(unread) {
        let is_read = files.iter().any(|it| it.matches(path.as_ref()));
        assert_eq!(is_read, read.contains(path), "{path} in {files:#?}");
    }
}

fn names(all: &[&str]) -> BTreeSet<String> {
    all.iter().map(|it| it.to_string()).collect()
}

#[test]
fn units_and_files_come_from_the_processes_whatever_their_names() {
    let kubelet = "/snap/k/1/kubelet --config /etc/k/main.json --config-dir=/etc/k/d \
        --kubeconfig=/etc/k/login --client-ca-file=/etc/k/clients.crt";
    let runtime = FakeProcess::new("/opt/containerd -c /opt/c/main.toml").listening("/run/c.sock");
    let host = host_with(
        vec![
            ("snap.kubelet-eks.daemon.service", vec![FakeProcess::new(kubelet)]),
            ("boxes.service", vec![runtime]),
        ],
        &[
            (
                "/etc/k/main.json",
                r#"{"port": 1, "containerRuntimeEndpoint": "unix:///run/c.sock"}"#,
            ),
            ("/etc/k/d/1.conf", "port: 2\nstaticPodPath: pods"),
            ("/etc/k/d/2/a.conf", "port: 3"),
            ("/etc/k/d/3.off", "port: 4"),
            ("/etc/k/login", "clusters: [{cluster: {certificate-authority: ca.crt}}]"),
            ("/opt/c/main.toml", "imports = ['d/*.toml']\n[a.b]\nbase_runtime_spec = '/opt/spec'"),
            ("/opt/c/d/1.toml", "imports = ['/opt/more.toml', '/opt/c/main.toml']"),
        ],
    );
    let node = found(&host, CriticalUnits::default());
    assert_eq!(node.units, names(&["boxes.service", "snap.kubelet-eks.daemon.service"]));
    assert_eq!(node.runtimes["/run/c.sock"], names(&["NetworkReady", "RuntimeReady"]));
    assert_eq!(node.kubelet_port, Some(3));
    assert_eq!(node.static_pod_path.as_deref(), Some(Path::new("/etc/k/pods")));
    let drop_in = "/etc/systemd/system/snap.kubelet-eks.daemon.service.d/new.conf";
    assert_reads(
        &node.kubelet,
        &["/etc/k/main.json", "/etc/k/d/new.conf", "/etc/k/login", "/etc/k/ca.crt", drop_in],
        &["/etc/k/d/3.off", "/etc/k/pods/a.yaml", "/etc/k/clients.crt", "/opt/c/main.toml"],
    );
    assert_reads(
        &node.runtime,
        &["/opt/c/main.toml", "/opt/c/d/new.toml", "/opt/more.toml", "/opt/spec"],
        &["/etc/containerd/config.toml", "/opt/c/certs.d/a/hosts.toml"],
    );
    assert!(node.needs_unit("boxes.service") && !node.needs_unit("containerd.service"));
    assert_eq!(node.users_of_program("/usr/bin/runc".as_ref()), ["boxes.service"]);
}

#[test]
fn dockers_containerd_beside_crio_is_not_the_runtime() {
    let docker =
        FakeProcess::new("/usr/bin/containerd").listening("/run/containerd/containerd.sock");
    let kubelet = "/usr/bin/kubelet --container-runtime-endpoint=unix:///run/crio/crio.sock";
    let crio = FakeProcess::new("/usr/bin/crio").listening("/run/crio/crio.sock");
    let units = vec![
        ("containerd.service", vec![docker]),
        ("kubelet.service", vec![FakeProcess::new(kubelet)]),
        ("crio.service", vec![crio]),
    ];
    let node = found(&host_with(units, &[]), CriticalUnits::default());
    assert_eq!(node.units, names(&["crio.service", "kubelet.service"]));
    assert_eq!(Vec::from_iter(node.runtimes.keys()), ["/run/crio/crio.sock"]);
    assert_eq!((node.kubelet_port, &node.static_pod_path), (Some(10250), &None));
    let read = ["/etc/crio/crio.conf", "/etc/crio/crio.conf.d/10-a"];
    assert_reads(&node.runtime, &read, &["/etc/containerd/config.toml"]);
    assert!(!node.needs_package("containerd.io") && node.needs_package("systemd"));
}

#[test]
fn a_kubelet_that_is_not_this_nodes_is_ignored() {
    for (file, content) in [
        ("status", "Uid:\t0\nPPid:\t1\nNSpid:\t100\t7\n"),
        ("status", "Uid:\t1000\nPPid:\t1\nNSpid:\t100\n"),
        ("cgroup", "0::/kubepods.slice/pod.scope/system.slice/other.service\n"),
        ("cgroup", "0::/system.slice/docker-1.scope/system.slice/kubelet.service\n"),
        ("cmdline", "kubelet\0--version\0"),
    ] {
        let host = host_with(vec![("other.service", vec![FakeProcess::new("/bin/kubelet")])], &[]);
        assert!(found(&host, CriticalUnits::default()).kubelet.is_some());
        host.machine().write(format!("/proc/100/{file}"), content);
        assert_eq!(found(&host, CriticalUnits::default()), CriticalUnits::default(), "{content}");
    }
}

#[test]
fn k3s_and_rke2_read_their_own_files_and_not_the_ones_that_they_generate() {
    for product in ["k3s", "rke2"] {
        let (etc, data) = (format!("/etc/rancher/{product}"), "/data/agent");
        let containerd = format!("/data/bin/containerd -c {data}/etc/containerd/config.toml");
        let socket = "/run/k3s/containerd/containerd.sock";
        let mut processes = vec![
            FakeProcess::new(&format!("/usr/local/bin/{product} agent")),
            FakeProcess::new(&containerd).listening(socket),
        ];
        let kubelet = format!(
            "kubelet --port=99 --pod-manifest-path={data}/pod-manifests --container-runtime-endpoint={socket}"
        );
        processes.extend((product == "rke2").then(|| FakeProcess::new(&kubelet)));
        let files = [
            (&*format!("{etc}/config.yaml"), "data-dir: /data"),
            (&*format!("{etc}/config.yaml.d/a.yaml"), "kubelet-arg+: [port=99]"),
        ];
        let node = found(&host_with(vec![("node.service", processes)], &files), Default::default());
        assert_eq!((&node.units, node.kubelet_port), (&names(&["node.service"]), Some(99)));
        assert_eq!(node.static_pod_path, Some(format!("{data}/pod-manifests").into()));
        let template = "/data/agent/etc/containerd/config.toml.tmpl";
        let read = [files[0].0, files[1].0, &format!("{etc}/registries.yaml"), template];
        for daemon in [&node.kubelet, &node.runtime] {
            assert_reads(daemon, &read, &["/data/agent/etc/containerd/config.toml"]);
        }
    }
}

#[test]
fn microk8s_takes_kubelets_flags_from_a_file() {
    let kubelite = FakeProcess::new("/snap/m/1/kubelite --kubelet-args-file=/var/m/args/kubelet");
    let runtime = FakeProcess::new("/snap/m/1/containerd --config /var/m/args/containerd.toml");
    let host = host_with(
        vec![("lite.service", vec![kubelite]), ("c.service", vec![runtime.listening("/var/m/c")])],
        &[
            ("/var/m/args/kubelet", "#--port=1\n--container-runtime-endpoint=${SNAP_DATA}/c"),
            ("/var/m/args/containerd-template.toml", ""),
            ("/proc/100/environ", "SNAP=/snap/m/1\0SNAP_DATA=/var/m\0"),
        ],
    );
    let node = found(&host, CriticalUnits::default());
    assert_eq!(node.kubelet_port, Some(10250));
    assert_reads(&node.kubelet, &["/var/m/args/kubelet"], &[]);
    let template = "/var/m/args/containerd-template.toml";
    assert_reads(&node.runtime, &[template], &["/var/m/args/containerd.toml"]);
}

#[test]
fn what_was_found_stays_known_while_the_daemons_are_down_or_their_files_are_broken() {
    let host = kubeadm();
    let node = found(&host, CriticalUnits::default());
    assert!(node.static_pod_path.is_some() && node.runtime.is_some());
    host.machine().set_running("containerd.service", false);
    assert_eq!(found(&host, node.clone()), node);
    host.machine().write(KUBELET_CONFIG, "a: [");
    assert_eq!(found(&host, node.clone()), node);
    host.machine().set_running("kubelet.service", false);
    assert_eq!(found(&host, node.clone()), node);
}
