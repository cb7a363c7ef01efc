//! Creates an account, or puts a removed one back.

use hostconfig_crds::reason::Reason;

use super::{
    account::{Account, Field, Fields, LOCKED_EXPIRY, NO_PASSWORD, options, unlocked_hash},
    database::local_ids,
    draft::Draft,
    ids::Allocator,
    memo::Created,
    subordinate::Subordinate,
    user::User,
};
use crate::{
    host::Host,
    kinds::{contract::Cx, procedure::Run},
    model::Problem,
};

/// A member of one of these groups can become root, or read what only root should.
const PRIVILEGED: [&str; 11] =
    ["adm", "admin", "disk", "docker", "kmem", "libvirt", "lxd", "root", "shadow", "sudo", "wheel"];

/// A new user gets the existing group of the same name. This fails if that group has an
/// administrator's rights.
fn expect_no_privilege(host: &dyn Host, group: &str) -> Result<(), Problem> {
    let files = host.list("/etc/sudoers.d".as_ref()).chain(["/etc/sudoers".into()]);
    let rules =
        String::from_iter(files.filter_map(|it| host.lossy_text(&it).ok()).map(|it| it + "\n"));
    let mut words = rules
        .lines()
        .filter(|it| !it.starts_with('#'))
        .flat_map(|it| it.split([' ', '\t', ',', '=']));
    if !PRIVILEGED.contains(&group) && !words.any(|it| it.strip_prefix('%') == Some(group)) {
        return Ok(());
    }
    let cause = format!(
        "the host has a group {group}, which would give the new user an administrator's rights"
    );
    let advice = format!("Set `group: {group}` if that is meant, or name another group.");
    Err(Problem::new(Reason::IdTaken, cause).advise(advice))
}

impl User {
    /// Plans the commands that create the account. Returns the account's fields, as far as they are known.
    /// If the account is [revived](Self::revived), `declared` is the user as the config declares it.
    pub(super) async fn create(
        &self,
        cx: &Cx<'_>,
        declared: Option<&Self>,
        draft: &mut Draft,
    ) -> Result<Fields, Problem> {
        let (name, mut fields) = (self.name.as_str(), self.wanted.fields.clone());
        let is_revived = declared.is_some();
        let has_home = (!self.system && !is_revived)
            || declared.unwrap_or(self).wanted.fields.contains_key(&Field::Home)
            || !self.wanted.keys.is_empty();
        let home = fields.get(&Field::Home).cloned().unwrap_or_else(|| format!("/home/{name}"));
        let groups = &draft.database.groups;
        let is_missing =
            |gid: &&String| gid.parse().is_ok_and(|gid| groups.numbered(gid).is_none());
        let lost_gid = fields.get(&Field::Group).filter(is_missing).cloned();
        if groups.named(name).is_some() && !fields.contains_key(&Field::Group) {
            expect_no_privilege(cx.host, name)?;
            fields.insert(Field::Group, name.to_owned());
        }
        let needs_group = !fields.contains_key(&Field::Group);

        let allocator = Allocator::new(cx, &draft.database, self.system);
        if let Some(uid) = allocator.former_uid(name, &home) {
            fields.entry(Field::Uid).or_insert_with(|| uid.to_string());
        }
        let mut settings = allocator.settings_for_user(name, &fields, needs_group)?;
        // PAM would refuse key logins once the password, which doesn't exist, had aged out.
        settings.push("PASS_MAX_DAYS=-1".to_owned());
        let restored = Subordinate::BOTH.into_iter().filter(|it| fields.contains_key(&it.field));
        settings.extend(restored.map(|it| format!("{}_COUNT=0", it.setting)));

        if self.system && !fields.contains_key(&Field::Shell) {
            fields.insert(Field::Shell, "/usr/sbin/nologin".to_owned());
        }
        if let Some(lock) = fields.remove(&Field::PasswordLock) {
            let mark = if lock == "true" { "!" } else { "" };
            fields.insert(Field::PasswordHash, format!("{mark}{}", unlocked_hash(&fields)));
        }
        let mut password = NO_PASSWORD.to_owned();
        if self.locked == Some(true) && !is_revived {
            fields.insert(Field::Expiry, LOCKED_EXPIRY.to_owned());
            password.insert(0, '!');
        }
        let mut checked = fields.clone();
        checked.retain(|field, gid| match field {
            Field::Group => lost_gid.as_ref() != Some(gid) || !(is_revived || self.undoing),
            Field::Shell => declared.is_none_or(|it| it.wanted.fields.contains_key(field)),
            _ => true,
        });
        self.check_fields(cx, &checked, draft).await?;

        if let Some(gid) = &lost_gid {
            draft.add("create", Run::program(&["groupadd", "--gid", gid, name]));
        }
        let mut words = vec!["useradd", "--password", &password, "--inactive", "-1"];
        words.push(if has_home && !self.undoing { "--create-home" } else { "--no-create-home" });
        words.extend(self.system.then_some("--system"));
        words.extend(needs_group.then_some("--user-group"));
        words.extend(settings.iter().flat_map(|setting| ["-K", setting]));
        words.extend(options(&fields).chain([name]));
        draft.add("create", Run::script("useradd", "exec \"$@\"", &words));
        // An earlier attempt may have added the lost group, and been cut short before useradd.
        let is_unfinished =
            |made: &Created| made.is_restored && made.has_group && made.uid.is_none();
        let added_group = draft.memo.made.as_ref().is_some_and(is_unfinished);
        let was_theirs = cx.records().original::<Account>(cx.id).is_some_and(|it| it.exists);
        let made = Created {
            has_group: needs_group || lost_gid.is_some() || added_group,
            is_restored: self.undoing || (is_revived && was_theirs),
            ..Created::default()
        };
        self.note_created(made, is_revived, draft);
        self.change_other_files(&Fields::new(), &fields, draft);
        fields.insert(Field::Home, home);
        fields.entry(Field::PasswordHash).or_insert(password);
        self.change_password(cx, &mut fields, true, draft)?;
        Ok(fields)
    }

    fn note_created(&self, made: Created, is_revived: bool, draft: &mut Draft) {
        draft.note_before(move |memo| {
            (memo.made, memo.is_removed, memo.before_lock) = (Some(made.clone()), false, None);
            memo.written.clear();
            memo.is_reviving = is_revived;
            memo.removed.take_if(|_| !is_revived);
        });
        let name = self.name.clone();
        draft.note_after(move |host, memo| {
            if let Some(made) = &mut memo.made {
                (made.uid, made.gid) = local_ids(host, &name);
            }
        });
    }
}
