//! What a revision's resources are made from, as far as the controller can tell without rendering them.
//!
//! Only a node can unroll a loop. But the texts in the loop's list are known here, and they are enough to
//! notice that an element has moved from one config to another.

use std::{
    collections::{BTreeMap, BTreeSet},
    hash::{DefaultHasher, Hash, Hasher},
};

use hostconfig_crds::{
    for_each::ForEach, host_config::strings_in, reference::Kind, revision::Revision,
};
use hostconfig_manifest::vars_from;
use serde_json::Value;

/// Digests of a kind and a text.
#[derive(Clone, Debug, Default)]
pub struct Elements {
    /// The texts in the lists that loops go over.
    looped: BTreeSet<u64>,
    /// The keys of the entries that have no loop.
    plain: BTreeSet<u64>,
}

impl Elements {
    pub fn of(revision: &Revision) -> Self {
        let (mut elements, vars) = (Self::default(), known_vars(revision));
        for resource in revision.resources() {
            let digest = |text: &str| digest(resource.id.kind, text);
            match resource.for_each.map(ForEach::parse) {
                Some(ForEach { expression, .. }) => {
                    elements.looped.extend(texts(expression, &vars).into_iter().map(digest));
                }
                None => elements.plain.extend([digest(&resource.id.key)]),
            }
        }
        elements
    }

    pub fn contains(&self, element: u64) -> bool {
        self.looped.contains(&element) || self.plain.contains(&element)
    }

    pub fn is_looped(&self, element: u64) -> bool {
        self.looped.contains(&element)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.looped.iter().chain(&self.plain).copied()
    }
}

fn digest(kind: Kind, text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    (kind, text).hash(&mut hasher);
    hasher.finish()
}

/// Each value that a var may have on some node. A loop can't go over a Secret, so Secrets are left out.
fn known_vars(revision: &Revision) -> BTreeMap<String, Vec<Value>> {
    let shared = vars_from::read(revision, &BTreeMap::new()).unwrap_or_default();
    let mut all = BTreeMap::from_iter(shared.into_iter().map(|(name, it)| (name, vec![it.value])));
    for var in &revision.vars {
        let key = var.value_from.as_ref().and_then(|from| from.config_map_key_ref.as_ref());
        let blob = key.and_then(|key| revision.config_maps.get(&key.source_key()));
        // A template has to split or parse such a var, so each word may be an element.
        let text = blob.map(|it| String::from_utf8_lossy(it.bytes())).unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || ",[]\"'".contains(c));
        let words = Value::from_iter(words.filter(|word| !word.is_empty()));
        let own = var.value.iter().chain(var.cases.iter().map(|case| &case.value)).cloned();
        all.insert(var.name.clone(), own.chain([words]).collect());
    }
    all
}

/// The texts that an expression quotes, and those in the vars that it reads, directly or through other vars.
fn texts<'a>(expression: &'a str, vars: &'a BTreeMap<String, Vec<Value>>) -> Vec<&'a str> {
    let mut found = Vec::from_iter(expression.split(['\'', '"']).skip(1).step_by(2));
    let (mut unread, mut seen) = (vec![expression], BTreeSet::new());
    while let Some(source) = unread.pop() {
        let names = source.split(|c: char| !c.is_alphanumeric() && !"_.".contains(c));
        for path in names.filter_map(|it| it.strip_prefix("vars.")).filter(|it| seen.insert(*it)) {
            let mut parts = path.split('.');
            for root in parts.next().and_then(|name| vars.get(name)).into_iter().flatten() {
                let value = parts.clone().fold(root, |value, key| value.get(key).unwrap_or(value));
                let strings = strings_in("", value).into_iter().map(|(_, text)| text);
                let (templates, plain): (Vec<_>, Vec<_>) =
                    strings.partition(|it| it.contains("{{"));
                unread.extend(templates);
                found.extend(plain);
                found.extend(value.as_object().into_iter().flatten().map(|(key, _)| key.as_str()));
            }
        }
    }
    found
}
