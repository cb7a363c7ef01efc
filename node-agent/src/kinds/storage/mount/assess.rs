//! Plans the change that a mount point needs, both live and for the next boot.

use std::path::Path;

use hostconfig_crds::reason::Reason;

use super::{Mount, Original};
use crate::{
    host::mount_table::{self, Mounted},
    kinds::{
        contract::{Change, Cx, Difference, Verdict, Watch},
        procedure::{Assessed, Procedure, Run},
        storage::{
            bare_point::BarePoint,
            boot_order, boot_units,
            fstab::Row,
            listing::Listing,
            mounting::{Goal, LivePlan, Unmounts},
            recognition::{drop_covered, point_of},
            unapplied,
        },
    },
    model::Problem,
};

const LOCK: &str = "lock the mount point";
const LOCKED: &str = "immutable underneath the mount";

impl Mount {
    pub(super) async fn plan_change(&self, cx: &mut Cx<'_>) -> Assessed<Original> {
        let mut table = mount_table::read(cx.host)?;
        let point = point_of(cx.host, &table, self.path.as_ref());
        drop_covered(cx.host, &mut table, &point);
        cx.watches.push(Watch::Path(point.clone()));
        let path = point.to_string_lossy().into_owned();
        let wanted = self.undoing.as_ref().map_or(self.wanted.clone(), |it| it.mounted.clone());
        let wanted = wanted.map(|row| Row { path: path.clone(), ..row });
        let mut seen = Seen {
            listing: Listing::read(cx, &table, &point)?,
            bare: BarePoint::read(cx.host, &table, &point, wanted.as_ref()),
            table,
            path,
            wanted,
        };
        match &self.undoing {
            Some(original) => self.assess_undo(cx, seen, original).await,
            None => {
                seen.listing.declare(cx, &seen.table, seen.wanted.as_ref()).await?;
                self.assess_declared(cx, seen).await
            }
        }
    }

    async fn assess_declared(&self, cx: &mut Cx<'_>, seen: Seen) -> Assessed<Original> {
        let (listed, earlier) = (&seen.listing.rows, cx.records().original::<Original>(cx.id));
        let ours = earlier.iter().flat_map(|it| &it.ours);
        let unmounts = match seen.wanted {
            Some(_) => Unmounts::Only(listed.iter().chain(ours).cloned().collect()),
            None => Unmounts::Any,
        };
        if seen.wanted.is_some() && seen.is_bare() && cx.host.is_link(self.path.as_ref()) {
            let cause = format!("{} is a symbolic link to {}", self.path, seen.path);
            let advice = "Declare the target's path instead.";
            return Err(Problem::new(Reason::WrongType, cause).advise(advice));
        }
        let mut live = match self.goal(&seen, unmounts).plan(cx, &seen.table).await {
            Err(problem) => return lock_for_missing_source(cx, &seen, problem),
            Ok(live) => live,
        };
        let Some(wanted) = &seen.wanted else {
            let is_our_lock = earlier
                .and_then(|it| it.was_locked)
                .map_or_else(|| listed.iter().any(boot_order::is_ours), |was_locked| !was_locked);
            let lock = (is_our_lock && seen.bare.is_locked == Some(true)).then_some(false);
            let verdict = seen.change(cx, live, lock).await?;
            if matches!(verdict, Verdict::Converged(_)) {
                boot_units::expect_unmounted(cx, seen.path.as_ref())?;
            }
            return Ok(verdict);
        };
        let is_made = live.made_directories > 0;
        let lock = (seen.bare.needs_lock() || (is_made && seen.bare.is_lockable)).then_some(true);
        let Some(kept) = live.kept.take() else { return seen.change(cx, live, lock).await };
        let is_due_at_boot = seen.listing.mounts_at_boot(cx, wanted).await?
            || (cx.is_plan
                && listed.is_empty()
                && boot_units::is_mounted_by_unit(cx, wanted).await);
        let complies = is_due_at_boot && live.steps.is_empty();
        // If the host complies, it can only lack our own safeguards, and an audit doesn't report those.
        let (is_our_line, is_edited) =
            (listed.iter().any(boot_order::is_ours), seen.listing.fstab.is_changed());
        let is_done =
            if cx.is_plan { !(is_our_line && is_edited) } else { lock.is_none() && !is_edited };
        if complies && is_done {
            unapplied::expect_none(cx, wanted, &kept)?;
            unapplied::expect_none_dropped(cx, wanted, &kept)?;
            unapplied::expect_read_only_throughout(cx, wanted, &seen.table)?;
            if !listed.is_empty() {
                boot_units::expect_mounted(cx, wanted).await?;
            }
            return Ok(Verdict::Converged(None));
        }
        let older = live.mounted.clone().filter(|it| listed.contains(it));
        let memo = older.and_then(|it| unapplied::memo_with_options(cx, &it, wanted, &kept));
        // A missing lock or new boot options can come from an upgrade of the agent, so they are not drift.
        let is_routine = complies && (is_our_line || !is_edited);
        let mut verdict = seen.change(cx, live, lock).await?;
        if let Verdict::Change(change) = &mut verdict {
            (change.is_quiet, change.routine) = (complies, is_routine);
            if !complies {
                change.action.memos = memo.map(|it| (it.clone(), it));
            }
        }
        Ok(verdict)
    }

