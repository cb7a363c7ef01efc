use super::{
    common::Presence,
    declare::{Rules, resource},
    sources::{Source, SourcedField},
};
use crate::{
    check::{Checker, names},
    formats::ssh_keys,
    is_default,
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
        /// The numeric user ID. An ID that another user has is refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0, max = 4294967294u32))]
        pub uid: Option<u32>,
        /// The primary group's name. A new user's default is a group of the same name. Rendered as a template.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(length(min = 1, max = 255))]
        pub group: Option<String>,
        /// The names of supplementary groups. If this list added the user to a group and later drops the group,
        /// the user leaves it. Each name is rendered as a template.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[schemars(length(max = 100))]
        pub groups: Vec<String>,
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
        /// Lines for `~/.ssh/authorized_keys`. A key is removed from the file when it is removed from this
        /// list, or when the user is removed from the config.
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
        /// The numeric group ID. An ID that another group has is refused.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[schemars(range(min = 0, max = 4294967294u32))]
        pub gid: Option<u32>,
        /// If true, a new group gets an ID from the system range.
        #[serde(default, skip_serializing_if = "is_default")]
        pub system: bool,
    }
}

fn check_account(
    field: &str,
    name: &str,
    state: Presence,
    (key, id): (&str, Option<u32>),
    checker: &mut Checker,
) {
    checker.rendered(format_args!("{field}.name"), Some(name), names::account_name);
    checker.require(name != "root" || state == Presence::Present, field, "root is never removed");
    checker.require(
        id != Some(u32::MAX),
        format_args!("{field}.{key}"),
        "must be below 4294967295",
    );
}

impl User {
    /// Returns true if an empty set of keys must be refused. With `exclusiveKeys`, a source that holds no key
    /// is probably an accident, and would lock the user out.
    pub fn needs_a_key(&self) -> bool {
        self.exclusive_keys
            && self.state == Presence::Present
            && (self.ssh_keys_from.is_some() || !self.ssh_keys.is_empty())
    }
}

impl Rules for User {
    fn check(&self, field: &str, checker: &mut Checker) {
        check_account(field, &self.name, self.state, ("uid", self.uid), checker);
        checker.rendered(format_args!("{field}.group"), self.group.as_deref(), names::account_name);
        checker.each_rendered(&format!("{field}.groups"), &self.groups, 100, names::account_name);
        checker.rendered(format_args!("{field}.shell"), self.shell.as_deref(), names::account_path);
        checker.rendered(format_args!("{field}.home"), self.home.as_deref(), names::account_path);
        checker.at_most(format_args!("{field}.sshKeys"), self.ssh_keys.len(), 200);
        for (index, key) in self.ssh_keys.iter().enumerate() {
            checker.record(
                format_args!("{field}.sshKeys[{index}]"),
                ssh_keys::parse(key.as_bytes()).map(drop),
            );
        }
        if let Some(it) = &self.ssh_keys_from {
            it.check(&format!("{field}.sshKeysFrom"), checker);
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
        self.ssh_keys_from.iter().map(|it| it.as_bytes_field("sshKeysFrom", form)).collect()
    }
}

impl Rules for Group {
    fn check(&self, field: &str, checker: &mut Checker) {
        check_account(field, &self.name, self.state, ("gid", self.gid), checker);
    }
}
