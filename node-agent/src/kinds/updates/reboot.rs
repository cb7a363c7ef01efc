//! The reboot that a host asks for, as a resource. Its change records that a reboot is wanted, and
//! sets up the trial boot of a new kernel.

use std::collections::BTreeMap;

use hostconfig_crds::{reason::Reason, reference::ResourceId, updates::Frozen};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    kernels,
    reboot_cause::{self, REBOOT_FILE},
};
use crate::{
    host::{Host, command::label},
    kinds::{
        contract::{
            Change, Clash, Cx, CxBatch, CxMut, Describe, Difference, FollowUp, Outcome, Prepared,
            Resource, StageResult, Task, Traits, Verdict, Watch, Written, each,
        },
        kernel_arguments::KernelMenu,
        procedure::{StagedStep, Step},
    },
    model::{Failure, Problem, Raw, Records, Renderer, Restore, UndoStep},
};

/// A reboot has helped once its cause has stayed away this long. A cause that returns sooner comes with each
/// boot.
const MIN_TIME_GONE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reboot {
    /// In a rollback, the kernel that the host is to boot from now on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    back_to: Option<String>,
}

/// Changes to the boot loader, and the reboot that is to follow them, if one is.
pub struct Preparation<S> {
    steps: Vec<S>,
    request: Option<RebootRequest>,
    /// The running kernel, if the reboot is the trial of another.
    fallback: Option<String>,
}

/// The last reboot that was asked for. The resource's memo has one for each config.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RebootRequest {
    cause: String,
    /// The revision, and the last manual retry.
    attempt: (String, Option<String>),
    boot_id: String,
    gone_since: Option<Timestamp>,
}

impl Describe for Reboot {
    fn key(&self) -> &str {
        "required"
    }

    fn clash(&self, _: &dyn Describe) -> Option<Clash> {
        None
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Packages, Watch::Path(REBOOT_FILE.into())]
    }

    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }
}

impl Resource for Reboot {
    type Spec = Frozen;
    type Action = Preparation<Step>;
    type Staged = Task<Preparation<StagedStep>>;
    type Original = ();

    const TRAITS: Traits = Traits {
        asks_for_drain_in_force: true,
        limits_own_reboots: true,
        awaits_confirmation: true,
        ..Traits::USUAL
    };

    fn render(_: &Frozen, _: &mut Renderer<'_>) -> Result<Self, Failure> {
        Ok(Self { back_to: None })
    }

    /// Forgets the last reboot once its cause has stayed away.
    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let Some(last) = before_this_boot(cx) else { return Ok(None) };
        let menu = KernelMenu::read(cx);
        let is_gone = reboot_cause::of(cx, menu.as_ref()).await?.as_ref() != Some(&last.cause);
        let now = cx.host.now().wall;
        let has_worked =
            last.gone_since.is_some_and(|since| now.duration_since(since) >= MIN_TIME_GONE);
        let next = RebootRequest {
            gone_since: is_gone.then(|| last.gone_since.unwrap_or(now)),
            ..last.clone()
        };
        if has_worked || next != last {
            let request = (!has_worked).then_some(next);
            remember(&mut work.records.borrow_mut(), cx.id, cx.config, request);
        }
        Ok(None)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Preparation<Step>>, Problem> {
        let menu = KernelMenu::read(cx);
        if self.back_to.is_some() {
            return settle(cx, menu.as_ref(), self.back_to.as_deref()).await;
        }
        // A rollback asks for its own reboot.
        if cx.awaits_reboot() || cx.records().trials.is_rolling_back(cx.config) {
            return Ok(Verdict::Converged(None));
        }
        let new_kernel = kernels::waiting(cx.host, menu.as_ref());
        let fallback = menu.as_ref().and_then(KernelMenu::fallback);
        if fallback.is_some() && new_kernel.is_none() && may_end_trial(cx, fallback.as_deref()) {
            return settle(cx, menu.as_ref(), None).await;
        }
        // After a rollback this is the previous revision, and the latest one may forbid reboots.
        if cx.records().trials.has_begun_rollback(cx.config) {
            return Ok(Verdict::Converged(None));
        }
        let Some(cause) = reboot_cause::of(cx, menu.as_ref()).await? else {
            return Ok(Verdict::Converged(None));
        };
        let retry = cx.records().journal.of(cx.config).retry.clone();
        let (attempt, boot_id) = ((cx.revision.to_owned(), retry), cx.host.boot_id().to_owned());
        if before_this_boot(cx).is_some_and(|last| last.cause == cause && last.attempt == attempt) {
            return Err(has_not_helped(&cause, new_kernel.zip(fallback)).permanent());
        }
        let (summary, difference) =
            (format!("reboot, as {cause}"), Difference::of(&cause, "no reboot pending"));
        let request = Some(RebootRequest { cause, attempt, boot_id, gone_since: None });
        let (mut preparation, running) = (
            Preparation { steps: Vec::new(), request, fallback: None },
            cx.host.facts().host.kernel,
        );
        if let Some(menu) = menu.filter(|_| new_kernel.is_some() && !cx.is_plan)
            && menu.can_fall_back_to(cx, &running).await
        {
            preparation.steps = menu.try_default(cx, &running).await?;
            preparation.fallback = Some(running);
        }
        let change = Change::new(summary, difference, false, preparation);
        Ok(Verdict::Change(Change { routine: true, ..change }))
    }