    async fn assess_undo(
        &self,
        cx: &mut Cx<'_>,
        mut seen: Seen,
        original: &Original,
    ) -> Assessed<Original> {
        let is_theirs =
            seen.listing.revert(&original.fstab, original.listed.as_deref(), &original.ours)?;
        let mut live = if is_theirs {
            LivePlan::default()
        } else {
            self.goal(&seen, Unmounts::Made(original.ours.clone())).plan(cx, &seen.table).await?
        };
        let lock = original.was_locked.filter(|it| seen.bare.is_locked == Some(!it));
        let is_empty = || {
            let found = cx.host.find(seen.path.as_ref());
            found.is_ok_and(|it| it.is_some_and(|it| it.is_empty_directory()))
        };
        let removes_point = original.made_directories > 0
            && original.mounted.is_none()
            && !is_theirs
            && lock.or(seen.bare.is_locked) != Some(true)
            && (!live.steps.is_empty() || (live.mounted.is_none() && is_empty()));

        if removes_point {
            let made = Path::new(&seen.path).ancestors().take(original.made_directories);
            let made = Vec::from_iter(made.filter_map(Path::to_str));
            let script = "for directory; do rmdir -- \"$directory\" || break; done";
            live.rmdir = Some(Run::script("rmdir", script, &made));
        }
        let kept = live.kept.take();
        let Some((wanted, kept)) = seen.wanted.as_ref().zip(kept.as_ref()) else {
            return seen.change(cx, live, lock).await;
        };
        let older = live.mounted.clone().filter(|it| seen.listing.rows.contains(it));
        let memo = older.and_then(|it| unapplied::memo_with_options(cx, &it, wanted, kept));
        let mut verdict = seen.change(cx, live, lock).await?;
        match &mut verdict {
            Verdict::Change(change) => change.action.memos = memo.map(|it| (it.clone(), it)),
            // A conflict has the status list the mount as retained.
            Verdict::Converged(remark) => {
                let left = unapplied::expect_none_dropped(cx, wanted, kept).err();
                *remark = left.map(|it| Problem { reason: Reason::Conflict, ..it });
            }
            Verdict::Waiting(_) => {}
        }
        Ok(verdict)
    }

    fn goal<'a>(&self, seen: &'a Seen, unmounts: Unmounts) -> Goal<'a> {
        Goal {
            path: &seen.path,
            wanted: seen.wanted.as_ref(),
            unmounts,
            listed: &seen.listing.rows,
            has_new_options: seen.listing.fstab.is_changed(),
            format: self.format,
            over_existing: self.over_existing || self.undoing.is_some(),
        }
    }
}

