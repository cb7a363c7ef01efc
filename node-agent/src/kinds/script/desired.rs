//! The desired state of a script, and how it is matched with the record of its last run.

use std::time::Duration;

use hostconfig_crds::{one_off, reference::ResourceId, resources as spec};
use serde::{Deserialize, Serialize};

use crate::{
    host::{Host, command::Command},
    model::{
        How, Problem, Records, Restore, ScriptPlace,
        journal::{Outcome, ScriptRecord},
    },
};

/// The ledger stores this, so its JSON may never change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Script {
    pub name: String,
    pub text: String,
    pub check: Option<String>,
    /// The script has `runOn`.
    pub triggered: bool,
    pub every_boot: bool,
    pub revert: Option<String>,
    pub background: bool,
    pub timeout_seconds: Option<u64>,
    pub env: Vec<(String, String)>,
    pub user: Option<String>,
    pub working_dir: Option<String>,
    pub secret_fed: bool,
    /// This script is another script's `revert`.
    pub undoing: bool,
    /// The script comes from `kubectl hostconfig run`. It runs once, and any exit is its final result.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub one_off: bool,
    /// The script has `rerunOnChange: true`. This is never stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reruns_on_change: bool,
    /// The script has `rerunOnChange: false`. This is never stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ignores_changes: bool,
    /// The digest of the Secrets in the script's text and `env`. It has no salt, so it is never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secrets_digest: Option<String>,
    /// This is never stored, so it limits neither a `revert` nor a rollback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
    /// For a run that has been decided on, the digest of the revision whose `retries` the run counts against.
    #[serde(skip)]
    pub revision: String,
}

impl Script {
    /// Returns the script's `revert` as a script that runs once.
    pub(super) fn as_revert(&self) -> Option<Self> {
        let timeout_seconds =
            self.timeout_seconds.or(Some(spec::Script::DEFAULT_TIMEOUT.0.as_secs()));
        Some(Self {
            text: self.revert.clone()?,
            triggered: false,
            background: false,
            timeout_seconds,
            undoing: true,
            ..self.only_when_triggered()
        })
    }

    /// Returns the step that rolls back a run of this script.
    pub(super) fn restore(&self, id: ResourceId) -> Option<Restore> {
        Some(match self.as_revert() {
            _ if self.undoing => return None,
            // `every_boot` runs the revert again after a power cut, when nobody may be there to retry it.
            Some(revert) => Restore::put_back(id, &Self { every_boot: true, ..revert }),
            None if self.triggered => Restore::answer(id, &self.only_when_triggered()),
            None => Restore::new(id, How::Impossible("it has no `revert`".to_owned())),
        })
    }

    pub fn only_when_triggered(&self) -> Self {
        Self { check: None, every_boot: false, triggered: true, revert: None, ..self.stored() }
    }

    /// Returns a copy without the fields that must not be stored.
    pub(super) fn stored(&self) -> Self {
        Self {
            reruns_on_change: false,
            ignores_changes: false,
            secrets_digest: None,
            retries: None,
            revision: String::new(),
            ..self.clone()
        }
    }

    pub(super) fn runs_once(&self) -> bool {
        self.check.is_none() && !self.triggered && !self.every_boot
    }

    /// The digest that identifies a run. If its inputs are ever changed, every script will run again.
    pub fn run_digest(&self, records: &Records) -> String {
        records.digest(&(&self.text, &self.env, self.undoing))
    }

    fn place(&self, digest: String) -> ScriptPlace {
        let or = |declared: &Option<String>, usual: &str| {
            declared.as_deref().unwrap_or(usual).to_owned()
        };
        ScriptPlace {
            digest,
            user: or(&self.user, "root"),
            working_dir: or(&self.working_dir, "/"),
            one_off: self.one_off,
        }
    }

