//! The agent's peak memory while it downloads 500 MB from the host's loopback.

use std::{
    fs,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use crate::{
    measure::{Running, sh},
    table::row,
};

pub fn run() {
    sh("mkdir /srv/www; cd /srv/www
        head -c 500000000 /dev/urandom >plain
        tar -c plain | gzip -1 >archive.tar.gz
        systemd-run --quiet -p Type=forking busybox httpd -p 127.0.0.1:8000 -h /srv/www");
    let plain = peak("plain", "");
    let member = peak("archive.tar.gz", ", archiveMember: plain");
    let ours = format!("{plain:.1} MiB; from a tar.gz, {member:.1} MiB");
    row("Peak memory in a 500 MB download", &ours);
}

fn peak(file: &str, more_fields: &str) -> f64 {
    let sha256 = sh(&format!("sha256sum </srv/www/{file} | cut -c-64"));
    let source = format!("url: 'http://127.0.0.1:8000/{file}', sha256: '{sha256}'{more_fields}");
    let manifest = format!(
        "apiVersion: hostconfig.dev/v1alpha1\nkind: HostConfig\nmetadata: {{name: download}}\n\
         spec: {{allNodes: true, files: [{{path: /srv/fetched, contentFrom: {{{source}}}}}]}}"
    );
    fs::write("/run/download.yaml", manifest).unwrap();
    let mut command = Command::new("hostconfig-agent");
    command.args(["apply", "/run/download.yaml"]).stdout(Stdio::null()).stderr(Stdio::null());
    let (agent, mut peak) = (Running::start(&mut command), f64::NAN);
    while let Some(so_far) = agent.memory("status", "VmHWM") {
        peak = so_far;
        sleep(Duration::from_millis(10));
    }
    sh("cmp /srv/www/plain /srv/fetched; rm /srv/fetched");
    peak
}
