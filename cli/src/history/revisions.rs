//! The revisions that a config keeps.

use hostconfig_crds::{
    config_status::{HostConfigStatus, PastRevision},
    host_config::Mode,
};
use serde::Serialize;

use crate::{
    cluster::Error,
    page::{Page, Tone, header},
    snapshot::Config,
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Revisions {
    config: String,
    /// The revisions, oldest first.
    revisions: Vec<PastRevision>,
    current_revision: Option<String>,
    update_revision: Option<String>,
    /// The revision that an undo has taken back.
    #[serde(skip)]
    undone: Option<String>,
    #[serde(skip)]
    mode: Mode,
}

impl Revisions {
    pub fn of(name: &str, config: &Config) -> Self {
        Self {
            config: name.to_owned(),
            revisions: config.status.history.clone(),
            current_revision: config.status.current_revision.clone(),
            update_revision: config.status.update_revision.clone(),
            undone: config.undo.as_ref().map(|undo| undo.from.clone()),
            mode: config.spec.mode,
        }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        if self.revisions.is_empty() {
            let config = &self.config;
            let words =
                format!("{config} has no revision yet; see: kubectl hostconfig status {config}");
            page.text(Tone::Plain, &words);
            return page;
        }
        let mut rows =
            vec![header(&["REVISION", "NAME", "TIME", "MANAGER", "STATE", "CHANGE-CAUSE"])];
        rows.extend(self.revisions.iter().map(|past| {
            let or_none = |words: &Option<String>| words.as_deref().unwrap_or("<none>").into();
            vec![
                past.number.to_string().into(),
                (&past.revision).into(),
                past.time.0.to_string().into(),
                or_none(&past.manager),
                self.state(past).into(),
                or_none(&past.change_cause),
            ]
        }));
        page.table(rows);
        page
    }

    fn state(&self, past: &PastRevision) -> &'static str {
        let is = |name: &Option<String>| name.as_ref() == Some(&past.revision);
        match (is(&self.current_revision), is(&self.update_revision)) {
            (_, false) if is(&self.undone) => "Undone",
            (_, true) if self.mode == Mode::Audit => "Auditing",
            (true, _) => "RolledOut",
            (false, true) => "Unfinished",
            (false, false) if past.unproven => "Unproven",
            (false, false) => "-",
        }
    }
}

/// The index in the history of the revision with this number.
pub fn numbered(config: &str, status: &HostConfigStatus, number: u64) -> Result<usize, Error> {
    status.history.iter().position(|past| past.number == number).ok_or_else(|| {
        Error::Other(format!(
            "{config} has no revision {number}; for those that spec.revisionHistoryLimit keeps, see: kubectl hostconfig history {config}"
        ))
    })
}

#[cfg(test)]
mod tests {
    use hostconfig_crds::undo::Undo;
    use serde_json::json;

    use super::*;
    use crate::fixture::{fleet, history};

    #[test]
    fn each_revision_has_its_true_state_while_an_undo_is_under_way() {
        let mut snapshot = fleet(0);
        let status =
            json!({"history": history(&[true, true, false, true]), "currentRevision": "r4"});
        snapshot.add_config("web", json!({"allNodes": true}), status);
        let config = snapshot.configs.get_mut("web").unwrap();
        config.undo = Some(Undo { to: "r2".into(), from: "r4".into() });
        let listed = Revisions::of("web", config);
        let states = Vec::from_iter(listed.revisions.iter().map(|past| listed.state(past)));
        assert_eq!(states, ["-", "Unfinished", "Unproven", "Undone"]);
    }
}
