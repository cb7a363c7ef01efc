//! The slow work that the planner asks for. Dropping one of these futures cancels its work.

use futures::future::{OptionFuture, join};
use hostconfig_crds::{
    host_state::{Assignment, QueuedHook},
    one_off,
    reason::Reason,
    reference::Kind,
    revision::Blob,
};

use super::{check::check, lookups, revisions::unseal, world::World};
use crate::{
    host::{
        command::{Command, Exit, Finished, Progress, label},
        components, critical,
    },
    kinds::{self, Action, Outcome, Prepared, Rendered, Staged, Task},
    model::{Facts, How, Input, Problem, Raw, Restore, Unhealthy},
    plan::{Arming, Done, Probe, RenderedRevision, SaveNetwork, Ticket, Work},
};

pub async fn perform(world: &World, ticket: Ticket, work: Work) -> Done {
    let host = &*world.host;
    match work {
        Work::PollJobs { jobs, ask_shutdown } => Done::JobsPolled {
            any_job_ended: collect_jobs(world, jobs).await,
            is_stopping: if ask_shutdown { host.is_stopping().await } else { None },
        },
        Work::FindCriticalUnits { known, is_node } => {
            Done::FoundCriticalUnits(Box::new(critical::learn(host, *known, is_node).await))
        }
        Work::Render(assignment, facts) => Done::Rendered(render(world, &assignment, facts).await),
        Work::Check(request) => Done::Checked(check(&world.cx(), request).await),
        Work::Stage(kind, tasks) => Done::Staged(stage(world, ticket, kind, tasks).await),
        Work::Commit { kind, changes, may_go_unrecorded } => {
            Done::Committed(commit(world, ticket, kind, changes, may_go_unrecorded).await)
        }
        Work::Assert { assertion, config } => {
            let label = &label(assertion.id(), &config);
            let finished = host.run(Command { label, ..Command::new(&assertion.run) }).await;
            let fault = |it: Finished| {
                Problem::new(Reason::DriftFound, format!("a command that {}", it.exit))
                    .with_output(&it.output)
            };
            Done::Asserted(
                finished.and_then(|it| if it.succeeded() { Ok(()) } else { Err(fault(it)) }),
            )
        }
        Work::Precondition { precondition, config } => {
            Done::Asserted(components::run_precondition(host, &config, &precondition).await)
        }
        Work::Health(Probe::Command { check, config }) => {
            let passed = components::run_health_check(host, &config, &check).await;
            Done::Health(passed.map_err(Unhealthy::Broken))
        }
        Work::Health(Probe::Node { critical, agent_start, kubelet_renewed }) => {
            Done::Health(critical::check(host, &critical, agent_start, &kubelet_renewed).await)
        }
        Work::Arm(arming) => arm(world, arming).await,
        Work::Disarm => Done::Disarmed(disarm(world).await),
        Work::Hook(queued) => Done::HookRan(run_hook(world, &queued).await),
        Work::Scan { scan, refreshes_index } => {
            Done::Scanned(kinds::scan(&world.cx(), &scan, refreshes_index).await)
        }
        Work::Diagnose => {
            let known = world.store.records.borrow().critical.clone();
            Done::Diagnosed(critical::diagnose(host, &known).await)
        }
        Work::ReadJournal(unit) => {
            let output = critical::last_lines(host, &unit).await;
            Done::Diagnosed(vec![(unit, output)])
        }
        Work::ReadComponents { components, saves_network } => {
            let reading = components::read(host, &world.node_name, *components);
            let saving = OptionFuture::from(saves_network.map(|when| save_network(world, when)));
            Done::ComponentsRead(join(reading, saving).await.0)
        }
        Work::SaveNetwork => {
            save_network(world, SaveNetwork::Always).await;
            Done::NetworkSaved
        }
        Work::RestoreNetwork => Done::NetworkRestored(host.restore_network().await),
        Work::DaemonReload => Done::DaemonReloaded(world.cx().reload_daemon_if_pending().await),
        Work::Reboot => Done::Rebooted(
            async {
                world.sync(false)?;
                host.reboot().await
            }
            .await,
        ),
    }
}

async fn run_hook(world: &World, queued: &QueuedHook) -> Result<(), Problem> {
    let (text, label) = (queued.hook.run.as_deref().unwrap_or_default(), &queued.describe());
    let (env, timeout) =
        (&[("NODE_NAME".to_owned(), world.node_name.clone())], Some(queued.hook.timeout().0));
    let finished = world.host.run(Command { env, timeout, label, ..Command::new(text) }).await?;
    finished.or_problem(Reason::CommandFailed, "the script", "").map(drop)
}

/// A change goes ahead without a copy of the network's state, since the rest of it can still be rolled back.
async fn save_network(world: &World, when: SaveNetwork) {
    if let Err(problem) = world.host.save_network(when == SaveNetwork::Always).await {
        tracing::warn!("a rollback could not restore the network: {problem}");
    }
}

