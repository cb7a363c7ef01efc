//! The chaos run's config of further kinds: those that a node which shares our kernel can have.

use hostconfig_e2e::{Cluster, Host};
use serde_json::json;

use crate::config::Config;

const SYSCTL: &str = "net.ipv4.tcp_fin_timeout";

pub struct Assorted<'a> {
    config: Config<'a>,
    generation: usize,
    /// By node.
    before: [String; 3],
}

impl<'a> Assorted<'a> {
    pub fn start(cluster: &'a Cluster) -> Self {
        let config = Config::everywhere(cluster, "assorted");
        let before = cluster.nodes().map(|node| {
            node.write(&config.file, "# theirs\n[Main]\nTheirs=1\n");
            picture(&config, &node)
        });
        Self { config, generation: 0, before }
    }

    pub fn edit(&mut self) {
        self.generation += 1;
        let (config, number) = (&self.config, self.generation);
        let name = &config.name;
        let source = json!({"data": {"kept": number.to_string(), format!("only-{number}"): "x"}});
        config.source("ConfigMap", source);
        let setting = format!("[Main]\nOurs={number}");
        let drop_in = json!({"name": "n", "content": format!("[Service]\nEnvironment=N={number}")});
        config.roll_out(json!({
            "groups": [{"name": format!("{name}-{}", number % 2)}],
            "users": [{"name": name, "groups": [format!("{name}-{}", number % 2)]}],
            "sysctls": [{"name": SYSCTL, "value": (100 + number).to_string()}],
            "mounts": [{"path": config.path("mount"), "source": "tmpfs", "type": "tmpfs", "options": [format!("size={number}m")]}],
            "files": [{"path": config.path("tree"), "type": "Directory", "contentFrom": {"configMapRef": {"name": name}}, "purge": true}],
            "fileEdits": [{"name": "ours", "path": config.file, "merge": {"format": "INI", "content": setting}}],
            "services": [{
                "name": name,
                "state": "Running",
                "enabled": true,
                "unit": "[Install]\nWantedBy=multi-user.target\n[Service]\nExecStart=/bin/sleep infinity\n",
                "dropIns": [drop_in],
            }],
        }));
    }

    pub fn assert_it_converges(&self, cluster: &Cluster) {
        let (name, number) = (&self.config.name, self.generation);
        let wanted = [
            format!("groups {name} {name}-{}", number % 2),
            format!("sysctl {}", 100 + number),
            format!("mount {number}M {number}M"),
            format!("tree kept:{number} only-{number}:x"),
            format!("edit # theirs [Main] Theirs=1 Ours={number}"),
            format!("service N={number}"),
        ];
        self.config.wait_ready();
        self.config.wait_ready_on(3);
        for node in cluster.nodes() {
            assert_eq!(picture(&self.config, &node), wanted.join("\n"), "on {}", node.name());
        }
    }

    pub fn assert_it_reverts(&self, cluster: &Cluster) {
        self.config.roll_out(json!({}));
        self.config.wait_ready();
        self.config.delete();
        assert_eq!(cluster.nodes().map(|node| picture(&self.config, &node)), self.before);
    }
}

fn picture(config: &Config<'_>, node: &Host) -> String {
    let (file, mount, tree) = (&config.file, config.path("mount"), config.path("tree"));
    node.sh(&format!(
        "exec 2>/dev/null; set -f
        echo groups $(id -Gn {config})
        echo sysctl $(sysctl -n {SYSCTL})
        echo mount $(findmnt -no SIZE {mount}; grep -F {mount} /etc/fstab | grep -o '[0-9]*m,' | tr -d , | tr m M)
        echo tree $(cd {tree} && grep -r . | sort)
        echo edit $(cat {file})
        echo service $(grep -z ^N= /proc/$(systemctl show --value -p MainPID {config})/environ | tr -d '\\0')"
    ))
}
