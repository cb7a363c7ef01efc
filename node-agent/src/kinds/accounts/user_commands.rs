//! From an account and what it is to be, to the commands between.

use std::{collections::BTreeMap, path::Path};

use hostconfig_crds::reason::Reason;

use super::{
    database::{Record, Table, not_local, protected},
    keys::{self, Keys},
    user::{Account, Field, Revoked, User},
};
use crate::{
    host::command::{Exit, quote},
    kinds::{
        context::Cx,
        file::{File, Shape},
        procedure::{Assessed, Procedure, Run, Step},
        verdict::{Difference, Verdict, all_true},
    },
    model::{problem::Problem, raw::Raw},
};

type Fields = BTreeMap<Field, String>;

const SECONDS_A_DAY: i64 = 86_400;
/// How usermod and userdel exit while the user has a process.
const IN_USE: Exit = Exit::Code(8);

/// The steps so far, and how things were before them.
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    words: Vec<&'static str>,
    difference: Difference,
    was: Account,
}

impl Draft {
    fn add(&mut self, word: &'static str, step: impl Into<Step>) {
        self.steps.push(step.into());
        self.words.extend((!self.words.contains(&word)).then_some(word));
    }
}

impl User {
    pub(super) async fn plan_commands(&self, cx: &mut Cx<'_>) -> Assessed<Account> {
        let (users, groups) = (Table::read(cx, "passwd")?, Table::read(cx, "group")?);
        let (name, shadows) = (self.name.as_str(), Table::read(cx, "shadow")?);
        let local = users.named(name).map(|it| fields_of(it, shadows.named(name)));
        let found = match &local {
            Some(fields) => Some(fields.clone()),
            None => cx.host.user(name).await.ok().map(|it| {
                [
                    (Field::Uid, it.uid.to_string()),
                    (Field::Group, it.gid.to_string()),
                    (Field::Home, it.home),
                ]
                .into()
            }),
        };
        let mut draft = Draft {
            was: Account { exists: found.is_some(), ..Account::default() },
            ..Draft::default()
        };
        let fields = match (found, self.wanted.exists) {
            (None, false) => return Ok(Verdict::Converged(None)),
            // Someone else has removed the user, and what we had changed has gone too.
            (None, true)
                if self.undoing && !self.wanted.fields.contains_key(&Field::PasswordHash) =>
            {
                return Ok(Verdict::Converged(None));
            }
            (None, true) => self.create(cx, &users, &groups, &mut draft).await?,
            (Some(found), true) => {
                self.update(cx, found, local.is_some(), &users, &mut draft).await?
            }
            (Some(_), false) if local.is_none() => return Err(not_local(name)),
            (Some(found), false) => found,
        };
        if self.wanted.exists {
            self.join_and_leave(cx, &groups, &mut draft).await?;
        }
        // A fault in the home must not keep the account from being locked or removed.
        let keys = self.change_keys(cx, &fields, &mut draft).await;
        if !self.wanted.exists {
            self.remove(fields, &groups, &mut draft)?;
        }
        let revoked: Revoked = cx.records().memos.get(cx.id);
        let left: Revoked =
            revoked.clone().into_iter().filter(|(config, _)| config != cx.config).collect();
        let memos = match keys {
            Err(problem) if draft.steps.is_empty() => return Err(problem),
            keys => (keys.is_ok() && left != revoked && !self.undoing)
                .then(|| (Raw::of(&revoked), Raw::of(&left))),
        };
        let summary = if draft.was.exists { draft.words.join(", ") } else { "create".to_owned() };
        let difference = match (draft.was.exists, self.wanted.exists) {
            (false, _) => Difference::of("no such user", "a user"),
            (_, false) => Difference::of("a user", "no such user"),
            _ => draft.difference,
        };
        Ok(Procedure { memos, ..Procedure::new(draft.steps, draft.was) }
            .verdict(summary, difference, true))
    }

