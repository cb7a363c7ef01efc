//! Compares a tree's entries with their desired states, and decides on the changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
    path::PathBuf,
};

use hostconfig_crds::reason::Reason;
use hostconfig_text::first_of;

use super::{
    desired::{EntryHistory, EntryState, History, Source, Tree, listing_of},
    observe::{FoundEntry, Observed},
};
use crate::{
    host::{
        Host,
        archives::{Listing, Shape, parent},
        files::{Content, FileChange, Remote, Work, Xattrs},
    },
    kinds::{
        contract::{Cx, Difference},
        file::{
            MAX_SAVED_BYTES, Secrets, Wanted, account_ids, closed_for_secret, opened_secret,
            wrong_type,
        },
        paths::{Declarations, Guard},
    },
    model::Problem,
};

const NAMES_SHOWN: usize = 3;

/// The desired state of each entry by name, or `None` for one to remove. Other entries are left alone.
type Goals = BTreeMap<String, Option<EntryState>>;

#[derive(Default)]
pub struct Plan {
    /// The removals come first, innermost first. The new and changed entries follow, outermost first.
    pub changes: Vec<FileChange>,
    /// The record of the entries that these changes touch.
    pub history: History,
    /// The entries in `history` that no earlier change has touched, so their originals are not recorded yet.
    pub untouched: BTreeSet<String>,
    /// The paths that an undo has to leave, because someone has changed them.
    pub left: Vec<String>,
    /// The files that an undo can't put back, since their content was not kept.
    pub lost: Vec<String>,
    /// The directories that stay closed, because a secret stays in them.
    pub closed: Vec<String>,
    /// The entries that we created and now remove.
    pub taken_back: BTreeSet<PathBuf>,
}

impl Plan {
    /// Returns the SHA-256 of each file that has to come from an archive.
    pub fn contents_to_fetch(&self) -> BTreeSet<&String> {
        let contents = self.changes.iter().filter_map(|it| match &it.work {
            Work::Write(Content::Remote(remote)) => Some(&remote.sha256),
            _ => None,
        });
        contents.collect()
    }

    /// Returns the names of the entries to create, those to update, and those to remove.
    fn changed_names(&self) -> [Vec<&str>; 3] {
        [(false, true), (true, true), (true, false)].map(|before_and_after| {
            let exists =
                |it: &EntryHistory| (it.was.is_some(), it.ours.iter().any(Option::is_some));
            let entries = self.history.entries.iter().filter(|it| exists(it.1) == before_and_after);
            entries.map(|(name, _)| if name.is_empty() { "." } else { name }).collect()
        })
    }

    pub fn summary(&self) -> String {
        let groups = ["create", "update", "remove"].into_iter().zip(self.changed_names());
        let groups = groups.filter(|(_, names)| !names.is_empty());
        Vec::from_iter(groups.map(|(word, names)| format!("{word} {}", names.len()))).join(", ")
    }

    pub fn difference(&self) -> Difference {
        let groups = ["missing", "different", "extra"].into_iter().zip(self.changed_names());
        let groups = groups.filter(|(_, names)| !names.is_empty());
        let found =
            groups.map(|(word, names)| format!("{word}: {}", first_of(&names, NAMES_SHOWN)));
        Difference::of(Vec::from_iter(found).join("; "), "the entries of its source")
    }

    pub fn why_left(&self) -> Option<Problem> {
        if !self.lost.is_empty() {
            let (names, limit) = (first_of(&self.lost, NAMES_SHOWN), MAX_SAVED_BYTES >> 20);
            let message =
                format!("{names} can't be put back, as a tree keeps only {limit} MiB of originals");
            return Some(Problem::new(Reason::NotFound, message));
        }
        if !self.closed.is_empty() {
            let names = first_of(&self.closed, NAMES_SHOWN);
            let message = format!("a secret stays in {names}, which therefore stays closed");
            return Some(Problem::new(Reason::Conflict, message));
        }
        let names = first_of(&self.left, NAMES_SHOWN);
        let message = format!("someone has changed or added to {names} since it was last written");
        (!self.left.is_empty()).then(|| Problem::new(Reason::Conflict, message))
    }
}

