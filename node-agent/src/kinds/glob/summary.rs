//! Describes a plan in a few lines, however many paths it has.

use hostconfig_crds::reason::Reason;
use hostconfig_text::first_of;

use super::{desired::Glob, found::shown, plan::Plan};
use crate::{
    host::files::{FileChange, Work},
    kinds::contract::Difference,
    model::Problem,
};

const NAMES_SHOWN: usize = 5;

fn verb(change: &FileChange) -> &'static str {
    match change.work {
        Work::Metadata => "update",
        Work::Remove { .. } => "remove",
        _ => "create",
    }
}

fn found(change: &FileChange) -> String {
    let path = shown(&change.path);
    let Some(before) = &change.before else { return format!("no {path}") };
    if change.work != Work::Metadata {
        return path;
    }
    let differing = [
        (before.mode != change.mode).then(|| format!("mode {:04o}", before.mode)),
        (before.uid != change.uid).then(|| format!("owner {}", before.uid)),
        (before.gid != change.gid).then(|| format!("group {}", before.gid)),
    ];
    format!("{path} ({})", Vec::from_iter(differing.into_iter().flatten()).join(", "))
}

impl Plan {
    pub fn summary(&self) -> String {
        let counted = ["create", "update", "remove"].into_iter().filter_map(|word| {
            let count = self.steps.iter().filter(|it| verb(&it.change) == word).count();
            (count > 0).then(|| format!("{word} {count}"))
        });
        Vec::from_iter(counted).join(", ")
    }

    pub fn difference(&self, glob: &Glob) -> Difference {
        let found = Vec::from_iter(self.steps.iter().map(|it| found(&it.change)));
        let wanted = [
            glob.removes.then(|| "no match".to_owned()),
            glob.mode.map(|mode| format!("mode {mode:04o}")),
            glob.limits.max_mode.map(|mode| format!("mode {mode:04o} or stricter")),
            glob.owner.as_ref().map(|name| format!("owner {name}")),
            glob.group.as_ref().map(|name| format!("group {name}")),
            (!glob.back.entries.is_empty()).then(|| "the earlier state".to_owned()),
        ];
        let wanted = Vec::from_iter(wanted.into_iter().flatten());
        Difference::of(first_of(&found, NAMES_SHOWN), wanted.join(", "))
    }

    /// The first of the paths that can't get their desired state.
    pub fn refusal(&self) -> Option<Problem> {
        let (first, others) = self.refused.split_first()?;
        if others.is_empty() {
            return Some(first.clone());
        }
        let count = self.refused.len();
        Some(Problem::new(first.reason, format!("{count} paths are left as they are: {first}")))
    }

    pub fn remark(&self) -> Option<Problem> {
        let names = first_of(&self.passed_over, NAMES_SHOWN);
        (!names.is_empty())
            .then(|| Problem::new(Reason::PassedOver, format!("passed over: {names}")))
    }
}
