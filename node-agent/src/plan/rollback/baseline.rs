//! Notes what works on the node, just before a trial's first change.

use std::{path::Path, time::Duration};

use hostconfig_crds::{
    reason::Reason,
    reference::{Kind, ResourceId},
    resources::ServiceState,
    values,
};

use super::contact::Contact;
use crate::{
    kinds::{Service, Upgrade},
    model::{
        Baseline, Component, Components, HealthCheck, Moment, Problem, Reading, Records, Stage,
        places::{is_within, unit_name},
    },
    plan::{
        configs::{Config, Configs, Name, ResourceSet, ResourceState, SetId},
        context::{Context, WorkHandle},
        effect::{SaveNetwork, Ticket, Work},
        node::Node,
    },
};

/// A health check that takes longer than this to pass is left out of the baseline.
const CHECK_TIMEOUT: values::Duration = values::Duration::from_secs(10);
/// Programs read the files in these places while they run, so a mere edit can affect the network.
const NETWORK_PATHS: [&str; 14] = [
    "/etc/cni",
    "/etc/firewalld",
    "/etc/hosts",
    "/etc/kubernetes",
    "/etc/netplan",
    "/etc/network",
    "/etc/NetworkManager",
    "/etc/nsswitch.conf",
    "/etc/resolv.conf",
    "/etc/systemd/network",
    "/opt/cni",
    "/proc",
    "/sys",
    "/var/lib/kubelet",
];

/// The taking of one baseline. It begins with a question to the API server, and ends with a reading of the host.
pub struct Taking {
    pub config: Name,
    pub set: SetId,
    began: Moment,
    baseline: Baseline,
    reading: Option<WorkHandle>,
    pub is_done: bool,
}

/// Lists the declared services that are not meant to be stopped, with their configs.
pub fn services(configs: &Configs) -> impl Iterator<Item = (&Config, &ResourceState, &Service)> {
    let all = configs.iter().flat_map(|config| {
        let declared = config.resources().iter().filter(|it| !it.yields());
        declared.filter_map(move |it| Some((config, it, it.desired().get::<Service>()?)))
    });
    let is_stop = |it: &Service| it.state == Some(ServiceState::Stopped) || it.masked == Some(true);
    let stopped = Vec::from_iter(all.clone().filter(|it| is_stop(it.2)).map(|it| it.1.id()));
    all.filter(move |(_, it, _)| it.is_declared() && !stopped.contains(&it.id()))
}

/// Lists the health checks of the revisions in force, with the names of their configs.
pub fn health_checks(configs: &Configs) -> impl Iterator<Item = (&Name, &HealthCheck)> {
    configs.iter().flat_map(|config| {
        let checks = config.in_force.iter().flat_map(|set| set.health.checks());
        checks.map(|check| (&config.name, check))
    })
}

fn may_affect_network(records: &Records, config: &str, set: &ResourceSet) -> bool {
    use Kind::{CaCertificate, File, FileEdit, Group, Repository, Tree, User};
    let is_read_by_node = |path: &Path| {
        let mut start_files = records.critical.daemons().flat_map(|it| &it.start_files);
        is_within(path, &NETWORK_PATHS) || start_files.any(|it| it.matches(path))
    };
    set.resources.iter().filter(|it| !it.has_been_reached(records, config)).any(|it| {
        let mut claims = it.claims.iter().flat_map(|id| records.ledger.claims_of(id));
        !matches!(it.kind(), CaCertificate | File | FileEdit | Group | Repository | Tree | User)
            || !it.notifies.is_empty()
            || claims.any(|claim| !claim.notifies.is_empty())
            || it.desired().path().is_some_and(is_read_by_node)
    })
}

fn may_affect_runtime(records: &Records, config: &str, set: &ResourceSet) -> bool {
    let Some(runtime) = &records.critical.runtime else { return false };
    let is_runtime =
        |id: &ResourceId| id.kind == Kind::Service && runtime.names.contains(&unit_name(&id.key));
    set.resources.iter().filter(|it| !it.has_been_reached(records, config)).any(|it| {
        let is_read = |path: &Path| {
            runtime.start_files.iter().any(|it| it.matches(path))
                || !records.critical.users_of_program(path).is_empty()
        };
        it.desired().path().is_some_and(is_read) || it.notifies.iter().any(|(id, _)| is_runtime(id))
    })
}

/// An update can break any service, and means to stop none. A script or a declared package may mean to.
fn is_only_patching(records: &Records, config: &str, set: &ResourceSet) -> bool {
    let mut new = set.resources.iter().filter(|it| !it.has_been_reached(records, config));
    new.clone().any(|it| it.desired().get::<Upgrade>().is_some_and(Upgrade::has_versions))
        && new.all(|it| it.is_declared() && !matches!(it.kind(), Kind::Script | Kind::Package))
}

