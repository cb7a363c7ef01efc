//! Units as a kind of resource.

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::{self as spec, ServiceState},
    validate,
};
use serde::Serialize;

use super::{
    action::Action,
    crashes,
    desired::{Original, Purpose, Service},
    guard,
    socket::SocketServices,
};
use crate::{
    host::{Host, units::Operation},
    kinds::contract::{
        Clash, Cx, CxBatch, CxMut, Describe, DroppedFields, Edge, FollowUp, Outcome, Peers,
        Prepared, Resource, StageResult, Task, Traits, UndoOrder, Verdict, Watch, Written,
        both_set_differently, declared, give_way, original_of,
    },
    model::{Failure, Naming, Problem, Records, Renderer, Restore, UndoStep, places::short_name},
};

impl Describe for Service {
    fn key(&self) -> &str {
        &self.name
    }

    fn clash(&self, other: &dyn Describe) -> Option<Clash> {
        let other: &Self = other.get()?;
        let masks_wanted = |one: &Self, other: &Self| {
            one.masked == Some(true)
                && (other.state == Some(ServiceState::Running) || other.enabled == Some(true))
        };
        Clash::on([
            ("state", both_set_differently(&self.state, &other.state)),
            ("enabled", both_set_differently(&self.enabled, &other.enabled)),
            (
                "masked",
                both_set_differently(&self.masked, &other.masked)
                    || masks_wanted(self, other)
                    || masks_wanted(other, self),
            ),
        ])
    }

    fn yield_to(&mut self, other: &dyn Describe) -> bool {
        other.get::<Self>().is_some_and(|it| {
            give_way(&mut self.enabled, &it.enabled) | give_way(&mut self.masked, &it.masked)
        })
    }

    fn fields(&self) -> Vec<String> {
        declared([
            ("state", self.state.is_some()),
            ("enabled", self.enabled.is_some()),
            ("masked", self.masked.is_some()),
        ])
    }

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Unit(self.unit())]
    }

    /// The list is empty because systemd makes the links, in directories that are never purged.
    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let files = peers.unit_files.iter().filter(|(_, path)| self.is_defined_by(path));
        // A service is stopped after its socket, which would otherwise start it again.
        let socket = match self.state {
            Some(ServiceState::Stopped) => {
                peers.find(Kind::Service, &format!("{}.socket", self.name))
            }
            _ => None,
        };
        files.map(|(at, _)| *at).chain(socket).map(Edge::After).collect()
    }

    /// Leaves out `defined_by`. The files have their own digests, and stored digests must stay valid.
    fn digest(&self, records: &Records) -> Option<String> {
        #[derive(Serialize)]
        enum Tagged {
            Service(Service),
        }
        Some(records.digest(&Tagged::Service(Self { defined_by: Vec::new(), ..self.clone() })))
    }

    fn undo_order(&self, _: &Records) -> UndoOrder {
        if self.state == Some(ServiceState::Running) { UndoOrder::Last } else { UndoOrder::First }
    }
}

impl Resource for Service {
    type Spec = spec::Service;
    type Action = Action;
    type Staged = (ResourceId, Action);
    type Original = Original;

    const TRAITS: Traits = Traits { naming: Naming::Unit, answers_triggers: true, ..Traits::USUAL };

