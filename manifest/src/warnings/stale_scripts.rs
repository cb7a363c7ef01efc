//! Finds scripts whose `check` would hide a change to a Secret or ConfigMap that they use.

use std::collections::BTreeMap;

use hostconfig_crds::{
    host_config::{HostConfigSpec, Mode},
    revision::Revision,
    validate::{Issue, TemplateField},
};
use hostconfig_template::Templates;

use super::names::entry_of;

pub fn find(
    spec: &HostConfigSpec,
    revision: &Revision,
    fields: &[TemplateField],
    templates: &Templates,
) -> Vec<Issue> {
    // Map each var and resource to the first source that it uses, directly or through a var.
    let mut first_sources = BTreeMap::new();
    for source in revision.sources() {
        let name = format!("{:?} {}", source.kind, source.key.name);
        first_sources.entry(entry_of(&source.field).to_owned()).or_insert(name);
    }
    let is_input = |it: &&TemplateField| {
        ![".when", ".forEach", ".check", ".revert"].iter().any(|end| it.field.ends_with(end))
    };
    for field in fields.iter().filter(is_input) {
        let used = templates.inspect(&field.source).unwrap_or_default();
        let mut vars =
            (0..spec.vars.len()).filter(|at| used.any || used.named.contains(&spec.vars[*at].name));
        let source = vars.find_map(|at| first_sources.get(&format!("spec.vars[{at}]")).cloned());
        if let Some(source) = source {
            first_sources.entry(entry_of(&field.field).to_owned()).or_insert(source);
        }
    }
    let scripts = spec.scripts.iter().enumerate();
    let undecided = scripts.filter(|(_, it)| {
        spec.mode == Mode::Enforce && it.check.is_some() && it.rerun_on_change.is_none()
    });
    let warn = |(at, _)| {
        let source = first_sources.get(&format!("spec.scripts[{at}]"))?;
        let message = format!(
            "while this passes, a change to {source} doesn't run the script, and the old value stays in force; \
             set `rerunOnChange: true`, or `false` if the check would notice"
        );
        Some(Issue::new(format!("spec.scripts[{at}].check"), message))
    };
    undecided.filter_map(warn).collect()
}
