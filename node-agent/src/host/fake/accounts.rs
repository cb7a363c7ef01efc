//! The shadow tools, and the script that writes a user's keys. A `table` is a file name in /etc.

use super::machine::Machine;
use crate::host::command::{Command, User};

impl Machine {
    pub(super) fn install_accounts(&mut self) {
        self.write("/bin/sh", "");
        self.write("/bin/bash", "");
        self.make_directory("/home");
        self.useradd("root", &["-u", "0", "--user-group", "-K", "GID_MIN=0"]);
        self.useradd("someone", &["-u", "900", "--user-group", "-K", "GID_MIN=900"]);
        self.groupadd("adm", &["--gid=4"]);
    }

    /// The fields of the line for this name.
    pub fn account(&self, table: &str, name: &str) -> Option<Vec<String>> {
        self.accounts(table).find(|fields| fields[0] == name)
    }

    fn accounts(&self, table: &str) -> impl Iterator<Item = Vec<String>> {
        let lines = self.text(&format!("/etc/{table}")).lines();
        lines.map(|line| line.split(':').map(str::to_owned).collect())
    }

    fn set_account(&mut self, table: &str, name: &str, line: Option<String>) {
        self.set_line(&format!("/etc/{table}"), |it| it.split(':').next() == Some(name), line);
    }

    pub(super) fn set_field(&mut self, table: &str, name: &str, at: usize, value: &str) -> bool {
        let Some(mut fields) = self.account(table, name) else { return false };
        fields[at] = value.to_owned();
        self.set_account(table, name, Some(fields.join(":")));
        true
    }

    /// The uid or gid for a name or a number.
    pub(super) fn id(&self, table: &str, name: &str) -> Option<u32> {
        name.parse().ok().or_else(|| self.account(table, name)?[2].parse().ok())
    }

    pub(super) fn find_user(&self, name: &str) -> Option<User> {
        let fields = self.account("passwd", name)?;
        let (uid, gid) = (fields[2].parse().ok()?, fields[3].parse().ok()?);
        Some(User { name: name.to_owned(), uid, gid, home: fields[5].clone() })
    }

    /// The first unused ID, from the `UID_MIN` or `GID_MIN` among the options.
    fn free_id(&self, table: &str, setting: &str, options: &[&str]) -> u32 {
        let first = options.iter().find_map(|it| it.split_once(setting)?.1.parse().ok());
        let is_free = |id: &u32| self.accounts(table).all(|it| it[2] != id.to_string());
        (first.unwrap_or(1000)..).find(is_free).unwrap()
    }

    pub(super) fn groupadd(&mut self, name: &str, options: &[&str]) -> bool {
        if self.account("group", name).is_some() {
            return false;
        }
        let free = self.free_id("group", "GID_MIN=", options).to_string();
        let (gid, hash) = (option(options, "--gid"), option(options, "--password"));
        self.set_account("group", name, Some(format!("{name}:x:{}:", gid.unwrap_or(&free))));
        self.set_account("gshadow", name, Some(format!("{name}:{}::", hash.unwrap_or("!"))));
        true
    }

    pub(super) fn groupdel(&mut self, name: &str) -> bool {
        let existed = self.account("group", name).is_some();
        self.set_account("group", name, None);
        self.set_account("gshadow", name, None);
        existed
    }

    /// Gives a group that was removed its members and password again.
    pub(super) fn refill_group(&mut self, command: &Command<'_>) -> bool {
        let (name, members) = (command.args[0], command.args[1]);
        self.set_field("group", name, 3, members)
            && self.set_field("gshadow", name, 1, quoted_after(command.text, "hash="))
    }

    pub(super) fn set_member(&mut self, group: &str, user: &str, is_member: bool) -> bool {
        let Some(fields) = self.account("group", group) else { return false };
        let mut members = Vec::from_iter(fields[3].split_terminator(',').filter(|it| *it != user));
        members.extend(is_member.then_some(user));
        members.sort_unstable();
        self.set_field("group", group, 3, &members.join(","))
    }

