//! Keeps useradd and groupadd from giving out an ID that files may still belong to. The tools still
//! choose the ID, under their own lock, but from a narrower range.

use std::{collections::BTreeSet, ops::RangeInclusive, path::Path};

use hostconfig_crds::reason::Reason;

use super::{
    account::{Field, Fields, number},
    database::{Database, Table},
    subordinate::Subordinate,
};
use crate::{
    host::Host,
    kinds::{contract::Cx, procedure::RecordEdit},
    model::{FreedId, FreedIds, Problem},
};

pub struct Allocator<'a> {
    host: &'a dyn Host,
    database: &'a Database,
    freed: FreedIds,
    login_defs: String,
    is_system: bool,
}

fn note(freed: FreedIds) -> RecordEdit {
    Box::new(move |records| records.notes.edit().freed_ids.add(&freed))
}

pub fn free_uid(name: &str, found: &Fields) -> RecordEdit {
    let (name, home) = (name.to_owned(), found.get(&Field::Home).cloned());
    let uids = Vec::from_iter(number(found, Field::Uid).map(|id| FreedId { id, name, home }));
    note(FreedIds { uids, ..FreedIds::default() })
}

pub fn free_gid(name: &str, id: u32) -> RecordEdit {
    let gids = vec![FreedId { id, name: name.to_owned(), home: None }];
    note(FreedIds { gids, ..FreedIds::default() })
}

pub fn free_subordinate(name: &str, found: &Fields) -> RecordEdit {
    let of = |it: Subordinate| (it.file.to_owned(), [(name.to_owned(), it.ranges(found))].into());
    note(FreedIds { subordinate: Subordinate::BOTH.map(of).into(), ..FreedIds::default() })
}

impl<'a> Allocator<'a> {
    pub fn new(cx: &Cx<'a>, database: &'a Database, is_system: bool) -> Self {
        let login_defs = cx.host.lossy_text("/etc/login.defs".as_ref()).unwrap_or_default();
        let freed = cx.records().notes.freed_ids.clone();
        Self { host: cx.host, database, freed, login_defs, is_system }
    }

    /// Returns the uid for a user who is created again: the owner of the home, or else the name's
    /// earlier uid.
    pub fn former_uid(&self, name: &str, home: &str) -> Option<u32> {
        let is_anothers =
            |uid: u32| self.freed.uids.iter().any(|it| it.id == uid && it.name != name);
        let is_free = |uid: &u32| self.database.users.numbered(*uid).is_none();
        let owner = self.host.stat(home.as_ref()).map(|it| it.uid).filter(|uid| !is_anothers(*uid));
        owner.filter(is_free).or(former(&self.freed.uids, name, &self.database.users))
    }

    pub fn former_gid(&self, name: &str) -> Option<u32> {
        former(&self.freed.gids, name, &self.database.groups)
    }

    /// Returns the settings of login.defs to override for useradd.
    pub fn settings_for_user(
        &self,
        name: &str,
        fields: &Fields,
        needs_group: bool,
    ) -> Result<Vec<String>, Problem> {
        let mut settings = Vec::new();
        let (mut uids, mut gids) = self.left_behind();
        let uid = number(fields, Field::Uid);
        if needs_group {
            // useradd gives the user's group the same number as the user if it can.
            uids.extend(&gids);
            let own = self.former_gid(name).or(uid.filter(|uid| !self.is_freed_gid(*uid)));
            gids.retain(|gid| Some(*gid) != own);
            let is_free = |gid: &u32| self.database.groups.numbered(*gid).is_none();
            settings.extend(match self.former_gid(name).filter(is_free) {
                Some(gid) => self.range_settings("GID", gid..=gid),
                None if own
                    .is_some_and(|gid| is_free(&gid) && self.range("GID").contains(&gid)) =>
                {
                    Vec::new()
                }
                None => self.avoiding("GID", &self.database.groups, &gids)?,
            });
        }
        if uid.is_none() {
            settings.extend(self.avoiding("UID", &self.database.users, &uids)?);
        }
        settings
            .extend(Subordinate::BOTH.iter().filter_map(|it| self.subordinate_start(*it, name)));
        Ok(settings)
    }

    /// Returns the settings of login.defs to override for groupadd.
    pub fn settings_for_group(&self) -> Result<Vec<String>, Problem> {
        self.avoiding("GID", &self.database.groups, &self.left_behind().1)
    }

    fn is_freed_gid(&self, gid: u32) -> bool {
        self.freed.gids.iter().any(|it| it.id == gid)
    }

    /// Returns the unused uids and gids that the agent has freed, or that own an entry in /home.
    fn left_behind(&self) -> (BTreeSet<u32>, BTreeSet<u32>) {
        let homes = self.host.list(Path::new("/home")).filter_map(|it| self.host.stat(&it));
        let (mut uids, mut gids): (BTreeSet<_>, BTreeSet<_>) =
            homes.map(|it| (it.uid, it.gid)).unzip();
        uids.extend(self.freed.uids.iter().map(|it| it.id));
        gids.extend(self.freed.gids.iter().map(|it| it.id));
        (&uids - &used(&self.database.users), &gids - &used(&self.database.groups))
    }

