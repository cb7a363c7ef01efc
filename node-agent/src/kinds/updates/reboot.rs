//! The reboot that a host asks for, as a resource. Its change only records that a reboot is wanted.

use std::collections::BTreeMap;

use hostconfig_crds::{reason::Reason, reference::ResourceId, updates::Frozen};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::reboot_cause::{self, REBOOT_FILE};
use crate::{
    host::Host,
    kinds::contract::{
        Change, Clash, Cx, CxBatch, CxMut, Describe, Difference, FollowUp, Outcome, Prepared,
        Resource, StageResult, Task, Traits, Verdict, Watch, Written,
    },
    model::{Failure, Problem, Raw, Records, Renderer, UndoStep},
};

/// A reboot has helped once its cause has stayed away this long. A cause that returns sooner comes with each
/// boot.
const MIN_TIME_GONE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reboot {}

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
    type Action = RebootRequest;
    type Staged = Task<RebootRequest>;
    type Original = ();

    const TRAITS: Traits =
        Traits { asks_for_drain_in_force: true, limits_own_reboots: true, ..Traits::USUAL };

    fn render(_: &Frozen, _: &mut Renderer<'_>) -> Result<Self, Failure> {
        Ok(Self {})
    }

    /// Forgets the last reboot once its cause has stayed away.
    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let Some(last) = before_this_boot(cx) else { return Ok(None) };
        let is_gone = reboot_cause::of(cx.host).await?.as_ref() != Some(&last.cause);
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

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<RebootRequest>, Problem> {
        let retry = cx.records().journal.of(cx.config).retry.clone();
        // A rollback asks for its own reboot.
        let is_coming = cx.awaits_reboot() || cx.records().trials.is_rolling_back(cx.config);
        let Some(cause) = (if is_coming { None } else { reboot_cause::of(cx.host).await? }) else {
            return Ok(Verdict::Converged(None));
        };
        let (attempt, boot_id) = ((cx.revision.to_owned(), retry), cx.host.boot_id().to_owned());
        if before_this_boot(cx).is_some_and(|last| last.cause == cause && last.attempt == attempt) {
            let message =
                format!("the node has just rebooted because {cause}, and that is so again");
            let advice = "See the boot loader's default, or what asks at each boot; then set the config's hostconfig.dev/retry annotation to allow one more.";
            return Err(Problem::new(Reason::RebootLimit, message).advise(advice).permanent());
        }
        let (summary, difference) =
            (format!("reboot, as {cause}"), Difference::of(&cause, "no reboot pending"));
        let request = RebootRequest { cause, attempt, boot_id, gone_since: None };
        let change = Change::new(summary, difference, false, request);
        Ok(Verdict::Change(Change { routine: true, ..change }))
    }

    async fn stage(tasks: Vec<Task<RebootRequest>>, _: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        tasks.into_iter().map(|task| Ok(Prepared::new(task, None, Vec::new()))).collect()
    }

    fn record(task: &Self::Staged, records: &mut Records) {
        remember(records, &task.id, &task.config, Some(task.action.clone()));
    }

    async fn commit(_: Self::Staged, _: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        Ok(Outcome::Done)
    }

    fn merge((): (), (): ()) {}

    fn undo(_: &UndoStep, _: &Records) -> Option<Self> {
        None
    }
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
