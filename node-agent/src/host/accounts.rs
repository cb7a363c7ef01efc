//! Users and groups. A static binary must not load the host's NSS modules, so it reads the local
//! files itself and asks the host's `getent` for the rest.

use std::collections::HashMap;

use hostconfig_crds::reason::Reason;

use super::{
    jobs::{self, Command},
    systemd::Systemd,
};
use crate::problem::Problem;

pub struct User {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home: String,
}

#[derive(Default)]
pub struct Accounts {
    files: HashMap<&'static str, String>,
    /// Kept until the next full recheck, so that looking at a converged file starts no process.
    from_nss: HashMap<(&'static str, String), String>,
}

impl Accounts {
    pub fn forget_files(&mut self) {
        self.files.clear();
    }

    pub fn forget_nss(&mut self) {
        self.from_nss.clear();
    }

    pub fn uid(&mut self, systemd: &Systemd, name: &str) -> Result<u32, Problem> {
        numeric(name).map_or_else(|| Ok(self.user(systemd, name)?.uid), Ok)
    }

    pub fn gid(&mut self, systemd: &Systemd, name: &str) -> Result<u32, Problem> {
        if let Some(gid) = numeric(name) {
            return Ok(gid);
        }
        self.entry(systemd, "group", name)?
            .split(':')
            .nth(2)
            .and_then(numeric)
            .ok_or_else(|| unknown("group", name))
    }

    pub fn user(&mut self, systemd: &Systemd, name: &str) -> Result<User, Problem> {
        let entry = self.entry(systemd, "passwd", name)?;
        let fields: Vec<&str> = entry.split(':').collect();
        let parse = || {
            let [name, _, uid, gid, _, home, ..] = fields[..] else { return None };
            Some(User {
                name: name.to_owned(),
                uid: numeric(uid)?,
                gid: numeric(gid)?,
                home: home.to_owned(),
            })
        };
        parse().ok_or_else(|| unknown("user", name))
    }

    /// The entry's line, or an empty one.
    fn entry(
        &mut self,
        systemd: &Systemd,
        database: &'static str,
        name: &str,
    ) -> Result<String, Problem> {
        let file = self.files.entry(database).or_insert_with(|| {
            String::from_utf8_lossy(&std::fs::read(format!("/etc/{database}")).unwrap_or_default())
                .into_owned()
        });
        if let Some(line) = file.lines().find(|line| line.split(':').next() == Some(name)) {
            return Ok(line.to_owned());
        }
        let key = (database, name.to_owned());
        if let Some(line) = self.from_nss.get(&key) {
            return Ok(line.clone());
        }
        let command =
            Command { args: &[database, name], ..Command::new("getent \"$1\" \"$2\" 2>/dev/null") };
        let finished = jobs::run(systemd, &command)?;
        let line = finished.output.lines().next().unwrap_or_default().to_owned();
        if finished.succeeded() {
            self.from_nss.insert(key, line.clone());
        }
        Ok(line)
    }
}

/// To chown, the highest number means "leave as it is".
fn numeric(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

fn unknown(kind: &str, name: &str) -> Problem {
    let message = format!(
        "the host has no {kind} {name:?}. Correct the name, or require the package or script that makes it."
    );
    Problem::new(Reason::UnknownUser, message)
}
