//! Which configs claim each resource, and how the resource was before our first change. Revert needs nothing
//! else.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use hostconfig_crds::{
    host_state::Retained,
    reference::{Kind, ResourceId},
    resources::{Disruption, RemovalPolicy},
};
use serde::{Deserialize, Deserializer, Serialize};

use super::{journal::Trigger, raw::Raw};

/// The number of unclaimed entries to keep. The oldest are forgotten first.
const MAX_RETAINED: usize = 2000;
/// Among the [`Claim::fields`] of a file whose content is declared.
pub const CONTENT_FIELD: &str = "content";
/// Among the [`Claim::fields`] of a file that a Secret feeds.
pub const SECRET_FIELD: &str = "secret";

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Ledger {
    pub entries: BTreeMap<ResourceId, Entry>,
    /// The remaining steps of each config's Revert, in order.
    pub undo: BTreeMap<String, Vec<UndoStep>>,
    /// For each config that has not been Ready since it claimed something new, the clock when it first did.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unfinished: BTreeMap<String, u64>,
    /// A counter that gives claims and releases their order. It advances only when one is made.
    clock: u64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Entry {
    #[serde(deserialize_with = "without_spare_capacity")]
    pub claims: Vec<Claim>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<Raw>,
    /// How the last claim ended. This is `None` while a config claims the resource.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released: Option<Released>,
    /// For a file, a digest of the real directory in which the original was recorded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<String>,
    /// The directory that the path led to before a link or a mount changed, and the original there.
    #[serde(skip_serializing_if = "Option::is_none")]
    former_place: Option<Box<(String, Raw)>>,
    /// The resource was retained, and has not been checked since a config claimed it again. Someone may have
    /// changed it meanwhile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_unmanaged: bool,
    /// The fields that no config declares any more, and that the next check of the resource reverts.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped_fields: BTreeSet<String>,
    /// The dropped fields that could not be reverted, each with the cause.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub left_fields: BTreeMap<String, String>,
    /// A config has stopped declaring its secret, and the file's content has not been replaced since.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_left_secret: bool,
    /// The configs that one `apply` left out while another config claimed the resource, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    displaced: Vec<Displaced>,
}

/// A suspended claim, and the original that was recorded for it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Displaced {
    released: Released,
    original: Raw,
}

impl Entry {
    pub fn originals(&self) -> impl Iterator<Item = &Raw> {
        let displaced = self.displaced.iter().map(|it| &it.original);
        self.original.iter().chain(self.former_place.as_ref().map(|it| &it.1)).chain(displaced)
    }

    pub fn forget_originals(&mut self) {
        (self.original, self.former_place) = (None, None);
    }

