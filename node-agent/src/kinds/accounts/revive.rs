//! Brings back a user that a config has removed with `state: Absent`, and then declares again.

use hostconfig_crds::reference::ResourceId;

use super::{
    account::{Account, Field, Fields, has_password, unlocked_hash, value},
    ageing::{Ageing, today},
    draft::Draft,
    update::lock_fields,
    user::User,
};
use crate::{
    kinds::{contract::Cx, procedure::Step},
    model::{Raw, Records},
};

impl User {
    /// Keeps the account in the memo as it is now, without the lock of an earlier attempt to remove it.
    pub(super) fn remember_removed(&self, cx: &Cx<'_>, found: &Fields, draft: &mut Draft) {
        let memo = &draft.memo;
        // An account that is half restored, or that someone else has added since, is not the one to keep.
        let keeps_earlier =
            (memo.is_reviving || memo.is_removed) && cx.records().ledger.original(cx.id).is_some();
        let mut account = Account { fields: found.clone(), ..draft.was.clone() };
        account.fields.extend(memo.before_lock.clone().unwrap_or_default());
        let granted = memo.added.union(&self.unwanted(cx, memo)).groups;
        account.is_member.retain(|group, _| !granted.contains(group));
        (account.keys, account.keys2) = Default::default();
        let account = self.leaving.is_none().then_some(account);
        draft.note_before(move |memo| {
            memo.is_reviving = false;
            if !keeps_earlier || account.is_none() {
                memo.removed.clone_from(&account);
            }
        });
    }

    /// Returns this user as if it also declared all that the removed account had, if that account is due back.
    pub(super) fn revived(&self, cx: &Cx<'_>, exists: bool, draft: &Draft) -> Option<Self> {
        let (memo, groups) = (&draft.memo, &draft.database.groups);
        let is_gone = !exists && (memo.is_removed || memo.before_lock.is_some());
        if self.undoing || !self.wanted.exists || !(is_gone || memo.is_reviving) {
            return None;
        }
        // Without an original, the removal was the work of a config that has gone since.
        cx.records().ledger.original(cx.id)?;
        let Account { mut fields, mut is_member, .. } = memo.removed.clone()?;
        let today = today(cx.host);
        fields.extend(self.locked.map(|it| lock_fields(&fields, it, today)).unwrap_or_default());
        if let Some(lock) = fields.remove(&Field::PasswordLock) {
            let mark = if lock == "true" { "!" } else { "" };
            let hash = format!("{mark}{}", unlocked_hash(&fields));
            if value(&fields, Field::PasswordHash).starts_with('!') != (lock == "true") {
                fields.insert(Field::PasswordHash, hash);
            }
        }
        if self.locked == Some(false)
            && !has_password(&fields)
            && fields.contains_key(&Field::Ageing)
        {
            fields.insert(Field::Ageing, Ageing::of(&fields).without_expiry(today).to_string());
        }
        let is_lost = |gid: &String| gid.parse().is_ok_and(|gid| groups.numbered(gid).is_none());
        if fields.get(&Field::Group).is_some_and(is_lost) && groups.named(&self.name).is_some() {
            fields.remove(&Field::Group);
        }
        is_member.retain(|group, _| groups.named(group).is_some());
        fields.extend(self.wanted.fields.clone());
        is_member.extend(self.wanted.is_member.clone());
        Some(Self { wanted: Account { fields, is_member, ..self.wanted.clone() }, ..self.clone() })
    }

    /// Adds the last step of a revival. `self` is the revived user.
    pub(super) fn finish_revival(&self, cx: &Cx<'_>, draft: &mut Draft) {
        let (id, wanted) = (cx.id.clone(), self.wanted.clone());
        let forget = Step::call(move |cx| {
            forget_restored(&mut cx.records.borrow_mut(), &id, &wanted);
            Ok(())
        });
        draft.add("restore", forget);
        draft.note_after(|_, memo| (memo.removed, memo.is_reviving) = (None, false));
    }
}

/// Takes what is back out of the original, so that a Revert never undoes what others change from now on.
fn forget_restored(records: &mut Records, id: &ResourceId, now: &Account) {
    let Some(mut original) = records.original::<Account>(id) else { return };
    let lock = |hash: &str| hash.starts_with('!').to_string();
    if let Some(hash) = original.fields.remove(&Field::PasswordHash) {
        original.fields.entry(Field::PasswordLock).or_insert(lock(&hash));
    }
    let mut fields = now.fields.clone();
    fields.insert(Field::PasswordLock, lock(value(&now.fields, Field::PasswordHash)));
    original.fields.retain(|field, was| fields.get(field) != Some(was));
    original.is_member.retain(|group, was| now.is_member.get(group) != Some(was));
    if let Some(entry) = records.ledger.edit().entries.get_mut(id) {
        entry.original = Some(Raw::tagged("User", &original));
    }
}
