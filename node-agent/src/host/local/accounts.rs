//! Users and groups. A static binary must not load the host's NSS modules, so it reads the local
//! files itself and asks the host's `getent` for the rest.

use std::{cell::RefCell, collections::HashMap, fs, rc::Rc};

use hostconfig_crds::reason::Reason;

use super::{awaited, systemd::Systemd};
use crate::{
    host::command::{Command, User},
    model::Problem,
};

pub struct Accounts {
    systemd: Rc<Systemd>,
    files: RefCell<HashMap<&'static str, String>>,
    /// The answers of `getent`. They are kept until the next full recheck, so that a check starts no process.
    from_nss: RefCell<HashMap<(&'static str, String), String>>,
}

impl Accounts {
    pub fn new(systemd: Rc<Systemd>) -> Self {
        Self { systemd, files: RefCell::default(), from_nss: RefCell::default() }
    }

    pub fn forget(&self, all: bool) {
        self.files.take();
        if all {
            self.from_nss.take();
        }
    }

    pub async fn uid(&self, name: &str) -> Result<u32, Problem> {
        match numeric(name) {
            Some(uid) => Ok(uid),
            None => Ok(self.user(name).await?.uid),
        }
    }

    pub async fn gid(&self, name: &str) -> Result<u32, Problem> {
        if let Some(gid) = numeric(name) {
            return Ok(gid);
        }
        let entry = self.entry("group", name).await?;
        entry.split(':').nth(2).and_then(numeric).ok_or_else(|| unknown("group", name))
    }

    pub async fn user(&self, name: &str) -> Result<User, Problem> {
        let entry = self.entry("passwd", name).await?;
        let fields: Vec<&str> = entry.split(':').collect();
        let parse = || {
            let [name, _, uid, gid, _, home, ..] = fields[..] else { return None };
            let (name, home) = (name.to_owned(), home.to_owned());
            Some(User { name, uid: numeric(uid)?, gid: numeric(gid)?, home })
        };
        parse().ok_or_else(|| unknown("user", name))
    }

    /// Returns the entry's line, which is empty if there is no such entry.
    async fn entry(&self, database: &'static str, name: &str) -> Result<String, Problem> {
        if let Some(line) = self.known(database, name) {
            return Ok(line);
        }
        let args = [database, name];
        let command = Command { args: &args, ..Command::new("getent \"$1\" \"$2\" 2>/dev/null") };
        // The future is boxed so that the usual look-up, which needs no job, stays small.
        let finished = Box::pin(awaited::run(&self.systemd, command)).await?;
        let line = finished.output.lines().next().unwrap_or_default().to_owned();
        if finished.succeeded() {
            self.from_nss.borrow_mut().insert((database, name.to_owned()), line.clone());
        }
        Ok(line)
    }

    fn known(&self, database: &'static str, name: &str) -> Option<String> {
        let mut files = self.files.borrow_mut();
        let file = files.entry(database).or_insert_with(|| {
            String::from_utf8_lossy(&fs::read(format!("/etc/{database}")).unwrap_or_default())
                .into_owned()
        });
        let line =
            file.lines().find(|line| line.split(':').next() == Some(name)).map(str::to_owned);
        line.or_else(|| self.from_nss.borrow().get(&(database, name.to_owned())).cloned())
    }
}

/// The highest id is refused, because `chown` takes it to mean "leave the owner as it is".
fn numeric(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}

fn unknown(kind: &str, name: &str) -> Problem {
    Problem::new(Reason::UnknownUser, format!("the host has no {kind} {name:?}"))
        .advise("Correct the name, or require the package or script that makes it.")
}
