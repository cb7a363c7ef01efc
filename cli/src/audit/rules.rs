//! The rules that a config is audited by.

use hostconfig_crds::{
    host_config::{HostConfigSpec, Mode},
    revision::Revision,
};
use serde_json::{Value, json};

pub const UPDATES: &str = "updates:packages";
/// The fields that say when and how a resource is applied, and not what its state should be.
const METHOD_FIELDS: [&str; 14] = [
    "when",
    "disruption",
    "rebootIf",
    "removalPolicy",
    "template",
    "validate",
    "run",
    "revert",
    "timeout",
    "retries",
    "ifExists",
    "create",
    "rerunOnChange",
    "background",
];
const SHORT: usize = 60;

pub struct Rule {
    /// The rule's name as it appears in an agent's report.
    pub name: String,
    /// The wanted state, which is shown if the node reports none, for example because the resource would fail.
    pub wanted: String,
}

pub fn has_any(spec: &HostConfigSpec) -> bool {
    spec.mode == Mode::Audit || !spec.assertions.is_empty()
}

/// The rules in the order of the spec. Enforced resources are not rules, because `status` reports on them.
pub fn of(spec: &HostConfigSpec) -> Vec<Rule> {
    let rule = |name: String, wanted: &str| Rule { name, wanted: wanted.to_owned() };
    let mut rules = Vec::new();
    if spec.mode == Mode::Audit {
        rules.extend(spec.preconditions.iter().map(|it| rule(it.id(), it.wanted())));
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
    for assertion in &spec.assertions {
        rules.push(rule(
            assertion.id(),
            assertion.description.as_deref().unwrap_or("a command that exits 0"),
        ));
    }
    rules
}

fn short_fields(entry: &Value, key: &str) -> String {
    let fields = entry.as_object().into_iter().flatten();
    let fields = fields.filter(|(name, _)| *name != key && !METHOD_FIELDS.contains(&name.as_str()));
    let is_short = |text: &str| text.len() <= SHORT && !text.contains('\n');
    let words = fields.filter_map(|(name, value)| match value {
        Value::String(text) if is_short(text) => Some(format!("{name} {text}")),
        Value::Bool(_) | Value::Number(_) => Some(format!("{name} {value}")),
        _ => None,
    });
    let text = Vec::from_iter(words).join(", ");
    if text.is_empty() { "as declared".to_owned() } else { text }
}
