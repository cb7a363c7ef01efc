//! The host, the store and the other things that all slow work shares.

use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet},
    path::Path,
    rc::Rc,
};

use hostconfig_crds::{host_state::EVERY_CONFIG, reference::ResourceId};

use super::{callers::Callers, revisions::Revisions, secrets::KnownSecrets};
use crate::{
    host::{HostMut, Staging},
    kinds::{self, CxMut, InProgress},
    model::{
        Entry, How, Problem, Records, Software,
        places::{ORIGINALS, PAUSE_FILE, STATE_DIRECTORY},
    },
    plan::Ticket,
    store::Store,
};

/// How much a retained entry keeps of its originals, in case its config declares it again.
const MAX_RETAINED_BYTES: u64 = 1 << 20;

pub struct World {
    pub node_name: String,
    pub host: Rc<dyn HostMut>,
    pub store: Store,
    pub in_progress: InProgress,
    pub revisions: RefCell<Revisions>,
    pub secrets: RefCell<KnownSecrets>,
    pub callers: RefCell<Callers>,
    /// The staged files of each batch that is waiting for its commit.
    pub stagings: RefCell<HashMap<Ticket, Box<dyn Staging>>>,
    /// The jobs that have ended since the last sync. Their files are kept until their results are recorded.
    pub ended_jobs: RefCell<Vec<String>>,
    /// kubelet and the runtime as templates have read them, if any template has.
    pub software_in_use: RefCell<Option<Software>>,
    pub software_changes: Cell<u32>,
}

impl World {
    pub fn new(node_name: String, host: Rc<dyn HostMut>, store: Store) -> Self {
        if store.is_writable() && store.records.borrow().journal.boot_id != host.boot_id() {
            store.records.borrow_mut().journal.edit().booted(host.boot_id());
        }
        let (in_progress, revisions, stagings, ended_jobs, callers) = Default::default();
        let secrets = KnownSecrets::load(&store).into();
        Self {
            node_name,
            host,
            store,
            in_progress,
            revisions,
            secrets,
            callers,
            stagings,
            ended_jobs,
            software_in_use: RefCell::default(),
            software_changes: Cell::default(),
        }
    }

    pub fn cx(&self) -> CxMut<'_> {
        CxMut { host: &*self.host, records: &self.store.records, in_progress: &self.in_progress }
    }

    pub fn sync(&self, collect_garbage: bool) -> Result<(), Problem> {
        self.revisions.borrow_mut().store_assigned(&self.store);
        if collect_garbage {
            self.forget_large_retained_originals();
        }
        match collect_garbage {
            true => self.store.sync_and_collect_garbage(saved_contents)?,
            false => self.store.sync()?,
        }
        let mut secrets = self.secrets.borrow_mut();
        if collect_garbage {
            let records = self.store.records.borrow();
            secrets.forget_unused(&records);
            // A half-done upgrade may yet be taken back.
            if records.trials.are_all_over() && records.journal.packages.touched.is_empty() {
                self.host.forget_way_back();
            }
        }
        secrets.save(&self.store);
        self.ended_jobs.take().iter().for_each(|job| self.host.forget_job(job));
        Ok(())
    }

    /// A retained resource is never reverted, so large copies of its originals would take up space for ever.
    fn forget_large_retained_originals(&self) {
        let mut records = self.store.records.borrow_mut();
        let ledger = &records.ledger;
        let is_large = |id: &&ResourceId| {
            let is_retained =
                ledger.entries[*id].released.as_ref().is_some_and(|it| !it.transferable)
                    && ledger.undo.values().flatten().all(|step| step.id != **id);
            let original = ledger.original(id).filter(|_| is_retained);
            let contents = original.and_then(|it| kinds::of(id.kind).saved_contents(it));
            let folder = Path::new(STATE_DIRECTORY).join(ORIGINALS);
            let copies =
                contents.into_iter().flatten().filter_map(|it| self.host.stat(&folder.join(it)));
            copies.map(|it| it.size).sum::<u64>() > MAX_RETAINED_BYTES
        };
        for id in Vec::from_iter(ledger.census().unclaimed.iter().filter(is_large).cloned()) {
            records.ledger.edit().entries.entry(id).and_modify(Entry::forget_originals);
        }
    }

    /// Returns the configs that the pause file names. A file that names none, or can't be read, pauses all configs.
    pub fn paused_by_file(&self) -> Vec<String> {
        let path = Path::new(PAUSE_FILE);
        if self.host.find(path).is_ok_and(|found| found.is_none()) {
            return Vec::new();
        }
        let text = self.host.lossy_text(path).unwrap_or_default();
        let lines = text.lines().filter_map(|it| it.split('#').next());
        let words = lines.flat_map(|line| line.split([',', ' ', '\t']));
        let names: Vec<String> = words.filter(|name| !name.is_empty()).map(str::to_owned).collect();
        if names.is_empty() { vec![EVERY_CONFIG.to_owned()] } else { names }
    }
}

/// Fails if a kind can't parse one of its originals. The store can't check that, since it knows no kinds.
pub fn understood(store: Store) -> Result<Store, Problem> {
    let is_whole = saved_contents(&store.records.borrow()).is_some();
    if is_whole { Ok(store) } else { Err(store.ledger_not_understood()) }
}

/// Returns the digests of the saved files that originals and checkpoints need, or `None` if a kind can't parse a record.
pub fn saved_contents(records: &Records) -> Option<HashSet<String>> {
    let checkpoints = || records.trials.configs.values().map(|trial| &trial.checkpoint);
    let earlier =
        checkpoints().flat_map(|it| &it.entries).filter_map(|(id, it)| Some((id, it.as_ref()?)));
    let entries = records.ledger.entries.iter().chain(earlier);
    let mut contents = HashSet::new();
    for (id, original) in entries.flat_map(|(id, it)| it.originals().map(move |raw| (id, raw))) {
        contents.extend(kinds::of(id.kind).saved_contents(original)?);
    }
    for restore in checkpoints().flat_map(|it| &it.restores) {
        let How::PutBack(stored) = &restore.how else { continue };
        let desired = kinds::of(restore.id.kind).parse(stored);
        contents.extend(desired.iter().flat_map(|it| it.needed_contents()));
    }
    Some(contents)
}
