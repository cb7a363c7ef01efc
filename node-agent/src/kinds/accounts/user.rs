//! Users as a kind of resource.

use hostconfig_crds::{
    formats::ssh_keys,
    reference::{Kind, ResourceId},
    resources::{self as spec, Presence, ServiceState},
    validate,
};
use serde::{Deserialize, Serialize};

use super::{
    account::{Account, Field, LOCKED_EXPIRY},
    database::local_home,
    keys,
    memo::{Access, Memo},
    password_source,
};
use crate::{
    host::Host,
    kinds::{
        contract::{
            Clash, Cx, Describe, DroppedFields, Edge, Peers, Traits, Written, both_set_differently,
            declared, original_of,
        },
        procedure::{Assessed, Procedural, earliest},
        service::Service,
    },
    model::{Claim, Failure, Raw, Records, Renderer, UndoStep},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub(super) name: String,
    pub(super) wanted: Account,
    pub(super) system: bool,
    pub(super) locked: Option<bool>,
    pub(super) exclusive_keys: bool,
    pub(super) undoing: bool,
    /// The wanted password is the earlier one, because the config has dropped its own.
    #[serde(skip)]
    pub(super) drops_password: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) leaving: Option<Leaving>,
}

/// The access to revoke when a config stops managing the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaving {
    pub config: String,
    pub access: Access,
    /// The agent has removed keys of the user's, and the undo does not give them back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub withholds_keys: bool,
    /// The groups that `absentGroups` has taken the user out of, and that the undo does not give back.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub withheld_groups: Vec<String>,
}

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

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        let Some(other) = other.get::<Self>() else { return false };
        let (before, ours, theirs) = (self.wanted.clone(), &mut self.wanted, &other.wanted);
        ours.fields.retain(|field, value| theirs.fields.get(field).is_none_or(|it| it == value));
        ours.is_member.retain(|group, is| theirs.is_member.get(group).is_none_or(|it| it == is));
        ours.keys.retain(|key, lines| theirs.keys.get(key).is_none_or(|it| it == lines));
        if other.locked.is_some() {
            ours.fields.retain(|field, _| !matches!(field, Field::Expiry | Field::PasswordLock));
        }
        *ours != before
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

    /// A user is removed after the services that are to stop, but doesn't wait for other services.
    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        if !self.wanted.exists {
            let is_stopped = |it: &Service| it.state == Some(ServiceState::Stopped);
            let stopped =
                peers.of_kind(Kind::Service).filter(|it| it.1.get().is_some_and(is_stopped));
            return stopped.map(|(at, _)| Edge::After(at)).collect();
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
        let mut memo = Memo::of(records, &id);
        let mut listed = memo.listed_by(records, &id, config).union(&Access::of(&self.wanted));
        // A config that takes over the user also becomes responsible for the access that the previous
        // config granted.
        let released = records.ledger.entries.get(&id).and_then(|it| it.released.as_ref());
        if let Some(giver) = released.filter(|it| it.transferable).map(|it| &it.config) {
            listed = listed.union(&memo.granted(&memo.listed_by(records, &id, giver)));
        }
        memo.listed.insert(config.to_owned(), listed);
        if self.locked.is_some() {
            memo.before_lock = None;
        }
        memo.save(records, &id);
        // The home is in use again, so it is no longer listed as retained.
        if self.wanted.exists
            && let Some(home) = self.former_home(records)
            && records
                .ledger
                .entries
                .get(&home)
                .is_some_and(|it| it.claims.is_empty() && it.original.is_none())
        {
            records.ledger.edit().entries.remove(&home);
        }
    }

    fn fields(&self) -> Vec<String> {
        let plain = self.wanted.fields.keys().map(|field| <&str>::from(field).to_owned());
        let others = declared([
            ("locked", self.locked.is_some()),
            ("exclusiveKeys", self.exclusive_keys),
            ("absentGroups", self.wanted.absent_groups().next().is_some()),
        ]);
        plain.chain(others).collect()
    }

    /// Has the status list the home of a user that a Revert has removed.
    fn undone(&self, records: &mut Records, config: &str, _: &str) {
        let is_removed = Memo::of(records, &ResourceId::new(Kind::User, &self.name)).is_removed;
        if is_removed
            && self.leaving.is_some()
            && let Some(home) = self.former_home(records)
        {
            let why = format!("the user {} is removed, and a home is never deleted", self.name);
            records.ledger.edit().note_left(config, home, why);
        }
    }

    fn kept(&self) -> Option<Raw> {
        let mut kept = self.wanted.clone();
        kept.fields.remove(&Field::Password);
        if self.locked == Some(true) {
            kept.fields.insert(Field::Expiry, LOCKED_EXPIRY.to_owned());
        }
        Some(Raw::of(&kept))
    }
}

