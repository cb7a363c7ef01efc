//! The host's local account files.

use hostconfig_crds::reason::Reason;

use crate::{
    host::Host,
    kinds::{context::Cx, procedure::read},
    model::problem::Problem,
};

pub struct Table(String);

/// The fields of one line.
#[derive(Clone, Copy)]
pub struct Record<'a>(&'a str);

pub fn local_home(host: &dyn Host, user: &str) -> Option<String> {
    let users = Table(host.text("/etc/passwd".as_ref()).ok()?);
    Some(users.named(user)?.field(5).to_owned())
}

impl Table {
    /// `passwd`, `group` or `shadow`.
    pub fn read(cx: &mut Cx<'_>, name: &str) -> Result<Self, Problem> {
        let bytes = read(cx, format!("/etc/{name}"))?.unwrap_or_default();
        Ok(Self(String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'_>> {
        self.0.lines().map(Record)
    }

    pub fn named(&self, name: &str) -> Option<Record<'_>> {
        self.records().find(|it| it.name() == name)
    }

    pub fn numbered(&self, id: u32) -> Option<Record<'_>> {
        self.records().find(|it| it.id() == Some(id))
    }

    /// `field` is `uid` or `gid`.
    pub fn expect_free(&self, field: &str, id: u32) -> Result<(), Problem> {
        let Some(other) = self.numbered(id) else { return Ok(()) };
        let message = format!(
            "{} has the {field} {id} already. Choose another `{field}`, or leave it out.",
            other.name()
        );
        Err(Problem::new(Reason::IdTaken, message))
    }
}

impl<'a> Record<'a> {
    pub fn field(self, index: usize) -> &'a str {
        self.0.split(':').nth(index).unwrap_or_default()
    }

    pub fn name(self) -> &'a str {
        self.field(0)
    }

    pub fn id(self) -> Option<u32> {
        self.field(2).parse().ok()
    }

    /// Of a group.
    pub fn has_member(self, user: &str) -> bool {
        self.field(3).split(',').any(|it| it == user)
    }
}

pub fn protected(name: &str) -> Problem {
    let message = format!(
        "{name} has the ID 0, so it is never removed, locked or renumbered. Take that out of the config."
    );
    Problem::new(Reason::Protected, message)
}

pub fn not_local(name: &str) -> Problem {
    let message = format!(
        "{name} comes from a directory service, not from this host's files. Change it there, or take that out of the config."
    );
    Problem::new(Reason::Unsupported, message)
}
