//! Plans the commands that bring an account to its desired state.

use hostconfig_crds::reason::Reason;

use super::{
    account::{Account, Field, Fields},
    ageing::Ageing,
    database::{Database, not_local, recreated},
    draft::Draft,
    login,
    memo::Memo,
    subordinate::Subordinate,
    user::User,
};
use crate::{
    kinds::{
        contract::{Cx, Difference, Verdict, all_true},
        procedure::{Assessed, Procedure},
    },
    model::Problem,
};

impl User {
    pub(super) async fn plan_commands(&self, cx: &mut Cx<'_>) -> Assessed<Account> {
        let (name, database) = (self.name.as_str(), Database::read(cx)?);
        let local = local_fields(&database, name);
        let is_local = local.is_some();
        let found = match local {
            Some(fields) => Some(fields),
            None => cx.host.user(name).await.ok().map(|it| {
                let (uid, gid) = (it.uid.to_string(), it.gid.to_string());
                [(Field::Uid, uid), (Field::Group, gid), (Field::Home, it.home)].into()
            }),
        };
        let memo = Memo::of(&cx.records(), cx.id);
        let mut draft = Draft::new(cx.id, database, memo, found.is_some());
        let is_to_restore = self.undoing && self.wanted.fields.contains_key(&Field::PasswordHash);
        let mut summary = None;
        let revived = self.revived(cx, found.is_some(), &draft);
        let user = revived.as_ref().unwrap_or(self);
        match (&found, self.wanted.exists) {
            (None, false) => {}
            // Someone else has removed the user, so there is nothing left to undo.
            (None, true) if self.undoing && !is_to_restore => {}
            (None, true) => {
                let fields = user.create(cx, revived.is_some().then_some(self), &mut draft).await?;
                user.join_groups(cx, &mut draft).await?;
                let keys = self.change_keys(cx, &fields, &mut draft).await;
                draft.defer(keys);
                summary = Some((
                    if revived.is_some() { "restore" } else { "create" },
                    Difference::of("no such user", "a user"),
                ));
            }
            (Some(found), _) if self.is_someone_elses(found, is_to_restore, &draft.memo) => {
                self.leave_groups(cx, &mut draft);
                self.remove_keys(cx, found, &self.unwanted(cx, &draft.memo).keys, &mut draft)?;
                draft.defer(Err(recreated(name)));
            }
            (Some(found), true) => user.change(cx, found, is_local, &mut draft).await,
            (Some(_), false) if !is_local => return Err(not_local(name)),
            (Some(found), false) => {
                self.remove(cx, found, &mut draft)?;
                summary = Some(("remove", Difference::of("a user", "no such user")));
            }
        }
        if let Some(revived) = &revived {
            revived.finish_revival(cx, &mut draft);
        }
        if draft.steps.is_empty() {
            draft.problem.map_or(Ok(()), Err)?;
            let Some(found) = found else { return Ok(Verdict::Converged(None)) };
            if !self.undoing {
                self.expect_kept_out(cx, &found, &draft.database).await?;
                login::expect_possible(cx, self, &found, &draft.database).await?;
            }
            return Ok(Verdict::Converged(self.withheld_access()));
        }
        let (summary, difference) = match summary {
            Some((word, difference)) => (word.to_owned(), difference),
            None => (draft.words.join(", "), draft.difference),
        };
        let procedure = Procedure { notes: draft.notes, ..Procedure::new(draft.steps, draft.was) };
        Ok(procedure.verdict(summary, difference, true))
    }

    /// Says what an undo has not given back. A conflict has the status list the user as retained.
    fn withheld_access(&self) -> Option<Problem> {
        let leaving = self.leaving.as_ref()?;
        let keys = "the SSH keys that the agent has removed, such as for `exclusiveKeys`, are not given back";
        let groups =
            format!("the user is not put back into {}", leaving.withheld_groups.join(", "));
        let cause = all_true([
            (keys, leaving.withholds_keys),
            (&groups, !leaving.withheld_groups.is_empty()),
        ]);
        (!cause.is_empty()).then(|| Problem::new(Reason::Conflict, cause))
    }

    /// Whether an undo has found a different account under the same name.
    fn is_someone_elses(&self, found: &Fields, is_to_restore: bool, memo: &Memo) -> bool {
        let is_to_remove = self.undoing && !self.wanted.exists;
        (is_to_remove && !memo.created_account(found)) || (is_to_restore && memo.is_removed)
    }