    fn render(spec: &spec::Service, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::unit_name)?;
        let name = short_name(&name).to_owned();
        let spec::Service { state, enabled, masked, .. } = *spec;
        Ok(Self { name, state, enabled, masked, ..Self::default() })
    }

    fn is_template(spec: &spec::Service) -> bool {
        spec.template
    }

    async fn follow_up(&self, cx: &mut Cx<'_>, work: &CxMut<'_>) -> FollowUp {
        let wait = self.follow_job(cx, work).await?;
        if wait.is_none() {
            self.update_memo(cx, work).await?;
        }
        Ok(wait)
    }

    async fn assess(&self, cx: &mut Cx<'_>) -> Result<Verdict<Action>, Problem> {
        let (unit, is_declared) = (self.current_unit(cx).await?, self.purpose == Purpose::Declared);
        let observed = self.read_state(cx, &unit).await?;
        let mut verdict = self.decide(&unit, observed)?;
        match &mut verdict {
            Verdict::Change(change) => {
                let action = &mut change.action;
                guard::check(cx, action, self.purpose).await?;
                action.served =
                    SocketServices::find(cx.host, &cx.critical(), &action.unit, action.job())
                        .await?;
                // Check first, so that a working link is not replaced by one that doesn't work.
                let relinks = action.operations.contains(&Operation::Relink);
                if is_declared && relinks && self.enabled == Some(true) {
                    self.check_boot(cx, &unit).await?;
                }
            }
            Verdict::Converged(_) if is_declared => {
                self.watch_files(cx);
                if cx.is_plan && self.state == Some(ServiceState::Running) {
                    crashes::expect_no_recent_crash(cx.host, &unit).await?;
                }
                self.check_files(cx.host, &unit)?;
                self.verify(cx, &unit).await?;
                self.check_boot(cx, &unit).await?;
            }
            _ => {}
        }
        Ok(verdict)
    }

    /// Notes whether the unit runs, since a package or a file can stop it before the service is checked.
    async fn baseline(&self, host: &dyn Host) -> Option<Self> {
        let is_active = host.unit(&self.unit()).await.is_ok_and(|unit| unit.is_active());
        let state = is_active.then_some(ServiceState::Running);
        Some(Self { name: self.name.clone(), state, purpose: Purpose::RollBack, ..Self::default() })
    }

    async fn stage(tasks: Vec<Task<Action>>, _: &mut CxBatch<'_>) -> Vec<StageResult<Self>> {
        let prepare = |Task { mut action, id, .. }: Task<Action>| {
            let restores = action.original.as_ref().map(|it| restores(&id, it)).unwrap_or_default();
            let original = action.original.take().map(|original| (id.clone(), original));
            Ok(Prepared::new((id, action), original, restores))
        };
        tasks.into_iter().map(prepare).collect()
    }

    fn record((id, action): &Self::Staged, records: &mut Records) {
        action.record(id, records);
    }

    async fn commit((id, action): Self::Staged, cx: &mut CxBatch<'_>) -> Result<Outcome, Problem> {
        action.commit(id, cx).await.map(|()| Outcome::Started)
    }

    async fn with_dropped(
        &self,
        original: Original,
        dropped: &mut DroppedFields,
        _: &Cx<'_>,
    ) -> Option<Self> {
        // A Revert spares the links and the running units of others.
        let mut service = Self { purpose: Purpose::Revert, ..self.clone() };
        if dropped.has("state") {
            service.state = original.state;
        }
        if dropped.has("enabled") {
            service.enabled = original.enabled;
        }
        if dropped.has("masked") {
            service.masked = original.masked;
        }
        if self.enabled.is_none() && (dropped.has("enabled") || dropped.has("masked")) {
            service.links = original.links;
        }
        let is_same = Self { purpose: self.purpose, ..service.clone() } == *self;
        (!is_same).then_some(service)
    }

    fn forget_field(original: &mut Original, field: &str) {
        match field {
            "state" => original.state = None,
            "enabled" => (original.enabled, original.links) = Default::default(),
            _ => original.masked = None,
        }
    }

    fn merge(first: Original, later: Original) -> Original {
        // If we enabled or disabled the unit first, the links that changed later were our own.
        let mut links = if first.enabled.is_some() { Default::default() } else { later.links };
        links.extend(first.links);
        Original {
            links,
            state: first.state.or(later.state),
            enabled: first.enabled.or(later.enabled),
            masked: first.masked.or(later.masked),
        }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        // A step that only answers triggers asks for no state.
        let Original { state, enabled, masked, links } =
            if step.restores { original_of(step, records)? } else { Original::default() };
        let (name, purpose) = (step.id.key.clone(), Purpose::Revert);
        Some(Self { name, state, enabled, masked, links, purpose, defined_by: Vec::new() })
    }
}

/// Returns the rollback steps. The running state is a separate step, because the baseline may overrule it.
fn restores(id: &ResourceId, original: &Original) -> Vec<Restore> {
    let Original { state, enabled, masked, links } = original.clone();
    let nothing =
        Service { name: id.key.clone(), purpose: Purpose::RollBack, ..Service::default() };
    let parts = [
        Service { enabled, masked, links, ..nothing.clone() },
        Service { state, ..nothing.clone() },
    ];
    let changed = parts.iter().filter(|part| **part != nothing);
    changed.map(|part| Restore::put_back(id.clone(), part)).collect()
}
