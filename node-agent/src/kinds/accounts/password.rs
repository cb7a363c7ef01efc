//! A user's declared password. The hash must stay out of every message, claim and command line.

use hostconfig_crds::reason::Reason;

use super::{
    account::{Field, Fields, NO_PASSWORD, has_password, unlocked_hash, value},
    ageing::{Ageing, past_expiry, today},
    database::not_local,
    draft::Draft,
    user::User,
};
use crate::{
    host::command::quote,
    kinds::{contract::Cx, procedure::Run},
    model::Problem,
};

/// Returns the command that writes a hash. The hash is in the script, which only root can read.
pub fn set_hash(user: &str, hash: &str) -> Run {
    let line = quote(&format!("{user}:{hash}"));
    Run::script("chpasswd", &format!("printf '%s\\n' {line} | chpasswd --encrypted"), &[])
}

impl User {
    /// Plans the wanted password, and updates `fields` to how the account will then be.
    pub(super) fn change_password(
        &self,
        cx: &Cx<'_>,
        fields: &mut Fields,
        is_local: bool,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let Some(wanted) = self.wanted.fields.get(&Field::Password) else { return Ok(()) };
        if !is_local {
            return Err(not_local(&self.name));
        }
        let (found, unlocked) =
            (value(fields, Field::PasswordHash), wanted.trim_start_matches('!'));
        let is_expired = past_expiry(fields, today(cx.host)).is_some();
        if unlocked_hash(fields) == unlocked {
            let is_declared = !self.undoing && !self.drops_password && self.locked.is_none();
            let is_unusable = found.starts_with('!') && has_password(fields) && !is_expired;
            let will_unlock = self.wanted.fields.contains_key(&Field::PasswordLock);
            if is_declared && is_unusable && !will_unlock {
                let cause = format!("{} has the declared password, but it is locked", self.name);
                let advice =
                    "Set `locked: false` to unlock it, or `locked: true` if that is meant.";
                return Err(Problem::new(Reason::LoginRefused, cause).advise(advice));
            }
            let will_extend = self.wanted.fields.contains_key(&Field::Expiry);
            let is_lapsed =
                (is_expired && !will_extend) || Ageing::of(fields).is_inactive(today(cx.host));
            if is_declared && is_lapsed && !found.starts_with('!') {
                let cause = format!(
                    "{} has the declared password, but the password or the account has expired",
                    self.name
                );
                let advice = "Rotate the password, set `locked: false` to end the account's expiry, or set `locked: true` if that is meant.";
                return Err(Problem::new(Reason::LoginRefused, cause).advise(advice));
            }
            return Ok(());
        }
        let digest = |hash: &str| cx.records().digest(&hash);
        let written = draft.memo.written.get(&Field::Password);
        if self.undoing && written.is_some_and(|it| !it.contains(&digest(unlocked_hash(fields)))) {
            // Someone else has set a password since, and an undo leaves it.
            return Ok(());
        }

        // The `!` that useradd gives an account without a password is not a lock that anyone has chosen.
        let keeps_lock = found.starts_with('!') && (has_password(fields) || is_expired);
        let locks = !keeps_lock && self.locked == Some(true) && value(fields, Field::Uid) != "0";
        let needs_mark = (keeps_lock || locks) && !wanted.starts_with('!');
        let hash = if needs_mark { format!("!{wanted}") } else { wanted.clone() };
        let earlier = match found {
            _ if has_password(fields) => unlocked_hash(fields),
            // An empty hash would let anyone in, so it is never put back.
            "" => NO_PASSWORD,
            _ => found,
        };
        draft.was.fields.insert(Field::Password, earlier.to_owned());
        if hash.starts_with('!') && (locks || !has_password(fields)) {
            draft.was.fields.insert(Field::PasswordLock, false.to_string());
        }
        draft.difference.add(
            if has_password(fields) { "another password" } else { "no password" },
            if self.undoing { "the earlier password" } else { "the declared password" },
        );
        draft.add("update password", set_hash(&self.name, &hash));
        // chpasswd notes today as the day of the change, which would revive an expired password.
        if has_password(fields) {
            let day = value(fields, Field::Ageing).split(':').next().filter(|it| !it.is_empty());
            draft.was.fields.insert(Field::PasswordDay, day.unwrap_or("-1").to_owned());
        }
        if let Some(day) = self.wanted.fields.get(&Field::PasswordDay) {
            draft.steps.push(Run::program(&["chage", "-d", day, &self.name]).into());
        }
        let ours = Fields::from([(Field::Password, digest(unlocked))]);
        draft.note_before(move |memo| memo.note_written(&ours));
        fields.insert(Field::PasswordLock, hash.starts_with('!').to_string());
        fields.insert(Field::PasswordHash, hash);
        Ok(())
    }
}
