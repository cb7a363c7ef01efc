//! The state of one user's account.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The expiry day that locks an account. Some programs take day 0 to mean "never".
pub const LOCKED_EXPIRY: &str = "1";
/// A hash that no password matches. With the usual `!`, an sshd without PAM would refuse keys too.
pub const NO_PASSWORD: &str = "*";

/// The lines of a key file, with their options and comments, grouped by the key data.
pub type Keys = BTreeMap<String, Vec<String>>;
pub type Fields = BTreeMap<Field, String>;

/// The parts of an account's state that matter to a change, either as found or as wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Account {
    pub exists: bool,
    pub fields: Fields,
    /// Whether the user is a member of each group.
    pub is_member: BTreeMap<String, bool>,
    pub keys: Keys,
    /// The keys in `authorized_keys2`. A config never adds any there.
    #[serde(skip_serializing_if = "Keys::is_empty")]
    pub keys2: Keys,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Field {
    Uid,
    /// The primary group, by name or by number.
    Group,
    Shell,
    Home,
    /// The expiry day, counted from 1970.
    Expiry,
    /// Either `true` or `false`.
    PasswordLock,
    Comment,
    PasswordHash,
    /// The five fields of /etc/shadow that follow the hash.
    Ageing,
    /// Ranges such as `100000-165535`, with commas between them.
    SubUids,
    SubGids,
    /// The groups whose members the user may change, with commas between them.
    Administers,
    /// The hash that a config declares, or the hash that this replaced. `PasswordHash` is what the host
    /// has, and marks an original as that of a removed account.
    #[serde(rename = "passwordHashFrom")]
    #[strum(serialize = "passwordHashFrom")]
    Password,
    /// The day on which the replaced hash had been set.
    PasswordDay,
}

impl Account {
    pub fn absent_groups(&self) -> impl Iterator<Item = &String> {
        self.is_member.iter().filter(|(_, is_member)| !**is_member).map(|(group, _)| group)
    }

    /// Takes the membership of these groups out of an original, and returns those that it had.
    pub fn forget_groups(&mut self, groups: &BTreeSet<String>) -> Vec<String> {
        let had = self.is_member.extract_if(.., |group, was| *was && groups.contains(group));
        had.map(|(group, _)| group).collect()
    }

    /// Takes the keys that the agent has removed out of an original, and returns whether it had any.
    /// The `declared` keys are still on the host, so the original keeps their lines.
    pub fn forget_removed_keys(&mut self, declared: &BTreeSet<String>) -> bool {
        let count = self.keys.len() + self.keys2.len();
        for keys in [&mut self.keys, &mut self.keys2] {
            keys.retain(|key, lines| lines.is_empty() || declared.contains(key));
        }
        self.keys.len() + self.keys2.len() < count
    }
}

/// Returns an empty string for a missing field.
pub fn value(fields: &Fields, field: Field) -> &str {
    fields.get(&field).map_or("", String::as_str)
}

pub fn number(fields: &Fields, field: Field) -> Option<u32> {
    value(fields, field).parse().ok()
}

/// Returns the password hash without the `!` marks that lock it.
pub fn unlocked_hash(fields: &Fields) -> &str {
    value(fields, Field::PasswordHash).trim_start_matches('!')
}

pub fn has_password(fields: &Fields) -> bool {
    let hash = unlocked_hash(fields);
    !hash.is_empty() && !hash.starts_with(NO_PASSWORD)
}

/// Returns the options for useradd and usermod. The password hash is never among them, because anyone
/// can read a command line.
pub fn options(fields: &Fields) -> impl Iterator<Item = &str> {
    fields.iter().flat_map(|(field, value)| match (field, value.as_str()) {
        (Field::Uid, uid) => vec!["-u", uid],
        (Field::Group, group) => vec!["-g", group],
        (Field::Shell, shell) => vec!["-s", shell],
        (Field::Home, home) => vec!["-d", home],
        (Field::Expiry, day) => vec!["-e", day],
        (Field::Comment, comment) => vec!["-c", comment],
        (Field::PasswordLock, "true") => vec!["-L"],
        (Field::PasswordLock, _) => vec!["-U"],
        _ => Vec::new(),
    })
}
