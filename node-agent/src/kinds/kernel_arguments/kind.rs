//! Kernel arguments as a kind of resource.

use std::{collections::BTreeMap, path::Path};

use hostconfig_crds::{
    formats::command_line::{self, Changes, split},
    reason::Reason,
    reference::Kind,
    resources as spec, validate,
};
use serde::{Deserialize, Serialize};

use super::{
    goal::{Goal, Memo, Trial},
    initrdless,
    loader::Loader,
};
use crate::{
    host::Host,
    kinds::{
        contract::{Change, Clash, Cx, Describe, Difference, Traits, Verdict, Watch, Written},
        procedure::{Assessed, Procedural, Procedure, Step, rewrite},
    },
    model::{Doing, Failure, Problem, Raw, Renderer},
};

pub const LIVE: &str = "/proc/cmdline";
/// These arguments make the kernel and each kind of initramfs reboot on a failure, instead of waiting
/// for a person.
const REBOOT_ON_FAILURE: [&str; 3] = ["panic=10", "rd.shell=0", "rd.emergency=reboot"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KernelArguments {
    name: String,
    /// `None` if all the resource's changes are to be undone.
    declared: Option<Changes>,
    /// An undo returns to a default that the host has booted before, so it needs no trial.
    undoing: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Original {
    settled: Option<Changes>,
}

struct Seen {
    live: String,
    loader: Loader,
    memo: Memo,
    goal: Goal,
}

impl Describe for KernelArguments {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        let both = self.declared.as_ref().zip(other.declared.as_ref());
        let contradict = both.is_some_and(|(a, b)| !a.agrees_with(b));
        Clash::on([(
            "arguments",
            contradict || (self.name == other.name && self.declared != other.declared),
        )])
    }

    fn writes(&self, host: &dyn Host) -> Vec<Written> {
        Loader::writes(host, &self.name)
    }

    /// Every resource of this kind has the same path, so that all of them are compared for conflicts.
    fn path(&self) -> Option<&Path> {
        Some(LIVE.as_ref())
    }

    /// The live command line changes only with a boot, so it is not watched.
    fn watches(&self) -> Vec<Watch> {
        Vec::new()
    }

    fn kept(&self) -> Option<Raw> {
        self.declared.as_ref().map(Raw::of)
    }

    fn still_differs(&self, _: &str) -> Problem {
        let cause =
            "the boot loader's default entry doesn't have the arguments as they were written";
        let advice = "Look for a later file in /etc/default/grub.d, or a script in /etc/grub.d, that sets them too.";
        Problem::new(Reason::Overridden, cause).advise(advice)
    }
}

impl Procedural for KernelArguments {
    type Spec = spec::KernelArguments;
    type Original = Original;

    const TRAITS: Traits = Traits { awaits_confirmation: true, ..Traits::USUAL };

    fn render(spec: &spec::KernelArguments, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let declared = Changes {
            present: renderer.each("present", &spec.present, command_line::argument)?,
            absent: renderer.each("absent", &spec.absent, command_line::argument)?,
        };
        declared.check().map_err(|why| renderer.invalid("present", &why))?;
        let name = renderer.field("name", &spec.name, validate::file_name)?;
        Ok(Self { name, declared: Some(declared), undoing: false })
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Assessed<Original> {
        let mut live = cx.host.text(LIVE.as_ref()).doing("read", LIVE)?;
        let memo: Memo = cx.records().memos.get(cx.id);
        let others = self.declared_by_others(cx);
        let goal = Goal::new(self.declared.clone().unwrap_or_default(), &memo.footprint, &others);
        let loader = match Loader::find(cx, &live) {
            // The arguments can be right without a supported boot loader, as when a hypervisor passes them.
            Err(problem) if problem.reason == Reason::Unsupported && goal.holds(&live) => {
                return Ok(Verdict::Converged(Some(problem)));
            }
            found => found?,
        };
        if loader.is_initrdless() {
            if !self.undoing {
                initrdless::expect_compatible(&goal.declared)?;
            }
            // The entry appends `panic=-1` to a boot without an initrd, so compare without that argument.
            if !goal.holds(&live) {
                live = initrdless::without_panic(&live).to_owned();
            }
        }
        let seen = Seen { live, loader, memo, goal };
        let is_rolling_back = cx.records().trials.is_rolling_back(cx.config);
        let is_unconfirmed = cx.records().trials.awaits_verdict(cx.config);
        match seen.goal.holds(&seen.live) {
            _ if self.undoing => self.plan_default(cx, seen, true).await,
            true => self.plan_default(cx, seen, !is_unconfirmed).await,
            // A rollback will reboot the node itself, so no trial is started.
            false if is_rolling_back => Ok(Verdict::Converged(None)),
            false => self.plan_trial_boot(cx, seen).await,
        }
    }

    fn merge(first: Original, _: Original) -> Original {
        first
    }

    fn restoring(name: &str, Original { settled }: Original) -> Self {
        Self { name: name.to_owned(), declared: settled, undoing: true }
    }
}

impl KernelArguments {
    fn declared_by_others(&self, cx: &Cx<'_>) -> Vec<Changes> {
        let records = cx.records();
        let all = records.kept_of_kind(Kind::KernelArgument).into_iter();
        all.filter(|it| it.0 != self.name).map(|it| it.1).collect()
    }

    /// Plans one boot with the new arguments. Fails if such a boot has been tried already.
    async fn plan_trial_boot(&self, cx: &mut Cx<'_>, seen: Seen) -> Assessed<Original> {
        let retry = cx.records().journal.of(cx.config).retry.clone();
        let awaits_reboot = cx.awaits_reboot();
        let (boot_id, attempt) = (cx.host.boot_id().to_owned(), (cx.revision.to_owned(), retry));
        if seen.memo.trial.as_ref().is_some_and(|it| it.boot_id != boot_id && it.attempt == attempt)
        {
            let cause = "the node was to boot once with the new arguments, and is back on its old ones: the kernel failed with them, or rebooted before they were confirmed";
            let advice = "See its console, and correct them; or set the config's hostconfig.dev/retry annotation to try again.";
            return Err(Problem::new(Reason::BootFailed, cause).advise(advice).permanent());
        }
        let mut steps = self.trial_steps(cx, &seen, Some(&seen.goal)).await?;
        if steps.is_empty() && awaits_reboot {
            return Ok(Verdict::Converged(None));
        } else if steps.is_empty() {
            steps.push(seen.loader.set_armed(true).into());
        }
        let kernel_line = seen.loader.missing_kernel_line(cx)?;
        steps.splice(..0, rewrite(cx, kernel_line).await?.0);
        let (routine, original) =
            (seen.memo.trial.is_some(), Original { settled: seen.memo.settled.clone() });
        let difference = difference(&seen.goal, &seen.live);
        let tried = Memo { trial: Some(Trial { goal: seen.goal, boot_id, attempt }), ..seen.memo };
        let memos = Some((Raw::of(&tried), Raw::of(&tried)));
        let procedure =
            Procedure { proof: seen.loader.proof()?, memos, ..Procedure::new(steps, original) };
        let change = Change::new("boot once with them", difference, true, procedure);
        Ok(Verdict::Change(Change { routine, ..change }))
    }

    /// Makes the arguments the default if `may_persist` is set, and removes this resource from
    /// the trial.
    async fn plan_default(
        &self,
        cx: &mut Cx<'_>,
        seen: Seen,
        may_persist: bool,
    ) -> Assessed<Original> {
        let Seen { live, loader, memo, goal } = &seen;
        let (texts, then) = loader.as_default(cx, &self.name, self.declared.as_ref(), goal)?;
        let ((mut steps, replaced), lines) = (rewrite(cx, texts).await?, loader.command_lines());
        // If the host's own default has the arguments already, we don't need to add a file.
        let is_written =
            steps.is_empty() || (memo.settled.is_none() && replaced.values().all(Option::is_none));
        let is_default = lines.iter().all(|it| goal.holds(it))
            && is_written
            && !memo.is_unfinished
            && (memo.settled.is_none() || memo.settled == self.declared);
        let is_pending = memo.trial.as_ref().is_some_and(|it| it.boot_id == cx.host.boot_id());
        let (mut before, mut after) = (memo.clone(), Memo { trial: None, ..memo.clone() });
        let default = lines.last().map_or("", String::as_str);
        if may_persist && !is_default {
            let footprint = memo.footprint.after(&goal.declared, default);
            (before.footprint, before.is_unfinished) =
                (memo.footprint.clone().union(&footprint), true);
            after = Memo { settled: self.declared.clone(), footprint, ..Memo::default() };
            steps.extend(then.map(Step::from));
        } else if (may_persist && memo.trial.is_some()) || is_pending {
            steps.clear();
        } else {
            return Ok(Verdict::Converged(None));
        }
        steps.extend(self.trial_steps(cx, &seen, None).await?);
        let is_on_trial =
            memo.trial.as_ref().is_some_and(|it| it.goal.holds(live) && !it.goal.holds(default));
        let is_quiet = !self.undoing || (goal.holds(live) && !is_on_trial);
        let summary = if may_persist && !is_default { "make the default" } else { "end the trial" };
        let memos = Some((Raw::of(&before), Raw::of(&after)));
        let original = Original { settled: memo.settled.clone() };
        let procedure = Procedure { memos, ..Procedure::new(steps, original) };
        let difference = Difference::of("not the boot loader's default", "the default");
        let change = Change::new(summary, difference, !is_quiet, procedure);
        Ok(Verdict::Change(Change { routine: memo.trial.is_some(), is_quiet, ..change }))
    }

    /// Returns the steps that update the trial entry, which all resources share. The entry has the
    /// goals that wait for the next boot, and the goals that are running but not the default yet.
    async fn trial_steps(
        &self,
        cx: &mut Cx<'_>,
        seen: &Seen,
        ours: Option<&Goal>,
    ) -> Result<Vec<Step>, Problem> {
        let (mut goals, mut is_due) =
            (BTreeMap::from_iter(ours.map(|it| (self.name.clone(), it.clone()))), ours.is_some());
        let others = Vec::from_iter(
            cx.records().memos.ids().filter(|id| id.kind == Kind::KernelArgument && id != cx.id),
        );
        for id in others {
            let Some(trial) = cx.records().memos.get::<Memo>(&id).trial else { continue };
            let is_pending = trial.boot_id == cx.host.boot_id();
            is_due |= is_pending;
            goals.extend(
                (is_pending || trial.goal.holds(&seen.live)).then_some((id.key, trial.goal)),
            );
        }
        let change = |line: &str| {
            let line = goals.values().fold(line.to_owned(), |line, it| it.apply(&line));
            with_reboot_on_failure(line, &goals)
        };
        let (mut steps, _) = rewrite(cx, seen.loader.trial(is_due.then_some(&change))).await?;
        if seen.loader.is_armed(cx.host) != is_due {
            steps
                .insert(if is_due { steps.len() } else { 0 }, seen.loader.set_armed(is_due).into());
        }
        Ok(steps)
    }
}

fn difference(goal: &Goal, live: &str) -> Difference {
    let wanted = goal.apply(live);
    let (found, wanted) = (split(live), split(&wanted));
    let only = |ours: &[&str], theirs: &[&str]| {
        let own = Vec::from_iter(ours.iter().copied().filter(|it| !theirs.contains(it)));
        if own.is_empty() { "no such argument".to_owned() } else { own.join(" ") }
    };
    Difference::of(only(&found, &wanted), only(&wanted, &found))
}

/// Adds the arguments that make a failed boot reboot, unless a goal or the line decides them already.
pub fn with_reboot_on_failure(line: String, goals: &BTreeMap<String, Goal>) -> String {
    let has_timeout =
        split(&line).iter().rfind(|it| it.starts_with("panic=")).is_some_and(|it| *it != "panic=0");
    let is_needed = |it: &&str| {
        let is_declared = goals.values().any(|goal| goal.declared.touches(it));
        !(is_declared || (has_timeout && it.starts_with("panic=")))
    };
    let present = REBOOT_ON_FAILURE.into_iter().filter(is_needed).map(str::to_owned).collect();
    Changes { present, absent: Vec::new() }.apply(&line)
}