    fn setting(&self, name: &str) -> Option<u32> {
        self.login_defs.lines().rev().find_map(|line| {
            let mut words = line.split_whitespace();
            if words.next()? == name { words.next()?.trim_matches('"').parse().ok() } else { None }
        })
    }

    /// Returns the range that IDs are chosen from. `kind` is `UID` or `GID`. The defaults are the
    /// shadow tools'.
    fn range(&self, kind: &str) -> RangeInclusive<u32> {
        let first = self.setting(&format!("{kind}_MIN")).unwrap_or(1000);
        if self.is_system {
            let last = self.setting(&format!("SYS_{kind}_MAX")).unwrap_or(first.saturating_sub(1));
            self.setting(&format!("SYS_{kind}_MIN")).unwrap_or(101)..=last
        } else {
            first..=self.setting(&format!("{kind}_MAX")).unwrap_or(60_000)
        }
    }

    fn range_settings(&self, kind: &str, range: RangeInclusive<u32>) -> Vec<String> {
        let prefix = if self.is_system { "SYS_" } else { "" };
        let (first, last) = range.into_inner();
        vec![format!("{prefix}{kind}_MIN={first}"), format!("{prefix}{kind}_MAX={last}")]
    }

    /// Returns the settings that narrow the range so that it has no avoided ID.
    fn avoiding(
        &self,
        kind: &str,
        table: &Table,
        avoided: &BTreeSet<u32>,
    ) -> Result<Vec<String>, Problem> {
        let range = self.range(kind);
        if !avoided.iter().any(|id| range.contains(id)) {
            return Ok(Vec::new());
        }
        let Some(part) = widest_part(range, &used(table), avoided) else {
            let field = kind.to_lowercase();
            let cause = format!(
                "every {field} in the range of /etc/login.defs is in use, or was a removed account's"
            );
            let advice = format!("Set `{field}`, or widen that range.");
            return Err(Problem::new(Reason::IdTaken, cause).advise(advice));
        };
        Ok(self.range_settings(kind, part))
    }

    /// A user who is created again gets the old subordinate range. Any other user gets a range above
    /// all freed ones.
    fn subordinate_start(&self, kind: Subordinate, name: &str) -> Option<String> {
        let (setting, freed) = (kind.setting, self.freed.subordinate.get(kind.file)?);
        let lowest = self.setting(&format!("{setting}_MIN")).unwrap_or(100_000);
        let highest = self.setting(&format!("{setting}_MAX")).unwrap_or(600_100_000);
        let count = self.setting(&format!("{setting}_COUNT")).unwrap_or(65_536);
        let fits = |start: &u32| *start >= lowest && start.saturating_add(count) < highest;
        let own = freed.get(name).and_then(|ranges| ranges.last());
        let own = own.filter(|range| kind.rival(name, **range, self.database).is_none());
        let above = freed.values().flatten().map(|(_, last)| last.saturating_add(1));
        let start = own.map(|(first, _)| *first).filter(fits).or(above.filter(fits).max())?;
        Some(format!("{setting}_MIN={start}"))
    }
}

fn used(table: &Table) -> BTreeSet<u32> {
    table.records().filter_map(|it| it.id()).collect()
}

fn former(freed: &[FreedId], name: &str, table: &Table) -> Option<u32> {
    let latest = freed.iter().rfind(|it| it.name == name)?;
    table.numbered(latest.id).is_none().then_some(latest.id)
}

/// Cuts the range at each avoided ID, and returns the part with the most unused IDs.
fn widest_part(
    range: RangeInclusive<u32>,
    used: &BTreeSet<u32>,
    avoided: &BTreeSet<u32>,
) -> Option<RangeInclusive<u32>> {
    let cuts = || avoided.iter().filter(|id| range.contains(id));
    let starts = [Some(*range.start())].into_iter().chain(cuts().map(|id| id.checked_add(1)));
    let ends = cuts().map(|id| id.checked_sub(1)).chain([Some(*range.end())]);
    let parts = starts.zip(ends).filter_map(|(start, end)| Some(start?..=end?));
    let unused = |part: &RangeInclusive<u32>| {
        u64::from(part.end() - part.start()) + 1 - used.range(part.clone()).count() as u64
    };
    parts.filter(|part| !part.is_empty() && unused(part) > 0).max_by_key(unused)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_has_room_and_no_avoided_id_whenever_the_range_has_room() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut ids = || BTreeSet::from_iter((0..12).filter(|_| random.bool()));
            let (used, avoided) = (ids(), ids());
            let range = random.u32(0..4)..=random.u32(2..12);
            let has_room = |part: RangeInclusive<u32>| {
                part.into_iter().any(|id| !used.contains(&id) && !avoided.contains(&id))
            };
            match widest_part(range.clone(), &used, &avoided) {
                Some(part) => {
                    assert!(part.clone().all(|id| range.contains(&id) && !avoided.contains(&id)));
                    assert!(has_room(part));
                }
                None => assert!(!has_room(range)),
            }
        }
    }
}
