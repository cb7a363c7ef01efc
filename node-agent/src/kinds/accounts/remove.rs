//! Removes an account, but keeps its home.

use hostconfig_crds::reference::{Kind, ResourceId};

use super::{
    account::{Field, Fields, options, value},
    ageing::today,
    database::protected,
    draft::Draft,
    ids,
    update::{explain_in_use, lock_fields},
    user::User,
};
use crate::{
    kinds::{contract::Cx, procedure::Run},
    model::Problem,
};

/// userdel also deletes the group of the user's name, and only login.defs can tell it not to. So it
/// gets a copy of that file, in a mount namespace of its own.
const USERDEL_WITHOUT_GROUP: &str = r#"[ -e /etc/login.defs ] || exec userdel "$1"
copy=$(mktemp -p /run)
trap 'rm -f "$copy"' EXIT
cp -aL /etc/login.defs "$copy"
printf '\nUSERGROUPS_ENAB no\n' >>"$copy"
unshare --mount sh -ec 'mount -n --bind "$1" /etc/login.defs; rm "$1"; exec userdel "$2"' sh "$copy" "$1"
"#;

impl User {
    pub(super) fn remove(
        &self,
        cx: &mut Cx<'_>,
        found: &Fields,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let name = self.name.as_str();
        if value(found, Field::Uid) == "0" {
            return Err(protected(name));
        }
        self.lock_for_removal(cx, found, draft);
        // Keys left in the home would work again for the next user of this name. An error is ignored,
        // so that a broken home can't prevent the removal.
        let ours = draft.memo.added.union(&self.unwanted(cx, &draft.memo));
        let _ = self.remove_keys(cx, found, &ours.keys, draft);

        let namesake = draft.database.groups.named(name).map(|group| group.id());
        let is_declared = cx.records().ledger.is_claimed(&ResourceId::new(Kind::Group, name));
        let freed_gid =
            namesake.filter(|gid| !is_declared && draft.memo.created_group(found, *gid));
        let userdel = match (namesake, freed_gid) {
            (Some(_), None) => Run::script("userdel", USERDEL_WITHOUT_GROUP, &[name]),
            _ => Run::program(&["userdel", name]),
        };
        let next = if self.undoing { "remove it by hand" } else { "it will be removed" };
        let cause = format!("{name} still has a process, so the account is only locked");
        let advice = format!(
            "End the process, for example with `loginctl terminate-user {name}`, and then {next}."
        );
        draft.add("remove", explain_in_use(userdel, cause, advice));
        draft.notes.push(ids::free_uid(name, found));
        draft.notes.push(ids::free_subordinate(name, found));
        draft.notes.extend(freed_gid.flatten().map(|gid| ids::free_gid(name, gid)));
        draft.note_after(|_, memo| {
            (memo.made, memo.is_removed, memo.before_lock) = (None, true, None);
        });

        let joined = draft.database.groups.records().filter(|it| it.has_member(name));
        draft.was.is_member = joined.map(|it| (it.name().to_owned(), true)).collect();
        draft.was.fields = found.clone();
        draft.was.fields.remove(&Field::PasswordLock);
        self.remember_removed(cx, found, draft);
        Ok(())
    }

    /// Locks the account first. userdel fails while the user has a process, and no new login may work
    /// meanwhile.
    fn lock_for_removal(&self, cx: &Cx<'_>, found: &Fields, draft: &mut Draft) {
        let mut lock = lock_fields(found, true, today(cx.host));
        // A host without /etc/shadow has no expiry.
        lock.retain(|field, _| found.contains_key(field));
        if !lock.is_empty() {
            let words = ["usermod"].into_iter().chain(options(&lock)).chain([self.name.as_str()]);
            draft.add("remove", Run::program(&Vec::from_iter(words)));
        }
        let found = found.clone();
        draft.note_before(move |memo| {
            let before = lock.keys().map(|field| (*field, value(&found, *field).to_owned()));
            memo.before_lock.get_or_insert_with(|| before.collect());
            memo.note_written(&lock);
            // The uid is left out, because a written uid counts as proof that the account is ours.
            let mut unchanged = found.clone();
            unchanged.remove(&Field::Uid);
            memo.note_written(&unchanged);
        });
    }
}
