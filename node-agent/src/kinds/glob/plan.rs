//! Compares each match with its desired state, and decides on the changes.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    rc::Rc,
};

use hostconfig_crds::{reason::Reason, resources::FileType};

use super::{
    desired::Glob,
    found::{State, shown},
    history::{Existence, History, Past, Stamp},
    holders::Holders,
    rule::Rule,
    walk::{is_directory, pause},
};
use crate::{
    host::{
        Host,
        archives::Shape,
        files::{Content, Entry, FileChange, Found, Work, Xattrs},
    },
    kinds::{
        contract::{Cx, Watch},
        file::{
            MAX_SAVED_BYTES, Parent, SET_ID, Secrets, Wanted, near_names, opened_secret, wrong_type,
        },
        paths::{Declarations, Guard},
    },
    model::{Doing, Problem},
};

#[derive(Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The paths that can't get their desired state. The other paths are changed, and the entry then fails.
    pub refused: Vec<Problem>,
    /// The paths that the entry leaves by design, each with the cause.
    pub passed_over: Vec<String>,
}

pub struct Step {
    pub change: FileChange,
    pub past: Past,
    /// An earlier step changes the same file under another name, so this step is only recorded.
    pub is_alias: bool,
}

/// What is at a path, and what should be there.
#[derive(Default)]
struct Goal {
    found: Option<Found>,
    wanted: Option<State>,
    /// How to make the entry if it is missing.
    origin: Option<Origin>,
    /// The number of parents that go with a removed entry.
    parents: usize,
}

struct Origin {
    shape: Shape,
    state: State,
    xattrs: Xattrs,
}

type Goals = BTreeMap<PathBuf, Goal>;

impl Goal {
    fn keeping(found: Option<Found>) -> Self {
        Self { wanted: found.as_ref().and_then(State::of), found, ..Self::default() }
    }

    fn now(&self) -> Option<State> {
        self.found.as_ref().and_then(State::of)
    }

    /// The inode and the number of names of a file with several names, if its attributes are to change.
    fn hard_link(&self) -> Option<((u64, u64), u64)> {
        let found = self.found.as_ref().filter(|it| it.entry == Entry::File && it.names > 1)?;
        self.wanted.map(|_| (found.inode, found.names))
    }
}

impl Glob {
    pub(super) async fn compare(&self, cx: &mut Cx<'_>) -> Result<Plan, Problem> {
        let (mut plan, mut goals) = (Plan::default(), Goals::new());
        for (count, (path, past)) in self.back.entries.iter().enumerate() {
            pause(count).await;
            let goal = way_back(cx.host, path.as_ref(), past, &mut plan.refused).await?;
            goals.extend(goal.map(|it| (path.into(), it)));
        }
        if !self.is_undo && !self.skips_missing(cx.host) {
            self.add_declared(cx, &mut goals, &mut plan).await?;
        }
        goals.retain(|_, goal| goal.now() != goal.wanted);
        if goals.is_empty() {
            return Ok(plan);
        }
        self.leave_to_others(cx, &mut goals, &mut plan).await?;
        self.add_steps(cx, goals, &mut plan).await;
        if !self.is_undo {
            let guard = Guard::read(cx.host, &cx.records().critical)?;
            plan.steps.iter().try_for_each(|it| guard.permit_match(&it.change))?;
        }
        if self.removes && !plan.steps.is_empty() {
            cx.in_progress.get::<Declarations>().expect_complete()?;
        }
        Ok(plan)
    }

    fn skips_missing(&self, host: &dyn Host) -> bool {
        !self.is_pattern && self.limits.skips_missing(host, &self.path)
    }

