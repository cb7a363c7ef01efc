//! Runs a hook that is a Job. The Job's name comes from the run's id, so that a new leader finds the same Job.

use std::time::Duration;

use hostconfig_crds::host_state::{HookReport, QueuedHook};
use hostconfig_text as text;
use k8s_openapi::api::{
    batch::v1::{CronJob, Job},
    core::v1::EnvVar,
};
use kube::{Api, Client};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::{params::post, writer::Writer};
use crate::{
    fleet::Fleet,
    request::{Failure, send},
};

const POLL: Duration = Duration::from_secs(1);
/// How long a finished Job stays for its logs to be read, unless its template asks for longer.
const KEPT_SECONDS: i32 = 3600;

impl Writer {
    /// Follows the Jobs of these nodes. A Job is made only for a run that the API server has stored.
    pub(super) fn follow_hook_jobs(&mut self, nodes: &[String], fleet: &mut Fleet) {
        let states = &fleet.states;
        let running =
            |node: &String| states.get(node).filter(|_| nodes.contains(node))?.spec.running_hook();
        let is_current =
            |node: &String, id: &String| running(node).is_some_and(|(_, run)| run.id == *id);
        self.hook_jobs.keep_only(is_current);
        fleet.hook_jobs.retain(|node, report| is_current(node, &report.id));
        for node in nodes {
            let Some((queued, run)) = running(node).filter(|it| it.0.hook.run.is_none()) else {
                continue;
            };
            if self.hook_jobs.is_running(node) || fleet.hook_jobs.contains_key(node) {
                continue;
            }
            let (client, node_name, queued) = (self.client.clone(), node.clone(), queued.clone());
            let (job, id) =
                (HookJob { client, node: node_name, queued, id: run.id.clone() }, run.id.clone());
            self.hook_jobs.start(node, id.clone(), async move {
                let failure =
                    job.run().await.err().map(|it| text::head(&text::printable(&it), 768));
                HookReport { id, failure }
            });
        }
    }
}

struct HookJob {
    client: Client,
    node: String,
    queued: QueuedHook,
    id: String,
}

impl HookJob {
    fn cron_job(&self) -> &str {
        self.queued.hook.cron_job.as_deref().unwrap_or_default()
    }

    fn name(&self) -> String {
        let digest = Sha256::digest(format!("{} {}", self.node, self.id));
        let stem = &self.cron_job()[..self.cron_job().floor_char_boundary(40)];
        format!("{}-{}", stem.trim_end_matches(['.', '-']), hex::encode(&digest[..6]))
    }

    /// Waits until the Job has ended. An outage of the API server is outlasted, and a refusal fails the run.
    async fn run(&self) -> Result<(), String> {
        loop {
            match self.poll().await {
                Ok(Some(result)) => return result,
                Err(Failure::Refused(status))
                    if (400..500).contains(&status.code) && ![409, 429].contains(&status.code) =>
                {
                    return Err(format!("its Job can't be made: {}", status.message));
                }
                Ok(None) | Err(_) => sleep(POLL).await,
            }
        }
    }

    /// Creates the Job if it is missing. Returns `None` until it has ended.
    async fn poll(&self) -> Result<Option<Result<(), String>>, Failure> {
        let (jobs, name) = (Api::<Job>::default_namespaced(self.client.clone()), self.name());
        let (namespace, source) = (self.client.default_namespace(), self.cron_job());
        if let Some(job) = send(jobs.get_opt(&name)).await? {
            return Ok(result(job).map(|it| {
                it.map_err(|why| format!("{why}; see: kubectl -n {namespace} logs job/{name}"))
            }));
        }
        let cron_jobs = Api::<CronJob>::default_namespaced(self.client.clone());
        let Some(spec) = send(cron_jobs.get_opt(source)).await?.and_then(|it| it.spec) else {
            return Ok(Some(Err(format!(
                "there is no CronJob {source} in namespace {namespace}; create it there"
            ))));
        };
        if spec.suspend != Some(true) {
            let why = format!(
                "the CronJob {source} would also run on its schedule; set its spec.suspend"
            );
            return Ok(Some(Err(why)));
        }
        let template = spec.job_template;
        let job = Job {
            metadata: template.metadata.unwrap_or_default(),
            spec: template.spec,
            status: None,
        };
        send(jobs.create(&post(), &self.filled_in(job))).await?;
        Ok(None)
    }

    fn filled_in(&self, mut job: Job) -> Job {
        job.metadata.name = Some(self.name());
        let annotations = job.metadata.annotations.get_or_insert_default();
        annotations.insert("hostconfig.dev/node".to_owned(), self.node.clone());
        annotations.insert("hostconfig.dev/hook".to_owned(), self.queued.describe());
        let spec = job.spec.get_or_insert_default();
        let timeout =
            i64::try_from(self.queued.hook.timeout().0.as_secs().max(1)).unwrap_or(i64::MAX);
        spec.active_deadline_seconds =
            Some(spec.active_deadline_seconds.map_or(timeout, |it| it.min(timeout)));
        // A Job that vanished before its result was read would be made again.
        spec.ttl_seconds_after_finished = spec.ttl_seconds_after_finished.max(Some(KEPT_SECONDS));
        let pod = spec.template.spec.get_or_insert_default();
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            let env = container.env.get_or_insert_default();
            env.retain(|it| it.name != "NODE_NAME");
            // The variable goes first, so that the others can refer to it.
            env.insert(
                0,
                EnvVar {
                    name: "NODE_NAME".to_owned(),
                    value: Some(self.node.clone()),
                    value_from: None,
                },
            );
        }
        job
    }
}

fn result(job: Job) -> Option<Result<(), String>> {
    let mut holding = job.status?.conditions?.into_iter().filter(|it| it.status == "True");
    holding.find_map(|it| match it.type_.as_str() {
        "Complete" => Some(Ok(())),
        "Failed" => Some(Err(it.message.unwrap_or_else(|| "its Job has failed".to_owned()))),
        _ => None,
    })
}
