//! Gives a user keys and groups, and takes them away.

use std::collections::BTreeSet;

use hostconfig_crds::reason::Reason;

use super::{
    account::{Account, Field, Fields, Keys, number, value},
    database::{Database, not_local},
    draft::Draft,
    keys::{KeyFile, MAIN_FILE, SECOND_FILE},
    memo::{Access, Memo},
    user::User,
};
use crate::{
    kinds::{
        contract::{Cx, all_true},
        file::{File, Shape},
        procedure::{Run, Step},
    },
    model::Problem,
};

impl User {
    /// Returns the keys and groups that this config has stopped listing, unless another config lists them.
    pub(super) fn unwanted(&self, cx: &Cx<'_>, memo: &Memo) -> Access {
        let records = cx.records();
        let (config, dropped) = match &self.leaving {
            Some(leaving) => (leaving.config.as_str(), leaving.access.clone()),
            None if self.undoing => return Access::default(),
            None => {
                let listed = memo.listed_by(&records, cx.id, cx.config);
                (cx.config, memo.dropped(&listed, &Access::of(&self.wanted)))
            }
        };
        dropped.without(&Access::of_others(&records, cx.id, config))
    }

    /// Removes revoked access from the config's list in the memo. Whoever grants that access again
    /// then owns it.
    fn forget(&self, cx: &Cx<'_>, gone: Access, draft: &mut Draft) {
        let config = self.leaving.as_ref().map_or(cx.config, |it| &it.config).to_owned();
        draft.note_after(move |_, memo| {
            memo.listed.entry(config.clone()).and_modify(|listed| *listed = listed.without(&gone));
        });
    }

    /// Notes what the agent is about to add, unless the user had it before the agent's first change.
    fn note_added(&self, cx: &Cx<'_>, mut added: Access, draft: &mut Draft) {
        if self.undoing {
            return;
        }
        let original: Account = cx.records().original(cx.id).unwrap_or_default();
        added.keys.retain(|key| original.keys.get(key).is_none_or(Vec::is_empty));
        added.groups.retain(|group| {
            original.is_member.get(group) != Some(&true) || draft.memo.kept_out.contains(group)
        });
        draft.note_before(move |memo| memo.added = memo.added.union(&added));
    }

    pub(super) fn leave_groups(&self, cx: &Cx<'_>, draft: &mut Draft) {
        let mut wanted = self.wanted.is_member.clone();
        let unwanted = self.unwanted(cx, &draft.memo).groups;
        for group in &unwanted {
            wanted.entry(group.clone()).or_insert(false);
        }
        let is_member = |group: &str| {
            draft.database.groups.named(group).is_some_and(|it| it.has_member(&self.name))
        };
        wanted.retain(|group, is_wanted| !*is_wanted && is_member(group));
        for group in wanted.keys() {
            self.change_membership(group, false, draft);
        }
        if !wanted.is_empty() {
            self.forget(cx, Access { groups: unwanted, ..Access::default() }, draft);
        }
        let absent = self.wanted.absent_groups().filter(|it| wanted.contains_key(*it));
        let absent = Vec::from_iter(absent.cloned());
        if !self.undoing && !absent.is_empty() {
            draft.note_before(move |memo| memo.kept_out.extend(absent.clone()));
        }
    }