    pub fn useradd(&mut self, name: &str, options: &[&str]) -> bool {
        let makes_group = options.contains(&"--user-group");
        if self.account("passwd", name).is_some() || (makes_group && !self.groupadd(name, options))
        {
            return false;
        }
        if makes_group {
            self.set_field("gshadow", name, 1, "!");
        }
        let (uid, gid) = (self.free_id("passwd", "UID_MIN=", options), self.id("group", name));
        let line = format!("{name}:x:{uid}:{}::/home/{name}:/bin/sh", gid.unwrap_or(100));
        let hash = option(options, "--password").unwrap_or("!");
        self.set_account("passwd", name, Some(line));
        self.set_account("shadow", name, Some(format!("{name}:{hash}:1:0::7:::")));
        self.modify_user("usermod", name, options);
        let User { home, uid, gid, .. } = self.find_user(name).unwrap();
        if options.contains(&"--create-home") && self.find(home.as_ref()).is_none() {
            self.make_directory(&home);
            self.set_attributes(home, (0o700, uid, gid));
        }
        true
    }

    /// `program` is usermod or chage.
    pub(super) fn modify_user(&mut self, program: &str, name: &str, options: &[&str]) -> bool {
        let Some(shadow) = self.account("shadow", name) else { return false };
        let old_uid = self.find_user(name).map(|it| it.uid);
        let unlocked = shadow[1].trim_start_matches('!');
        for (at, word) in options.iter().enumerate() {
            let value = options.get(at + 1).copied().filter(|it| *it != "-1").unwrap_or_default();
            let (table, field, value) = match (program, *word) {
                ("usermod", "-u") => ("passwd", 2, value.to_owned()),
                ("usermod", "-g") => ("passwd", 3, self.id("group", value).unwrap().to_string()),
                ("usermod", "-d") => ("passwd", 5, value.to_owned()),
                ("usermod", "-s") => ("passwd", 6, value.to_owned()),
                ("usermod", "-e") => ("shadow", 7, value.to_owned()),
                ("usermod", "-L") => ("shadow", 1, format!("!{unlocked}")),
                ("usermod", "-U") => ("shadow", 1, unlocked.to_owned()),
                // chage has a pair of words for each of five fields, in the fields' order.
                ("chage", _) if at % 2 == 0 => ("shadow", 2 + at / 2, value.to_owned()),
                _ => continue,
            };
            self.set_field(table, name, field, &value);
        }
        // With a new uid, usermod changes the owner of the user's files in the home.
        if let Some(User { uid, home, .. }) = self.find_user(name) {
            let inside = self.attributes.iter_mut().filter(|it| it.0.starts_with(&home));
            inside.filter(|it| Some(it.1.1) == old_uid).for_each(|it| it.1.1 = uid);
        }
        true
    }

    pub(super) fn chpasswd(&mut self, script: &str) -> bool {
        let (name, hash) = quoted_after(script, r"'%s\n' ").split_once(':').unwrap();
        self.set_field("shadow", name, 1, hash)
    }

    pub(super) fn userdel(&mut self, name: &str, with_group: bool) -> bool {
        let existed = self.account("passwd", name).is_some();
        for group in Vec::from_iter(self.accounts("group")) {
            self.set_member(&group[0], name, false);
        }
        self.set_account("passwd", name, None);
        self.set_account("shadow", name, None);
        if with_group {
            self.groupdel(name);
        }
        existed
    }

    pub(super) fn write_keys(&mut self, command: &Command<'_>) -> bool {
        let [home, dropped, added] =
            [" home=", "\ndrop=", "\nadd="].map(|it| quoted_after(command.text, it));
        let User { uid, gid, .. } = *command.user.as_ref().unwrap();
        let (directory, path) = (format!("{home}/.ssh"), format!("{home}/.ssh/authorized_keys"));
        let kept =
            self.text(&path).lines().filter(|line| !dropped.lines().any(|it| line.contains(it)));
        let keys = String::from_iter(kept.chain(added.lines()).map(|line| format!("{line}\n")));
        self.write(&path, &keys);
        self.set_attributes(directory, (0o700, uid, gid));
        self.set_attributes(&path, (0o600, uid, gid));
        if keys.is_empty() {
            self.set_file(path, None);
        }
        true
    }
}

/// The value of `NAME VALUE` or `NAME=VALUE`.
fn option<'a>(options: &[&'a str], name: &str) -> Option<&'a str> {
    let apart = options.windows(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
    apart.or_else(|| options.iter().find_map(|it| it.strip_prefix(name)?.strip_prefix('=')))
}

/// The text in single quotes that comes after `start`.
fn quoted_after<'a>(script: &'a str, start: &str) -> &'a str {
    script.split_once(start).unwrap().1.split('\'').nth(1).unwrap()
}
