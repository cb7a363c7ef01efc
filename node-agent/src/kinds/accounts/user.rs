//! Users as a kind of resource.

use std::collections::{BTreeMap, BTreeSet};

use hostconfig_crds::{
    formats::ssh_keys,
    reference::{Kind, ResourceId},
    resources::{self as spec, Presence},
    validate,
};
use serde::{Deserialize, Serialize};

use super::{
    database::local_home,
    keys::{self, Keys},
};
use crate::{
    host::Host,
    kinds::{
        context::Cx,
        describe::{Describe, Edge, Peers, Watch, Written},
        procedure::{Assessed, Procedural, earliest},
        resource::original_of,
        verdict::{Clash, both_set_differently},
    },
    model::{
        ledger::{Claim, UndoStep},
        raw::Raw,
        records::Records,
        renderer::{Failure, Renderer},
    },
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub(super) name: String,
    pub(super) wanted: Account,
    pub(super) system: bool,
    pub(super) locked: Option<bool>,
    pub(super) exclusive_keys: bool,
    pub(super) undoing: bool,
}

/// How an account is, or is to be, as far as it matters.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Account {
    pub(super) exists: bool,
    pub(super) fields: BTreeMap<Field, String>,
    /// By group.
    pub(super) is_member: BTreeMap<String, bool>,
    pub(super) keys: Keys,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Field {
    Uid,
    /// By name or number.
    Group,
    Shell,
    Home,
    /// The day, counted from 1970.
    Expiry,
    /// `true` or `false`.
    PasswordLock,
    /// These two are kept only of a user that we remove.
    Comment,
    PasswordHash,
}

/// A user's memo. By config: the keys that have left its list, and may still be in the file.
pub(super) type Revoked = BTreeMap<String, BTreeSet<String>>;

impl Describe for User {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        let (ours, theirs) = (&self.wanted, &other.wanted);
        let field = ours
            .fields
            .iter()
            .find(|(field, value)| theirs.fields.get(field).is_some_and(|it| it != *value));
        let bars = |one: &Self, other: &Self| {
            other.wanted.keys.iter().any(|(key, lines)| {
                one.wanted.keys.get(key).map_or(one.exclusive_keys, |it| it != lines)
            })
        };
        let leaves = |(group, is_member): (&String, &bool)| {
            theirs.is_member.get(group).is_some_and(|it| it != is_member)
        };
        Clash::on([
            ("state", ours.exists != theirs.exists),
            (field.map_or("", |(field, _)| field.into()), field.is_some()),
            ("groups", ours.is_member.iter().any(leaves)),
            ("locked", both_set_differently(&self.locked, &other.locked)),
            ("sshKeys", bars(self, other) || bars(other, self)),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn writes(&self, host: &dyn Host) -> Vec<Written> {
        let mut all = Vec::from(["/etc/passwd", "/etc/shadow", "/etc/group"].map(Written::part));
        let has_keys = self.exclusive_keys || !self.wanted.keys.is_empty();
        let declared = self.wanted.fields.get(&Field::Home).cloned();
        if self.wanted.exists && (has_keys || declared.is_some() || !self.system) {
            let home = declared.or_else(|| local_home(host, &self.name));
            let home = home.unwrap_or_else(|| format!("/home/{}", self.name));
            all.extend(has_keys.then(|| Written::part(format!("{home}/.ssh/authorized_keys"))));
            all.push(Written::entry(home));
        }
        all
    }

    /// It can go only once its services have stopped.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        if !self.wanted.exists {
            return peers.of_kind(Kind::Service).map(|(at, _)| Edge::After(at)).collect();
        }
        let (fields, groups) = (&self.wanted.fields, self.wanted.is_member.keys());
        let groups = groups.chain(fields.get(&Field::Group)).chain([&self.name]);
        let groups = groups.filter_map(|name| peers.find(Kind::Group, name));
        let shell = fields.get(&Field::Shell).and_then(|it| peers.find(Kind::File, it));
        let home = fields.get(&Field::Home).map_or(format!("/home/{}", self.name), Clone::clone);
        let mounts = peers
            .of_kind(Kind::Mount)
            .filter(|(_, it)| std::path::Path::new(&home).starts_with(it.key()));
        groups.chain(shell).chain(mounts.map(|(at, _)| at)).map(Edge::After).collect()
    }