    /// Fails if the user may be in one of the `absentGroups` in a way that gpasswd can't change.
    pub(super) async fn expect_kept_out(
        &self,
        cx: &Cx<'_>,
        found: &Fields,
        database: &Database,
    ) -> Result<(), Problem> {
        for group in self.wanted.absent_groups() {
            match database.groups.named(group) {
                Some(it) if it.id() == number(found, Field::Group) => {
                    let cause = format!("{group} is the primary group of {}", self.name);
                    let advice =
                        "Set `group` to another group, or take this one out of `absentGroups`.";
                    return Err(Problem::new(Reason::InUse, cause).advise(advice));
                }
                None if cx.host.gid(group).await.is_ok() => return Err(not_local(group)),
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn join_groups(&self, cx: &Cx<'_>, draft: &mut Draft) -> Result<(), Problem> {
        for group in Access::of(&self.wanted).groups {
            match draft.database.groups.named(&group) {
                Some(found) if found.has_member(&self.name) => continue,
                Some(_) => {}
                None if self.undoing => continue,
                // useradd is about to create this group.
                None if group == self.name && !draft.was.exists => {}
                None => {
                    cx.host.gid(&group).await?;
                    return Err(not_local(&group));
                }
            }
            self.change_membership(&group, true, draft);
            self.note_added(cx, Access { groups: [group].into(), ..Access::default() }, draft);
        }
        Ok(())
    }

    fn change_membership(&self, group: &str, joins: bool, draft: &mut Draft) {
        let (word, option) =
            if joins { ("join groups", "--add") } else { ("leave groups", "--delete") };
        draft.add(word, Run::program(&["gpasswd", option, &self.name, group]));
        draft.was.is_member.insert(group.to_owned(), !joins);
        draft.difference.turn(format!("in group {group}"), joins);
    }

    /// `fields` describes the account as it will be when these steps run.
    pub(super) async fn change_keys(
        &self,
        cx: &mut Cx<'_>,
        fields: &Fields,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        self.make_home(cx, fields, draft).await?;
        let (unwanted, steps_before) = (self.unwanted(cx, &draft.memo).keys, draft.steps.len());
        for (name, wanted) in [(MAIN_FILE, &self.wanted.keys), (SECOND_FILE, &self.wanted.keys2)] {
            if wanted.is_empty() && unwanted.is_empty() && !self.exclusive_keys {
                continue;
            }
            let file = KeyFile::read(cx, fields, name)?;
            let mut wanted = wanted.clone();
            let mut to_remove = Vec::from_iter(&unwanted);
            if self.exclusive_keys {
                to_remove.extend(file.keys.keys());
            }
            for key in to_remove {
                wanted.entry(key.clone()).or_default();
            }
            wanted.retain(|key, lines| file.lines(key) != *lines);
            let needs_chmod = file.is_insecure && name == MAIN_FILE && !self.undoing;
            if !wanted.is_empty() || needs_chmod {
                self.note_difference(&file, &wanted, draft);
                let is_back = |(key, lines): (&String, &Vec<String>)| {
                    self.undoing && !lines.is_empty() && !file.keys.contains_key(key)
                };
                let word = match wanted.iter().any(is_back) {
                    true => "restore removed SSH keys",
                    false => "update keys",
                };
                draft.add(word, file.write(&self.name, &wanted, false));
                let keys = wanted.into_keys().filter(|key| !file.keys.contains_key(key)).collect();
                self.note_added(cx, Access { keys, ..Access::default() }, draft);
            }
        }
        if draft.steps.len() > steps_before {
            self.forget(cx, Access { keys: unwanted, ..Access::default() }, draft);
        }
        Ok(())
    }

    /// Removes these keys from the present home. A failure is ignored, so that the user can't block
    /// later steps.
    pub(super) fn remove_keys(
        &self,
        cx: &mut Cx<'_>,
        found: &Fields,
        keys: &BTreeSet<String>,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        if keys.is_empty() {
            return Ok(());
        }
        for name in [MAIN_FILE, SECOND_FILE] {
            let file = KeyFile::read(cx, found, name)?;
            let present = keys.iter().filter(|key| file.keys.contains_key(*key));
            let wanted = Keys::from_iter(present.map(|key| (key.clone(), Vec::new())));
            if !wanted.is_empty() {
                self.note_difference(&file, &wanted, draft);
                draft.add("update keys", file.write(&self.name, &wanted, true));
            }
        }
        Ok(())
    }

    async fn make_home(
        &self,
        cx: &Cx<'_>,
        fields: &Fields,
        draft: &mut Draft,
    ) -> Result<(), Problem> {
        let home = value(fields, Field::Home);
        let needs_home = !self.undoing
            && (!self.wanted.keys.is_empty() || self.wanted.fields.contains_key(&Field::Home));
        if !needs_home || !draft.was.exists || cx.host.stat(home.as_ref()).is_some() {
            return Ok(());
        }
        // A changed home is created after usermod, with the new uid. A missing home is created before
        // usermod, which then changes its owner.
        let is_moved = draft.was.fields.contains_key(&Field::Home);
        let new_uid = if is_moved { self.wanted.fields.get(&Field::Uid) } else { None };
        let directory = File {
            shape: Shape::Directory,
            mode: Some(0o700),
            owner: new_uid.or(fields.get(&Field::Uid)).cloned(),
            group: fields.get(&Field::Group).cloned(),
            ..File::holding(home, None)
        };
        draft.difference.add("no home", home);
        if let Some(change) = directory.needed_change(cx).await? {
            draft.add("make the home", Step::File(change));
        }
        Ok(())
    }

    /// Records the present lines of the keys that are about to change, and describes the difference.
    fn note_difference(&self, file: &KeyFile, changed: &Keys, draft: &mut Draft) {
        let was = if file.name == MAIN_FILE { &mut draft.was.keys } else { &mut draft.was.keys2 };
        for key in changed.keys() {
            was.entry(key.clone()).or_insert_with(|| file.lines(key));
        }
        let extra = changed.values().filter(|lines| lines.is_empty()).count();
        let missing = changed.len() - extra;
        let faults = all_true([
            (&format!("{missing} of its SSH keys missing or changed"), missing > 0),
            (&format!("{extra} more in {}", file.name), extra > 0),
            ("a ~/.ssh that others can write", file.is_insecure),
        ]);
        let wanted = if self.undoing { "the earlier SSH keys" } else { "the declared SSH keys" };
        draft.difference.add(faults, wanted);
    }
}
