//! The result of `run` or `reboot` on each node. `--output json` prints these types.

use std::{collections::BTreeMap, process::ExitCode};

use hostconfig_crds::{
    host_state::Phase,
    one_off::{self, OneOff},
    reason::Reason,
    seal::Key,
};
use serde::Serialize;

use crate::{
    node::Node,
    page::{Page, Tone, some_of},
    snapshot::Snapshot,
};

#[derive(Serialize)]
pub struct Results {
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    nodes: Vec<String>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Outcome {
    succeeded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    message: String,
    /// Standard output and error together.
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
}

impl Results {
    pub fn of(
        snapshot: &Snapshot,
        config: &str,
        mark: &OneOff,
        caller: &Key,
        reboots: bool,
    ) -> Self {
        let mut grouped = BTreeMap::<Outcome, Vec<String>>::new();
        for node in snapshot.nodes.values().filter(|node| mark.selects(&node.name, node.created)) {
            let outcome = Outcome::of(snapshot, config, node, caller, reboots);
            grouped.entry(outcome).or_default().push(node.name.clone());
        }
        for gone in mark.nodes.iter().flatten().filter(|name| !snapshot.nodes.contains_key(*name)) {
            let outcome = Outcome::failed("the Node has been deleted");
            grouped.entry(outcome).or_default().push(gone.clone());
        }
        let groups = grouped.into_iter().map(|(outcome, nodes)| Group { nodes, outcome });
        let mut groups = Vec::from_iter(groups);
        // Failures come last, where they stay on the screen.
        groups.sort_by_cached_key(|it| (!it.outcome.succeeded, it.nodes.clone()));
        Self { groups }
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(self.groups.iter().any(|group| !group.outcome.succeeded)).into()
    }

    pub fn page(&self) -> Page {
        let mut page = Page::default();
        for Group { nodes, outcome } in &self.groups {
            let (mark, names) = if outcome.succeeded {
                (Tone::Good.of("✔ "), some_of(nodes))
            } else {
                (Tone::Bad.of("✗ "), nodes.join(", "))
            };
            page.line([mark, Tone::Strong.of(names), format!(": {}", outcome.message).into()]);
            let output = outcome.output.as_deref().unwrap_or_default();
            page.nest("  ", |page| page.text(Tone::Plain, output));
        }
        page
    }
}

impl Outcome {
    fn of(snapshot: &Snapshot, config: &str, node: &Node, caller: &Key, reboots: bool) -> Self {
        let report = node.report(config);
        let ran =
            report.and_then(|it| it.resources.iter().find(|it| it.reason == Reason::Ran.as_str()));
        let status = snapshot.configs.get(config).map(|it| &it.status);
        let mut notes = status.into_iter().flat_map(|it| it.failures.iter().chain(&it.waits));
        let note = notes.find(|note| note.node == node.name).map(|note| note.message.as_str());
        let is_ready = report.is_some_and(|it| it.phase == Phase::Ready) && node.ready;
        match (ran, note) {
            (Some(_), None) if reboots && is_ready => {
                Self { succeeded: true, message: "rebooted".to_owned(), ..Self::default() }
            }
            (Some(ran), _) if !reboots => {
                let exit_code = ran.exit_code;
                let message = note.map_or(ran.message.clone(), |note| {
                    format!("{}; since then: {note}", ran.message)
                });
                let output = ran.output.as_ref().map(|output| {
                    one_off::open(caller, output)
                    .unwrap_or_else(|why| format!("[the output can't be opened: {why}]"))
                });
                Self { succeeded: exit_code == Some(0) && is_ready, exit_code, message, output }
            }
            _ if node.entry_id(config).is_some() => {
                Self::failed(&format!("not finished: {}", note.unwrap_or("the node has the command, but has reported no result; see: kubectl hostconfig status")))
            }
            _ if status.is_none() => Self::failed("no result, as the config has been deleted"),
            _ if status.and_then(|it| it.nodes.as_ref()).is_some_and(|it| it.selected == 0) => {
                let cause = "the controller is too old for this; upgrade the operator";
                Self::failed(&format!("not started: {cause}"))
            }
            _ => Self::failed(&format!(
                "not started: {}",
                note.unwrap_or("the node is down or paused, or its turn never came; see: kubectl hostconfig status")
            )),
        }
    }

    fn failed(message: &str) -> Self {
        Self { message: message.to_owned(), ..Self::default() }
    }
}
