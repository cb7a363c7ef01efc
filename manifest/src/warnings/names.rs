//! Finds names in a template that no node has a value for.

use std::collections::BTreeSet;

use hostconfig_crds::{
    revision::Revision,
    validate::{Issue, TemplateField},
};
use hostconfig_template::{Need, Read};
use hostconfig_text::did_you_mean;

use super::facts::FACTS;
use crate::diagnostic::Severity;

const ROOTS: [&str; 4] = ["vars", "node", "os", "host"];

/// An unknown name is an error if it makes the config fail on every node, and a warning if it may not.
pub fn unknown(
    revision: &Revision,
    field: &TemplateField,
    reads: &[Read],
) -> Vec<(Severity, Issue)> {
    let entry = entry_of(&field.field);
    let position = (0..revision.vars.len()).find(|at| entry == format!("spec.vars[{at}]"));
    let visible = &revision.vars[..position.unwrap_or(revision.vars.len())];
    let vars = Vec::from_iter(visible.iter().map(|var| format!("vars.{}", var.name)));
    let names = BTreeSet::from_iter(reads.iter().map(|read| read.name.as_str()));
    let is_known = |name: &str| {
        ROOTS.contains(&name) || FACTS.contains(&name) || vars.iter().any(|it| it == name)
    };
    let check = |name: &str| {
        let of_name = || reads.iter().filter(|read| read.name == name);
        let must_fail = of_name().any(|read| read.need == Need::Always);
        if !must_fail && of_name().any(|read| read.need == Need::Never) {
            return None;
        }
        let hint = || {
            let var = format!("vars.{name}");
            let near = did_you_mean(name, vars.iter().map(String::as_str).chain(FACTS));
            if vars.contains(&var) { format!(" Did you mean {var}?") } else { near }
        };
        let message = match name.strip_prefix("vars.") {
            Some(var) if revision.vars.iter().any(|it| it.name == var) => {
                format!("{name} has no value yet; a var may use only those above it")
            }
            Some(_) => format!("{name} is not declared; add it to spec.vars.{}", hint()),
            None => format!(
                "there is no {name}; a template sees vars.NAME, {}.{}",
                FACTS.join(", "),
                hint()
            ),
        };
        let is_certain = must_fail && is_always_rendered(revision, &field.field);
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        Some((severity, Issue::new(&field.field, message)))
    };
    names.into_iter().filter(|name| !is_known(name)).filter_map(check).collect()
}

/// Returns the list entry that holds a field, such as `spec.files[2]` for `spec.files[2].content`.
pub fn entry_of(field: &str) -> &str {
    field.split_inclusive(']').next().unwrap_or(field)
}

fn is_always_rendered(revision: &Revision, field: &str) -> bool {
    let (entry, inner) = field.split_at(entry_of(field).len());
    if inner.starts_with(".cases[") {
        let var = (0..revision.vars.len()).find(|at| entry == format!("spec.vars[{at}]"));
        let first = var.and_then(|at| revision.vars[at].cases.first());
        return inner == ".cases[0].when"
            || (inner == ".cases[0].value" && first.is_some_and(|it| it.when.is_none()));
    }
    inner == ".when"
        || !revision.resources().iter().any(|it| it.when.is_some() && it.field() == entry)
}