    async fn add_declared(
        &self,
        cx: &mut Cx<'_>,
        goals: &mut Goals,
        plan: &mut Plan,
    ) -> Result<(), Problem> {
        let rule = Rule::locate(self, cx.host).await?;
        cx.watches.push(Watch::Path(rule.fixed.clone()));
        if !self.is_pattern {
            goals.extend(self.missing_directory(cx.host)?.map(|it| (rule.root.clone(), it)));
        }
        let search = rule.search(cx.host).await?;
        cx.watches.extend(search.watches);
        plan.passed_over.extend(search.mounts.iter().map(|it| format!("{} (a mount)", shown(it))));
        plan.passed_over.extend(search.links.iter().map(|it| format!("{} (a link)", shown(it))));
        let matched = HashSet::<PathBuf>::from_iter(search.matches.keys().cloned());
        for (path, found) in search.matches {
            goals.entry(path).or_insert_with(|| Goal::keeping(Some(found)));
        }
        // Only a recursive mode depends on the earlier one.
        let history: History = match self.recursive && self.mode.is_some() {
            true => cx.records().original(&self.claim()).unwrap_or_default(),
            false => History::default(),
        };
        for (path, goal) in goals {
            let is_made = |it: State| goal.origin.is_some() && rule.selects(path, it.file_type);
            if let Some(state) = goal.wanted.filter(|it| matched.contains(path) || is_made(*it)) {
                let past = path.to_str().and_then(|it| history.entries.get(it));
                goal.wanted = rule.apply(state, past.map(|it| it.was.attributes.mode));
            }
        }
        Ok(())
    }

    /// Checks the directory of a recursive entry that is no pattern, and returns a goal if it has to be made.
    fn missing_directory(&self, host: &dyn Host) -> Result<Option<Goal>, Problem> {
        let path = Path::new(&self.path);
        match host.find(path).doing("read", path)? {
            Some(found) if is_directory(&found) => Ok(None),
            Some(found) => {
                Err(wrong_type(path, &found.entry, "Give `recursive` a directory's real path."))
            }
            None if self.file_type == FileType::Directory => {
                let attributes = Wanted { mode: 0o755, uid: 0, gid: 0 };
                let state = State { file_type: FileType::Directory, attributes };
                let origin = Origin { shape: Shape::Directory, state, xattrs: Xattrs::new() };
                Ok(Some(Goal { wanted: Some(state), origin: Some(origin), ..Goal::default() }))
            }
            None => {
                let hint = near_names(host, path);
                Err(Problem::new(Reason::NotFound, format!("{} doesn't exist", self.path))
                    .advise(format!("Correct the path, or set `ifExists: true`.{hint}")))
            }
        }
    }

    /// Drops the goals for paths that another resource declares, and those that another pattern would undo.
    async fn leave_to_others(
        &self,
        cx: &Cx<'_>,
        goals: &mut Goals,
        plan: &mut Plan,
    ) -> Result<(), Problem> {
        let others = cx.in_progress.get::<Declarations>().beside(self);
        let holders = Holders::read(cx.host, &others)?;
        let mut rivals: Vec<(Rc<str>, Rule)> = Vec::new();
        for other in &others {
            // Two entries with one path are compared by `clash`. An entry with an unknown owner changes nothing.
            if let Some(glob) = other.resource.desired().get::<Self>()
                && glob.path != self.path
                && let Ok(rule) = Rule::locate(glob, cx.host).await
            {
                rivals.push((other.config.clone(), rule));
            }
        }
        goals.retain(|path, goal| {
            let is_in_place = goal.found.is_some() && goal.wanted.is_some();
            if let Some(holder) = holders.of(path, is_in_place) {
                let (path, id, config) = (shown(path), holder.resource.id(), &holder.config);
                if self.is_undo {
                    let cause = format!("{id} of the config {config} declares {path} now");
                    plan.refused.push(Problem::new(Reason::Conflict, cause));
                } else {
                    plan.passed_over.push(format!("{path} (left to {id} of the config {config})"));
                }
                return false;
            }
            // No change takes a path from a pattern that accepts it, so two patterns never take turns.
            let loses =
                |rule: &Rule| rule.accepts(path, goal.now()) && !rule.accepts(path, goal.wanted);
            let Some((config, rival)) = rivals.iter().find(|(_, rule)| loses(rule)) else {
                return true;
            };
            let (path, rival) = (shown(path), &rival.glob.path);
            let cause = format!("file:{rival} of the config {config} wants {path} as it is now");
            let advice = "Make the two agree, or narrow one of them.";
            plan.refused.push(Problem::new(Reason::Conflict, cause).advise(advice));
            false
        });
        Ok(())
    }

