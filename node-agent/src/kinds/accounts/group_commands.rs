//! Plans the commands that bring a group to its desired state.

use std::collections::BTreeSet;

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
};
use serde::{Deserialize, Serialize};

use super::{
    account::NO_PASSWORD,
    database::{Database, Record, local_ids, not_local, protected, recreated},
    group::{Group, State},
    ids::{self, Allocator},
    memo,
};
use crate::{
    host::{Host, command::quote},
    kinds::{
        contract::{Cx, Difference, Verdict},
        procedure::{Assessed, Procedure, RecordEdit, Run, Step},
    },
    model::{Problem, Raw, Records},
};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Memo {
    /// Every gid that the agent has given the group.
    gids: BTreeSet<u32>,
    /// The agent created the group with the password `*`. A group that someone else creates gets `!`.
    is_marked: bool,
    /// The agent has removed the group, so any group of this name is someone else's.
    is_removed: bool,
    /// The group as it was when the agent removed it. Declaring the group again brings it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    removed: Option<State>,
    /// The agent has begun to bring the removed group back, and has not finished.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_reviving: bool,
}

fn note_before(id: &ResourceId, edit: impl Fn(&mut Memo) + 'static) -> RecordEdit {
    let id = id.clone();
    Box::new(move |records| edit_memo(records, &id, &edit))
}

fn note_after(id: &ResourceId, edit: impl Fn(&dyn Host, &mut Memo) + 'static) -> Step {
    let id = id.clone();
    Step::call(move |cx| {
        edit_memo(&mut cx.records.borrow_mut(), &id, |memo| edit(cx.host, memo));
        Ok(())
    })
}

fn edit_memo(records: &mut Records, id: &ResourceId, edit: impl Fn(&mut Memo)) {
    let mut memo = records.memos.get(id);
    edit(&mut memo);
    records.memos.edit().set(id, Raw::of(&memo));
}

/// Takes what is back out of the original, so that a Revert never undoes what others change from now on.
fn finish_revival(id: &ResourceId) -> Step {
    let id = id.clone();
    Step::call(move |cx| {
        let records = &mut *cx.records.borrow_mut();
        if let Some(original) = records.original::<State>(&id)
            && let Some(entry) = records.ledger.edit().entries.get_mut(&id)
        {
            let original = State { members: None, shadow: None, ..original };
            entry.original = Some(Raw::tagged("Group", &original));
        }
        edit_memo(records, &id, |memo| (memo.removed, memo.is_reviving) = (None, false));
        Ok(())
    })
}

impl Group {
    /// Returns this group as if it also declared all that it had when a config removed it.
    fn revived(&self, cx: &Cx<'_>) -> Option<Self> {
        if self.undoing || !self.wanted.exists {
            return None;
        }
        // Without an original, the removal was the work of a config that has gone since.
        cx.records().ledger.original(cx.id)?;
        let removed = cx.records().memos.get::<Memo>(cx.id).removed?;
        Some(Self {
            wanted: State { gid: self.wanted.gid.or(removed.gid), ..removed },
            ..self.clone()
        })
    }

    pub(super) async fn plan_commands(&self, cx: &mut Cx<'_>) -> Assessed<State> {
        let (database, name, wanted) = (Database::read(cx)?, self.name.as_str(), &self.wanted);
        let Some(found) = database.groups.named(name) else {
            if let Ok(remote) = cx.host.gid(name).await {
                let holds = wanted.exists && wanted.gid.is_none_or(|it| it == remote);
                return if holds { Ok(Verdict::Converged(None)) } else { Err(not_local(name)) };
            }
            // An undo doesn't bring back a group that someone else has removed.
            let is_needed = wanted.exists && (!self.undoing || wanted.members.is_some());
            if is_needed {
                let revived = self.revived(cx);
                return revived.as_ref().unwrap_or(self).create(cx, &database, revived.is_some());
            }
            return Ok(Verdict::Converged(None));
        };
        let is_reviving = cx.records().memos.get::<Memo>(cx.id).is_reviving;
        if is_reviving && let Some(revived) = self.revived(cx) {
            let members = revived.wanted.members.as_deref().unwrap_or_default();
            let steps = vec![revived.restore_members(members).into(), finish_revival(cx.id)];
            let difference = Difference::of("a group that is half restored", "the whole group");
            let was = State { exists: true, ..State::default() };
            return Ok(Procedure::new(steps, was).verdict("restore", difference, true));
        }
        let new_gid = wanted.gid.filter(|gid| Some(*gid) != found.id());
        if wanted.exists && new_gid.is_none() {
            return Ok(Verdict::Converged(None));
        } else if found.id() == Some(0) {
            return Err(protected(name));
        } else if self.undoing && !is_as_we_left_it(cx, found, &database) {
            return Err(recreated(name));
        }
        let mut was = State { exists: true, gid: found.id(), ..State::default() };
        let mut notes = Vec::from_iter(found.id().map(|gid| ids::free_gid(name, gid)));
        // Before our first change, any memo is about an earlier group of this name, so clear it.
        if !self.undoing && cx.records().ledger.original(cx.id).is_none() {
            notes.push(note_before(cx.id, |memo| *memo = Memo::default()));
        }
        let (summary, difference, steps) = if wanted.exists
            && let Some(gid) = new_gid
        {
            database.groups.expect_free("gid", gid)?;
            let run = Run::program(&["groupmod", "--gid", &gid.to_string(), name]);
            notes.push(note_before(cx.id, move |memo| memo.gids.extend([gid])));
            let found = format!("gid {}", found.field(2));
            ("update gid", Difference::of(found, format!("gid {gid}")), vec![run.into()])
        } else {
            self.expect_unused(cx, found, &database)?;
            let shadow = database.group_shadows.named(name);
            was.members = Some(found.field(3).to_owned());
            was.shadow = shadow.map(|it| (it.field(1).to_owned(), it.field(2).to_owned()));
            let (removed, is_revert) = (was.clone(), cx.is_revert);
            notes.push(note_before(cx.id, move |memo| {
                // A group that is half restored, or that someone else has added since, is not the one to keep.
                if !std::mem::take(&mut memo.is_reviving) && !memo.is_removed {
                    memo.removed = (!is_revert).then(|| removed.clone());
                }
            }));
            let note = note_after(cx.id, |_, memo| memo.is_removed = true);
            let steps = vec![Run::program(&["groupdel", name]).into(), note];
            ("remove", Difference::of("a group", "no such group"), steps)
        };
        Ok(Procedure { notes, ..Procedure::new(steps, was) }.verdict(summary, difference, true))
    }

