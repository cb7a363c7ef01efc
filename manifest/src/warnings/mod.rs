//! Likely mistakes in a valid config. Only `lint`, `plan` and `apply` look for them. The controller
//! doesn't, so that a new check never stalls a config that a cluster has already accepted.

mod calls;
mod constants;
mod edits;
mod facts;
mod names;
mod stale_scripts;
mod unrendered;
mod validators;

use hostconfig_crds::{
    host_config::HostConfigSpec,
    revision::Resolved,
    validate::{self, Issue},
};
use hostconfig_template::Templates;

pub use self::facts::FACTS;
use crate::diagnostic::Severity::{self, Error, Warning};

/// Returns the errors, which can never work as written, and then the warnings. `resolved` may lack
/// some of its sources.
pub fn find(spec: &HostConfigSpec, resolved: &Resolved) -> Vec<(Severity, Issue)> {
    let (fields, templates) = (validate::templates(resolved), Templates::default());
    let revision = &resolved.revision;
    let mut found = Vec::new();
    for field in fields.iter().filter(|field| !field.is_secret) {
        let reads = templates.reads(&field.source, field.is_expression);
        let issue = |name: &str, message: String| {
            let line = templates.line_of(&field.source, field.is_expression, name);
            let line = line.filter(|_| field.source.trim_end().contains('\n'));
            Issue::new(
                &field.field,
                line.map(|it| format!("line {it}: ")).unwrap_or_default() + &message,
            )
        };
        for (name, severity, message) in names::unknown(resolved, field, &reads) {
            found.push((severity, issue(&name, message)));
        }
        for call in templates.unknown_calls(&field.source, field.is_expression) {
            let (name, message) = calls::explain(&call);
            found.push((Error, issue(name, message)));
        }
        for message in reads.iter().filter_map(facts::never_equal) {
            found.push((Warning, Issue::new(&field.field, message)));
        }
    }
    let mut failing = constants::find(resolved, &fields);
    failing.retain(|(_, new)| found.iter().all(|(_, known)| known.field != new.field));
    found.extend(failing);
    found.extend(validators::find(revision).into_iter().map(|issue| (Error, issue)));
    found.extend(edits::find(revision).into_iter().map(|issue| (Error, issue)));
    let stale = stale_scripts::find(spec, revision, &fields, &templates);
    let warnings = unrendered::find(revision, &fields).into_iter().chain(stale);
    found.extend(warnings.map(|issue| (Warning, issue)));
    found.sort_by_key(|(severity, _)| *severity == Warning);
    found
}
