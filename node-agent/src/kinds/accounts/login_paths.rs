//! Checks the location and the permissions of a user's key file, as sshd does.

use std::path::{Path, PathBuf};

use super::{
    account::{Field, number},
    keys::MAIN_FILE,
    login::{Login, LoginCheck, refusal, refuse_if},
};
use crate::{
    host::{command::Command, files::Found},
    kinds::contract::{Cx, Watch},
};

impl Login<'_> {
    pub fn own_file(&self, name: &str) -> PathBuf {
        Path::new(self.field(Field::Home)).join(".ssh").join(name)
    }

    /// Returns the files that sshd reads the user's keys from, or `None` if that depends on the client.
    pub fn key_files(&self) -> Option<Vec<PathBuf>> {
        let names = self.values("authorizedkeysfile").first()?.split(' ');
        let home = Path::new(self.field(Field::Home));
        Some(names.filter(|it| *it != "none").map(|it| home.join(self.expand(it))).collect())
    }

    fn expand(&self, pattern: &str) -> String {
        let (home, uid) = (self.field(Field::Home), self.field(Field::Uid));
        let expand =
            |part: &str| part.replace("%u", &self.user.name).replace("%U", uid).replace("%h", home);
        Vec::from_iter(pattern.trim_start_matches("~/").split("%%").map(expand)).join("%")
    }

    pub async fn check_paths(&self, cx: &mut Cx<'_>) -> LoginCheck {
        let (home, declared) = (Path::new(self.field(Field::Home)), self.own_file(MAIN_FILE));
        cx.watches.push(Watch::Path(home.to_owned()));
        let Some(file) = cx.host.resolve(&declared) else { return Ok(()) };
        if let Some(files) = self.key_files() {
            refuse_if(
                !files.iter().any(|it| cx.host.resolve(it).as_ref() == Some(&file)),
                format!("sshd's `AuthorizedKeysFile` doesn't name {}", declared.display()),
                format!("Add `.ssh/{MAIN_FILE}` there, or declare sshd's file under `files`."),
            )?;
        }
        let entries = file.ancestors().filter_map(|path| Some((path, cx.host.stat(path)?)));
        let entries = Vec::from_iter(entries);
        let home = cx.host.resolve(home).unwrap_or_default();
        if self.setting("strictmodes") == Some("yes") {
            for (path, found) in entries.iter().filter(|(path, _)| path.starts_with(&home)) {
                refuse_if(
                    self.can_others_write(cx, found),
                    format!("others can write {0}, so sshd ignores the keys", path.display()),
                    format!("Run `chmod go-w {0}`.", path.display()),
                )?;
            }
        }
        self.check_readable(cx, &entries).await?;
        self.check_chroot(cx)
    }

    /// Debian's sshd accepts a group-writable entry if the user is the group's only member.
    fn can_others_write(&self, cx: &Cx<'_>, found: &Found) -> bool {
        let is_private_group = || {
            let gid = found.gid.to_string();
            let Some(group) = self.database.groups.numbered(found.gid) else { return false };
            let primary = self.database.users.records().filter(|it| it.field(3) == gid);
            let listed = group.field(3).split_terminator(',');
            let members = Vec::from_iter(primary.map(|it| it.name()).chain(listed));
            !members.is_empty()
                && members.iter().all(|name| *name == self.user.name)
                && cx.host.is_file("/etc/debian_version".as_ref())
        };
        found.mode & 0o002 != 0 || (found.mode & 0o020 != 0 && !is_private_group())
    }

    /// sshd opens the file as the user. `entries` has the file first, and then each directory above it.
    async fn check_readable(&self, cx: &Cx<'_>, entries: &[(&Path, Found)]) -> LoginCheck {
        let (uid, gid) = (number(self.found, Field::Uid), number(self.found, Field::Group));
        if uid == Some(0) {
            return Ok(());
        }
        let is_closed = |(at, (_, found)): &(usize, &(&Path, Found))| {
            let is_in_group = Some(found.gid) == gid;
            let shift = if Some(found.uid) == uid { 6 } else { u32::from(is_in_group) * 3 };
            (found.mode >> shift) & if *at == 0 { 0o4 } else { 0o1 } == 0
        };
        let closed = entries.iter().enumerate().rfind(is_closed);
        let Some((_, (path, _))) = closed else { return Ok(()) };
        // An ACL or another group may still let the user in.
        let file = entries[0].0.to_string_lossy();
        let user = cx.host.user(&self.user.name).await;
        let user = Some(user.map_err(|it| refusal(it.cause, it.advice))?);
        let command = Command { args: &[&file], user, ..Command::new("test -r \"$1\"") };
        refuse_if(
            !cx.host.run(command).await.is_ok_and(|it| it.succeeded()),
            format!(
                "{} is closed to the user, and sshd reads the keys as the user",
                path.display()
            ),
            "Correct its owner or mode.",
        )
    }

    fn check_chroot(&self, cx: &mut Cx<'_>) -> LoginCheck {
        let Some(pattern) = self.setting("chrootdirectory") else { return Ok(()) };
        let root = PathBuf::from(self.expand(pattern));
        cx.watches.push(Watch::Path(root.clone()));
        root.ancestors().try_for_each(|path| {
            refuse_if(
                !cx.host.stat(path).is_some_and(|it| it.uid == 0 && it.mode & 0o022 == 0),
                format!(
                    "sshd's `ChrootDirectory` needs {} to be a directory that only root can write",
                    path.display()
                ),
                "Correct its owner or mode.",
            )
        })
    }
}