    async fn create(
        &self,
        cx: &mut Cx<'_>,
        users: &Table,
        groups: &Table,
        draft: &mut Draft,
    ) -> Result<Fields, Problem> {
        let (name, mut fields) = (self.name.as_str(), self.wanted.fields.clone());
        let has_home =
            !self.system || fields.contains_key(&Field::Home) || !self.wanted.keys.is_empty();
        let home = fields.get(&Field::Home).cloned().unwrap_or_else(|| format!("/home/{name}"));
        // A home that was kept when its user went is theirs again.
        let orphan = cx
            .host
            .stat(home.as_ref())
            .map(|it| it.uid)
            .filter(|uid| users.numbered(*uid).is_none());
        fields.extend(
            orphan
                .filter(|_| !fields.contains_key(&Field::Uid))
                .map(|uid| (Field::Uid, uid.to_string())),
        );
        if let Some(gid) = fields
            .get(&Field::Group)
            .filter(|it| it.parse().is_ok_and(|gid| groups.numbered(gid).is_none()))
        {
            draft.add("create", Run::program(&["groupadd", "--gid", gid, name]));
        } else if groups.named(name).is_some() {
            fields.entry(Field::Group).or_insert_with(|| name.to_owned());
        }
        if self.system && !fields.contains_key(&Field::Shell) {
            fields.insert(Field::Shell, "/usr/sbin/nologin".to_owned());
        }
        fields.extend((self.locked == Some(true)).then(|| (Field::Expiry, "1".to_owned())));
        self.check(cx, &fields, users).await?;
        // With the usual `!`, an sshd without PAM would refuse the user's keys too.
        let password = if self.locked == Some(true) { "!*" } else { "*" };
        let mut words = vec!["useradd", "--password", password];
        words.push(if has_home && !self.undoing { "--create-home" } else { "--no-create-home" });
        words.extend(self.system.then_some("--system"));
        words.extend((!fields.contains_key(&Field::Group)).then_some("--user-group"));
        words.extend(options(&fields).chain([name]));
        draft.add("create", Run::script("useradd", "exec \"$@\"", &words));
        if let Some(hash) = fields.get(&Field::PasswordHash).filter(|it| !it.is_empty()) {
            let script = format!(
                "printf '%s\\n' {} | chpasswd --encrypted",
                quote(&format!("{name}:{hash}"))
            );
            draft.add("create", Run::script("chpasswd", &script, &[]));
        }
        fields.insert(Field::Home, home);
        Ok(fields)
    }

    async fn update(
        &self,
        cx: &mut Cx<'_>,
        found: Fields,
        is_local: bool,
        users: &Table,
        draft: &mut Draft,
    ) -> Result<Fields, Problem> {
        let mut new = self.wanted.fields.clone();
        new.retain(|field, _| *field < Field::Comment);
        if let Some(group) = new.get_mut(&Field::Group) {
            *group = cx.host.gid(group).await?.to_string();
        }
        let (today, expiry) =
            (cx.host.now().wall.as_second() / SECONDS_A_DAY, found.get(&Field::Expiry));
        let expiry =
            expiry.and_then(|it| it.parse::<i64>().ok()).filter(|day| (0..today).contains(day));
        // The password's lock is the usual sign, but only expiry stops a key.
        match self.locked {
            Some(true) if expiry.is_none_or(|day| day == 0) => {
                drop(new.insert(Field::Expiry, "1".into()))
            }
            Some(false) if expiry.is_some() => drop(new.insert(Field::Expiry, String::new())),
            _ => {}
        }
        new.extend(self.locked.map(|it| (Field::PasswordLock, it.to_string())));
        // To unlock no password would leave none to ask for.
        let is_bare =
            found.get(&Field::PasswordHash).is_none_or(|it| it.trim_start_matches('!').is_empty());
        new.retain(|field, value| {
            found.get(field) != Some(value)
                && !(*field == Field::PasswordLock && is_bare && value == "false")
        });
        if new.is_empty() {
            return Ok(found);
        } else if !is_local {
            return Err(not_local(&self.name));
        } else if found[&Field::Uid] == "0"
            && (new.contains_key(&Field::Uid) || self.locked == Some(true))
        {
            return Err(protected(&self.name));
        }
        self.check(cx, &new, users).await?;
        draft.was.fields = new
            .keys()
            .map(|field| (*field, found.get(field).cloned().unwrap_or_default()))
            .collect();
        let words = Vec::from_iter(
            ["usermod"].into_iter().chain(options(&new)).chain([self.name.as_str()]),
        );
        draft.steps.push(self.unless_in_use(Run::program(&words)).into());
        draft.words.extend(new.keys().map(|field| match field {
            Field::Uid => "update uid",
            Field::Group => "update group",
            Field::Shell => "update shell",
            Field::Home => "update home",
            _ => "update lock",
        }));
        draft.words.dedup();
        for (field, value) in &new {
            match field {
                Field::Expiry => draft.difference.turn("expired", !value.is_empty()),
                Field::PasswordLock => draft.difference.turn("locked", value == "true"),
                _ => draft.difference.compare(field.into(), &draft.was.fields[field], value),
            }
        }
        // Its home is still under the old uid here.
        new.remove(&Field::Uid);
        Ok(found.into_iter().chain(new).collect())
    }