    fn activated(&self, records: &mut Records, config: &str) {
        let id = ResourceId::new(Kind::User, &self.name);
        let (revoked, mut memo) =
            (self.revoked(records, config), records.memos.get::<Revoked>(&id));
        if memo.get(config).map_or(!revoked.is_empty(), |known| *known != revoked) {
            memo.insert(config.to_owned(), revoked);
            records.memos.edit().set(&id, Raw::of(&memo));
        }
    }

    fn kept(&self) -> Option<Raw> {
        Some(Raw::of(&self.wanted))
    }
}

impl Procedural for User {
    type Spec = spec::User;
    type Original = Account;

    fn render(spec: &spec::User, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::account_name)?;
        if spec.state == Presence::Absent {
            return Ok(Self { name, ..Self::default() });
        }
        let fields = [
            (Field::Uid, spec.uid.map(|it| it.to_string())),
            (
                Field::Group,
                renderer.optional("group", spec.group.as_deref(), validate::account_name)?,
            ),
            (
                Field::Shell,
                renderer.optional("shell", spec.shell.as_deref(), validate::account_path)?,
            ),
            (Field::Home, renderer.optional("home", spec.home.as_deref(), validate::account_path)?),
        ];
        let groups = renderer.each("groups", &spec.groups, validate::account_name)?;
        let inline =
            renderer.parsed("sshKeys", Some(&spec.ssh_keys.join("\n")), None, ssh_keys::parse)?;
        let sourced =
            renderer.parsed("sshKeys", None, spec.ssh_keys_from.as_ref(), ssh_keys::parse)?;
        let wanted = Account {
            exists: true,
            fields: fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect(),
            is_member: groups.into_iter().map(|group| (group, true)).collect(),
            keys: keys::by_key(inline.iter().chain(&sourced).flatten().map(String::as_str)),
        };
        let (system, locked, exclusive_keys) = (spec.system, spec.locked, spec.exclusive_keys);
        Ok(Self { name, wanted, system, locked, exclusive_keys, undoing: false })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Account> {
        self.plan_commands(cx).await
    }

    fn merge(first: Account, later: Account) -> Account {
        Account {
            exists: first.exists,
            fields: later.fields.into_iter().chain(first.fields).collect(),
            is_member: earliest(first.is_member, later.is_member),
            keys: earliest(first.keys, later.keys),
        }
    }

    fn restoring(name: &str, wanted: Account) -> Self {
        Self { name: name.to_owned(), wanted, undoing: true, ..Self::default() }
    }

    /// While other configs have the user, only the keys and groups that none of them asks for go back.
    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let mut original: Account = original_of(step, records)?;
        let others: Vec<Account> = records.kept_by_others(&step.id, &step.claim.config);
        if !others.is_empty() {
            let ours: Account = step.claim.kept.as_ref()?.parse()?;
            original.keys.retain(|key, _| {
                ours.keys.contains_key(key) && others.iter().all(|it| !it.keys.contains_key(key))
            });
            original.is_member.retain(|group, _| {
                ours.is_member.contains_key(group)
                    && others.iter().all(|it| !it.is_member.contains_key(group))
            });
            (original.exists, original.fields) = (true, BTreeMap::new());
        }
        Some(Self::restoring(&step.id.key, original))
    }

    fn is_undone_alike(one: &Claim, other: &Claim) -> bool {
        one.kept == other.kept
    }
}

impl User {
    /// The keys that the config had in an earlier revision, and lacks in this.
    pub(super) fn revoked(&self, records: &Records, config: &str) -> BTreeSet<String> {
        let id = ResourceId::new(Kind::User, &self.name);
        let claimed =
            records.ledger.claim(config, &id).and_then(|it| it.kept.as_ref()?.parse::<Account>());
        let earlier = records.memos.get::<Revoked>(&id).remove(config).into_iter().flatten();
        let all = earlier.chain(claimed.into_iter().flat_map(|it| it.keys.into_keys()));
        all.filter(|key| self.wanted.exists && !self.wanted.keys.contains_key(key)).collect()
    }
}
