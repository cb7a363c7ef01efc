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
    critical::CriticalUnits,
    history::History,
    journal::{Journal, Outcome},
    ledger::{Census, Claim, Ledger},
    memos::Memos,
    notes::{Attributes, Handovers, Notes, Pins, Superseded},
    tracked::Tracked,
    trial::Trials,
};

/// The number of finished one-offs to remember, so that none runs again if its assignment is lost and comes
/// back.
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
    pub critical: Tracked<CriticalUnits>,
    salted: Sha256,
    /// A counter that shows whether another unit file was written while systemd was reloading.
    unit_file_writes: u64,
}

/// The assignments, which let the agent go on while the API server is down.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Assignments {
    /// The latest spec. Its drain and hooks are left out, because stored ones may be out of date.
    pub node_spec: HostStateSpec,
    /// The assignment that each config is enforcing. It is older than the spec's while the config waits for a
    /// drain.
    pub in_force: BTreeMap<String, Assignment>,
}

impl Records {
    pub fn new(key: &Key) -> Self {
        Self {
            ledger: Tracked::default(),
            journal: Tracked::default(),
            assignments: Tracked::default(),
            notes: Tracked::default(),
            handovers: Tracked::default(),
            superseded: Tracked::default(),
            memos: Tracked::default(),
            trials: Tracked::default(),
            history: Tracked::default(),
            critical: Tracked::default(),
            salted: Sha256::new_with_prefix(key.fingerprint(b"digest")),
            unit_file_writes: 0,
        }
    }

    /// The digest is salted with the node's key, so that nobody can guess a secret from it.
    pub fn digest(&self, value: &impl Serialize) -> String {
        self.digest_with(value, &[])
    }

    /// Like [`Self::digest`], with `bytes` hashed directly, because large content is slow to encode as JSON.
    pub fn digest_with(&self, value: &impl Serialize, bytes: &[u8]) -> String {
        let json = serde_json::to_vec(value).expect("stored values have only string keys");
        hex::encode(&self.salted.clone().chain_update(json).chain_update(bytes).finalize()[..12])
    }

    /// Returns how the resource was before our first change. `T` must be the kind's type of original, which
    /// is checked for every entry when the store is opened.
    pub fn original<T: DeserializeOwned>(&self, id: &ResourceId) -> Option<T> {
        self.ledger.original(id)?.parse_tagged()
    }

    /// Parses the [`Claim::kept`] of each claim on the resource but that of `config`.
    pub fn kept_by_others<T: DeserializeOwned>(&self, id: &ResourceId, config: &str) -> Vec<T> {
        let others = self.ledger.claims_of(id).iter().filter(|it| it.config != config);
        others.filter_map(|it| it.kept.as_ref()?.parse()).collect()
    }

    /// Parses the [`Claim::kept`] of every claim of one kind, and returns each with its resource's key.
    pub fn kept_of_kind<T: DeserializeOwned>(&self, kind: Kind) -> Vec<(&str, T)> {
        let entries = self.ledger.of_kind(kind);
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

    /// Forgets all but the latest finished one-offs, and drops the output of those that stay.
    pub fn forget_one_offs(&mut self) {
        let by_config = self.notes.script_places.iter();
        let places = by_config.flat_map(|(config, all)| all.iter().map(move |it| (config, it)));
        let is_over = |config: &String| {
            !self.assignments.in_force.contains_key(config)
                && !self.journal.running_scripts().any(|it| it.0 == config)
        };
        let over = places.filter(|(config, (_, place))| place.one_off && is_over(config));
        let mut over =
            Vec::from_iter(over.map(|(config, (name, _))| (config.clone(), name.clone())));
        // This sorts by age, because the plugin names a one-off with a verb and then the time.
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

    /// If systemd has to reload, returns a mark to pass to [`Self::daemon_reloaded`] afterwards.
    pub fn pending_daemon_reload(&self) -> Option<u64> {
        self.journal.daemon_reload_pending.then_some(self.unit_file_writes)
    }

    pub fn daemon_reloaded(&mut self, mark: u64) {
        if mark == self.unit_file_writes {
            self.journal.edit().daemon_reload_pending = false;
        }
    }
}

/// These methods use the census, so that they need not search the whole ledger when nothing has changed.
impl Tracked<Ledger, Census> {
    pub fn census(&self) -> &Census {
        self.summary(Census::of)
    }

    /// Lists what other configs have left to a revision of this config that was then rolled back.
    pub fn all_left_to(&self, config: &str) -> impl Iterator<Item = (&ResourceId, &Claim)> {
        self.census().unclaimed.iter().filter_map(|id| Some((id, self.left_to(config, id)?)))
    }

    /// Whether the config claims a resource that is not in `ids`.
    pub fn claims_beyond(&self, config: &str, ids: &HashSet<ResourceId>) -> bool {
        ids.iter().filter(|id| self.claim(config, id).is_some()).count()
            < self.census().claims(config)
    }

    /// Whether the config already has exactly these claims, and nothing to revert.
    pub fn has_only(&self, config: &str, claims: &[(ResourceId, Claim)]) -> bool {
        let is_held = |(id, new): &(ResourceId, Claim)| {
            self.claim(config, id).is_some_and(|old| *old == old.renewed(new.clone()))
        };
        !self.undo.contains_key(config)
            && claims.iter().all(is_held)
            && self.census().claims(config) == claims.len()
    }
}