impl Procedural for User {
    type Spec = spec::User;
    type Original = Account;

    const TRAITS: Traits = Traits { grants_access: true, ..Traits::USUAL };

    fn render(spec: &spec::User, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::account_name)?;
        if spec.state == Presence::Absent {
            return Ok(Self { name, ..Self::default() });
        }
        let group = renderer.optional("group", spec.group.as_deref(), validate::account_name)?;
        let shell = renderer.optional("shell", spec.shell.as_deref(), validate::account_path)?;
        let home = renderer.optional("home", spec.home.as_deref(), validate::account_path)?;
        let uid = renderer.account_id("uid", &spec.uid)?.map(|it| it.to_string());
        let groups = renderer.each("groups", &spec.groups, validate::account_name)?;
        let absent = renderer.each("absentGroups", &spec.absent_groups, validate::account_name)?;
        spec::User::check_absent_groups(&absent, groups.iter().chain(&group))
            .map_err(|why| renderer.invalid("absentGroups", &why))?;
        let absent = absent.into_iter().map(|group| (group, false));
        let fields = [
            (Field::Uid, uid),
            (Field::Group, group),
            (Field::Shell, shell),
            (Field::Home, home),
            (Field::Password, password_source::render(spec, &name, renderer)?),
        ];
        let lines = match spec.for_each {
            Some(_) => renderer.each("sshKeys", &spec.ssh_keys, |_| Ok(()))?,
            None => spec.ssh_keys.clone(),
        };
        let inline = renderer.parsed("sshKeys", Some(&lines.join("\n")), None, ssh_keys::parse)?;
        let sourced =
            renderer.parsed("sshKeys", None, spec.ssh_keys_from.as_ref(), ssh_keys::parse)?;
        let wanted = Account {
            exists: true,
            fields: fields.into_iter().filter_map(|(field, value)| Some((field, value?))).collect(),
            is_member: groups.into_iter().map(|group| (group, true)).chain(absent).collect(),
            keys: keys::by_key(inline.iter().chain(&sourced).flatten().map(String::as_str)),
            ..Account::default()
        };
        if spec.needs_a_key() && wanted.keys.is_empty() {
            let field = if spec.ssh_keys_from.is_some() { "sshKeysFrom" } else { "sshKeys" };
            return Err(renderer.invalid(field, ssh_keys::NO_KEY));
        }
        let (system, locked, exclusive_keys) = (spec.system, spec.locked, spec.exclusive_keys);
        Ok(Self { name, wanted, system, locked, exclusive_keys, ..Self::default() })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Account> {
        // Another config may have claimed the user since this removal was planned. Only our access goes then.
        let is_taken_over = |leaving: &Leaving| {
            let (records, id) = (cx.records(), ResourceId::new(Kind::User, &self.name));
            records.ledger.claims_of(&id).iter().any(|claim| claim.config != leaving.config)
        };
        if !self.wanted.exists && self.leaving.as_ref().is_some_and(is_taken_over) {
            return Self { wanted: Self::untouched(), ..self.clone() }.plan_commands(cx).await;
        }
        self.plan_commands(cx).await
    }

    fn merge(first: Account, mut later: Account) -> Account {
        // A password hash also records whether the password was locked.
        if first.fields.contains_key(&Field::PasswordHash) {
            later.fields.remove(&Field::PasswordLock);
        }
        Account {
            exists: first.exists,
            fields: earliest(first.fields, later.fields),
            is_member: earliest(first.is_member, later.is_member),
            keys: earliest(first.keys, later.keys),
            keys2: earliest(first.keys2, later.keys2),
        }
    }

    fn restoring(name: &str, wanted: Account) -> Self {
        Self { name: name.to_owned(), wanted, undoing: true, ..Self::default() }
    }

