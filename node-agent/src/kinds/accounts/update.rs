//! Changes the fields of an account that exists.

use hostconfig_crds::reason::Reason;

use super::{
    account::{
        Field, Fields, LOCKED_EXPIRY, NO_PASSWORD, has_password, options, unlocked_hash, value,
    },
    ageing::{Ageing, past_expiry, today},
    database::{not_local, protected},
    draft::Draft,
    ids, password,
    subordinate::Subordinate,
    user::User,
};
use crate::{
    host::command::Exit,
    kinds::{contract::Cx, procedure::Run},
    model::Problem,
};

/// usermod and userdel exit with this code while the user has a process.
const IN_USE: Exit = Exit::Code(8);
const LOCKS: [Field; 2] = [Field::Expiry, Field::PasswordLock];

/// Reports this cause and advice if the command fails because the user has a process.
pub fn explain_in_use(run: Run, cause: String, advice: String) -> Run {
    let problem = Problem::new(Reason::InUse, cause).advise(advice);
    run.diagnosed(move |_, finished| {
        (finished.exit == IN_USE).then(|| problem.clone().with_output(&finished.output))
    })
}

/// Returns the fields to change in order to lock or unlock the account. A locked password is the
/// usual sign of a lock, but only expiry stops a login with a key.
pub fn lock_fields(found: &Fields, is_locked: bool, today: i64) -> Fields {
    let mut new = Fields::from([(Field::PasswordLock, is_locked.to_string())]);
    let expiry = match (is_locked, past_expiry(found, today)) {
        (true, Some(day)) if day > 0 && day < today => None,
        (true, _) => Some(LOCKED_EXPIRY),
        (false, Some(_)) => Some(""),
        (false, None) => None,
    };
    new.extend(expiry.map(|day| (Field::Expiry, day.to_owned())));
    differing(new, found)
}

fn differing(mut new: Fields, found: &Fields) -> Fields {
    // Unlocking an empty hash would let anyone in without a password.
    let is_bare = unlocked_hash(found).is_empty();
    new.retain(|field, value| {
        found.get(field) != Some(value)
            && !(*field == Field::PasswordLock && is_bare && value == "false")
    });
    new
}

impl User {
    /// The lock has a command of its own, since usermod refuses other changes while the user has a process.
    pub(super) fn change_lock(
        &self,
        cx: &Cx<'_>,
        found: &Fields,
        is_local: bool,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let new = match self.locked {
            Some(is_locked) => lock_fields(found, is_locked, today(cx.host)),
            None if self.undoing => self.restorable(found, draft),
            // If a failed removal has locked the account, unlock it, since the user is wanted again.
            // The wanted fields have the earlier lock while a dropped `locked` is being reverted.
            None => {
                let mut earlier = draft.memo.before_lock.clone().unwrap_or_default();
                earlier.extend(self.wanted.fields.clone());
                differing(earlier, found)
            }
        };
        let new = Fields::from_iter(new.into_iter().filter(|(field, _)| LOCKS.contains(field)));
        if new.is_empty() {
            return Ok(());
        } else if !is_local {
            return Err(not_local(&self.name));
        } else if self.locked == Some(true) && value(found, Field::Uid) == "0" {
            return Err(protected(&self.name));
        }
        self.change_fields(found, &new, draft);
        draft.note_after(|_, memo| memo.before_lock = None);
        Ok(())
    }

    /// Returns the fields that an undo puts back, except those that someone else has changed since.
    fn restorable(&self, found: &Fields, draft: &Draft) -> Fields {
        let mut new = self.wanted.fields.clone();
        if let Some(hash) = new.get(&Field::PasswordHash) {
            let is_locked = hash.starts_with('!').to_string();
            new.entry(Field::PasswordLock).or_insert(is_locked);
            if unlocked_hash(found) != NO_PASSWORD || !has_password(&new) {
                new.remove(&Field::PasswordHash);
            }
        }
        new.retain(|field, _| !draft.memo.is_overwritten(found, *field));
        differing(new, found)
    }