impl Tree {
    /// Returns `None` if one of the tree's archives has never been fetched.
    pub(super) async fn compare(&self, cx: &mut Cx<'_>) -> Result<Option<Plan>, Problem> {
        if self.limits.skips_missing(cx.host, &self.path) {
            return Ok(Some(Plan::default()));
        }
        if self.purge {
            Guard::read(cx.host, &cx.records().critical)?.permit_purge(self.path.as_ref())?;
        }
        let recorded = || cx.records().original::<History>(&self.claim()).unwrap_or_default();
        let (listing, past) = match &self.source {
            Source::Files { contents, is_private } => {
                (Some(listing_of(contents, *is_private)), recorded())
            }
            Source::Archive { .. } | Source::Archives(_) => {
                let listing = self.known_listing(&cx.records())?;
                (listing, recorded())
            }
            Source::Undo { history, .. } => (Some(Listing::default()), history.clone()),
        };
        let Some(Listing(mut wanted)) = listing else { return Ok(None) };
        if !matches!(self.source, Source::Undo { .. }) {
            wanted.insert(String::new(), (Shape::Directory, 0o755));
        }
        let (uid, gid) = account_ids(cx.host, [&self.owner, &self.group]).await?;
        let with_parents = |name: &'_ String| {
            let parents = name.match_indices('/').map(|(at, _)| name[..at].to_owned());
            Vec::from_iter(parents.chain([String::new(), name.clone()]))
        };
        let names = wanted.keys().cloned().chain(
            past.entries.keys().filter(|it| !wanted.contains_key(*it)).flat_map(with_parents),
        );
        let mut observed = self.observe_entries(cx, names.collect()).await?;
        observed.past = past;
        self.spare_packaged(cx, &mut observed, |name| !wanted.contains_key(name)).await?;