    fn create(&self, cx: &Cx<'_>, database: &Database, is_reviving: bool) -> Assessed<State> {
        let (name, allocator) = (self.name.as_str(), Allocator::new(cx, database, self.system));
        let options = match self.wanted.gid.or(allocator.former_gid(name)) {
            Some(gid) => {
                database.groups.expect_free("gid", gid)?;
                vec![format!("--gid={gid}")]
            }
            None => {
                allocator.settings_for_group()?.iter().map(|it| format!("--key={it}")).collect()
            }
        };
        let is_marked = !self.undoing && !is_reviving;
        let mut words = vec!["groupadd"];
        words.extend(options.iter().map(String::as_str).chain(self.system.then_some("--system")));
        if is_marked {
            words.extend(["--password", NO_PASSWORD]);
        }
        words.push(name);
        let notes = vec![note_before(cx.id, move |memo| {
            let removed = memo.removed.take().filter(|_| is_reviving);
            *memo = Memo { is_marked, removed, is_reviving, ..Memo::default() };
        })];
        let group = self.name.clone();
        let mut steps = vec![
            Run::program(&words).into(),
            note_after(cx.id, move |host, memo| memo.gids.extend(local_ids(host, &group).1)),
        ];
        steps.extend(
            self.wanted.members.as_ref().map(|members| self.restore_members(members).into()),
        );
        steps.extend(is_reviving.then(|| finish_revival(cx.id)));
        let difference = Difference::of("no such group", "a group");
        Ok(Procedure { notes, ..Procedure::new(steps, State::default()) }.verdict(
            if is_reviving { "restore" } else { "create" },
            difference,
            true,
        ))
    }

    /// Restores a removed group's password, and those of its members and administrators who still exist.
    fn restore_members(&self, members: &str) -> Run {
        let (hash, administrators) = self.wanted.shadow.clone().unwrap_or_default();
        let script = format!(
            r#"hash={}
set -f
known() {{ for user in $(echo "$1" | tr , ' '); do ! getent passwd "$user" >/dev/null || echo "$user"; done | paste -sd,; }}
[ -z "$2" ] || gpasswd --members "$(known "$2")" "$1"
[ -z "$3" ] || gpasswd --administrators "$(known "$3")" "$1"
[ "${{hash:-!}}" = '!' ] || printf '%s:%s\n' "$1" "$hash" | chgpasswd --encrypted
"#,
            quote(&hash)
        );
        Run::script("gpasswd", &script, &[&self.name, members, &administrators])
    }

    fn expect_unused(
        &self,
        cx: &Cx<'_>,
        found: Record<'_>,
        database: &Database,
    ) -> Result<(), Problem> {
        let name = &self.name;
        let is_anothers = |user: &&str| {
            let memo = memo::Memo::of(&cx.records(), &ResourceId::new(Kind::User, *user));
            !memo.added.groups.contains(name)
        };
        if let Some(user) = database.users.records().find(|it| it.field(3) == found.field(2)) {
            let cause = format!("{name} is the primary group of {}", user.name());
            let advice = "Remove that user first, or give it another `group`.";
            return Err(Problem::new(Reason::InUse, cause).advise(advice));
        }
        if self.undoing
            && let Some(user) = found.field(3).split_terminator(',').find(is_anothers)
        {
            let cause = format!("someone else has added {user} to {name}");
            let advice = "Remove the group by hand if it is unused.";
            return Err(Problem::new(Reason::InUse, cause).advise(advice));
        }
        Ok(())
    }
}

fn is_as_we_left_it(cx: &Cx<'_>, found: Record<'_>, database: &Database) -> bool {
    let memo: Memo = cx.records().memos.get(cx.id);
    let password = database.group_shadows.named(found.name()).unwrap_or(found).field(1);
    !memo.is_removed
        && (memo.gids.is_empty() || found.id().is_some_and(|gid| memo.gids.contains(&gid)))
        && !(memo.is_marked && password.starts_with('!'))
}
