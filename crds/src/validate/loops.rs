//! Validates `forEach`.

use std::collections::HashSet;

use serde_json::json;

use crate::{check::Checker, for_each::ForEach, host_config::strings_in, revision::Revision};

/// A reference repeats a key as it is written.
const REFERENCES: [&str; 4] = ["requires", "restartOn", "reloadOn", "runOn"];

impl Checker {
    /// Refuses text that names a loop's element and is not rendered. Call this after the entries have been checked.
    pub(super) fn unrendered_items(&mut self, revision: &Revision) {
        let resources = revision.resources().into_iter();
        let of_resources = resources.map(|it| (it.id.kind.list_field(), it.index, it.for_each));
        let assertions = revision.assertions.iter().enumerate();
        let of_assertions =
            assertions.map(|(index, it)| ("assertions", index, it.for_each.as_deref()));
        let loops = of_resources
            .chain(of_assertions)
            .filter_map(|(list, index, it)| Some((list, index, it?)));
        let loops = Vec::from_iter(loops);
        if loops.is_empty() || !self.issues.is_empty() {
            return;
        }
        let written = json!(revision);
        let rendered =
            HashSet::<String>::from_iter(self.template_fields.iter().map(|it| it.field.clone()));
        for (list, index, for_each) in loops {
            let name = ForEach::parse(for_each).name;
            let fields = written[list][index].as_object().into_iter().flatten();
            for (key, value) in fields.filter(|(key, _)| !REFERENCES.contains(&key.as_str())) {
                for (field, text) in strings_in(&format!("spec.{list}[{index}].{key}"), value) {
                    if !rendered.contains(&field) && prints(text, name) {
                        let fix = "set `template: true` on the entry, if it takes that, or write the value out";
                        self.refuse(field, format!("uses {name}, but is not rendered; {fix}"));
                    }
                }
            }
        }
    }
}

fn prints(text: &str, name: &str) -> bool {
    let is_part_of_name = |c: char| c.is_alphanumeric() || c == '_';
    let mut expressions = text.split("{{").skip(1).map(|it| it.trim_start_matches([' ', '-']));
    expressions
        .any(|it| it.strip_prefix(name).is_some_and(|rest| !rest.starts_with(is_part_of_name)))
}