    /// Returns the fields that have to change, apart from the locks and a declared password.
    pub(super) async fn changed_fields(
        &self,
        cx: &Cx<'_>,
        found: &Fields,
        is_local: bool,
        draft: &Draft,
    ) -> Result<Fields, Problem> {
        let mut new =
            if self.undoing { self.restorable(found, draft) } else { self.wanted.fields.clone() };
        if let Some(group) = new.get_mut(&Field::Group) {
            *group = cx.host.gid(group).await?.to_string();
        }
        let is_ours =
            !self.undoing && draft.memo.created_account(found) && !self.wanted.keys.is_empty();
        let must_not_age = !has_password(found) && (self.locked == Some(false) || is_ours);
        if must_not_age && found.contains_key(&Field::Ageing) {
            new.insert(Field::Ageing, Ageing::of(found).without_expiry(today(cx.host)).to_string());
        }
        let mut new = differing(new, found);
        new.retain(|field, _| {
            !LOCKS.contains(field) && ![Field::Password, Field::PasswordDay].contains(field)
        });
        if self.wanted.fields.contains_key(&Field::Password) {
            new.remove(&Field::PasswordHash);
        }
        if !new.is_empty() && !is_local {
            return Err(not_local(&self.name));
        } else if new.contains_key(&Field::Uid) && value(found, Field::Uid) == "0" {
            return Err(protected(&self.name));
        }
        self.check_fields(cx, &new, draft).await?;
        Ok(new)
    }

    pub(super) fn change_fields(&self, found: &Fields, new: &Fields, draft: &mut Draft) {
        let (name, steps_before) = (self.name.as_str(), draft.steps.len());
        if options(new).next().is_some() {
            let words = Vec::from_iter(["usermod"].into_iter().chain(options(new)).chain([name]));
            let cause = format!("{name} still has a process");
            let advice = "End it; to shut the user out meanwhile, set `locked: true`.".to_owned();
            draft.steps.push(explain_in_use(Run::program(&words), cause, advice).into());
        }
        self.change_other_files(found, new, draft);
        if draft.steps.len() == steps_before {
            return;
        }
        if new.contains_key(&Field::Uid) {
            draft.notes.push(ids::free_uid(name, found));
        }
        for (field, wanted) in new {
            let was = value(found, *field);
            match field {
                Field::Expiry => draft.difference.turn("expired", wanted == LOCKED_EXPIRY),
                Field::PasswordLock => draft.difference.turn("locked", wanted == "true"),
                Field::PasswordHash => draft.difference.add("no password", "its password"),
                _ => draft.difference.compare(field.into(), was, wanted),
            }
            if *field != Field::PasswordHash {
                draft.was.fields.insert(*field, was.to_owned());
            }
            draft.add_word(match field {
                Field::Uid => "update uid",
                Field::Group => "update group",
                Field::Shell => "update shell",
                Field::Home => "update home",
                Field::Expiry | Field::PasswordLock => "update lock",
                Field::Ageing => "update password ageing",
                _ => "update account",
            });
        }
        let written = new.clone();
        draft.note_before(move |memo| memo.note_written(&written));
    }

    /// Sets the fields that neither useradd nor usermod takes as plain options.
    pub(super) fn change_other_files(&self, found: &Fields, new: &Fields, draft: &mut Draft) {
        let name = self.name.as_str();
        let hash = new.get(&Field::PasswordHash).filter(|hash| !hash.is_empty());
        if let Some(hash) = hash {
            draft.steps.push(password::set_hash(name, hash).into());
        }
        // chpasswd sets the day of the last change, so the ageing comes after it.
        let resets_ageing = hash.is_some() && self.wanted.fields.contains_key(&Field::Ageing);
        if new.contains_key(&Field::Ageing) {
            draft.steps.push(Ageing::of(new).command(name).into());
        } else if resets_ageing {
            draft.steps.push(Ageing::of(&self.wanted.fields).command(name).into());
        }
        for kind in Subordinate::BOTH.into_iter().filter(|it| new.contains_key(&it.field)) {
            match kind.command(name, found, new, &draft.database) {
                Ok(run) => draft.steps.extend(run.map(Into::into)),
                Err(problem) => draft.defer(Err(problem)),
            }
        }
        for group in value(new, Field::Administers).split_terminator(',') {
            let found = draft.database.group_shadows.named(group);
            if let Some(found) = found.filter(|it| !it.lists(2, name)) {
                let all = Vec::from_iter(found.field(2).split_terminator(',').chain([name]));
                draft.steps.push(Run::program(&["gpasswd", "-A", &all.join(","), group]).into());
            }
        }
    }
}