    async fn add_steps(&self, cx: &Cx<'_>, goals: Goals, plan: &mut Plan) {
        let (mut names, mut changed) = (HashMap::<_, u64>::new(), HashSet::new());
        let recordable = goals.iter().filter(|(path, _)| path.to_str().is_some());
        for (inode, _) in recordable.filter_map(|(_, goal)| goal.hard_link()) {
            *names.entry(inode).or_default() += 1;
        }
        for (path, goal) in goals {
            let link = goal.hard_link();
            let has_other_names = link.is_some_and(|(inode, all)| names.get(&inode) != Some(&all));
            match self.obstacle(cx, &path, &goal, has_other_names).await {
                Some(problem) => plan.refused.push(problem),
                None => {
                    let is_alias = link.is_some_and(|(inode, _)| !changed.insert(inode));
                    plan.steps.extend(step(cx.host, path, goal, is_alias));
                }
            }
        }
    }

    async fn obstacle(
        &self,
        cx: &Cx<'_>,
        path: &Path,
        goal: &Goal,
        has_other_names: bool,
    ) -> Option<Problem> {
        let refuse = |reason: Reason, cause: &str, advice: &str| {
            Some(Problem::new(reason, format!("{} {cause}", shown(path))).advise(advice))
        };
        let found = goal.found.as_ref()?;
        if path.to_str().is_none() {
            let cause = "has a name that is not UTF-8, so a change to it can't be recorded";
            return refuse(Reason::WrongType, cause, "Rename it, or change it by hand.");
        }
        // A user can plant a hard link to a file that is not theirs.
        if has_other_names {
            let cause = "is a hard link to a file that has a name outside the matches";
            let advice = "Replace it with a copy, or give the file an entry of its own.";
            return refuse(Reason::WrongType, cause, advice);
        }
        let Some(wanted) = goal.wanted else {
            if found.entry != (Entry::Directory { empty: false }) {
                return None;
            }
            let advice = "Nothing is deleted recursively; narrow the pattern, or empty it.";
            return refuse(Reason::DirectoryNotEmpty, "is a directory that is not empty", advice);
        };
        let is_rollback = self.is_undo && cx.records().trials.is_rolling_back(cx.config);
        let secrets = if is_rollback { Secrets::OfOthers } else { Secrets::All };
        let secret = opened_secret(cx, path, found, wanted.attributes, secrets).await?;
        let cause = format!("stays closed, because {} may hold a secret", shown(&secret));
        refuse(Reason::Conflict, &cause, "Narrow the entry, or take the secret out.")
    }
}

/// Returns the goal that takes our changes to one path back, and notes in `refused` what has to stay.
async fn way_back(
    host: &dyn Host,
    path: &Path,
    past: &Past,
    refused: &mut Vec<Problem>,
) -> Result<Option<Goal>, Problem> {
    let mut leave = |reason: Reason, cause: &str| {
        refused.push(Problem::new(reason, format!("{} {cause}", shown(path))));
    };
    let changed = "has been changed by someone else since";
    // The recorded path has no link in it, so any link there now was put in since.
    let has_place = path.parent().is_some_and(|it| {
        host.resolve(it).is_some_and(|real| real == it)
            && host.stat(it).is_some_and(|it| is_directory(&it))
    });
    let found = if has_place { host.find(path).doing("read", shown(path))? } else { None };
    let mut goal = Goal::keeping(found.clone());
    match (&past.existence, &found) {
        (Some(Existence::Removed { shape: None, .. }), None) => {
            let limit = MAX_SAVED_BYTES >> 20;
            let cause =
                format!("can't be put back, as an entry keeps only {limit} MiB of originals");
            leave(Reason::NotFound, &cause);
        }
        (Some(Existence::Removed { .. }), None) if !has_place => {
            leave(Reason::Conflict, "can't be put back, because its directory is gone");
        }
        (Some(Existence::Removed { shape: Some(shape), xattrs, .. }), None) => {
            let origin = Origin { shape: shape.clone(), state: past.was, xattrs: xattrs.clone() };
            (goal.wanted, goal.origin) = (Some(past.was), Some(origin));
        }
        (_, None) => return Ok(None),
        (Some(Existence::Created { shape, parents }), Some(found)) => {
            match has_shape(host, path, found, Some(shape)).await? {
                true => (goal.wanted, goal.parents) = (None, *parents),
                false => leave(Reason::Conflict, changed),
            }
        }
        (existence, Some(found)) => {
            let is_replaced = match existence {
                Some(Existence::Removed { shape, .. }) => {
                    !has_shape(host, path, found, shape.as_ref()).await?
                }
                _ => goal.now().is_none_or(|it| it.file_type != past.was.file_type),
            };
            let (mut attributes, mut is_partial) = past.attributes_back(Wanted::of(found));
            // What was written under our stricter mode gets no new readers.
            let opens = attributes.mode & !found.mode & 0o044 != 0;
            if opens && past.content.is_some() && past.content != stamp(host, path, found) {
                (attributes.mode, is_partial) = (attributes.mode & (found.mode | !0o077), true);
            }
            if !is_replaced {
                goal.wanted = Some(State { attributes, ..past.was });
            }
            if is_partial
                && !is_replaced
                && past.was.attributes.mode & !attributes.mode & SET_ID != 0
            {
                leave(
                    Reason::Conflict,
                    "was set-ID, and stays without that bit, because another user has been able to change it since",
                );
            } else if is_replaced || is_partial {
                leave(Reason::Conflict, changed);
            }
        }
    }
    Ok(Some(goal))
}

