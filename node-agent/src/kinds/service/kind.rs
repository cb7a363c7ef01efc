//! Units as a kind of resource.

use hostconfig_crds::{
    reference::{Kind, ResourceId},
    resources::{self as spec, ServiceState},
    validate,
};

use super::{
    change::Action,
    desired::{Original, Service},
    glance,
    observe::Seen,
};
use crate::{
    host::{Host, Staging},
    kinds::{
        context::{Cx, CxMut},
        describe::{Describe, Edge, Peers, UndoOrder, Watch, Written},
        resource::{Prepared, Resource, Task, Traits, original_of},
        verdict::{Clash, Outcome, Verdict, both_set_differently},
    },
    model::{
        checkpoint::Restore,
        ledger::UndoStep,
        names::Naming,
        places::short_name,
        problem::Problem,
        records::Records,
        renderer::{Failure, Renderer},
    },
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

    fn watches(&self) -> Vec<Watch> {
        vec![Watch::Unit(self.unit())]
    }

    /// systemd makes the links, in directories that are never purged.
    fn writes(&self, _: &dyn Host) -> Vec<Written> {
        Vec::new()
    }

    fn edges(&self, peers: &Peers<'_>) -> Vec<Edge> {
        let files = peers.unit_files.iter().filter(|(_, path)| self.is_defined_by(path));
        // Or the socket would start it again.
        let socket = peers.find(Kind::Service, &format!("{}.socket", self.name));
        let socket = socket.filter(|_| self.state == Some(ServiceState::Stopped));
        files.map(|(at, _)| *at).chain(socket).map(Edge::After).collect()
    }

    fn undo_order(&self, _: &Records) -> UndoOrder {
        if self.state == Some(ServiceState::Running) { UndoOrder::Last } else { UndoOrder::First }
    }
}

impl Resource for Service {
    type Spec = spec::Service;
    type Seen = Seen;
    type Action = Action;
    type Staged = (ResourceId, Action);
    type Original = Original;

    const TRAITS: Traits = Traits { naming: Naming::Unit, answers_triggers: true, ..Traits::USUAL };

    fn render(spec: &spec::Service, renderer: &mut Renderer<'_>) -> Result<Self, Failure> {
        let name = renderer.field("name", &spec.name, validate::unit_name)?;
        let name = short_name(&name).to_owned();
        Ok(Self { name, state: spec.state, enabled: spec.enabled, masked: spec.masked })
    }

    fn is_template(spec: &spec::Service) -> bool {
        spec.template
    }

    async fn follow_up(
        &self,
        cx: &mut Cx<'_>,
        work: &CxMut<'_>,
    ) -> Result<Option<Problem>, Problem> {
        self.see_through(cx, work).await
    }

    async fn observe(&self, cx: &mut Cx<'_>) -> Result<Seen, Problem> {
        self.look(cx).await
    }

    fn plan(&self, seen: Seen) -> Result<Verdict<Action>, Problem> {
        self.decide(seen)
    }

    /// A change ends the row, so nothing after the first that may need one is asked about.
    async fn holding(all: &[&Self], cxs: &mut [Cx<'_>]) -> Vec<bool> {
        let mut holding = Vec::new();
        for (service, cx) in all.iter().zip(cxs) {
            if !*holding.push_mut(glance::holds(service, cx).await) {
                break;
            }
        }
        holding
    }

    /// A package or a file can take a unit down before its own turn comes.
    async fn baseline(&self, host: &dyn Host) -> Option<Self> {
        let is_active = host.unit(&self.unit()).await.is_ok_and(|unit| unit.is_active());
        let state = is_active.then_some(ServiceState::Running);
        Some(Self { name: self.name.clone(), state, ..Self::default() })
    }

    async fn stage(
        tasks: Vec<Task<Action>>,
        _: &CxMut<'_>,
        _: &mut dyn Staging,
    ) -> Vec<Result<Prepared<Self::Staged, Original>, Problem>> {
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

    async fn commit(
        (id, action): Self::Staged,
        cx: &CxMut<'_>,
        _: &mut dyn Staging,
    ) -> Result<Outcome, Problem> {
        action.commit(id, cx).await.map(|()| Outcome::Started)
    }

    fn merge(first: Original, later: Original) -> Original {
        Original {
            state: first.state.or(later.state),
            enabled: first.enabled.or(later.enabled),
            masked: first.masked.or(later.masked),
        }
    }

    fn undo(step: &UndoStep, records: &Records) -> Option<Self> {
        // One that only answers triggers asks for no state.
        let Original { state, enabled, masked } =
            if step.restores { original_of(step, records)? } else { Original::default() };
        Some(Self { name: step.id.key.clone(), state, enabled, masked })
    }
}

/// Its state stands alone, since the baseline may overrule that.
fn restores(id: &ResourceId, &Original { state, enabled, masked }: &Original) -> Vec<Restore> {
    let nothing = Service { name: id.key.clone(), ..Service::default() };
    let parts =
        [Service { enabled, masked, ..nothing.clone() }, Service { state, ..nothing.clone() }];
    let changed = parts.iter().filter(|part| **part != nothing);
    changed.map(|part| Restore::put_back(id.clone(), part)).collect()
}
