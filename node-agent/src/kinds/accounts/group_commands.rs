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

impl Group {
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
                return self.create(cx, &database);
            }
            return Ok(Verdict::Converged(None));
        };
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
            let note = note_after(cx.id, |_, memo| memo.is_removed = true);
            let steps = vec![Run::program(&["groupdel", name]).into(), note];
            ("remove", Difference::of("a group", "no such group"), steps)
        };
        Ok(Procedure { notes, ..Procedure::new(steps, was) }.verdict(summary, difference, true))
    }

    fn create(&self, cx: &Cx<'_>, database: &Database) -> Assessed<State> {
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
        let is_marked = !self.undoing;
        let mut words = vec!["groupadd"];
        words.extend(options.iter().map(String::as_str).chain(self.system.then_some("--system")));
        if is_marked {
            words.extend(["--password", NO_PASSWORD]);
        }
        words.push(name);
        let notes =
            vec![note_before(cx.id, move |memo| *memo = Memo { is_marked, ..Memo::default() })];
        let group = self.name.clone();
        let mut steps = vec![
            Run::program(&words).into(),
            note_after(cx.id, move |host, memo| memo.gids.extend(local_ids(host, &group).1)),
        ];
        steps.extend(
            self.wanted.members.as_ref().map(|members| self.restore_members(members).into()),
        );
        let difference = Difference::of("no such group", "a group");
        Ok(Procedure { notes, ..Procedure::new(steps, State::default()) }
            .verdict("create", difference, true))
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