struct Seen {
    table: Vec<Mounted>,
    /// The mount point, without links.
    path: String,
    wanted: Option<Row>,
    listing: Listing,
    bare: BarePoint,
}

impl Seen {
    fn is_bare(&self) -> bool {
        self.table.iter().all(|it| it.point != *self.path)
    }

    /// `lock` is the immutable attribute to give the directory underneath, if that must change.
    async fn change(
        &self,
        cx: &mut Cx<'_>,
        live: LivePlan,
        lock: Option<bool>,
    ) -> Assessed<Original> {
        let (fstab, wanted) = (&self.listing.fstab, self.wanted.as_ref());
        let (fires, persist) = (!live.steps.is_empty(), fstab.steps(cx).await?);
        let original = self.original(&live);
        let (mut words, mut difference) = (live.words, Difference::default());
        words.extend(fstab.is_changed().then_some("edit fstab"));
        if fires {
            let found = describe(live.mounted.as_ref(), live.flags.as_deref());
            difference.add(found, describe(wanted, None));
        }
        match (fstab.is_changed(), self.listing.rows.is_empty(), wanted) {
            (false, ..) => {}
            (_, false, Some(_)) => difference.add("another line in fstab", "the declared line"),
            (_, is_unlisted, _) => difference.turn("in fstab", is_unlisted),
        }
        // Mount before editing fstab, so that a failed mount never gets listed. Unmount after editing
        // it, so that a busy mount is still removed from fstab.
        let order = if wanted.is_some() { [live.steps, persist] } else { [persist, live.steps] };
        let mut steps = Vec::from_iter(order.into_iter().flatten());
        if let Some(is_locked) = lock {
            steps.insert(if is_locked { steps.len() } else { 0 }, self.bare.set_locked(is_locked));
            if words.is_empty() {
                words.push(if is_locked { LOCK } else { "unlock the mount point" });
                difference.turn(LOCKED, is_locked);
            }
        }
        if let Some(rmdir) = live.rmdir {
            steps.push(rmdir.into());
            words.push("remove the mount point");
        }
        let procedure = Procedure { proof: live.proof, ..Procedure::new(steps, original) };
        Ok(procedure.verdict(words.join(", "), difference, fires))
    }

    fn original(&self, live: &LivePlan) -> Original {
        Original {
            mounted: live.mounted.clone(),
            ours: Vec::from_iter(self.wanted.clone()),
            fstab: self.listing.fstab.undos.clone(),
            made_directories: live.made_directories,
            listed: Some(self.listing.rows.clone()),
            was_locked: Some(self.bare.is_locked == Some(true)),
            options_only: None,
        }
    }
}

/// Locks the mount point while the source is missing. The next check then reports the problem.
fn lock_for_missing_source(cx: &Cx<'_>, seen: &Seen, problem: Problem) -> Assessed<Original> {
    let is_missing = problem.reason == Reason::NotFound
        || (problem.reason == Reason::DirectoryNotEmpty && !seen.listing.rows.is_empty());
    if cx.is_plan || !seen.is_bare() || !is_missing || !seen.bare.needs_lock() {
        return Err(problem);
    }
    let original = Original { fstab: Vec::new(), ..seen.original(&LivePlan::default()) };
    let mut difference = Difference::default();
    difference.turn(LOCKED, true);
    let procedure = Procedure::new(vec![seen.bare.set_locked(true)], original);
    let change = Change::new(LOCK, difference, false, procedure);
    Ok(Verdict::Change(Change { is_quiet: true, routine: true, ..change }))
}

/// Options may hold a password, so only those without a value are shown.
fn describe(row: Option<&Row>, flags: Option<&str>) -> String {
    let Some(Row { source, file_system, options, .. }) = row else {
        return "nothing mounted".to_owned();
    };
    let options = flags.unwrap_or(options).split_terminator(',').filter(|it| !it.contains('='));
    format!(
        "{source} ({})",
        Vec::from_iter([file_system.as_str()].into_iter().chain(options)).join(" ")
    )
}