    /// A step that restores nothing still takes away the keys and groups that the config granted.
    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        let (memo, config) = (Memo::of(records, &step.id), step.claim.config.clone());
        let kept: Account = step.claim.kept.as_ref().and_then(Raw::parse).unwrap_or_default();
        let declared = Access::of(&kept);
        let listed = memo.listed_by(records, &step.id, &config);
        let access = memo.dropped(&listed, &declared).union(&memo.granted(&declared));
        let mut wanted = match step.restores {
            true => Self::original(step, records, &memo, &declared)?,
            false if access == Access::default() => return None,
            false => Self::untouched(),
        };
        // A user is often dropped because the person has left, so old access must not come back.
        let withholds_keys = !step.is_of_deletion && wanted.forget_removed_keys(&declared.keys);
        let withheld_groups = match step.is_of_deletion {
            true => Vec::new(),
            false => wanted.forget_groups(&memo.kept_out),
        };
        let leaving = Some(Leaving { config, access, withholds_keys, withheld_groups });
        Some(Self { leaving, ..Self::restoring(&step.id.key, wanted) })
    }

    fn with_dropped(&self, original: Account, dropped: &mut DroppedFields) -> Option<Self> {
        if !self.wanted.exists {
            return None;
        }
        let is_taken = |(key, lines): (&String, &Vec<String>)| {
            !lines.is_empty() && !self.wanted.keys.contains_key(key)
        };
        if original.keys.iter().chain(&original.keys2).any(is_taken) {
            dropped.leave("exclusiveKeys", "the keys that it has removed are not given back");
        }
        let is_left = |(group, was_member): (&String, &bool)| {
            *was_member && self.wanted.is_member.get(group) != Some(&true)
        };
        if original.is_member.iter().any(is_left) {
            dropped.leave("absentGroups", "the user is not put back into the groups");
        }
        let earlier =
            original.fields.into_iter().filter(|(field, _)| dropped.has(declared_as(*field)));
        let mut user = Self { drops_password: dropped.has(Field::Password.into()), ..self.clone() };
        user.wanted.fields.extend(earlier);
        Some(user)
    }

    fn forget_field(original: &mut Account, field: &str) {
        // A user that we have removed needs all its fields to come back.
        if !original.fields.contains_key(&Field::PasswordHash) {
            original.fields.retain(|it, _| declared_as(*it) != field);
        }
    }

    fn is_undone_alike(one: &Claim, other: &Claim) -> bool {
        one.kept == other.kept
    }
}

impl User {
    fn former_home(&self, records: &Records) -> Option<ResourceId> {
        let freed = records.notes.freed_ids.uids.iter().rfind(|it| it.name == self.name)?;
        Some(ResourceId::new(Kind::File, freed.home.as_ref()?))
    }

    fn untouched() -> Account {
        Account { exists: true, ..Account::default() }
    }

    /// Returns the state to restore. While other configs manage the user, that covers only the keys
    /// and groups that none of them declares.
    fn original(step: &UndoStep, records: &Records, memo: &Memo, ours: &Access) -> Option<Account> {
        let mut original: Account = original_of(step, records)?;
        // The original may have been recorded after an earlier config had granted this access.
        for keys in [&mut original.keys, &mut original.keys2] {
            keys.iter_mut().filter(|it| memo.added.keys.contains(it.0)).for_each(|it| it.1.clear());
        }
        for (group, is_member) in &mut original.is_member {
            *is_member &= !memo.added.groups.contains(group);
        }
        let config = &step.claim.config;
        if records.ledger.claims_of(&step.id).iter().any(|claim| claim.config != *config) {
            let only_ours = ours.without(&Access::of_others(records, &step.id, config));
            original.keys.retain(|key, _| only_ours.keys.contains(key));
            original.is_member.retain(|group, _| only_ours.groups.contains(group));
            let Account { keys, is_member, .. } = original;
            return Some(Account { keys, is_member, ..Self::untouched() });
        }
        Some(original)
    }
}

/// The field of the spec that sets this field of the account.
fn declared_as(field: Field) -> &'static str {
    match field {
        Field::Expiry | Field::PasswordLock => "locked",
        Field::PasswordDay => Field::Password.into(),
        _ => field.into(),
    }
}