        let (mut goals, mut plan) = (Goals::new(), Plan::default());
        for (name, (shape, mode)) in wanted {
            if let Some(state) = self.goal(&name, (shape, mode), (uid, gid), &observed)? {
                goals.insert(name, Some(state));
            }
        }
        self.plan_extra_entries(&observed, &mut goals, &mut plan);
        // A rollback may bring a settled entry back, and Revert then needs its record.
        if cx.records().trials.any_has_checkpoint() {
            plan.history.settled.clear();
        }
        self.keep_secrets_closed(cx, &observed, &mut goals, &mut plan).await;
        // A declared attribute that can't be had is a failure, and not something to list as retained.
        if !matches!(self.source, Source::Undo { .. })
            && let Some(path) = plan.closed.first()
        {
            let cause = format!(
                "a config has left a secret in {path}, so the mode, owner and group stay as they are"
            );
            let advice = format!("Take the secret out, and then open {path} by hand.");
            return Err(Problem::new(Reason::Conflict, cause).advise(advice));
        }
        self.keep_what_is_not_empty(cx.host, &observed, &mut goals, &mut plan)?;
        self.changes(cx.host, &observed, &goals, &mut plan);
        if self.purge && plan.changes.iter().any(|it| matches!(it.work, Work::Remove { .. })) {
            cx.in_progress.get::<Declarations>().expect_complete()?;
        }
        Ok(Some(plan))
    }

    /// Decides the desired state of an entry that the source has.
    fn goal(
        &self,
        name: &str,
        (shape, mode): (Shape, u32),
        (uid, gid): (Option<u32>, Option<u32>),
        observed: &Observed,
    ) -> Result<Option<EntryState>, Problem> {
        let (path, past) = (self.path_of(name), &observed.past);
        let refuse =
            |advice: &str| Err(wrong_type(&path, &observed.present[name].found.entry, advice));
        let (now, is_directory) = (observed.state(name), shape == Shape::Directory);
        let may_replace = past.is_ours(name, now) || self.purges(observed, name);
        match now.map(|it| &it.shape) {
            _ if observed.spared.contains(name) && !is_directory => {
                let cause = format!(
                    "{} comes with the tree, and is declared or mounted on its own too",
                    path.display()
                );
                return Err(Problem::new(Reason::Conflict, cause).advise("Drop one of the two."));
            }
            None if observed.present.contains_key(name) => return refuse("Check the path."),
            Some(Shape::Link(_)) if !may_replace && !matches!(shape, Shape::Link(_)) => {
                return refuse("Remove it, or check the path.");
            }
            Some(Shape::File(_)) if !may_replace && is_directory => {
                return refuse("Remove it, or check the path.");
            }
            Some(Shape::Directory) if observed.spared.contains(name) => return Ok(now.cloned()),
            _ => {}
        }
        let kept = now.filter(|it| discriminant(&it.shape) == discriminant(&shape));
        // A directory that was there before us, such as /usr/local/bin, keeps its mode. So does the
        // tree's own directory if no mode is declared, since another config may declare one.
        let was = past.entries.get(name).map(|it| it.was.as_ref());
        let is_foreign = was.is_none_or(|was| was.is_some_and(|it| it.shape == shape));
        let mode = match (&shape, kept) {
            (Shape::Directory, _) if let ("", Some(mode)) = (name, self.mode) => mode,
            (Shape::Directory, Some(kept)) if is_foreign || name.is_empty() => kept.mode,
            // A ConfigMap or Secret has no modes, so a file keeps its own mode, unless that would let every
            // user read a Secret.
            (Shape::File(_), Some(kept))
                if let Source::Files { is_private, .. } = self.source
                    && was.is_none_or(|was| was.is_some()) =>
            {
                0o777 & if is_private { closed_for_secret(kept.mode) } else { kept.mode }
            }
            (Shape::Link(_), _) => 0o777,
            _ => mode,
        };
        let mode = if name.is_empty() { self.limits.narrow(mode) } else { mode };
        let (uid, gid) = (uid.or(kept.map(|it| it.uid)), gid.or(kept.map(|it| it.gid)));
        Ok(Some(EntryState { shape, mode, uid: uid.unwrap_or(0), gid: gid.unwrap_or(0) }))
    }

    /// Sets the goals of the entries that the source lacks. Those that we changed go back to how they were,
    /// and `purge` removes all others.
    fn plan_extra_entries(&self, observed: &Observed, goals: &mut Goals, plan: &mut Plan) {
        let past = &observed.past;
        let is_purged = |it: &&String| observed.state(it).is_some() && self.purges(observed, it);
        for name in observed.present.keys().filter(is_purged) {
            goals.entry(name.clone()).or_insert(None);
        }

        let free = past.entries.iter().filter(|(name, _)| !observed.spared.contains(*name));
        for (name, EntryHistory { was, is_lost, .. }) in free {
            let now = observed.state(name);
            let has_place = name.is_empty()
                || goals.get(parent(name)).map_or(observed.is_directory(parent(name)), |it| {
                    it.as_ref().is_some_and(|it| it.shape == Shape::Directory)
                });
            let is_same_shape = now.map(|it| &it.shape) == was.as_ref().map(|it| &it.shape);
            if goals.contains_key(name)
                || (was.is_some() && (self.purges(observed, name) || !has_place))
            {
                continue;
            } else if now == was.as_ref() {
                plan.history.settled.push(name.clone());
            } else if *is_lost && !is_same_shape {
                plan.lost.push(self.path_of(name).to_string_lossy().into_owned());
            } else if self.rolls_back()
                || is_same_shape
                || (past.is_ours(name, now) && !observed.adopted.contains(name))
            {
                goals.insert(name.clone(), was.clone());
            } else {
                plan.left.push(self.path_of(name).to_string_lossy().into_owned());
            }
        }
    }

    /// Leaves a directory's attributes as they are if the new ones would let more users at a secret.
    async fn keep_secrets_closed(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
        goals: &mut Goals,
        plan: &mut Plan,
    ) {
        let secrets = match self.source {
            Source::Undo { rolls_back: true, .. } => Secrets::OfOthers,
            Source::Undo { .. } => Secrets::All,
            _ => Secrets::Left,
        };
        for (name, goal) in goals.iter_mut().filter(|(name, _)| observed.is_directory(name)) {
            let (Some(EntryState { shape: Shape::Directory, mode, uid, gid }), Some(present)) =
                (goal.clone(), observed.present.get(name))
            else {
                continue;
            };
            let (path, wanted) = (self.path_of(name), Wanted { mode, uid, gid });
            if opened_secret(cx, &path, &present.found, wanted, secrets).await.is_some() {
                *goal = observed.state(name).cloned();
                plan.closed.push(path.to_string_lossy().into_owned());
            }
        }
    }

    fn keep_what_is_not_empty(
        &self,
        host: &dyn Host,
        observed: &Observed,
        goals: &mut Goals,
        plan: &mut Plan,
    ) -> Result<(), Problem> {
        let is_directory = |goal: &Option<EntryState>| {
            goal.as_ref().is_some_and(|it| it.shape == Shape::Directory)
        };
        let going =
            goals.iter().filter(|(name, goal)| observed.is_directory(name) && !is_directory(goal));
        for name in Vec::from_iter(going.map(|(name, _)| name.clone())).into_iter().rev() {
            let path = self.path_of(&name);
            let goes = |inner: PathBuf| {
                inner.to_str().and_then(|it| goals.get(self.name_of(it)?)) == Some(&None)
            };
            if host.list(&path).all(goes) {
                continue;
            } else if goals.remove(&name).flatten().is_some() {
                let cause = format!(
                    "{} is a directory with entries that we didn't put there",
                    path.display()
                );
                let advice = "Empty it, or set `purge: true`.";
                return Err(Problem::new(Reason::DirectoryNotEmpty, cause).advise(advice));
            }
            plan.left.push(path.to_string_lossy().into_owned());
        }
        Ok(())
    }

    fn changes(&self, host: &dyn Host, observed: &Observed, goals: &Goals, plan: &mut Plan) {
        let (past, mut additions) = (&observed.past, Vec::new());
        for (name, goal) in
            goals.iter().filter(|(name, goal)| observed.state(name) != goal.as_ref())
        {
            let (path, mut present) = (self.path_of(name), observed.present.get(name));
            let is_directory = goal.as_ref().map(|it| it.shape == Shape::Directory);
            if let Some(FoundEntry { found, .. }) =
                present.take_if(|_| is_directory != Some(observed.is_directory(name)))
            {
                let work =
                    Work::Remove { parents: if name.is_empty() { past.made_parents } else { 0 } };
                plan.changes.push(FileChange { work, ..FileChange::removal(&path, found.clone()) });
            }
            if let Some(EntryState { shape, mode, uid, gid }) = goal.clone() {
                // A file with several hard links is written anew, because a change of its owner could reach
                // any file on the host.
                let is_same = |it: &FoundEntry| {
                    it.state.as_ref().is_some_and(|it| it.shape == shape)
                        && (shape == Shape::Directory || it.found.names == 1)
                };
                let work = match &shape {
                    _ if present.is_some_and(is_same) => Work::Metadata,
                    Shape::Directory => Work::MakeDirectory,
                    Shape::Link(target) => Work::Link(target.clone()),
                    Shape::File(sha256) => Work::Write(self.content(name, sha256, past)),
                };
                let before = present.map(|it| it.found.clone());
                let xattrs = past.entries.get(name).filter(|it| it.was == *goal);
                additions.push(FileChange {
                    path,
                    work,
                    mode,
                    uid,
                    gid,
                    validate: None,
                    before,
                    replaces: None,
                    xattrs: xattrs.map(|it| it.xattrs.clone()).unwrap_or_default(),
                });
            }
            let was = observed.state(name).cloned();
            let is_removed = was.as_ref().is_some_and(|was| {
                goal.as_ref().is_none_or(|it| discriminant(&it.shape) != discriminant(&was.shape))
            });
            let xattrs = if is_removed { host.xattrs(&self.path_of(name)) } else { Xattrs::new() };
            let ours = vec![goal.as_ref().map(|it| it.shape.clone())];
            let entry = EntryHistory { was, is_lost: false, ours, xattrs };
            plan.history.entries.insert(name.clone(), entry);
            if goal.is_none() && past.entries.get(name).is_some_and(|it| it.was.is_none()) {
                plan.taken_back.insert(self.path_of(name));
            }
            if !past.entries.contains_key(name) {
                plan.untouched.insert(name.clone());
            }
        }
        plan.changes.reverse();
        plan.changes.extend(additions);
        let parents = std::path::Path::new(&self.path).ancestors().skip(1);
        plan.history.made_parents = parents.take_while(|it| host.stat(it).is_none()).count();
    }

    fn content(&self, name: &str, sha256: &str, past: &History) -> Content {
        let was = past.entries.get(name).filter(|it| !it.is_lost).and_then(|it| it.was.as_ref());
        match &self.source {
            _ if was.is_some_and(|it| it.shape == Shape::File(sha256.to_owned())) => {
                Content::Saved(sha256.to_owned())
            }
            Source::Files { contents, .. } if let Some(blob) = contents.get(name) => {
                Content::Inline(blob.clone())
            }
            // Staging finds the file by its SHA-256, whichever archive has it.
            Source::Archive { .. } | Source::Archives(_) => {
                Content::Remote(Remote { sha256: sha256.to_owned(), ..Remote::default() })
            }
            _ => Content::Saved(sha256.to_owned()),
        }
    }
}
