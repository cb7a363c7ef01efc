use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    common::Presence,
    declare::{Rules, resource},
    sources::{KeyRef, ObjectRef, Source, SourcedField},
};
use crate::{
    check::{Checker, names},
    formats::{password_hash, ssh_keys},
    is_default,
    templated::{AccountId, Templated, is_template},
};

resource! {
    /// A local user, managed with the host's own tools. A field that is left out is not changed.
    User, triggers [], rules [{
        "rule": "self.name != 'root' || !(has(self.state) && self.state == 'Absent')",
        "message": "root is never removed",
    }] {
        /// The login name. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`. Removing a user keeps the home directory. A user who has a running
        /// process is locked until the process ends.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// The numeric user ID. An ID that another user has is refused. May be a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub uid: Option<Templated<AccountId>>,
        /// The primary group's name. A new user's default is a group of the same name. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub group: Option<String>,
        /// The names of supplementary groups. If this list added the user to a group and later drops the group,
        /// the user leaves it. Each name is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub groups: Vec<String>,
        /// The names of supplementary groups that the user is kept out of. The groups need not exist. Dropping
        /// a name does not put the user back. Each name is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub absent_groups: Vec<String>,
        /// The login shell, which must exist. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 2, max = 4095))]
        pub shell: Option<String>,
        /// The home directory, which is created if it is missing, and never moved. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 2, max = 4095))]
        pub home: Option<String>,
        /// If true, a new user is a system account. Such an account has no login shell, and has a home
        /// directory only if `home` or keys are set.
        #[serde(default, skip_serializing_if = "is_default")]
        pub system: bool,
        /// Whether every login is refused, including logins with an SSH key.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub locked: Option<bool>,
        /// A Secret with the user's password, as a crypt hash such as `mkpasswd` prints.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub password_hash_from: Option<PasswordHashSource>,
        /// Lines for `~/.ssh/authorized_keys`. A key is removed from the file when it is removed from this
        /// list, or when the user is removed from the config. With `forEach`, each line is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 200))]
        pub ssh_keys: Vec<String>,
        /// A ConfigMap or Secret with more lines for `authorized_keys`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub ssh_keys_from: Option<Source>,
        /// If true, all other keys are removed from `authorized_keys` and `authorized_keys2`. A source with no
        /// key is then refused.
        #[serde(default, skip_serializing_if = "is_default")]
        pub exclusive_keys: bool,
    }
}

/// A Secret in the operator's namespace that holds a password hash. Set exactly one field.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("minProperties" = 1, "maxProperties" = 1))]
pub struct PasswordHashSource {
    /// A key in a Secret. The value is encrypted for the nodes that need it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// A Secret that has only hashes, each under its user's name. Use this with `forEach`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<ObjectRef>,
}

impl PasswordHashSource {
    /// Returns the key that holds this user's hash.
    pub fn key_for(&self, user: &str) -> Option<KeyRef> {
        let by_name = |it: &ObjectRef| KeyRef { name: it.0.name.clone(), key: user.to_owned() };
        self.secret_key_ref.clone().or_else(|| self.secret_ref.as_ref().map(by_name))
    }

    fn as_field(&self) -> SourcedField<'_> {
        SourcedField {
            field: "passwordHashFrom".to_owned(),
            config_map: None,
            secret: self.secret_key_ref.as_ref().or(self.secret_ref.as_ref().map(|it| &it.0)),
            is_whole: self.secret_key_ref.is_none(),
            text: None,
            bytes: Some(|bytes| password_hash::parse(bytes).map(drop)),
        }
    }
}

