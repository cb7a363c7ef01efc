//! Detects that a Secret has changed since a script last ran with it.

use hostconfig_crds::reason::Reason;

use super::desired::Script;
use crate::model::{Problem, Records};

impl Script {
    /// Whether the script's Secrets differ from those that were last noted for it.
    pub(super) fn has_new_secret(&self, records: &Records, config: &str) -> bool {
        self.secrets_digest.is_some()
            && self
                .noted_secrets(records, config)
                .is_some_and(|noted| *noted != records.digest(&self.secrets_digest))
    }

    /// Notes the present Secrets without a run. That happens if the last run used them, if the script
    /// has `rerunOnChange: false`, or if no Secrets have been noted yet.
    pub(super) fn accept_secrets(&self, records: &mut Records, config: &str) {
        let last_run = self.last_run(records, config);
        let is_current = last_run.is_some_and(|(of, record)| self.owns_run(records, of, record));
        // A script with no `check` that has never run has left nothing on the host.
        let has_effect = last_run.is_some() || self.check.is_some();
        let is_first = self.noted_secrets(records, config).is_none();
        if is_current || (has_effect && (is_first || self.ignores_changes)) {
            self.note_secrets(records, config);
        }
    }

    pub(super) fn note_secrets(&self, records: &mut Records, config: &str) {
        let digest = records.digest(&self.secrets_digest);
        if self.noted_secrets(records, config) != Some(&digest) {
            let noted = records.notes.edit().script_secrets.entry(config.to_owned()).or_default();
            noted.insert(self.name.clone(), digest);
        }
    }

    pub(super) fn forget_secrets(&self, records: &mut Records, config: &str) {
        if self.noted_secrets(records, config).is_some() {
            let all = &mut records.notes.edit().script_secrets;
            all.entry(config.to_owned()).or_default().remove(&self.name);
            all.retain(|_, scripts| !scripts.is_empty());
        }
    }

    fn noted_secrets<'a>(&self, records: &'a Records, config: &str) -> Option<&'a String> {
        records.notes.script_secrets.get(config)?.get(&self.name)
    }
}

pub(super) fn undecided() -> Problem {
    let cause = "the script has not run with the present value of a Secret that it uses, so an \
        old value may still be in force";
    let advice = "Set `rerunOnChange: true` to run the script now and after every change, or \
        `rerunOnChange: false` to leave the host as it is.";
    Problem::new(Reason::RerunUndecided, cause).advise(advice).permanent()
}