    async fn check(&self, cx: &Cx<'_>, new: &Fields, users: &Table) -> Result<(), Problem> {
        if let Some(uid) = new.get(&Field::Uid).and_then(|it| it.parse().ok()) {
            users.expect_free("uid", uid)?;
        }
        if let Some(group) = new.get(&Field::Group) {
            cx.host.gid(group).await?;
        }
        match new.get(&Field::Shell).filter(|it| !self.undoing && !cx.host.is_file(it.as_ref())) {
            Some(shell) => {
                let message = format!(
                    "the host has no shell {shell}, so the user couldn't log in. Correct `shell`, or declare its package."
                );
                Err(Problem::new(Reason::NotFound, message))
            }
            None => Ok(()),
        }
    }

    async fn join_and_leave(
        &self,
        cx: &Cx<'_>,
        groups: &Table,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        for (group, is_wanted) in &self.wanted.is_member {
            match groups.named(group) {
                Some(found) if found.has_member(&self.name) == *is_wanted => continue,
                Some(_) => {}
                None if self.undoing => continue,
                // useradd is about to make it.
                None if *group == self.name && !draft.was.exists => {}
                None => {
                    return Err(cx
                        .host
                        .gid(group)
                        .await
                        .map_or_else(|unknown| unknown, |_| not_local(group)));
                }
            }
            let (word, option) =
                if *is_wanted { ("join groups", "--add") } else { ("leave groups", "--delete") };
            draft.add(word, Run::program(&["gpasswd", option, &self.name, group]));
            draft.was.is_member.insert(group.clone(), !is_wanted);
            draft.difference.turn(format!("in group {group}"), *is_wanted);
        }
        Ok(())
    }

