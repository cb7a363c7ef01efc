//! What the agent remembers about a user, so that it revokes only the access that it has granted.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::reference::ResourceId;
use serde::{Deserialize, Serialize};

use super::{
    account::{Account, Field, Fields, NO_PASSWORD, has_password, number, unlocked_hash, value},
    ageing::Ageing,
};
use crate::model::{Raw, Records};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Access {
    pub keys: BTreeSet<String>,
    pub groups: BTreeSet<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Memo {
    /// For each config: the keys and groups that it lists or has listed, and that the user may still have.
    pub listed: BTreeMap<String, Access>,
    /// The keys and groups that the user didn't have until the agent added them.
    pub added: Access,
    /// The groups that `absentGroups` has taken the user out of.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub kept_out: BTreeSet<String>,
    /// Every value that the agent has given a field. Revert leaves any other value alone. A
    /// password is noted as a digest.
    pub written: BTreeMap<Field, BTreeSet<String>>,
    pub made: Option<Created>,
    /// The agent has removed the account, so any account of this name is someone else's.
    pub is_removed: bool,
    /// The expiry and the password lock from before the agent locked the account to remove it.
    pub before_lock: Option<Fields>,
    /// The account as it was when the agent removed it. Declaring the user again brings it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub removed: Option<Account>,
    /// The agent has begun to bring the removed account back, and has not finished.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reviving: bool,
}

/// An account that the agent has created.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Created {
    /// The IDs are unknown if the agent was killed just after useradd.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// The agent has also created the group of the user's name.
    pub has_group: bool,
    /// The account is a removed one that the agent has put back.
    pub is_restored: bool,
}

impl Access {
    pub fn of(account: &Account) -> Self {
        let groups = account.is_member.iter().filter(|(_, is_member)| **is_member);
        Self {
            keys: account.keys.keys().cloned().collect(),
            groups: groups.map(|(group, _)| group.clone()).collect(),
        }
    }

    /// Returns the access that the configs other than `config` declare for the user.
    pub fn of_others(records: &Records, id: &ResourceId, config: &str) -> Self {
        let others = records.kept_by_others::<Account>(id, config);
        others.iter().fold(Self::default(), |all, it| all.union(&Self::of(it)))
    }

    pub fn union(&self, other: &Self) -> Self {
        Self { keys: &self.keys | &other.keys, groups: &self.groups | &other.groups }
    }

    pub fn without(&self, other: &Self) -> Self {
        Self { keys: &self.keys - &other.keys, groups: &self.groups - &other.groups }
    }
}

impl Memo {
    pub fn of(records: &Records, id: &ResourceId) -> Self {
        // A memo in the old format has only each config's dropped keys. The rest is derived from the
        // original.
        let dropped_keys: Option<BTreeMap<String, BTreeSet<String>>> =
            records.memos.get_if_type(id);
        if dropped_keys.is_none()
            && let Some(memo) = records.memos.get(id)
        {
            return memo;
        }
        let listed = dropped_keys.into_iter().flatten();
        let mut memo = Self {
            listed: listed.map(|(it, keys)| (it, Access { keys, ..Access::default() })).collect(),
            ..Self::default()
        };
        if let Some(original) = records.original::<Account>(id) {
            let keys = original.keys.into_iter().filter(|(_, lines)| lines.is_empty());
            let groups = original.is_member.into_iter().filter(|(_, was_member)| !was_member);
            memo.added.keys = keys.map(|(key, _)| key).collect();
            memo.added.groups = groups.map(|(group, _)| group).collect();
            memo.made = (!original.exists).then(Created::default);
        }
        memo
    }

    pub fn save(&self, records: &mut Records, id: &ResourceId) {
        let is_stored = records.memos.get::<serde_json::Value>(id) == serde_json::json!(self);
        if !is_stored {
            records.memos.edit().set(id, Raw::of(self));
        }
    }

    /// Returns the access that the config lists in its claim, or has listed before.
    pub fn listed_by(&self, records: &Records, id: &ResourceId, config: &str) -> Access {
        let claim = records.ledger.claim(config, id);
        let claimed: Account = claim.and_then(|it| it.kept.as_ref()?.parse()).unwrap_or_default();
        self.listed.get(config).cloned().unwrap_or_default().union(&Access::of(&claimed))
    }

    /// Returns the part of `access` that the agent has granted.
    pub fn granted(&self, access: &Access) -> Access {
        if self.made.as_ref().is_some_and(|made| !made.is_restored) {
            return access.clone();
        }
        access.without(&access.without(&self.added))
    }

    /// Returns the access to revoke because it is no longer declared: every such key, but only the
    /// groups that the agent added.
    pub fn dropped(&self, listed: &Access, declared: &Access) -> Access {
        let dropped = listed.without(declared);
        Access { groups: self.granted(&dropped).groups, ..dropped }
    }

    pub fn note_written(&mut self, fields: &Fields) {
        for (field, value) in fields.iter().filter(|(field, _)| **field != Field::PasswordHash) {
            self.written.entry(*field).or_default().insert(value.clone());
        }
    }

    /// Whether someone else has changed the field since the agent did.
    pub fn is_overwritten(&self, found: &Fields, field: Field) -> bool {
        self.written.get(&field).is_some_and(|ours| !ours.contains(value(found, field)))
    }

    /// Whether the account on the host is the one that the agent created.
    ///
    /// An account that someone has removed and added again often has the same uid. But useradd gives
    /// it the hash `!` and a maximum password age, and the agent gives it `*` and no maximum.
    pub fn created_account(&self, found: &Fields) -> bool {
        let Some(made) = &self.made else { return false };
        let renumbered = self.written.get(&Field::Uid);
        let has_our_uid = made.uid.is_none_or(|uid| Some(uid) == number(found, Field::Uid))
            || renumbered.is_some_and(|uids| uids.contains(value(found, Field::Uid)));
        let got_password =
            has_password(found) && (made.uid.is_none() || !Ageing::of(found).has_maximum());
        has_our_uid && (made.is_restored || unlocked_hash(found) == NO_PASSWORD || got_password)
    }

    /// Whether the agent created the group that has the user's name and this gid.
    pub fn created_group(&self, found: &Fields, gid: Option<u32>) -> bool {
        if !self.created_account(found) {
            return false;
        }
        match &self.made {
            // If the IDs were not recorded, rely on useradd giving a new group the user's number.
            Some(Created { uid: None, .. }) => gid == number(found, Field::Uid),
            Some(made) => made.has_group && made.gid == gid,
            None => false,
        }
    }
}
