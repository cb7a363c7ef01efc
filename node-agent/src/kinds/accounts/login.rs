//! Checks whether sshd would let a user in with the declared keys.

use std::{collections::BTreeSet, fmt::Display, path::Path};

use hostconfig_crds::{formats::ssh_keys, reason::Reason};
use wildmatch::WildMatch;

use super::{
    account::{Account, Field, Fields, Keys, has_password, value},
    ageing::{Ageing, past_expiry, today},
    database::Database,
    keys::{self, MAIN_FILE, MAX_BYTES, SECOND_FILE},
    user::User,
};
use crate::{
    host::command::Command,
    kinds::{
        contract::{Cx, Watch},
        sshd::{self, Settings},
    },
    model::Problem,
};

const NOLOGIN: &str = "/etc/nologin";

/// An error means that sshd would refuse the login.
pub type LoginCheck = Result<(), Problem>;

pub struct Login<'a> {
    pub user: &'a User,
    pub found: &'a Fields,
    pub database: &'a Database,
    settings: &'a Settings,
    /// The keywords that a `Match` sets for some addresses. They may let the user in from there.
    by_address: BTreeSet<String>,
}

/// Fails as `LoginRefused` if the user has keys that would not work. Keys pass on a host without sshd.
pub async fn expect_possible(
    cx: &mut Cx<'_>,
    user: &User,
    found: &Fields,
    database: &Database,
) -> Result<(), Problem> {
    let refused = |why: Problem| Problem {
        cause: format!("{} can't log in: {}", user.name, why.cause),
        ..why
    };
    if user.locked == Some(false) && Ageing::of(found).is_inactive(today(cx.host)) {
        return Err(refused(expired_password(user)));
    }
    let others: Vec<Account> = cx.records().kept_by_others(cx.id, cx.config);
    let is_locked =
        user.locked == Some(true) || others.iter().any(|it| it.fields.contains_key(&Field::Expiry));
    if is_locked || (user.wanted.keys.is_empty() && !user.exclusive_keys) {
        return Ok(());
    }
    let settings = sshd::effective(cx, Some(&user.name)).await;
    let settings = settings.map_err(|it| Problem { reason: Reason::LoginRefused, ..it })?;
    let Some(settings) = settings else { return Ok(()) };
    let by_address = sshd::keywords_set_by_address(cx.host);
    let login = Login { user, found, database, settings: &settings, by_address };
    if !user.wanted.keys.is_empty() {
        login.check(cx).await.map_err(refused)?;
    }
    if user.exclusive_keys { login.expect_no_other_keys(cx) } else { Ok(()) }
}

fn expired_password(user: &User) -> Problem {
    let advice = format!(
        "Set a new password, or run `chage -M -1 -d $(date +%F) {}`. For an account without a password, set `locked: false`.",
        user.name
    );
    refusal("the password has expired, and PAM then refuses keys too", advice)
}

pub fn refusal(cause: impl Into<String>, advice: impl Display) -> Problem {
    Problem::new(Reason::LoginRefused, cause).advise(advice)
}

pub fn refuse_if(is_refused: bool, cause: impl Into<String>, advice: impl Display) -> LoginCheck {
    if is_refused { Err(refusal(cause, advice)) } else { Ok(()) }
}

