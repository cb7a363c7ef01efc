//! Keeps an undo from making a file readable by more users while an edit has left a secret in it.

use std::path::Path;

use hostconfig_crds::{reason::Reason, reference::Kind};
use serde::Deserialize;

use super::{
    desired::{File, Shape},
    observe::Observed,
};
use crate::{kinds::contract::Cx, model::Problem};

/// The fields of an edit's record that matter here.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EditRecord {
    path: String,
    /// This is `None` in the records of early releases, so any of those edits may hold a secret.
    secret_fed: Option<bool>,
}

impl File {
    pub(super) fn expect_no_secret_is_exposed(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
    ) -> Result<(), Problem> {
        let (Some(was), Some(found), Shape::File(None)) =
            (&self.undoing, &observed.found, &self.shape)
        else {
            return Ok(());
        };
        let gains_readers = was.mode & !found.mode & 0o044 != 0
            || ![0, found.uid].contains(&was.uid)
            || (was.gid != found.gid && was.mode & 0o040 != 0);
        if gains_readers && self.has_edited_secret(cx) {
            let cause =
                "an edit that stays in the file may hold a secret, so its mode and owner stay too";
            let advice = "Remove the secret, and then open the file by hand";
            return Err(Problem::new(Reason::Conflict, cause).advise(advice));
        }
        Ok(())
    }

    pub(super) fn has_edited_secret(&self, cx: &Cx<'_>) -> bool {
        let (records, file) = (cx.records(), cx.host.resolve(Path::new(&self.path)));
        // A checkpoint may bring a secret back. A rollback puts its own edits back together with the mode.
        let saved = records.trials.configs.values().flat_map(|trial| &trial.checkpoint.entries);
        let saved = saved.filter_map(|(id, entry)| Some((id, entry.as_ref()?)));
        let mut edits = (records.ledger.of_kind(Kind::FileEdit).chain(saved))
            .filter(|(_, it)| !self.rolls_back || it.claims.iter().any(|it| it.config != cx.config))
            .filter_map(|(_, entry)| entry.original.as_ref()?.parse_tagged::<EditRecord>());
        edits.any(|it| it.secret_fed != Some(false) && cx.host.resolve(it.path.as_ref()) == file)
    }
}
