//! What a valid config may have that its author can't have meant. Only `lint`, `plan` and `apply`
//! look for these: a cluster still takes all that it took before.

mod calls;
mod facts;
mod names;
mod stale_scripts;
mod unrendered;
mod validators;

use hostconfig_template::Templates;

pub use self::facts::FACTS;
use crate::{check::Issue, host_config::HostConfigSpec, revision::Resolved, validate};

#[derive(Default)]
pub struct Slips {
    /// Each can never work as it is written.
    pub errors: Vec<Issue>,
    pub warnings: Vec<Issue>,
}

impl Slips {
    /// `resolved` may lack some of its sources.
    pub fn of(spec: &HostConfigSpec, resolved: &Resolved) -> Self {
        let (fields, templates) = (validate::templates(resolved), Templates::default());
        let (mut errors, mut warnings) = (Vec::new(), Vec::new());
        for field in fields.iter().filter(|field| !field.is_secret) {
            let reads = templates.reads(&field.source, field.is_expression);
            for (issue, is_certain) in names::unknown(&resolved.revision, field, &reads) {
                if is_certain { errors.push(issue) } else { warnings.push(issue) }
            }
            let unknown = templates.unknown_calls(&field.source, field.is_expression);
            errors.extend(unknown.iter().map(|it| Issue::new(&field.field, calls::explain(it))));
            let never = reads.iter().filter_map(facts::never_equal);
            warnings.extend(never.map(|message| Issue::new(&field.field, message)));
        }
        errors.extend(validators::find(&resolved.revision));
        warnings.extend(unrendered::find(&resolved.revision, &fields));
        warnings.extend(stale_scripts::find(spec, &resolved.revision, &fields, &templates));
        Self { errors, warnings }
    }
}