impl Login<'_> {
    async fn check(&self, cx: &mut Cx<'_>) -> LoginCheck {
        self.check_methods()?;
        self.check_user_lists()?;
        self.check_group_lists(cx).await?;
        self.check_account(cx)?;
        self.check_shell(cx)?;
        self.check_keys(cx)?;
        self.check_paths(cx).await
    }

    /// Returns no values for a keyword that depends on the client's address.
    pub fn values(&self, keyword: &str) -> &[String] {
        if self.by_address.contains(keyword) { &[] } else { self.settings.values(keyword) }
    }

    /// Returns the keyword's first value, or `None` if it has no value or the value `none`.
    pub fn setting(&self, keyword: &str) -> Option<&str> {
        self.values(keyword).first().map(String::as_str).filter(|it| *it != "none")
    }

    pub fn field(&self, field: Field) -> &str {
        value(self.found, field)
    }

    fn lines(&self) -> impl Iterator<Item = &String> {
        self.user.wanted.keys.values().flatten()
    }

    fn check_methods(&self) -> LoginCheck {
        let is_root = self.field(Field::Uid) == "0";
        let has_command = self.lines().all(|line| line.to_lowercase().contains("command=\""));
        let barriers = [
            ("PubkeyAuthentication", "no", true),
            ("RefuseConnection", "yes", true),
            ("MaxAuthTries", "0", true),
            ("PermitRootLogin", "no", is_root),
            ("PermitRootLogin", "forced-commands-only", is_root && !has_command),
        ];
        for (keyword, value, applies) in barriers {
            let is_set = self.setting(&keyword.to_lowercase()) == Some(value);
            let cause = format!("sshd has `{keyword} {value}`");
            refuse_if(applies && is_set, cause, "Change that setting, or drop the keys.")?;
        }
        let lists = self.setting("authenticationmethods").unwrap_or("any");
        let lacks_password =
            self.found.contains_key(&Field::PasswordHash) && !has_password(self.found);
        let can_pass = |list: &str| {
            let has = |method: &str| list.split(',').any(|it| it == method);
            has("any") || (has("publickey") && !(has("password") && lacks_password))
        };
        refuse_if(
            !lists.split(' ').any(can_pass),
            "sshd's `AuthenticationMethods` takes no key, or also needs a password that the user lacks",
            "Add `publickey` as a list of its own.",
        )
    }

    /// A pattern such as `ann@10.*` counts as allowing the user but not as denying, since it covers
    /// only some clients.
    fn check_user_lists(&self) -> LoginCheck {
        let is_named = |pattern: &str| WildMatch::new(pattern).matches(&self.user.name);
        let allowed = self.values("allowusers");
        let allows = |it: &String| is_named(it.rsplit_once('@').map_or(it, |(user, _)| user));
        refuse_if(
            !allowed.is_empty() && !allowed.iter().any(allows),
            "sshd's `AllowUsers` doesn't list the user",
            "Add the user there.",
        )?;
        refuse_if(
            self.values("denyusers").iter().any(|it| is_named(it.strip_suffix("@*").unwrap_or(it))),
            "sshd's `DenyUsers` lists the user",
            "Remove the user there.",
        )
    }

    async fn check_group_lists(&self, cx: &Cx<'_>) -> LoginCheck {
        let (name, gid) = (self.user.name.as_str(), self.field(Field::Group));
        let local = self.database.groups.records();
        let local = local.filter(|it| it.field(2) == gid || it.has_member(name));
        let mut groups = Vec::from_iter(local.map(|it| it.name().to_owned()));
        let lists = |keyword: &str, groups: &[String]| {
            let mut patterns = self.values(keyword).iter().map(|it| WildMatch::new(it));
            patterns.any(|pattern| groups.iter().any(|group| pattern.matches(group)))
        };
        let is_allowed = |groups: &[String]| {
            self.values("allowgroups").is_empty() || lists("allowgroups", groups)
        };
        if !is_allowed(&groups) {
            // A directory service may put the user in further groups.
            let script = r#"for gid in $(id -G "$1"); do getent group "$gid" | cut -d: -f1; done"#;
            let command = Command { args: &[name], keep: 1 << 16, ..Command::new(script) };
            if let Ok(finished) = cx.host.run(command).await {
                groups.extend(finished.output.lines().map(str::to_owned));
            }
        }
        refuse_if(
            !is_allowed(&groups),
            "sshd's `AllowGroups` lists none of the user's groups",
            "Add one of its groups to `groups`.",
        )?;
        refuse_if(
            lists("denygroups", &groups),
            "sshd's `DenyGroups` lists one of the user's groups",
            "Take the user out of that group.",
        )
    }

    fn check_account(&self, cx: &mut Cx<'_>) -> LoginCheck {
        let (today, uses_pam) = (today(cx.host), self.setting("usepam") == Some("yes"));
        refuse_if(
            past_expiry(self.found, today).is_some_and(|day| day > 0),
            "the account has expired",
            "Set `locked: false` to open it, or `locked: true` to keep it shut.",
        )?;
        refuse_if(
            !uses_pam && self.field(Field::PasswordHash).starts_with('!'),
            "the password is locked, and sshd without PAM then refuses keys too",
            format!("Run `usermod -p '*' {}`, or set `UsePAM yes`.", self.user.name),
        )?;
        if uses_pam && Ageing::of(self.found).has_expired(today) {
            return Err(expired_password(self.user));
        }
        cx.watches.push(Watch::Path(NOLOGIN.into()));
        refuse_if(
            self.field(Field::Uid) != "0" && cx.host.stat(NOLOGIN.as_ref()).is_some(),
            format!("{NOLOGIN} exists, which admits only root"),
            "Remove that file.",
        )
    }

    fn check_shell(&self, cx: &mut Cx<'_>) -> LoginCheck {
        let shell = self.field(Field::Shell);
        // In a chroot, the shell's path leads to a different file, so it is not checked.
        if shell.is_empty() || self.setting("chrootdirectory").is_some() {
            return Ok(());
        }
        cx.watches.push(Watch::Path(shell.into()));
        refuse_if(
            cx.host.stat(shell.as_ref()).is_none_or(|it| it.mode & 0o111 == 0),
            format!("the shell {shell} is missing or not executable"),
            "Set `shell`.",
        )?;
        let is_meant = self.user.wanted.fields.contains_key(&Field::Shell)
            || self.setting("forcecommand").is_some_and(|it| it.starts_with("internal-sftp"));
        refuse_if(
            (shell.ends_with("/nologin") || shell.ends_with("/false")) && !is_meant,
            format!("the shell {shell} ends every session"),
            format!("Set `shell`. If the keys are only for tunnels, set it to {shell}."),
        )
    }

    /// No message quotes a whole line, since a Secret may hold the keys.
    fn check_keys(&self, cx: &mut Cx<'_>) -> LoginCheck {
        let revoked = match self.setting("revokedkeys") {
            Some(path) => Some(read_keys(cx, path.as_ref()).ok_or_else(|| {
                let cause = format!(
                    "sshd can't read its `RevokedKeys` file {path}, and then refuses every key"
                );
                refusal(cause, "Create that file.")
            })?),
            None => None,
        };
        let least_bits = self.setting("requiredrsasize").and_then(|it| it.parse().ok());
        for key in self.lines().filter_map(|line| ssh_keys::Details::of(line)) {
            if let Some(option) = key.unknown_option {
                return Err(refusal(format!("sshd knows no key option `{option}`"), "Correct it."));
            }
            let signs_with = |it: &str| {
                it == key.kind
                    || (key.kind == "ssh-rsa" && ["rsa-sha2-256", "rsa-sha2-512"].contains(&it))
            };
            let accepted =
                if key.is_authority { None } else { self.setting("pubkeyacceptedalgorithms") };
            refuse_if(
                accepted.is_some_and(|all| !all.split(',').any(signs_with)),
                format!("sshd's `PubkeyAcceptedAlgorithms` takes no {} key", key.kind),
                "Replace that key.",
            )?;
            refuse_if(
                key.rsa_bits.zip(least_bits).is_some_and(|(bits, least): (_, u32)| bits < least),
                "an RSA key is shorter than sshd's `RequiredRSASize`",
                "Replace that key.",
            )?;
            refuse_if(
                revoked.as_ref().is_some_and(|it| it.contains_key(key.data)),
                "a key is in sshd's `RevokedKeys` file",
                "Replace that key.",
            )?;
        }
        Ok(())
    }

    /// Fails if sshd reads an undeclared key from a file outside ~/.ssh. The agent clears only the
    /// files in ~/.ssh.
    fn expect_no_other_keys(&self, cx: &mut Cx<'_>) -> Result<(), Problem> {
        let own = [MAIN_FILE, SECOND_FILE].map(|name| self.own_file(name));
        for path in self.key_files().into_iter().flatten().filter(|path| !own.contains(path)) {
            let found = read_keys(cx, &path).unwrap_or_default();
            if found.keys().any(|key| !self.user.wanted.keys.contains_key(key)) {
                let cause = format!(
                    "sshd also takes {}'s keys from {}, which has a key that is not declared",
                    self.user.name,
                    path.display()
                );
                let advice = "Remove it there, or drop `exclusiveKeys`.";
                return Err(Problem::new(Reason::NotInEffect, cause).advise(advice));
            }
        }
        Ok(())
    }
}

fn read_keys(cx: &mut Cx<'_>, path: &Path) -> Option<Keys> {
    cx.watches.push(Watch::Path(path.to_owned()));
    let content = cx.host.read(path, MAX_BYTES).ok()?;
    Some(keys::by_key(String::from_utf8_lossy(&content).lines()))
}