async fn arm(world: &World, Arming { paths, answering }: Arming) -> Done {
    let host = &*world.host;
    world.store.records.borrow_mut().trials.edit().node_name.clone_from(&world.node_name);
    let bytes = paths.iter().filter_map(|path| host.stat(path)).map(|it| it.size).sum();
    let armed = match world.sync(false) {
        Ok(()) => host.arm_guard(bytes).await,
        failed => failed,
    };
    let mut baselines = Vec::new();
    for resource in answering {
        let baseline = kinds::of(resource.id.kind).baseline(&*resource.desired, host).await;
        baselines.extend(baseline.map(|it| Restore::new(resource.id.clone(), How::Answer(it))));
    }
    Done::Armed(armed, baselines)
}

/// The guard stays until the end of the trial is on disk, because a crash before that would bring the trial back.
async fn disarm(world: &World) -> Result<(), Problem> {
    world.host.release_reserve();
    if world.store.records.borrow().trials.edited {
        world.sync(false)?;
    }
    world.host.disarm_guard().await
}

/// Passes the result of each job that has ended to the kinds. Returns true if any job has ended.
async fn collect_jobs(world: &World, jobs: Vec<(String, bool)>) -> bool {
    let mut any = false;
    for (job, is_of_this_boot) in jobs {
        let lost = Progress::Finished(Finished { exit: Exit::Interrupted, output: String::new() });
        let finished = match if is_of_this_boot { world.host.poll_job(&job).await } else { lost } {
            Progress::Running => continue,
            Progress::NeverStarted => None,
            Progress::Finished(finished) => Some(finished),
        };
        for kind in Kind::RECORDED {
            kinds::of(*kind).job_ended(&job, finished.as_ref(), &world.cx()).await;
        }
        world.ended_jobs.borrow_mut().push(job);
        any = true;
    }
    any
}

async fn render(
    world: &World,
    assignment: &Assignment,
    facts: Facts,
) -> Result<RenderedRevision, Problem> {
    if assignment.revision.is_empty() {
        lookups::forget(world, &assignment.config);
        return Ok(RenderedRevision { rendered: Rendered::default(), facts });
    }
    let revision = world.revisions.borrow().get(&world.store, &assignment.revision)?;
    let secrets = unseal(&world.store.key, &revision, assignment)?;
    if revision.one_off {
        world
            .callers
            .borrow_mut()
            .expect(&assignment.config, one_off::caller_key(&revision.scripts));
    }
    let masked = secrets.iter().filter(|(key, _)| !one_off::is_command(key));
    let mut values = Vec::from_iter(masked.map(|(_, value)| value.clone()));
    let learn = |values: &[Blob]| {
        world.secrets.borrow_mut().learn(assignment, values, &world.store.records.borrow())
    };
    // The secrets are learnt before rendering, because its error message must be masked too.
    learn(&values);
    let (node_name, node_values) = (world.node_name.clone(), assignment.node_values.clone());
    let input = Input { revision, secrets, node_name, node_values, facts };
    let mut rendered = lookups::render(world, assignment, &input).await?;
    values.extend(rendered.derived_secrets.drain(..).map(|line| Blob::Text(line.into())));
    learn(&values);
    Ok(RenderedRevision { rendered, facts: input.facts })
}

async fn stage(
    world: &World,
    ticket: Ticket,
    kind: Kind,
    tasks: Vec<Task<Action>>,
) -> Vec<Result<Prepared<Staged, Raw>, Problem>> {
    if let Err(problem) = world.store.make_folders() {
        return tasks.iter().map(|_| Err(problem.clone())).collect();
    }
    let mut staging = world.host.staging(tasks.len());
    let results = kinds::of(kind).stage(tasks, &world.cx(), &mut *staging).await;
    // What is staged must be on disk before any record can refer to it.
    let flushed = staging.flush();
    world.stagings.borrow_mut().insert(ticket, staging);
    results.into_iter().map(|result| result.and_then(|it| flushed.clone().map(|()| it))).collect()
}

async fn commit(
    world: &World,
    ticket: Ticket,
    kind: Kind,
    changes: Vec<Staged>,
    may_go_unrecorded: bool,
) -> Vec<Result<Outcome, Problem>> {
    let mut staging =
        world.stagings.borrow_mut().remove(&ticket).expect("a commit follows its staging");
    staging.mark_recorded();
    let synced = match world.sync(false) {
        Err(problem) if may_go_unrecorded && problem.reason == Reason::DiskFull => Ok(()),
        other => other,
    };
    let (cx, mut outcomes) = (world.cx(), Vec::new());
    for change in changes {
        outcomes.push(match &synced {
            Ok(()) => kinds::of(kind).commit(change, &cx, &mut *staging).await,
            Err(problem) => Ok(Outcome::Untouched(problem.clone())),
        });
    }
    outcomes
}