resource! {
    /// A local group, managed with the host's own tools.
    Group, triggers [], rules [{
        "rule": "self.name != 'root' || !(has(self.state) && self.state == 'Absent')",
        "message": "root is never removed",
    }] {
        /// The group's name. Rendered as a template.
        #[schemars(length(min = 1, max = 255))]
        pub name: String,
        /// `Present` (default) or `Absent`.
        #[serde(default, skip_serializing_if = "is_default")]
        pub state: Presence,
        /// The numeric group ID. An ID that another group has is refused. May be a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub gid: Option<Templated<AccountId>>,
        /// If true, a new group gets an ID from the system range.
        #[serde(default, skip_serializing_if = "is_default")]
        pub system: bool,
    }
}

fn check_account(name: &str, state: Presence, checker: &mut Checker) {
    checker.rendered("name", Some(name), names::account_name);
    checker.rule(name != "root" || state == Presence::Present, "root is never removed");
}

impl User {
    /// Fails if one of the groups that the user joins is also to be absent.
    pub fn check_absent_groups<'a>(
        absent: &[String],
        mut joined: impl Iterator<Item = &'a String>,
    ) -> Result<(), String> {
        match joined.find(|group| absent.contains(group)) {
            Some(group) => {
                Err(format!("{group} is also in `group` or `groups`; remove one of them"))
            }
            None => Ok(()),
        }
    }

    /// Returns true if an empty set of keys must be refused. With `exclusiveKeys`, a source that holds no key
    /// is probably an accident, and would lock the user out.
    pub fn needs_a_key(&self) -> bool {
        self.exclusive_keys
            && self.state == Presence::Present
            && (self.ssh_keys_from.is_some() || !self.ssh_keys.is_empty())
    }
}

impl Rules for User {
    fn check(&self, checker: &mut Checker) {
        check_account(&self.name, self.state, checker);
        checker.templated("uid", &self.uid);
        checker.rendered("group", self.group.as_deref(), names::account_name);
        checker.each_rendered("groups", &self.groups, 100, names::account_name);
        checker.each_rendered("absentGroups", &self.absent_groups, 100, names::account_name);
        let joined = self.groups.iter().chain(&self.group);
        checker.record("absentGroups", Self::check_absent_groups(&self.absent_groups, joined));
        checker.rendered("shell", self.shell.as_deref(), names::account_path);
        checker.rendered("home", self.home.as_deref(), names::account_path);
        let is_key = |key: &str| ssh_keys::parse(key.as_bytes()).map(drop);
        if self.for_each.is_some() {
            checker.each_rendered("sshKeys", &self.ssh_keys, 200, is_key);
        } else {
            checker.each_value("sshKeys", &self.ssh_keys, 200, is_key);
        }
        checker.source("sshKeysFrom", &self.ssh_keys_from);
        if let Some(from) = &self.password_hash_from {
            let set = [from.secret_key_ref.is_some(), from.secret_ref.is_some()];
            checker.within("passwordHashFrom", |it| {
                it.exactly_one(&set, "secretKeyRef and secretRef")
            });
        }
    }

    fn format(&self) -> u32 {
        if self.password_hash_from.is_some()
            || !self.absent_groups.is_empty()
            || is_template(&self.uid)
        {
            3
        } else {
            1
        }
    }

    fn sources(&self) -> Vec<SourcedField<'_>> {
        let form = if self.needs_a_key() && self.ssh_keys.is_empty() {
            |bytes: &[u8]| match ssh_keys::parse(bytes)?.is_empty() {
                true => Err(ssh_keys::NO_KEY.to_owned()),
                false => Ok(()),
            }
        } else {
            |bytes: &[u8]| ssh_keys::parse(bytes).map(drop)
        };
        let keys = self.ssh_keys_from.iter().map(|it| it.as_bytes_field("sshKeysFrom", form));
        keys.chain(self.password_hash_from.iter().map(PasswordHashSource::as_field)).collect()
    }
}

impl Rules for Group {
    fn check(&self, checker: &mut Checker) {
        check_account(&self.name, self.state, checker);
        checker.templated("gid", &self.gid);
    }

    fn format(&self) -> u32 {
        if is_template(&self.gid) { 3 } else { 1 }
    }
}
