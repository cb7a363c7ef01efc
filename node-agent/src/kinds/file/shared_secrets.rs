//! Keeps a config from opening a file in which another config keeps a secret.

use hostconfig_crds::{reason::Reason, reference::Kind};
use serde::{Deserialize, Serialize};

use super::{
    desired::{File, Shape},
    observe::Observed,
    wanted::Wanted,
};
use crate::{kinds::contract::Cx, model::Problem};

/// What the claim of a file or an edit stores if a Secret feeds it. The attributes are those that it declares.
#[derive(Default, Serialize, Deserialize)]
pub struct SecretHolder {
    pub path: String,
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl File {
    pub(super) fn as_secret_holder(&self) -> Option<SecretHolder> {
        let Self { path, mode, owner, group, private, .. } = self;
        private.then(|| SecretHolder {
            path: path.clone(),
            mode: *mode,
            owner: owner.clone(),
            group: group.clone(),
        })
    }

    /// Refuses a mode, owner or group that lets others at another config's secret, unless that config
    /// declares the same.
    pub(super) fn expect_no_secret_is_opened(
        &self,
        cx: &Cx<'_>,
        observed: &Observed,
    ) -> Result<(), Problem> {
        let (Shape::File(None), Some(found)) = (&self.shape, &observed.found) else {
            return Ok(());
        };
        let Wanted { mode, uid, gid } = self.wanted(observed);
        let is_change = (mode, uid, gid) != (found.mode, found.uid, found.gid);
        // A secret's own file must not be open at all. The file of an edit only must not be opened further.
        let opens = |holder: &SecretHolder, is_whole: bool| {
            let is_ours = |is_declared: bool| is_whole && is_declared && self.undoing.is_none();
            let known_mode = if is_ours(self.mode.is_some()) { 0 } else { found.mode };
            let is_new_owner = uid != found.uid || is_ours(self.owner.is_some());
            let is_new_group = gid != found.gid || is_ours(self.group.is_some());
            let fields = [
                ("mode", mode & !known_mode & 0o066 != 0 && holder.mode != Some(mode)),
                ("owner", uid != 0 && is_new_owner && holder.owner != self.owner),
                ("group", gid != 0 && is_new_group && holder.group != self.group),
            ];
            fields.into_iter().find(|(_, opens)| *opens).map(|(field, _)| field)
        };
        let records = cx.records();
        let mut claims =
            Vec::from_iter(records.ledger.claims_of(cx.id).iter().map(|it| (true, it)));
        if is_change {
            let all = [Kind::File, Kind::FileEdit].map(|kind| records.ledger.of_kind(kind));
            // A rollback may bring a secret back.
            let saved =
                records.trials.configs.values().flat_map(|it| it.checkpoint.entries.values());
            let all = all.into_iter().flatten().map(|(_, entry)| entry).chain(saved.flatten());
            let all = all.flat_map(|entry| &entry.claims);
            claims.extend(all.map(|claim| (false, claim)));
        }
        for (is_whole, claim) in claims.into_iter().filter(|it| it.1.config != cx.config) {
            if let Some(holder) = claim.kept.as_ref().and_then(|it| it.parse::<SecretHolder>())
                && let Some(field) = opens(&holder, is_whole)
                && cx.host.resolve(holder.path.as_ref()) == cx.host.resolve(self.path.as_ref())
            {
                let config = &claim.config;
                let cause = format!(
                    "the config {config} keeps a secret in it, and this {field} lets others at that secret"
                );
                let advice = format!("Drop `{field}` here, or declare it in {config} instead.");
                return Err(Problem::new(Reason::Conflict, cause).advise(&advice));
            }
        }
        Ok(())
    }

    /// Gives the file back to root before a secret goes in, if another config has chosen its owner or group.
    pub(super) fn take_from_other_owners(&self, cx: &Cx<'_>, observed: &mut Observed) {
        if !observed.gains_secret {
            return;
        }
        let records = cx.records();
        let others = records.ledger.claims_of(cx.id).iter().filter(|it| it.kept.is_none());
        for claim in others.filter(|claim| claim.config != cx.config) {
            observed.uid = observed.uid.or(claim.fields.get("owner").map(|_| 0));
            observed.gid = observed.gid.or(claim.fields.get("group").map(|_| 0));
        }
    }

    /// If this step of a rollback brings a secret back, returns the step with the attributes that the secret
    /// had, whatever other configs declare.
    pub(super) fn with_attributes_of_secret(&self, cx: &Cx<'_>) -> Option<Self> {
        let (Some(original), true, Shape::File(Some(_))) =
            (&self.undoing, self.rolls_back, &self.shape)
        else {
            return None;
        };
        cx.records().ledger.claim(cx.config, cx.id)?.kept.as_ref()?;
        Some(Self { rolls_back: true, ..Self::restoring((**original).clone(), &self.path) })
    }
}
