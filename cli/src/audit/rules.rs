//! The rules that a config is audited by.

use hostconfig_crds::{
    host_config::{HostConfigSpec, Mode},
    revision::Revision,
};
use serde_json::{Value, json};

pub const UPDATES: &str = "updates:packages";
/// They say when and how a resource is applied, and not what it is to be.
const HOW: [&str; 13] = [
    "when",
    "disruption",
    "rebootIf",
    "removalPolicy",
    "template",
    "validate",
    "run",
    "revert",
    "timeout",
    "ifExists",
    "create",
    "rerunOnChange",
    "background",
];
const SHORT: usize = 60;

pub struct Rule {
    /// As a report names it.
    pub name: String,
    /// For a node that can't say, as where the resource would fail.
    pub wanted: String,
}

pub fn has_any(spec: &HostConfigSpec) -> bool {
    spec.mode == Mode::Audit || !spec.assertions.is_empty()
}

/// In the order of the spec. What is enforced is no rule: `status` tells of that.
pub fn of(spec: &HostConfigSpec) -> Vec<Rule> {
    let rule = |name: String, wanted: &str| Rule { name, wanted: wanted.to_owned() };
    let mut rules = Vec::new();
    if spec.mode == Mode::Audit {
        let written = json!(spec);
        for resource in Revision::of(spec).resources() {
            let kind = resource.id.kind;
            let wanted =
                short_fields(&written[kind.list_field()][resource.index], kind.key_field());
            rules.push(rule(resource.id.to_string(), &wanted));
        }
        rules.extend(spec.updates.iter().map(|_| rule(UPDATES.to_owned(), "no update pending")));
        rules.extend(spec.health_checks.iter().map(|it| rule(it.id(), "a check that passes")));
    }
    rules.extend(
        spec.assertions
            .iter()
            .map(|it| rule(it.id(), it.description.as_deref().unwrap_or("exit 0"))),
    );
    rules
}

fn short_fields(entry: &Value, key: &str) -> String {
    let fields = entry.as_object().into_iter().flatten();
    let words = fields
        .filter(|(name, _)| *name != key && !HOW.contains(&name.as_str()))
        .filter_map(|(name, value)| match value {
            Value::String(text) if text.len() <= SHORT && !text.contains('\n') => {
                Some(format!("{name} {text}"))
            }
            Value::Bool(_) | Value::Number(_) => Some(format!("{name} {value}")),
            _ => None,
        });
    Some(Vec::from_iter(words).join(", "))
        .filter(|it| !it.is_empty())
        .unwrap_or("as declared".to_owned())
}
