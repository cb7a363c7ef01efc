//! What was changed on one node.

use std::time::Duration;

use hostconfig_crds::host_state::{HostChange, HostState, HostStateStatus};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Cluster, Error},
    page::{Page, Tone, header},
};

#[derive(Serialize)]
pub struct Changes {
    node: String,
    /// The changes, oldest first.
    changes: Vec<HostChange>,
    /// False if some changes of the requested period may be only in the host's journal.
    complete: bool,
}

impl Changes {
    pub async fn read(
        cluster: &Cluster,
        node: &str,
        config: Option<&str>,
        since: Option<Duration>,
    ) -> Result<Self, Error> {
        let state = cluster.get::<HostState>(node).await?;
        let unreadable =
            |_| Error::Other(format!("can't read the HostState {node}; upgrade the plugin"));
        let status: Option<HostStateStatus> =
            Option::deserialize(&state.data["status"]).map_err(unreadable)?;
        let start = since.and_then(|since| Timestamp::now().checked_sub(since).ok());
        Ok(Self::of(node, status.unwrap_or_default().history, config, start.unwrap_or_default()))
    }

    fn of(node: &str, mut all: Vec<HostChange>, config: Option<&str>, start: Timestamp) -> Self {
        let complete = all.first().is_none_or(|first| first.sequence == 1 || first.time.0 < start);
        all.retain(|it| it.time.0 >= start && config.is_none_or(|config| it.config == config));
        Self { node: node.to_owned(), changes: all, complete }
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        let mut rows = vec![header(&["TIME", "CONFIG", "REVISION", "RESOURCE", "WHAT"])];
        rows.extend(self.changes.iter().map(|change| {
            let or_dash = |words: &str| if words.is_empty() { "-" } else { words }.into();
            vec![
                change.time.0.to_string().into(),
                (&change.config).into(),
                or_dash(&change.revision),
                or_dash(&change.resource),
                format!("{}{}", if change.repair { "repair: " } else { "" }, change.action).into(),
            ]
        }));
        if self.changes.is_empty() {
            page.text(Tone::Plain, &format!("no such change is on record for {}", self.node));
        } else {
            page.table(rows);
        }
        if !self.complete {
            page.text(Tone::Faint, "Earlier changes are on the host: journalctl -t hostconfig");
        }
        page
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn changes(first: u64) -> Vec<HostChange> {
        let change = |(sequence, config): (u64, &str)| {
            json!({"sequence": sequence, "time": Timestamp::from_second(sequence as i64 * 60).unwrap(),
                   "config": config, "resource": "file:/a\u{1b}[2J", "action": "create", "repair": config == "b"})
        };
        serde_json::from_value((first..).zip(["a", "b", "a"]).map(change).collect()).unwrap()
    }

    #[test]
    fn it_says_when_the_time_asked_for_reaches_beyond_what_is_kept() {
        let minute = |count: i64| Timestamp::from_second(count * 60).unwrap();
        let listed = |first, config, start| {
            let found = Changes::of("n", changes(first), config, minute(start));
            (Vec::from_iter(found.changes.iter().map(|it| it.sequence)), found.complete)
        };
        assert_eq!(listed(1, None, 0), (vec![1, 2, 3], true));
        assert_eq!(listed(7, Some("a"), 0), (vec![7, 9], false));
        assert_eq!(listed(7, None, 8), (vec![8, 9], true));
    }

    #[test]
    fn a_repair_is_marked_and_a_hosts_text_stays_text() {
        let page =
            Changes::of("n", changes(7), Some("b"), Timestamp::default()).page().render(false);
        assert!(
            page.contains("repair: create") && page.contains("journalctl -t hostconfig"),
            "{page}"
        );
        assert!(!page.contains('\u{1b}'), "{page}");
    }
}