    async fn stage(
        tasks: Vec<Task<Preparation<Step>>>,
        cx: &mut CxBatch<'_>,
    ) -> Vec<StageResult<Self>> {
        each(tasks, async |Task { action, config, id, keeps_original, checkpoints }| {
            let (Preparation { steps: planned, request, fallback }, mut steps) =
                (action, Vec::new());
            for step in planned {
                steps.push(step.stage(cx).await?);
            }
            let back = fallback
                .is_some()
                .then(|| Restore::answer(id.clone(), &Self { back_to: fallback }));
            let action = Preparation { steps, request, fallback: None };
            let task = Task { action, config, id, keeps_original, checkpoints };
            Ok(Prepared::new(task, None, Vec::from_iter(back.filter(|_| checkpoints))))
        })
        .await
    }

    fn record(task: &Self::Staged, records: &mut Records) {
        task.action.steps.iter().for_each(|step| step.record(records));
        if let Some(request) = &task.action.request {
            remember(records, &task.id, &task.config, Some(request.clone()));
        }
    }

    async fn commit(task: Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        for step in task.action.steps {
            if let Outcome::Untouched(problem) =
                step.commit(&label(&task.id, &task.config), cx).await?
            {
                return Err(problem);
            }
        }
        Ok(Outcome::Done)
    }

    fn merge((): (), (): ()) {}

    fn undo(_: &UndoStep, _: &Records) -> Option<Self> {
        None
    }
}

/// The fallback stays until the revision is confirmed, and for as long as a rollback still lacks its reboot.
fn may_end_trial(cx: &Cx<'_>, fallback: Option<&str>) -> bool {
    let (trials, running) = (&cx.records().trials, cx.host.facts().host.kernel);
    fallback == Some(&running)
        || !(trials.awaits_verdict(cx.config) || trials.has_begun_rollback(cx.config))
}

/// Plans the end of a kernel's trial. With a `fallback`, the host is to stay on that kernel.
async fn settle(
    cx: &mut Cx<'_>,
    menu: Option<&KernelMenu>,
    fallback: Option<&str>,
) -> Result<Verdict<Preparation<Step>>, Problem> {
    let Some(menu) = menu else { return Ok(Verdict::Converged(None)) };
    let (steps, kernel) = (menu.settle(cx, fallback).await?, fallback.unwrap_or(&menu.default));
    if steps.is_empty() {
        return Ok(Verdict::Converged(None));
    }
    let difference = Difference::of("another default kernel", kernel);
    let preparation = Preparation { steps, request: None, fallback: None };
    let change =
        Change::new(format!("make kernel {kernel} the default"), difference, false, preparation);
    Ok(Verdict::Change(Change { routine: true, is_quiet: true, ..change }))
}

/// `trial` has the new kernel and the fallback, if the last reboot was a trial.
fn has_not_helped(cause: &str, trial: Option<(String, String)>) -> Problem {
    let Some((new, fallback)) = trial else {
        let message = format!("the node has just rebooted because {cause}, and that is so again");
        let advice = "See the boot loader's default, or what asks at each boot; then set the config's hostconfig.dev/retry annotation to allow one more.";
        return Problem::new(Reason::RebootLimit, message).advise(advice);
    };
    let message =
        format!("kernel {new} has failed its trial boot, and the node is back on {fallback}");
    let advice = "See the node's console. Add the kernel to spec.updates.exclude, and declare its package `Absent` if it stays installed; or set the config's hostconfig.dev/retry annotation to try again.";
    Problem::new(Reason::BootFailed, message).advise(advice)
}

fn before_this_boot(cx: &Cx<'_>) -> Option<RebootRequest> {
    let mut all: BTreeMap<String, RebootRequest> = cx.records().memos.get(cx.id);
    all.remove(cx.config).filter(|last| last.boot_id != cx.host.boot_id())
}

fn remember(records: &mut Records, id: &ResourceId, config: &str, request: Option<RebootRequest>) {
    let mut all: BTreeMap<String, RebootRequest> = records.memos.get(id);
    all.retain(|other, _| other != config && records.ledger.claim(other, id).is_some());
    all.extend(request.map(|it| (config.to_owned(), it)));
    records.memos.edit().set(id, Raw::of(&all));
}