    async fn change_keys(
        &self,
        cx: &mut Cx<'_>,
        fields: &Fields,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let mut wanted = self.wanted.keys.clone();
        if !self.undoing {
            let others: Vec<Account> = cx.records().kept_by_others(cx.id, cx.config);
            let revoked = self.revoked(&cx.records(), cx.config).into_iter();
            let unwanted = revoked.filter(|key| others.iter().all(|it| !it.keys.contains_key(key)));
            wanted.extend(unwanted.map(|key| (key, Vec::new())));
        }
        let (home, uid) = (Path::new(&fields[&Field::Home]), fields.get(&Field::Uid));
        let needs_home = !self.undoing
            && (!self.wanted.keys.is_empty() || self.wanted.fields.contains_key(&Field::Home));
        if needs_home && draft.was.exists && cx.host.stat(home).is_none() {
            let (owner, group) = (
                self.wanted.fields.get(&Field::Uid).or(uid).cloned(),
                fields.get(&Field::Group).cloned(),
            );
            draft.difference.add("no home", home.display());
            let empty = File::holding(&home.to_string_lossy(), None);
            let directory =
                File { shape: Shape::Directory, mode: Some(0o700), owner, group, ..empty };
            directory
                .needed_change(cx)
                .await?
                .into_iter()
                .for_each(|it| draft.add("make the home", Step::File(it)));
        }
        if wanted.is_empty() && !self.exclusive_keys {
            return Ok(());
        }
        let found = keys::read(cx, home, uid.and_then(|it| it.parse().ok()))?;
        for key in found.keys.keys().filter(|_| self.exclusive_keys) {
            wanted.entry(key.clone()).or_default();
        }
        let lines = |key: &String| found.keys.get(key).cloned().unwrap_or_default();
        let changed: Keys =
            wanted.into_iter().filter(|(key, wanted)| lines(key) != *wanted).collect();
        if !changed.is_empty() || (found.is_open && !self.undoing) {
            draft.was.keys = changed.keys().map(|key| (key.clone(), lines(key))).collect();
            let extra = changed.values().filter(|lines| lines.is_empty()).count();
            let faults = all_true([
                (
                    &format!("{} of its SSH keys missing or changed", changed.len() - extra),
                    changed.len() > extra,
                ),
                (&format!("{extra} more in authorized_keys"), extra > 0),
                ("a ~/.ssh that others can write", found.is_open),
            ]);
            draft.difference.add(faults, "the declared SSH keys");
            draft.add("update keys", keys::write(&self.name, &changed));
        }
        Ok(())
    }

    fn remove(&self, found: Fields, groups: &Table, draft: &mut Draft) -> Result<(), Problem> {
        if found[&Field::Uid] == "0" {
            return Err(protected(&self.name));
        }
        let joined = groups.records().filter(|it| it.has_member(&self.name));
        draft.was.is_member = joined.map(|it| (it.name().to_owned(), true)).collect();
        draft.was.fields =
            found.into_iter().filter(|(field, _)| *field != Field::PasswordLock).collect();
        draft.add("remove", self.unless_in_use(Run::program(&["userdel", &self.name])));
        Ok(())
    }

    fn unless_in_use(&self, run: Run) -> Run {
        let message = format!(
            "{} still has a process. End it; to shut the user out meanwhile, set `locked: true`.",
            self.name
        );
        run.diagnosed(move |_, finished| {
            (finished.exit == IN_USE)
                .then(|| Problem::new(Reason::InUse, &message).with_output(&finished.output))
        })
    }
}

fn fields_of(user: Record<'_>, shadow: Option<Record<'_>>) -> Fields {
    let (hash, expiry) = shadow.map_or((user.field(1), ""), |it| (it.field(1), it.field(7)));
    let is_locked = if hash.starts_with('!') { "true" } else { "false" };
    let all = [
        (Field::Uid, user.field(2)),
        (Field::Group, user.field(3)),
        (Field::Comment, user.field(4)),
        (Field::Home, user.field(5)),
        (Field::Shell, user.field(6)),
        (Field::Expiry, expiry),
        (Field::PasswordLock, is_locked),
        (Field::PasswordHash, hash),
    ];
    all.into_iter().map(|(field, value)| (field, value.to_owned())).collect()
}

/// For useradd and usermod. A hash is never among them, since anyone can read a command line.
fn options(fields: &Fields) -> impl Iterator<Item = &str> {
    fields.iter().flat_map(|(field, value)| match (field, value.as_str()) {
        (Field::Uid, uid) => vec!["-u", uid],
        (Field::Group, group) => vec!["-g", group],
        (Field::Shell, shell) => vec!["-s", shell],
        (Field::Home, home) => vec!["-d", home],
        (Field::Expiry, day) => vec!["-e", day],
        (Field::Comment, comment) => vec!["-c", comment],
        (Field::PasswordLock, "true") => vec!["-L"],
        (Field::PasswordLock, _) => vec!["-U"],
        (Field::PasswordHash, _) => Vec::new(),
    })
}