impl Taking {
    pub fn new(cx: &Context, config: &Name, set: &ResourceSet) -> Self {
        let may_affect_network = may_affect_network(cx.records, config, set);
        let has_all_services = is_only_patching(cx.records, config, set);
        let baseline = Baseline { may_affect_network, has_all_services, ..Baseline::default() };
        let (config, began) = (config.clone(), cx.now.moment);
        Self { config, set: set.id, began, baseline, reading: None, is_done: false }
    }

    /// Returns an error if the changes must not be tried now.
    pub fn advance(
        &mut self,
        cx: &mut Context,
        configs: &Configs,
        node: &Node,
        contact: &mut Contact,
    ) -> Result<(), Problem> {
        if self.reading.is_some() || self.is_done || node.units.is_searching() {
            return Ok(());
        }
        let (critical, trials) = (node.units.critical(), &cx.records.trials);
        // Another trial's copy is older, and so better, but a reboot has taken it away.
        let when = if trials.any_may_affect_network() {
            SaveNetwork::IfMissing
        } else {
            SaveNetwork::Always
        };
        let saves_network = self.baseline.may_affect_network.then_some(when);
        let has_changed = trials.stage(&self.config) == Some(Stage::Changed);
        let mut gathered = configs[&*self.config].in_force.iter().flat_map(ResourceSet::gathered);
        let is_retry = gathered.any(|it| it.failure.is_some());
        if !has_changed && (self.baseline.may_affect_network || is_retry) {
            let port = critical.kubelet_port.filter(|_| self.baseline.may_affect_network);
            let Some(answer) = contact.after(self.began, port) else {
                contact.ask(cx, self.began, port, Duration::ZERO);
                return Ok(());
            };
            // A retry can wait. If it went ahead, the outage would roll back all that the revision has done.
            if is_retry && let Err(error) = &answer.lease {
                let cause = format!("it is tried again once the API server answers: {error}");
                return Err(Problem::new(Reason::Unconfirmed, cause));
            }
            self.baseline.has_lease =
                answer.lease.as_ref().is_ok_and(|it| it.is_fresh(cx.now.wall));
            self.baseline.open_port = port.filter(|_| answer.port == Some(Ok(())));
        }
        let shorten = |check: &HealthCheck| {
            let timeout = values::Duration(check.timeout.0.min(CHECK_TIMEOUT.0));
            HealthCheck { timeout, ..check.clone() }
        };
        let components = Components {
            node: critical.clone(),
            starts_pod: configs[&*self.config]
                .in_force
                .as_ref()
                .is_some_and(|set| may_affect_runtime(cx.records, &self.config, set)),
            services: services(configs).map(|(.., it)| it.unit()).collect(),
            undeclared: Default::default(),
            finds_services: self.baseline.has_all_services,
            health_checks: health_checks(configs)
                .map(|(of, it)| (of.to_string(), shorten(it)))
                .collect(),
        };
        self.reading = Some(
            cx.start(Work::ReadComponents { components: Box::new(components), saves_network }),
        );
        Ok(())
    }

    pub fn awaits(&self, ticket: Ticket) -> bool {
        self.reading.as_ref().is_some_and(|work| work.ticket() == ticket)
    }

    /// Stores the baseline in the trial. A trial that has made changes already only learns of new components.
    pub fn finish(&mut self, cx: &mut Context, configs: &Configs, mut reading: Reading) {
        (self.reading, self.is_done) = (None, true);
        let (mut new, trials) = (std::mem::take(&mut self.baseline), cx.records.trials.edit());
        // What another trial is restarting, or has just broken, worked before. This change may be the cause too.
        for other in trials.guarded().filter_map(|trial| trial.baseline.as_ref()) {
            new.working.extend(other.working.clone());
            new.has_lease |= other.has_lease && new.may_affect_network;
            new.open_port = new.open_port.or(other.open_port.filter(|_| new.may_affect_network));
        }
        let Some(trial) = trials.get_mut(&self.config) else { return };
        let has_changed = trial.stage() == Stage::Changed;
        if let Some(earlier) = trial.baseline.take().filter(|_| has_changed) {
            reading.retain(|it, _| !matches!(it, Component::StaticPod(_)));
            new.working.extend(earlier.working);
            new.broken = earlier.broken;
            new.has_all_services |= earlier.has_all_services;
            new.may_affect_network |= earlier.may_affect_network;
            (new.has_lease, new.open_port) = (earlier.has_lease, earlier.open_port);
        }
        // The agent's own tries can keep a failing service up for a moment.
        let failing = services(configs).filter(|(_, it, _)| it.has_failed_with(Reason::UnitFailed));
        let failing = failing.map(|(.., it)| Component::Service(it.unit()));
        new.broken.extend(Vec::from_iter(failing.filter(|it| !new.knows(it))));
        new.add(reading);
        trial.baseline = Some(new);
    }
}
