//! The processes of the fake's units, as `/proc` shows them, and a node that kubeadm has set up.

use std::path::{Path, PathBuf};

use super::machine::Machine;

pub const KUBELET_CONFIG: &str = "/var/lib/kubelet/config.yaml";
pub const RUNTIME_CONFIG: &str = "/etc/containerd/config.toml";
const FIRST_ID: u32 = 100;

#[derive(Clone)]
pub struct FakeProcess {
    pub(super) id: u32,
    command: String,
    socket: Option<PathBuf>,
}

impl FakeProcess {
    pub fn new(command: &str) -> Self {
        Self { id: 0, command: command.to_owned(), socket: None }
    }

    pub fn listening(self, socket: &str) -> Self {
        Self { socket: Some(socket.into()), ..self }
    }
}

impl Machine {
    /// Starts `kubelet.service` and `containerd.service`. kubelet also reads `/etc/kubernetes/kubelet.conf.d`.
    pub fn install_node(&mut self) {
        self.write(KUBELET_CONFIG, "staticPodPath: /etc/kubernetes/manifests\n");
        self.write(RUNTIME_CONFIG, "version = 2\n");
        let kubelet = format!(
            "/usr/bin/kubelet --config={KUBELET_CONFIG} --config-dir=/etc/kubernetes/kubelet.conf.d"
        );
        let runtime = FakeProcess::new("/usr/bin/containerd");
        self.run_in(
            "containerd.service",
            vec![runtime.listening("/run/containerd/containerd.sock")],
        );
        self.run_in("kubelet.service", vec![FakeProcess::new(&kubelet)]);
    }

    /// Starts the unit with these processes. The first is the main process, and the parent of the others.
    pub fn run_in(&mut self, unit: &str, mut processes: Vec<FakeProcess>) {
        let ids = self.units.values().flat_map(|it| &it.processes).map(|it| it.id + 1);
        let first = ids.max().unwrap_or(FIRST_ID);
        processes.iter_mut().zip(first..).for_each(|(process, id)| process.id = id);
        self.units.entry(unit.to_owned()).or_default().processes = processes;
        self.set_running(unit, true);
    }

    pub(super) fn listener(&self, socket: &Path) -> Option<u32> {
        let running = self.units.values().filter(|it| it.since.is_some());
        let mut processes = running.flat_map(|it| &it.processes);
        processes.find(|it| it.socket.as_deref() == Some(socket)).map(|it| it.id)
    }

    /// Makes `/proc` show the unit's processes, or show that they are gone.
    pub(super) fn show_processes(&mut self, unit: &str, are_running: bool) {
        let processes = self.units.get(unit).map(|it| it.processes.clone()).unwrap_or_default();
        for FakeProcess { id, command, .. } in &processes {
            if !are_running {
                self.remove_tree(&format!("/proc/{id}"));
                continue;
            }
            let words = Vec::from_iter(command.split_whitespace());
            let parent = if *id == processes[0].id { 1 } else { processes[0].id };
            for (file, content) in [
                ("comm", format!("{}\n", words[0].rsplit('/').next().unwrap())),
                ("cmdline", words.join("\0") + "\0"),
                ("status", format!("PPid:\t{parent}\nUid:\t0\t0\t0\t0\nNSpid:\t{id}\n")),
                ("cgroup", format!("0::/system.slice/{unit}\n")),
            ] {
                self.write(format!("/proc/{id}/{file}"), content);
            }
        }
    }
}