    /// The steps that take access away come first, since a step that fails ends the procedure.
    async fn change(&self, cx: &mut Cx<'_>, found: &Fields, is_local: bool, draft: &mut Draft) {
        // The password comes before the lock, so that unlocking never opens the old password.
        let mut found = found.clone();
        let password = self.change_password(cx, &mut found, is_local, draft);
        draft.defer(password);
        let found = &found;
        let lock = self.change_lock(cx, found, is_local, draft);
        draft.defer(lock);
        self.leave_groups(cx, draft);
        let fields = self.changed_fields(cx, found, is_local, draft).await;
        let changed = fields.unwrap_or_else(|problem| {
            draft.defer(Err(problem));
            Fields::new()
        });
        let new_home = changed.get(&Field::Home);
        if new_home.is_some() {
            // Keys left in the old home would work again if the user moved back there.
            let keys = draft.memo.added.union(&self.unwanted(cx, &draft.memo)).keys;
            let _ = self.remove_keys(cx, found, &keys, draft);
        } else {
            let keys = self.change_keys(cx, found, draft).await;
            draft.defer(keys);
        }
        self.change_fields(found, &changed, draft);
        let joined = self.join_groups(cx, draft).await;
        draft.defer(joined);
        let Some(home) = new_home else { return };
        let mut moved = found.clone();
        moved.insert(Field::Home, home.clone());
        moved.extend(changed.get(&Field::Group).map(|gid| (Field::Group, gid.clone())));
        let keys = self.change_keys(cx, &moved, draft).await;
        draft.defer(keys);
    }

    pub(super) async fn check_fields(
        &self,
        cx: &Cx<'_>,
        new: &Fields,
        draft: &Draft,
    ) -> Result<(), Problem> {
        if let Some(uid) = new.get(&Field::Uid).and_then(|it| it.parse().ok()) {
            draft.database.users.expect_free("uid", uid)?;
            self.expect_no_exposed_home(cx, uid)?;
        }
        if let Some(group) = new.get(&Field::Group) {
            cx.host.gid(group).await?;
        }
        match new.get(&Field::Shell).filter(|it| !self.undoing && !cx.host.is_file(it.as_ref())) {
            Some(shell) => {
                let cause = format!("the host has no shell {shell}, so the user couldn't log in");
                let advice = "Correct `shell`, or declare its package.";
                Err(Problem::new(Reason::NotFound, cause).advise(advice))
            }
            None => Ok(()),
        }
    }

    /// A declared uid may be a freed one, unless the user would then own the previous user's home.
    fn expect_no_exposed_home(&self, cx: &Cx<'_>, uid: u32) -> Result<(), Problem> {
        let records = cx.records();
        let mut freed = records.notes.freed_ids.uids.iter();
        let Some(previous) = freed.find(|it| it.id == uid && it.name != self.name) else {
            return Ok(());
        };
        let is_exposed = |home: &&String| {
            self.wanted.fields.get(&Field::Home) != Some(*home)
                && cx.host.stat(home.as_ref()).is_some_and(|it| it.uid == uid)
        };
        let Some(home) = previous.home.as_ref().filter(is_exposed) else { return Ok(()) };
        let cause = format!("the uid {uid} was {}'s, and still owns {home}", previous.name);
        let advice =
            "Choose another `uid`, or remove that directory, or declare it as this user's `home`.";
        Err(Problem::new(Reason::IdTaken, cause).advise(advice))
    }
}

/// Returns every field of a local user.
fn local_fields(database: &Database, name: &str) -> Option<Fields> {
    let (user, shadow) = (database.users.named(name)?, database.shadows.named(name));
    let hash = shadow.unwrap_or(user).field(1);
    let all = [
        (Field::Uid, user.field(2)),
        (Field::Group, user.field(3)),
        (Field::Comment, user.field(4)),
        (Field::Home, user.field(5)),
        (Field::Shell, user.field(6)),
        (Field::PasswordLock, if hash.starts_with('!') { "true" } else { "false" }),
        (Field::PasswordHash, hash),
    ];
    let mut fields: Fields = all.map(|(field, value)| (field, value.to_owned())).into();
    if let Some(shadow) = shadow {
        fields.insert(Field::Expiry, shadow.field(7).to_owned());
        fields.insert(Field::Ageing, Ageing::of_shadow(shadow).to_string());
    }
    for kind in Subordinate::BOTH {
        let ranges = database.subordinate(kind.file).ranges().filter(|(user, _)| *user == name);
        let ranges = Vec::from_iter(ranges.map(|(_, (first, last))| format!("{first}-{last}")));
        fields.insert(kind.field, ranges.join(","));
    }
    let administered = database.group_shadows.records().filter(|it| it.lists(2, name));
    fields.insert(Field::Administers, Vec::from_iter(administered.map(|it| it.name())).join(","));
    Some(fields)
}
