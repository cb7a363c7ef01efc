//! The contexts that a kind works in. Other work runs at every `await`, so no borrow may span an `await`.

use std::{
    any::{Any, TypeId},
    cell::{Ref, RefCell, RefMut},
    collections::HashMap,
    ops::Deref,
};

use hostconfig_crds::reference::ResourceId;

use super::describe::Watch;
use crate::{
    host::{Host, HostMut, Staging, units::Unit},
    model::{Attributes, CriticalUnits, Problem, Records, journal::PendingTrigger},
};

/// The context for observing one resource. It can change neither the host nor the records.
pub struct Cx<'a> {
    pub host: &'a dyn Host,
    records: &'a RefCell<Records>,
    pub in_progress: &'a InProgress,
    pub config: &'a str,
    pub id: &'a ResourceId,
    /// A digest of everything that the config asks of this host.
    pub revision: &'a str,
    pub trigger: Option<PendingTrigger>,
    /// The host has never reached this desired state before.
    pub is_new: bool,
    /// This desired state is a step of a Revert, which must keep what others have changed since.
    pub is_revert: bool,
    /// A difference may quote world-readable content: this is a dry run, and no Secret feeds the file.
    pub may_quote: bool,
    /// This check is for an audit or a dry run, so no change will follow.
    pub is_plan: bool,
    /// The attributes for a file that has to be created again. Observing the file updates them.
    pub attributes: Attributes,
    /// The systemd unit of a service, if `follow_up` has just read it.
    pub unit: Option<Unit>,
    /// Further things to watch for drift, which were found while observing the resource.
    pub watches: Vec<Watch>,
}

/// The context for making changes and following them up.
pub struct CxMut<'a> {
    pub host: &'a dyn HostMut,
    pub records: &'a RefCell<Records>,
    pub in_progress: &'a InProgress,
}

/// The context for staging and committing one batch of changes.
pub struct CxBatch<'a> {
    pub work: &'a CxMut<'a>,
    pub staging: &'a mut dyn Staging,
}

/// In-memory state of the kinds, such as caches and work under way. It holds one value of each type.
#[derive(Default)]
pub struct InProgress(RefCell<HashMap<TypeId, Box<dyn Any>>>);

impl Cx<'_> {
    pub fn records(&self) -> Ref<'_, Records> {
        self.records.borrow()
    }

    /// Returns a copy of what is known of kubelet and the runtime, which may be held across an `await`.
    pub fn critical(&self) -> CriticalUnits {
        self.records().critical.clone()
    }

    /// Whether the resource has asked for a reboot that has not happened yet.
    pub fn awaits_reboot(&self) -> bool {
        self.records().journal.of(self.config).reboot_for.contains_key(self.id)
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

    /// Reloads systemd if a unit file has been written since the last reload.
    pub async fn reload_daemon_if_pending(&self) -> Result<(), Problem> {
        let Some(mark) = self.records.borrow().pending_daemon_reload() else { return Ok(()) };
        self.host.daemon_reload().await?;
        self.records.borrow_mut().daemon_reloaded(mark);
        Ok(())
    }
}

impl<'a> Deref for CxBatch<'a> {
    type Target = CxMut<'a>;

    fn deref(&self) -> &CxMut<'a> {
        self.work
    }
}

/// Results of commands by key, each with the digest of the inputs that the command ran for.
type Results<T> = HashMap<String, (String, T)>;

impl InProgress {
    /// Returns the result that was cached under `key`, unless its inputs have changed since.
    pub fn cached<T: Any + Clone>(&self, key: &str, inputs: &str) -> Option<T> {
        let all = self.get::<Results<T>>();
        all.get(key).filter(|(then, _)| then == inputs).map(|(_, result)| result.clone())
    }

    pub fn cache<T: Any>(&self, key: &str, inputs: &str, result: T) {
        self.get::<Results<T>>().insert(key.to_owned(), (inputs.to_owned(), result));
    }

    pub fn get<T: Any + Default>(&self) -> RefMut<'_, T> {
        RefMut::map(self.0.borrow_mut(), |all| {
            let value = all.entry(TypeId::of::<T>()).or_insert_with(|| Box::<T>::default());
            value.downcast_mut().expect("it is stored under its own type")
        })
    }
}
