//! Finds names in a template that no node has a value for.

use std::collections::BTreeSet;

use hostconfig_crds::{
    for_each::ForEach,
    host_config::VarsSource,
    revision::{Resolved, Revision},
    validate::{TEMPLATE_ROOTS, TemplateField},
};
use hostconfig_template::{Need, Read};
use hostconfig_text::did_you_mean;

use super::facts::FACTS;
use crate::{diagnostic::Severity, vars_from};

/// An unknown name is an error if it makes the config fail on every node, and a warning if it may not. The result has
/// each name with its severity and its message.
pub fn unknown(
    resolved: &Resolved,
    field: &TemplateField,
    reads: &[Read],
) -> Vec<(String, Severity, String)> {
    let Resolved { revision, secrets } = resolved;
    let entry = entry_of(&field.field);
    let position = (0..revision.vars.len()).find(|at| entry == format!("spec.vars[{at}]"));
    let visible = &revision.vars[..position.unwrap_or(revision.vars.len())];
    let shared = vars_from::read(revision, secrets).unwrap_or_default();
    let declared = shared.keys().chain(visible.iter().map(|var| &var.name));
    let vars = Vec::from_iter(declared.map(|name| format!("vars.{name}")));
    // A map that is in the cluster, and not in the files, may have any var.
    let lacks_a_map = revision.vars_from.iter().any(|from| !has_map(resolved, from));
    let item = for_each_of(revision, entry)
        .filter(|_| !field.field.ends_with(".forEach"))
        .map(|it| it.name);
    let names = BTreeSet::from_iter(reads.iter().map(|read| read.name.as_str()));
    let is_known = |name: &str| {
        TEMPLATE_ROOTS.contains(&name)
            || FACTS.contains(&name)
            || vars.iter().any(|it| it == name)
            || (lacks_a_map && name.starts_with("vars."))
            || name.split('.').next() == item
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
            None if name.split('.').next() == Some("item") => match item {
                Some(item) => format!("there is no item, because forEach calls the element {item}"),
                None => "there is no item outside a loop; give the entry a forEach".to_owned(),
            },
            None => format!(
                "there is no {name}; a template sees vars.NAME, {}.{}",
                FACTS.join(", "),
                hint()
            ),
        };
        let is_certain = must_fail && is_always_rendered(revision, &field.field);
        let severity = if is_certain { Severity::Error } else { Severity::Warning };
        Some((name.to_owned(), severity, message))
    };
    names.into_iter().filter(|name| !is_known(name)).filter_map(check).collect()
}

/// Whether the map is in the files.
pub fn has_map(Resolved { revision, secrets }: &Resolved, from: &VarsSource) -> bool {
    from.secret_key_ref.iter().all(|it| secrets.contains_key(&it.source_key()))
        && from
            .config_map_key_ref
            .iter()
            .all(|it| revision.config_maps.contains_key(&it.source_key()))
}

/// Returns the list entry that holds a field, such as `spec.files[2]` for `spec.files[2].content`.
pub fn entry_of(field: &str) -> &str {
    field.split_inclusive(']').next().unwrap_or(field)
}

pub fn for_each_of<'a>(revision: &'a Revision, entry: &str) -> Option<ForEach<'a>> {
    let of_resource =
        revision.resources().into_iter().find(|it| it.for_each.is_some() && it.field() == entry);
    let mut assertions = revision.assertions.iter().enumerate();
    let of_assertion = || {
        assertions.find(|(at, _)| entry == format!("spec.assertions[{at}]"))?.1.for_each.as_deref()
    };
    of_resource.and_then(|it| it.for_each).or_else(of_assertion).map(ForEach::parse)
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