    /// Whether reverting the two scripts would have the same effect on the host.
    pub fn is_undone_like(&self, other: &Self) -> bool {
        let undo = |it: &Self| {
            it.revert.clone().map(|text| (text, it.env.clone(), it.place(String::new())))
        };
        undo(self) == undo(other)
    }

    /// Whether the config's `record` is from a run of exactly this script. A record with no user and
    /// working directory is compared by its digest alone.
    pub(super) fn owns_run(&self, records: &Records, config: &str, record: &ScriptRecord) -> bool {
        let place = self.place(self.run_digest(records));
        let noted = self.noted_place(records, config);
        // A one-off never runs twice, even where an upgrade of the agent changes its digest.
        (self.one_off && noted.is_some_and(|it| it.one_off))
            || (record.digest == place.digest && noted.is_none_or(|noted| *noted == place))
    }

    fn noted_place<'a>(&self, records: &'a Records, config: &str) -> Option<&'a ScriptPlace> {
        let record = records.journal.of(config).scripts.get(&self.name)?;
        let place = records.notes.script_places.get(config)?.get(&self.name)?;
        (place.digest == record.digest).then_some(place)
    }

    pub(super) fn note_place(&self, records: &mut Records, config: &str) {
        let place = self.place(self.run_digest(records));
        let places = records.notes.edit().script_places.entry(config.to_owned()).or_default();
        places.insert(self.name.clone(), place);
    }

    /// If the record of the last run has no user and working directory, fills in those declared now.
    pub fn complete_record(&self, records: &mut Records, config: &str) {
        let record = records.journal.of(config).scripts.get(&self.name);
        if record.is_some_and(|it| it.digest == self.run_digest(records))
            && self.noted_place(records, config).is_none()
        {
            self.note_place(records, config);
        }
    }

    /// Notes the first version of the script. If its check always passes, there is no run to compare
    /// later versions with.
    pub(super) fn note_baseline(&self, records: &mut Records, config: &str) {
        if self.reruns_on_change
            && self.last_run(records, config).is_none()
            && self.first_seen(records, config).is_none()
        {
            let place = self.place(self.run_digest(records));
            let baselines = &mut records.notes.edit().script_baselines;
            baselines.entry(config.to_owned()).or_default().insert(self.name.clone(), place);
        }
    }

    fn first_seen<'a>(&self, records: &'a Records, config: &str) -> Option<&'a ScriptPlace> {
        records.notes.script_baselines.get(config)?.get(&self.name)
    }

    pub(super) fn differs_from_baseline(&self, records: &Records, config: &str) -> bool {
        self.first_seen(records, config)
            .is_some_and(|first| *first != self.place(self.run_digest(records)))
    }

    /// Returns the record of the last run, and the config that holds it. That is another config if
    /// this one was renamed, or if the script has moved here.
    pub(super) fn last_run<'a>(
        &self,
        records: &'a Records,
        config: &'a str,
    ) -> Option<(&'a str, &'a ScriptRecord)> {
        let of =
            |config: &'a str| Some((config, records.journal.of(config).scripts.get(&self.name)?));
        of(config).or_else(|| {
            let mut others = records.journal.configs.keys().filter_map(|other| of(other));
            others.find(|(other, record)| {
                self.owns_run(records, other, record)
                    && record.outcome != Outcome::Failed
                    && !self.undoing
            })
        })
    }

    pub(super) async fn command<'a>(
        &'a self,
        text: &'a str,
        host: &dyn Host,
    ) -> Result<Command<'a>, Problem> {
        let mut command = Command {
            env: &self.env,
            working_dir: self.working_dir.as_deref().unwrap_or("/"),
            timeout: self.timeout_seconds.map(Duration::from_secs),
            ..Command::new(text)
        };
        if self.one_off {
            command.keep = one_off::OUTPUT_BYTES - hostconfig_text::CUT.len();
        }
        if let Some(name) = &self.user {
            command.user = Some(host.user(name).await?);
        }
        Ok(command)
    }
}
