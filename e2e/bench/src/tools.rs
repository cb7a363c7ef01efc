//! One workload, as each tool's users would write and run it.

use std::{fs, process::Command};

use serde_json::{Map, Value, json};

use crate::standard::{PER_DIRECTORY, Workload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Hostconfig,
    CFEngine,
    Puppet,
    Salt,
    Mgmt,
}

impl Tool {
    /// Writes the tool's input, and gives the command that applies it. mgmt's then keeps watching.
    pub fn prepare(self, workload: Workload) -> Command {
        let (file, text, line) = match self {
            Self::Hostconfig => ("yaml", hostconfig(workload), "hostconfig-agent apply @"),
            Self::CFEngine => ("cf", cfengine(workload), "cf-agent --no-lock --file @"),
            Self::Puppet => ("pp", puppet(workload), "puppet apply --no-report @"),
            Self::Salt => (
                "sls",
                salt(workload),
                "/opt/salt/bin/python /opt/salt/bin/salt-call --local --retcode-passthrough \
                 --file-root=% --out=quiet state.apply bench",
            ),
            Self::Mgmt => ("mcl", mgmt(workload), "mgmt run --tmp-prefix --no-pgp lang @"),
        };
        let folder = format!("/run/bench/{}-{}", workload.files, workload.files_alone);
        let path = format!("{folder}/bench.{file}");
        fs::create_dir_all(&folder).and_then(|()| fs::write(&path, text)).unwrap();
        let mut words = line.split(' ').map(|it| it.replace('@', &path).replace('%', &folder));
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command
    }
}

/// A config for each directory.
pub fn hostconfig(workload: Workload) -> String {
    let (mut yaml, mut contents) = (String::new(), workload.contents());
    let (packages, services) = (workload.packages(), workload.services());
    for config in 0..workload.directories().count() {
        yaml += &format!(
            "---\napiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: bench-{config}}}\n\
             spec:\n  nodeSelector: {{matchLabels: {{kubernetes.io/hostname: node-1}}}}\n"
        );
        yaml.extend(workload.interval.map(|interval| format!("  interval: {interval}\n")));
        if let (Some([one, other]), Some(service)) =
            (packages.chunks(2).nth(config), services.get(config))
        {
            yaml += &format!("  packages: [{{name: {one}}}, {{name: {other}}}]\n");
            yaml += &format!("  services: [{{name: {service}, state: Running, enabled: true}}]\n");
        }
        yaml += "  files:\n";
        for (path, content) in contents.by_ref().take(PER_DIRECTORY) {
            yaml += &format!("    - path: {path}\n      mode: \"0640\"\n      owner: root\n");
            yaml += "      content: |\n";
            yaml.extend(content.lines().map(|line| format!("        {line}\n")));
        }
    }
    yaml
}

fn cfengine(workload: Workload) -> String {
    let mut policy = String::from(
        "body perms kept { mode => \"0640\"; owners => { \"root\" }; rxdirs => \"false\"; }\n",
    );
    if !workload.files_alone {
        policy += "body common control { inputs => { \"/var/lib/cfengine3/masterfiles/lib/stdlib.cf\" }; }\n";
    }
    policy += "bundle agent main {\nfiles:\n";
    policy.extend(workload.contents().map(|(path, content)| {
        format!("\"{path}\" create => \"true\", perms => kept, content => \"{content}\";\n")
    }));
    policy.extend(workload.packages().iter().map(|name| {
        format!("packages: \"{name}\" policy => \"present\", package_module => apt_get;\n")
    }));
    policy.extend(
        workload
            .services()
            .iter()
            .map(|name| format!("services: \"{name}\" service_policy => \"start\";\n")),
    );
    policy + "}\n"
}

fn puppet(workload: Workload) -> String {
    let directories =
        workload.directories().map(|path| format!("file {{ '{path}': ensure => directory }}\n"));
    let files = workload.contents().map(|(path, content)| {
        format!("file {{ '{path}': mode => '0640', owner => 'root', content => '{content}' }}\n")
    });
    let packages = workload.packages().into_iter();
    let packages = packages.map(|name| format!("package {{ '{name}': ensure => installed }}\n"));
    let services = workload.services().into_iter();
    let services =
        services.map(|name| format!("service {{ '{name}': ensure => running, enable => true }}\n"));
    directories.chain(files).chain(packages).chain(services).collect()
}

/// In JSON, which spares Salt its templates and YAML.
fn salt(workload: Workload) -> String {
    let mut states = Map::new();
    for (path, content) in workload.contents() {
        let settings =
            json!([{"contents": content}, {"mode": "0640"}, {"user": "root"}, {"makedirs": true}]);
        states.insert(path, json!({"file.managed": settings}));
    }
    if !workload.files_alone {
        states.insert("packages".into(), json!({"pkg.installed": [{"pkgs": workload.packages()}]}));
    }
    for name in workload.services() {
        states.insert(name, json!({"service.running": [{"enable": true}]}));
    }
    format!("#!json\n{}", Value::from(states))
}

fn mgmt(workload: Workload) -> String {
    let directories =
        workload.directories().map(|path| format!("file \"{path}/\" {{ state => \"exists\", }}\n"));
    let files = workload.contents().map(|(path, content)| {
        format!(
            "file \"{path}\" {{ state => \"exists\", mode => \"0640\", owner => \"root\", content => {content:?}, }}\n"
        )
    });
    directories.chain(files).collect()
}
