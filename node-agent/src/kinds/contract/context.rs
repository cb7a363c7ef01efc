//! What a kind is given to work with. Other work runs at every `await`, so no borrow may span one.

use std::{
    any::{Any, TypeId},
    cell::{Ref, RefCell, RefMut},
    collections::HashMap,
};

use hostconfig_crds::reference::ResourceId;

use super::describe::Watch;
use crate::{
    host::{Host, HostMut, units::Unit},
    model::{journal::PendingTrigger, notes::Attributes, problem::Problem, records::Records},
};

/// For looking at one resource. It can change neither the host nor the records.
pub struct Cx<'a> {
    pub host: &'a dyn Host,
    records: &'a RefCell<Records>,
    pub in_progress: &'a InProgress,
    pub config: &'a str,
    pub id: &'a ResourceId,
    /// Differs whenever anything that the config asks of this host does.
    pub revision: &'a str,
    pub trigger: Option<PendingTrigger>,
    /// This desired state has not been reached here before.
    pub is_new: bool,
    /// This desired state is a step of a Revert, which gives way to what others have changed since.
    pub is_revert: bool,
    /// It is for a plan, and no Secret feeds its file, so a difference may quote what anyone could read.
    pub may_quote: bool,
    /// The look is for an audit or a plan, and no change follows from it.
    pub is_plan: bool,
    /// What to give a file that has to be made again. Observing one brings it up to date.
    pub attributes: Attributes,
    /// A service's unit, if its follow-up has just read it.
    pub unit: Option<Unit>,
    /// What observing it has shown to be worth watching.
    pub watches: Vec<Watch>,
}

/// For making changes, and following them up.
pub struct CxMut<'a> {
    pub host: &'a dyn HostMut,
    pub records: &'a RefCell<Records>,
    pub in_progress: &'a InProgress,
}

/// What kinds remember of work under way, where that is not worth a record. Each has a type of its own here.
#[derive(Default)]
pub struct InProgress(RefCell<HashMap<TypeId, Box<dyn Any>>>);

impl Cx<'_> {
    pub fn records(&self) -> Ref<'_, Records> {
        self.records.borrow()
    }
}

impl<'a> CxMut<'a> {
    pub fn looking_at(&self, config: &'a str, revision: &'a str, id: &'a ResourceId) -> Cx<'a> {
        let (trigger, is_new, may_quote, attributes, unit, watches) = Default::default();
        let (host, records) = (self.host, self.records);
        Cx {
            host,
            records,
            in_progress: self.in_progress,
            config,
            id,
            revision,
            trigger,
            is_new,
            is_revert: false,
            may_quote,
            is_plan: false,
            attributes,
            unit,
            watches,
        }
    }

    /// One reload covers every unit file written since the last.
    pub async fn reload_daemon_if_pending(&self) -> Result<(), Problem> {
        let Some(mark) = self.records.borrow().pending_daemon_reload() else { return Ok(()) };
        self.host.daemon_reload().await?;
        self.records.borrow_mut().daemon_reloaded(mark);
        Ok(())
    }
}

impl InProgress {
    pub fn get<T: Any + Default>(&self) -> RefMut<'_, T> {
        RefMut::map(self.0.borrow_mut(), |all| {
            let value = all.entry(TypeId::of::<T>()).or_insert_with(|| Box::<T>::default());
            value.downcast_mut().expect("it is stored under its own type")
        })
    }
}
