//! Arranges the facts under the names by which templates read them.

use std::collections::BTreeMap;

use hostconfig_template::Shared;
use serde_json::json;

use super::questions::{ASKED_FACTS, Inquiry};
use crate::model::facts::Facts;

/// Returns each root, such as `os`, with its facts. `runtime` and `kubernetes` are empty without Kubernetes.
pub fn roots(facts: &Facts, inquiry: &Inquiry) -> BTreeMap<&'static str, Shared> {
    let (os, host) = (json!(facts.os), json!(facts.host));
    let mut roots = BTreeMap::from([
        ("os", os),
        ("host", host),
        ("runtime", json!({})),
        ("kubernetes", json!({})),
    ]);
    let major = facts.os.version.split('.').next().and_then(|it| it.parse::<u64>().ok());
    let asked = ASKED_FACTS.into_iter().filter_map(|(root, field, question)| {
        Some((root, field, inquiry.answers.get(&question)?.clone().ok()?))
    });
    for (root, field, value) in asked.chain([("os", "major", json!(major))]) {
        if let Some(root) = roots.get_mut(root).filter(|_| !value.is_null()) {
            root[field] = value;
        }
    }
    roots.iter().map(|(name, value)| (*name, Shared::new(value))).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn lint_knows_the_same_facts() {
        let mut facts = Facts::default();
        facts.os.version = "9.4".to_owned();
        let inquiry = Inquiry::new(ASKED_FACTS.map(|it| (it.2, Ok(json!(1)))).into());
        let mut names = BTreeSet::from(["node.name".to_owned()]);
        for (root, fields) in json!(roots(&facts, &inquiry)).as_object().unwrap() {
            names.extend(fields.as_object().unwrap().keys().map(|field| format!("{root}.{field}")));
        }
        assert_eq!(names, hostconfig_manifest::FACTS.map(str::to_owned).into());
    }
}
