//! The host's local account files.

use hostconfig_crds::reason::Reason;

use crate::{
    host::Host,
    kinds::{contract::Cx, procedure::read},
    model::Problem,
};

pub struct Database {
    pub users: Table,
    pub groups: Table,
    pub shadows: Table,
    pub group_shadows: Table,
    sub_uids: Table,
    sub_gids: Table,
}

pub struct Table(String);

/// One line of an account file, with colons between its fields.
#[derive(Clone, Copy)]
pub struct Record<'a>(&'a str);

pub fn local_home(host: &dyn Host, user: &str) -> Option<String> {
    let users = Table(host.lossy_text("/etc/passwd".as_ref()).ok()?);
    Some(users.named(user)?.field(5).to_owned())
}

/// Returns the uid of the user of this name, and the gid of the group of this name.
pub fn local_ids(host: &dyn Host, name: &str) -> (Option<u32>, Option<u32>) {
    let id = |path: &str| Table(host.lossy_text(path.as_ref()).ok()?).named(name)?.id();
    (id("/etc/passwd"), id("/etc/group"))
}

impl Database {
    pub fn read(cx: &mut Cx<'_>) -> Result<Self, Problem> {
        Ok(Self {
            users: Table::read(cx, "passwd")?,
            groups: Table::read(cx, "group")?,
            shadows: Table::read(cx, "shadow")?,
            group_shadows: Table::read(cx, "gshadow")?,
            sub_uids: Table::read(cx, "subuid")?,
            sub_gids: Table::read(cx, "subgid")?,
        })
    }

    pub fn subordinate(&self, file: &str) -> &Table {
        if file == "subuid" { &self.sub_uids } else { &self.sub_gids }
    }
}

impl Table {
    fn read(cx: &mut Cx<'_>, name: &str) -> Result<Self, Problem> {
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

    /// Returns the user, and the first and last ID, of each line of /etc/subuid or /etc/subgid.
    pub fn ranges(&self) -> impl Iterator<Item = (&str, (u32, u32))> {
        self.records().filter_map(|it| {
            let (first, count) = (it.field(1).parse::<u32>().ok()?, it.id()?);
            Some((it.name(), (first, first.checked_add(count.checked_sub(1)?)?)))
        })
    }

    /// Fails if the ID is in use. `field` is `uid` or `gid`.
    pub fn expect_free(&self, field: &str, id: u32) -> Result<(), Problem> {
        let Some(other) = self.numbered(id) else { return Ok(()) };
        let cause = format!("{} has the {field} {id} already", other.name());
        let advice = format!("Choose another `{field}`, or leave it out.");
        Err(Problem::new(Reason::IdTaken, cause).advise(advice))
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

    /// Whether this line of /etc/group lists the user as a member.
    pub fn has_member(self, user: &str) -> bool {
        self.lists(3, user)
    }

    pub fn lists(self, index: usize, user: &str) -> bool {
        self.field(index).split(',').any(|it| it == user)
    }
}

pub fn protected(name: &str) -> Problem {
    let cause = format!("{name} has the ID 0, so it is never removed, locked or renumbered");
    Problem::new(Reason::Protected, cause).advise("Take that out of the config.")
}

pub fn not_local(name: &str) -> Problem {
    let cause = format!("{name} comes from a directory service, not from this host's files");
    let advice = "Change it there, or take that out of the config.";
    Problem::new(Reason::Unsupported, cause).advise(advice)
}

pub fn recreated(name: &str) -> Problem {
    let cause =
        format!("someone else has recreated or renumbered {name}, so it is left on the host");
    Problem::new(Reason::Conflict, cause).advise("Change or remove it by hand.")
}