    /// Records the directory that the path now leads to, and returns whether the entry had another before. A
    /// change in the new directory then does not count as a repair.
    pub fn move_to(&mut self, place: &str) -> bool {
        let Some(old) = self.place.replace(place.to_owned()) else { return false };
        self.displaced.clear();
        let left = self.original.take().map(|original| Box::new((old, original)));
        self.original = self.former_place.take_if(|it| it.0 == place).map(|it| it.1);
        self.former_place = left.or(self.former_place.take());
        self.claims.iter_mut().for_each(|claim| claim.reached = None);
        true
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Claim {
    pub config: String,
    /// The ledger's clock when the claim was made. The older claim wins a conflict.
    pub since: u64,
    /// The resource's position in the config's order.
    pub position: usize,
    /// The resource's id before its templates were rendered, if that differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<ResourceId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<RemovalPolicy>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reboot_if: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notifies: Vec<(ResourceId, Trigger)>,
    /// The units that the config declares with `restartOn: []`, which a Revert doesn't restart either.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unrestarted: Vec<String>,
    /// What the kind needs to know of the declaration later, such as a script's `revert` command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept: Option<Raw>,
    /// A digest of the desired state that the host last had. A change towards the same state is a repair.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<String>,
    /// The optional fields that the config declares, each with the ledger's clock when it began to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, u64>,
    /// An earlier config had left the resource on the host, so the claim's revision has not added it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_adopted: bool,
}

impl Claim {
    pub(super) fn renewed(&self, mut new: Self) -> Self {
        for (field, since) in &mut new.fields {
            *since = self.fields.get(field).copied().unwrap_or(*since);
        }
        Self {
            reached: self.reached.clone(),
            since: self.since,
            is_adopted: self.is_adopted,
            ..new
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Released {
    pub config: String,
    /// The next config to claim the resource takes over the original too.
    pub transferable: bool,
    /// Why Revert had to leave the resource as it is.
    pub message: Option<String>,
    release: u64,
    /// The claim of a config that one `apply` left out, or, if `transferable`, of a revision that was rolled back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    suspended: Option<Box<Claim>>,
}

impl Released {
    fn new(config: String, transferable: bool, release: u64) -> Self {
        Self { config, transferable, message: None, release, suspended: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UndoStep {
    pub id: ResourceId,
    /// If this is false, the step only runs the triggers that the earlier steps have fired.
    pub restores: bool,
    pub claim: Claim,
    /// The whole config is leaving the node, and has not merely dropped the resource. This is not
    /// stored, because the steps are worked out again from each assignment.
    #[serde(skip)]
    pub is_of_deletion: bool,
}

impl UndoStep {
    /// Returns a step that restores the resource, for asking a kind what a Revert would do.
    pub fn restoring(id: &ResourceId) -> Self {
        Self { id: id.clone(), restores: true, claim: Claim::default(), is_of_deletion: false }
    }
}

#[derive(Default)]
pub struct Census {
    by_config: HashMap<String, usize>,
    pub unclaimed: Vec<ResourceId>,
}

impl Census {
    pub fn of(ledger: &Ledger) -> Self {
        let mut by_config = HashMap::<&str, usize>::new();
        let claims = ledger.entries.values().flat_map(|entry| &entry.claims);
        claims.for_each(|claim| *by_config.entry(&claim.config).or_default() += 1);
        let unclaimed = ledger.entries.iter().filter(|(_, entry)| entry.claims.is_empty());
        Self {
            by_config: by_config.into_iter().map(|(name, count)| (name.into(), count)).collect(),
            unclaimed: unclaimed.map(|(id, _)| id.clone()).collect(),
        }
    }

    pub fn claims(&self, config: &str) -> usize {
        self.by_config.get(config).copied().unwrap_or_default()
    }
}

/// Saves memory: a vector grows to four items at once, and nearly every entry has one claim.
fn without_spare_capacity<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Claim>, D::Error> {
    Box::<[Claim]>::deserialize(from).map(Vec::from)
}

impl Ledger {
    pub fn claim(&self, config: &str, id: &ResourceId) -> Option<&Claim> {
        self.entries.get(id)?.claims.iter().find(|claim| claim.config == config)
    }

    pub fn claim_mut(&mut self, config: &str, id: &ResourceId) -> Option<&mut Claim> {
        self.entries.get_mut(id)?.claims.iter_mut().find(|claim| claim.config == config)
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ResourceId, &Entry)> {
        self.entries.range(ResourceId::new(kind, "")..).take_while(move |(id, _)| id.kind == kind)
    }

    pub fn original(&self, id: &ResourceId) -> Option<&Raw> {
        self.entries.get(id)?.original.as_ref()
    }

    pub fn is_claimed(&self, id: &ResourceId) -> bool {
        !self.claims_of(id).is_empty()
    }

    /// Whether `config` has released the resource for another config to take, and it has been neither taken
    /// nor reverted.
    pub fn awaits_heir(&self, config: &str, id: &ResourceId) -> bool {
        let released = self.entries.get(id).and_then(|entry| entry.released.as_ref());
        released.is_some_and(|released| released.transferable && released.config == config)
            && !self.undo.values().flatten().any(|step| step.id == *id)
    }

    /// Merges two entries that are the same thing on the host into the entry `into`. `and` combines the
    /// earlier original with the later.
    pub fn merge(&mut self, from: &ResourceId, into: &ResourceId, and: impl Fn(Raw, Raw) -> Raw) {
        let Some(gone) = self.entries.remove(from) else { return };
        let Some(entry) = self.entries.get_mut(into) else {
            self.entries.insert(into.clone(), gone);
            return;
        };
        let is_retained_by_another = |released: &Released| {
            !released.transferable
                && !entry.claims.iter().any(|claim| claim.config == released.config)
        };
        if gone.released.as_ref().is_some_and(is_retained_by_another) {
            return;
        }
        let since = |claims: &[Claim]| claims.iter().map(|claim| claim.since).min();
        let mut originals = [gone.original, entry.original.take()];
        if !entry.claims.is_empty() && since(&entry.claims) < since(&gone.claims) {
            originals.reverse();
        }
        entry.original = originals.into_iter().flatten().reduce(and);
        entry.place = entry.place.take().or(gone.place);
        for claim in gone.claims {
            if !entry.claims.iter().any(|known| known.config == claim.config) {
                entry.released = None;
                entry.claims.push(claim);
            }
        }
    }

    pub fn claims_of(&self, id: &ResourceId) -> &[Claim] {
        self.entries.get(id).map_or(&[], |entry| &entry.claims)
    }

    /// The configs that have a claim or an unfinished Revert.
    pub fn configs(&self) -> HashSet<&String> {
        let claims = self.entries.values().flat_map(|entry| &entry.claims);
        claims.map(|claim| &claim.config).chain(self.undo.keys()).collect()
    }

    /// Makes these the config's only claims. A resource that the config releases keeps its original for any
    /// next claimant if it is `transferable`, and for this config alone if not.
    pub fn set_claims(
        &mut self,
        config: &str,
        claims: Vec<(ResourceId, Claim)>,
        transferable: impl Fn(&ResourceId, &Claim) -> bool,
    ) {
        let kept: HashSet<&ResourceId> = claims.iter().map(|(id, _)| id).collect();
        let mut moved = false;
        for (id, entry) in self.entries.iter_mut() {
            let own = entry.claims.iter().position(|it| it.config == config && !kept.contains(id));
            let Some(at) = own else { continue };
            let claim = entry.claims.remove(at);
            entry.has_left_secret |= claim.fields.contains_key(SECRET_FIELD);
            if entry.claims.is_empty() {
                let transferable = transferable(id, &claim);
                entry.released = Some(Released::new(claim.config, transferable, self.clock));
                (entry.dropped_fields, entry.left_fields) = Default::default();
                moved = true;
            }
        }
        let mut has_added = false;
        for (id, mut claim) in claims {
            let entry = self.entries.entry(id).or_default();
            let is_adopted = entry.released.as_ref().is_some_and(|it| match it.config == config {
                true => !it.transferable,
                false => it.transferable,
            });
            claim.fields.values_mut().for_each(|since| *since = self.clock);
            entry.dropped_fields.retain(|field| !claim.fields.contains_key(field));
            entry.left_fields.retain(|field, _| !claim.fields.contains_key(field));
            match entry.released.take().filter(|released| !released.transferable) {
                Some(released) if released.config != config => {
                    if released.suspended.is_some()
                        && let Some(original) = entry.original.take()
                    {
                        entry.displaced.push(Displaced { released, original });
                    }
                    entry.forget_originals();
                }
                Some(_) => entry.was_unmanaged = entry.original.is_some(),
                None => {}
            }
            match entry.claims.iter_mut().find(|old| old.config == config) {
                Some(old) => {
                    entry.has_left_secret |= old.fields.contains_key(SECRET_FIELD)
                        && !claim.fields.contains_key(SECRET_FIELD);
                    has_added |= claim.fields.keys().any(|field| !old.fields.contains_key(field));
                    *old = old.renewed(claim);
                }
                None => {
                    entry.claims.reserve_exact(1);
                    entry.claims.push(Claim { since: self.clock, is_adopted, ..claim });
                    has_added = true;
                }
            }
        }
        if has_added {
            self.unfinished.entry(config.to_owned()).or_insert(self.clock);
        }
        if moved || has_added {
            self.clock += 1;
            self.forget_oldest();
        }
    }

    pub fn note_managed(&mut self, ids: &[ResourceId]) {
        for id in ids {
            if let Some(entry) = self.entries.get_mut(id) {
                entry.was_unmanaged = false;
            }
        }
    }

    /// Releases all of the config's claims, and keeps them for [`Self::resume`].
    pub fn suspend(&mut self, config: &str) {
        let own = |id: &ResourceId| Some((id.clone(), self.claim(config, id)?.clone()));
        let claims = Vec::from_iter(self.entries.keys().filter_map(own));
        self.set_claims(config, Vec::new(), |_, _| false);
        for (id, claim) in claims {
            if let Some(released) = self.entries.get_mut(&id).and_then(|it| it.released.as_mut()) {
                released.suspended = Some(Box::new(claim));
            }
        }
    }

    /// Makes a suspended claim count again, so that its config can still drop and revert it.
    pub fn resume(&mut self, id: &ResourceId) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        if let Some(claim) = entry.released.take().and_then(|it| it.suspended) {
            entry.claims.push(*claim);
        }
    }

    /// Returns the resources that another config has claimed while one of these configs was left out.
    pub fn displaced(&self, is_back: impl Fn(&str) -> bool) -> Vec<ResourceId> {
        let has = |entry: &Entry| entry.displaced.iter().any(|it| is_back(&it.released.config));
        self.entries.iter().filter(|it| has(it.1)).map(|it| it.0.clone()).collect()
    }

    /// Passes the originals of the displaced configs that are back to the next claimant, so that the last
    /// config to drop the resource reverts all of it. `and` combines the earlier original with the later.
    pub fn rejoin(
        &mut self,
        id: &ResourceId,
        is_back: impl Fn(&str) -> bool,
        and: impl Fn(Raw, Raw) -> Raw,
    ) {
        let Some(entry) = self.entries.get_mut(id) else { return };
        while let Some(at) = entry.displaced.iter().position(|it| is_back(&it.released.config)) {
            let first = entry.displaced.remove(at).original;
            match entry.displaced.get_mut(at) {
                Some(next) => next.original = and(first, next.original.clone()),
                None => {
                    entry.original = [first].into_iter().chain(entry.original.take()).reduce(&and)
                }
            }
        }
    }

    pub fn suspended_by(&self, id: &ResourceId) -> Option<&str> {
        let released = self.entries.get(id)?.released.as_ref().filter(|it| !it.transferable)?;
        Some(&released.suspended.as_ref()?.config)
    }

    /// Returns the claim that the config's rolled-back revision had, if other configs left the resource to it.
    pub fn left_to(&self, config: &str, id: &ResourceId) -> Option<&Claim> {
        let released = self.entries.get(id)?.released.as_ref().filter(|it| it.transferable)?;
        released.suspended.as_deref().filter(|claim| claim.config == config)
    }

    /// Restores the entry to what it `was`, but keeps the claims that other configs have now.
    pub fn put_back(&mut self, config: &str, id: &ResourceId, was: Option<Entry>) {
        let (mut entry, mut now) =
            (was.unwrap_or_default(), self.entries.remove(id).unwrap_or_default());
        let was_shared = entry.claims.extract_if(.., |claim| claim.config != config).count() > 0;
        let suspended = now.claims.extract_if(.., |it| it.config == config).last().map(Box::new);
        if !now.claims.is_empty() {
            (entry.original, entry.released) = (now.original.or(entry.original), None);
            entry.claims.extend(now.claims);
        } else if was_shared && entry.claims.is_empty() {
            // The other configs have left the resource to this one. Its next revision takes it over or drops it.
            let message = Some("it was left to this config, which was then rolled back".to_owned());
            let released = Released::new(config.into(), true, self.clock);
            let left = suspended.is_some().then_some(Released { message, suspended, ..released });
            (entry.original, entry.released) = (now.original, now.released.or(left));
        }
        if !entry.claims.is_empty() || entry.released.is_some() {
            self.entries.insert(id.clone(), entry);
        }
    }

    pub fn set_undo(&mut self, config: &str, steps: Vec<UndoStep>) {
        if steps.is_empty() {
            self.undo.remove(config);
        } else {
            self.undo.insert(config.to_owned(), steps);
        }
    }

    /// Ends a step of a Revert. A `message` says why the resource had to be left as it is.
    pub fn undone(&mut self, config: &str, id: &ResourceId, message: Option<String>) {
        if let Some(steps) = self.undo.get_mut(config) {
            steps.retain(|step| step.id != *id || !step.restores);
        }
        // Another config may have released the resource too, and still need its original.
        let is_awaited = self.undo.values().flatten().any(|step| step.id == *id && step.restores);
        match (self.entries.get_mut(id).and_then(|entry| entry.released.as_mut()), message) {
            (Some(released), message @ Some(_)) => {
                (released.message, released.transferable) = (message, false)
            }
            (Some(_), None) if !is_awaited => {
                // The resource is again as the config before has left it.
                if let Some(Entry { mut displaced, place, .. }) = self.entries.remove(id)
                    && let Some(Displaced { released, original }) = displaced.pop()
                {
                    let (released, original) = (Some(released), Some(original));
                    let entry = Entry { released, original, place, displaced, ..Entry::default() };
                    self.entries.insert(id.clone(), entry);
                }
            }
            _ => {}
        }
    }

    /// Lists something that a Revert has left behind and that no config has claimed, such as a user's home.
    pub fn note_left(&mut self, config: &str, id: ResourceId, message: String) {
        let released = Released::new(config.to_owned(), false, self.clock);
        let released = Some(Released { message: Some(message), ..released });
        self.entries.entry(id).or_insert(Entry { released, ..Entry::default() });
    }

    pub fn retained(&self) -> Vec<Retained> {
        let retained = |(id, released): (&ResourceId, &Released)| Retained {
            config: released.config.clone(),
            resource: id.to_string(),
            message: released.message.clone(),
        };
        let with_fields = self.entries.iter().filter(|(_, entry)| !entry.left_fields.is_empty());
        let with_fields = with_fields.filter_map(|(id, entry)| {
            let causes = entry.left_fields.iter().map(|(field, why)| format!("{field}: {why}"));
            Some(Retained {
                config: entry.claims.first()?.config.clone(),
                resource: id.to_string(),
                message: Some(Vec::from_iter(causes).join("; ")),
            })
        });
        with_fields.chain(self.unclaimed().into_iter().rev().map(retained)).collect()
    }

    /// Lists the released resources that are not being reverted, oldest first.
    fn unclaimed(&self) -> Vec<(&ResourceId, &Released)> {
        let undoing: HashSet<&ResourceId> =
            self.undo.values().flatten().map(|step| &step.id).collect();
        let released =
            self.entries.iter().filter_map(|(id, entry)| Some((id, entry.released.as_ref()?)));
        let mut released: Vec<_> = released.filter(|(id, _)| !undoing.contains(id)).collect();
        released.sort_by_key(|(id, released)| (released.release, std::cmp::Reverse(*id)));
        released
    }

    fn forget_oldest(&mut self) {
        let oldest = self.unclaimed().into_iter().rev().skip(MAX_RETAINED);
        for id in Vec::from_iter(oldest.map(|(id, _)| id.clone())) {
            self.entries.remove(&id);
        }
    }
}
