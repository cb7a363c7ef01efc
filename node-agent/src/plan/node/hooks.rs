//! Runs the script of the hook that the spec asks for. Nothing is stored, so a new agent runs the script again
//! unless the controller has taken the result.

use hostconfig_crds::host_state::HookReport;

use super::spec::Spec;
use crate::plan::{
    context::{Context, WorkHandle},
    effect::Work,
};

#[derive(Default)]
pub struct Hooks {
    /// The id of the run that is under way, and its work.
    running: Option<(String, WorkHandle)>,
    last: Option<HookReport>,
}

impl Hooks {
    pub(super) fn advance(&mut self, cx: &mut Context, spec: &Spec) {
        let asked =
            spec.get().and_then(|it| it.running_hook()).filter(|it| it.0.hook.run.is_some());
        let Some((queued, run)) = asked else {
            self.running = None;
            return;
        };
        let mut begun =
            self.running.iter().map(|it| &it.0).chain(self.last.iter().map(|it| &it.id));
        if !begun.any(|id| *id == run.id) {
            self.running = Some((run.id.clone(), cx.start(Work::Hook(Box::new(queued.clone())))));
        }
    }

    pub fn finished(&mut self, failure: Option<String>) {
        self.last = self.running.take().map(|(id, _)| HookReport { id, failure });
    }

    pub fn report(&self) -> Option<HookReport> {
        self.last.clone()
    }
}
