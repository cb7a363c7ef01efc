//! What the agent remembers about a unit from one run to the next.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    desired::{Purpose, Service},
    install::Install,
};
use crate::{
    kinds::contract::{Cx, CxMut},
    model::{Problem, Raw},
};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memo {
    /// The links that the `[Install]` section names, and existing links that it named earlier.
    pub links: BTreeSet<PathBuf>,
    /// The digest of the declared files, once systemd has accepted every line of them.
    pub verified: String,
}

impl Memo {
    pub fn of(cx: &Cx<'_>) -> Self {
        cx.records().memos.get(cx.id)
    }
}

impl Service {
    pub(super) async fn update_memo(
        &self,
        cx: &mut Cx<'_>,
        work: &CxMut<'_>,
    ) -> Result<(), Problem> {
        let is_enabled = self.enabled == Some(true);
        if self.purpose == Purpose::Revert || (!is_enabled && self.defined_by.is_empty()) {
            return Ok(());
        }
        let unit = self.current_unit(cx).await?;
        let known = Memo::of(cx);
        let mut links =
            BTreeSet::from_iter(known.links.iter().filter(|it| cx.host.is_link(it)).cloned());
        if is_enabled {
            links.extend(Install::of(cx.host, &unit).links);
        }
        // A failure is ignored here. `assess` reports it once the unit is otherwise converged.
        let memo = Memo { links, verified: self.verify(cx, &unit).await.unwrap_or_default() };
        if memo != known {
            work.records.borrow_mut().memos.edit().set(cx.id, Raw::of(&memo));
        }
        cx.unit = Some(unit);
        Ok(())
    }
}
