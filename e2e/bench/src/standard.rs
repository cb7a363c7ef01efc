//! The standard host: 1,000 files of 1 KiB in ten directories, 20 installed packages and 10 running
//! services, as ten configs.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::MetadataExt,
    path::Path,
};

use crate::measure::sh;

pub const ROOT: &str = "/srv/bench";
pub const PER_DIRECTORY: usize = 100;
/// The last is the lab's own, and safe to remove.
const PACKAGES: &str = "apt base-files bash coreutils curl dash dbus debconf diffutils dpkg findutils \
    grep gzip hostname login procps sed systemd tar probe";

#[derive(Clone, Copy)]
pub struct Workload {
    pub files: usize,
    /// Without packages and services.
    pub files_alone: bool,
    pub interval: Option<&'static str>,
}

impl Workload {
    pub const STANDARD: Self = Self { files: 1000, files_alone: false, interval: None };

    pub fn files(files: usize) -> Self {
        Self { files, files_alone: true, interval: None }
    }

    pub fn packages(self) -> Vec<&'static str> {
        PACKAGES.split(' ').filter(|_| !self.files_alone).collect()
    }

    pub fn services(self) -> Vec<String> {
        (0..10).filter(|_| !self.files_alone).map(|number| format!("bench-{number}")).collect()
    }

    pub fn directories(self) -> impl Iterator<Item = String> {
        (0..self.files / PER_DIRECTORY).map(|number| format!("{ROOT}/{number}"))
    }

    /// Each path with its content. The mode is 0640, and the owner root.
    pub fn contents(self) -> impl Iterator<Item = (String, String)> {
        (0..self.files).map(|file| {
            (format!("{ROOT}/{}/{file}", file / PER_DIRECTORY), format!("{file:063}\n").repeat(16))
        })
    }

    pub fn has_its_files(self) -> bool {
        self.contents().all(is_as_declared)
    }
}

/// The least that a check of a file can be.
pub fn is_as_declared((path, content): (String, String)) -> bool {
    let found = fs::metadata(&path).map(|found| (found.mode() & 0o7777, found.uid()));
    found.is_ok_and(|found| found == (0o640, 0)) && holds(&path, &content)
}

pub fn holds(path: &str, content: &str) -> bool {
    fs::read(path).is_ok_and(|found| found == content.as_bytes())
}

/// Installs the probe, and starts the services and a spare that no config has. Each leaves a mark in `/run` when it starts.
pub const SET_UP: &str = r#"
    lab-package probe 1.0 --file /opt/probe=here
    apt-get install -y probe
    for name in $(seq -f bench-%g 0 9) spare; do
      printf '%s\n' '[Service]' 'ExecStart=/bin/sh -c ": >/run/%N; exec sleep infinity"' \
        '[Install]' 'WantedBy=multi-user.target' >/etc/systemd/system/$name.service
      systemctl enable --quiet --now $name
    done"#;

pub fn remove_files() {
    sh(&format!("rm -rf {ROOT} /var/lib/hostconfig; mkdir {ROOT}; sync"));
}

/// The least that an atomic, durable write can be.
pub fn replace_durably(path: &str, content: &str) {
    let (staged, directory) = (format!("{path}.new"), Path::new(path).parent().unwrap());
    let mut file = File::create(&staged).unwrap();
    file.write_all(content.as_bytes()).unwrap();
    file.sync_all().unwrap();
    fs::rename(staged, path).unwrap();
    File::open(directory).unwrap().sync_all().unwrap();
}