async fn has_shape(
    host: &dyn Host,
    path: &Path,
    found: &Found,
    shape: Option<&Shape>,
) -> Result<bool, Problem> {
    Ok(match (shape, &found.entry) {
        (Some(Shape::Directory), Entry::Directory { .. }) => true,
        (Some(Shape::Link(wanted)), Entry::Symlink(target)) => wanted == target,
        (Some(Shape::File(sha256)), Entry::File) if found.size <= MAX_SAVED_BYTES => {
            host.sha256(path).await.doing("read", shown(path))? == *sha256
        }
        _ => false,
    })
}

/// Returns the change that reaches the goal, with its record. A removed file's content is copied at staging.
fn step(host: &dyn Host, path: PathBuf, goal: Goal, is_alias: bool) -> Option<Step> {
    let was = goal.now().or(goal.origin.as_ref().map(|it| it.state))?;
    let attributes = goal.wanted.unwrap_or(was).attributes;
    let (work, existence, xattrs) = match (&goal.found, goal.wanted, goal.origin) {
        (Some(_), Some(_), _) => (Work::Metadata, None, Xattrs::new()),
        (Some(found), None, _) => {
            let shape = match &found.entry {
                Entry::Directory { .. } => Some(Shape::Directory),
                Entry::Symlink(target) => Some(Shape::Link(target.clone())),
                Entry::File | Entry::Special => None,
            };
            let removed =
                Existence::Removed { shape, bytes: found.size, xattrs: host.xattrs(&path) };
            (Work::Remove { parents: goal.parents }, Some(removed), Xattrs::new())
        }
        (None, _, origin) => {
            let Origin { shape, xattrs, .. } = origin?;
            let work = match &shape {
                Shape::Directory => Work::MakeDirectory,
                Shape::File(sha256) => Work::Write(Content::Saved(sha256.clone())),
                Shape::Link(target) => Work::Link(target.clone()),
            };
            let parents = Parent::of(&path, host).missing;
            (work, Some(Existence::Created { shape, parents }), xattrs)
        }
    };
    let (Wanted { mode, uid, gid }, before) = (attributes, goal.found);
    let content =
        before.as_ref().filter(|_| existence.is_none()).and_then(|it| stamp(host, &path, it));
    let change =
        FileChange { path, work, mode, uid, gid, validate: None, before, replaces: None, xattrs };
    Some(Step { change, past: Past { content, ..Past::of(was, attributes, existence) }, is_alias })
}

fn stamp(host: &dyn Host, path: &Path, found: &Found) -> Option<Stamp> {
    (found.entry == Entry::File).then(|| (found.inode.1, found.size, host.modified(path)))
}
