//! All that the agent remembers across restarts. An edit reaches the disk with the next sync.

use std::collections::{BTreeMap, HashSet};

use hostconfig_crds::{
    host_state::{Assignment, HostStateSpec},
    reference::{Kind, ResourceId},
    seal::Key,
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{
    history::History,
    journal::{Journal, Outcome},
    ledger::{Census, Claim, Ledger},
    memos::Memos,
    notes::{Attributes, Handovers, Notes, Pins, Superseded},
    tracked::Tracked,
    trial::Trials,
};

/// Should its assignment be lost and come back, a one-off that is remembered is not run again.
const ONE_OFFS_KEPT: usize = 32;

pub struct Records {
    pub ledger: Tracked<Ledger, Census>,
    pub journal: Tracked<Journal>,
    pub assignments: Tracked<Assignments>,
    pub notes: Tracked<Notes>,
    pub memos: Tracked<Memos>,
    pub handovers: Tracked<Handovers>,
    pub superseded: Tracked<Superseded>,
    pub trials: Tracked<Trials>,
    pub history: Tracked<History>,
    salted: Sha256,
    /// Tells a reload of systemd whether another unit file was written while it ran.
    unit_file_writes: u64,
}

/// What lets the agent go on with the API server down.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assignments {
    /// The latest, without the drain: a grant is never trusted from disk.
    pub node_spec: HostStateSpec,
    /// What is being enforced, which is older while a config waits for a drain.
    pub in_force: BTreeMap<String, Assignment>,
}

impl Records {
    pub fn new(key: &Key) -> Self {
        let (ledger, journal, assignments, notes, handovers, superseded) = Default::default();
        let salted = Sha256::new_with_prefix(key.fingerprint(b"digest"));
        Self {
            ledger,
            journal,
            assignments,
            notes,
            handovers,
            superseded,
            memos: Tracked::default(),
            trials: Tracked::default(),
            history: Tracked::default(),
            salted,
            unit_file_writes: 0,
        }
    }

    /// Salted with the node's key, so that a stored digest gives no way to guess a secret.
    pub fn digest(&self, value: &impl Serialize) -> String {
        self.digest_with(value, &[])
    }

    /// For bulk, which is slow to write as JSON.
    pub fn digest_with(&self, value: &impl Serialize, bytes: &[u8]) -> String {
        let json = serde_json::to_vec(value).expect("stored values have only string keys");
        hex::encode(&self.salted.clone().chain_update(json).chain_update(bytes).finalize()[..12])
    }

    /// How the resource was before our first change, as its kind's type.
    pub fn original<T: DeserializeOwned>(&self, id: &ResourceId) -> Option<T> {
        self.ledger.original(id)?.parse_tagged()
    }

    /// What each config but this one keeps in its claim.
    pub fn kept_by_others<T: DeserializeOwned>(&self, id: &ResourceId, config: &str) -> Vec<T> {
        let others = self.ledger.claims_of(id).iter().filter(|it| it.config != config);
        others.filter_map(|it| it.kept.as_ref()?.parse()).collect()
    }

    /// What every claim of one kind keeps, by key.
    pub fn kept_of_kind<T: DeserializeOwned>(&self, kind: Kind) -> Vec<(&str, T)> {
        let entries = self.ledger.entries.iter().filter(|(id, _)| id.kind == kind);
        let claims = entries.flat_map(|(id, it)| it.claims.iter().map(move |claim| (id, claim)));
        claims.filter_map(|(id, it)| Some((id.key.as_str(), it.kept.as_ref()?.parse()?))).collect()
    }

    pub fn note_attributes(&mut self, claim: &ResourceId, attributes: Attributes) {
        if self.notes.attributes.get(claim).copied().unwrap_or_default() == attributes {
            return;
        }
        if attributes == Attributes::default() {
            self.notes.edit().attributes.remove(claim);
        } else {
            self.notes.edit().attributes.insert(claim.clone(), attributes);
        }
    }

    pub fn pins(&self) -> Pins {
        self.notes.pins_in_force(&self.ledger)
    }

    pub fn note_pin(&mut self, package: &str, config: &str, pin: Option<Option<String>>) {
        if self.notes.pins.get(package).and_then(|it| it.get(config)) != pin.as_ref() {
            let by_config = self.notes.edit().pins.entry(package.to_owned()).or_default();
            by_config.remove(config);
            by_config.extend(pin.map(|version| (config.to_owned(), version)));
        }
    }

    /// Of those that are over, only the latest runs are kept, without their output.
    pub fn forget_one_offs(&mut self) {
        let places = self
            .notes
            .script_places
            .iter()
            .flat_map(|(config, all)| all.iter().map(move |it| (config, it)));
        let is_over = |config: &String| {
            !self.assignments.in_force.contains_key(config)
                && !self.journal.running_scripts().any(|it| it.0 == config)
        };
        let over = places.filter(|(config, (_, place))| place.one_off && is_over(config));
        let mut over =
            Vec::from_iter(over.map(|(config, (name, _))| (config.clone(), name.clone())));
        // The plugin names them by a verb, and then the time.
        over.sort_by_cached_key(|(config, _)| config.split_once('-').map(|it| it.1.to_owned()));
        for (age, (config, name)) in over.into_iter().rev().enumerate() {
            let record = self.journal.edit().of_mut(&config).scripts.get_mut(&name);
            if age >= ONE_OFFS_KEPT {
                self.journal.edit().configs.remove(&config);
            } else if let Some(Outcome::Stuck(result)) = record.map(|it| &mut it.outcome) {
                result.output = None;
            }
            let id = ResourceId::new(Kind::Script, name);
            if self.ledger.entries.contains_key(&id) && !self.ledger.is_claimed(&id) {
                self.ledger.edit().entries.remove(&id);
            }
        }
    }

    pub fn queue_daemon_reload(&mut self) {
        self.unit_file_writes += 1;
        self.journal.edit().daemon_reload_pending = true;
    }

    /// If a reload is due, a mark to give to [`Self::daemon_reloaded`].
    pub fn pending_daemon_reload(&self) -> Option<u64> {
        self.journal.daemon_reload_pending.then_some(self.unit_file_writes)
    }

    pub fn daemon_reloaded(&mut self, mark: u64) {
        if mark == self.unit_file_writes {
            self.journal.edit().daemon_reload_pending = false;
        }
    }
}

/// These spare the usual case, in which nothing has changed, a search of the whole ledger.
impl Tracked<Ledger, Census> {
    pub fn census(&self) -> &Census {
        self.summary(Census::of)
    }

    /// Whether the config claims any but these.
    pub fn claims_beyond(&self, config: &str, ids: &HashSet<ResourceId>) -> bool {
        ids.iter().filter(|id| self.claim(config, id).is_some()).count()
            < self.census().claims(config)
    }

    /// Whether the config has just these claims already, and nothing to undo.
    pub fn has_only(&self, config: &str, claims: &[(ResourceId, Claim)]) -> bool {
        let is_held = |(id, new): &(ResourceId, Claim)| {
            self.claim(config, id).is_some_and(|old| *old == old.renewed(new.clone()))
        };
        !self.undo.contains_key(config)
            && claims.iter().all(is_held)
            && self.census().claims(config) == claims.len()
    }
}
