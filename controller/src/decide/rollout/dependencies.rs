//! Finds the configs in `dependsOn` that a node still waits for.

use hostconfig_crds::{node_state::AgentReport, reason::Reason};

use super::attribution;
use crate::decide::{host::Host, pass::Pass, target::Target};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unmet {
    Missing,
    NotSelecting,
    Stalled,
    NotReady,
    /// The config takes over an element of a loop, and has not reached the node yet.
    Heir,
}

/// The first dependency that holds the node back. A node that is `joining` gets proven revisions, so it may
/// have any revision of a dependency.
pub fn unmet<'a>(
    pass: &Pass<'_>,
    target: &Target<'a>,
    host: &Host<'_>,
    joining: bool,
) -> Option<(&'a str, Unmet)> {
    let check = |name: &str| {
        let Some(dependency) = pass.targets.get(name) else { return Some(Unmet::Missing) };
        if !dependency.selects(host) {
            return Some(Unmet::NotSelecting);
        }
        if dependency.problem.is_some() && !joining {
            return Some(Unmet::Stalled);
        }
        let assigned =
            host.assignment(name).is_some_and(|it| joining || dependency.is_met_by(it, host.node));
        // A broken kubelet fails every config on the node. Don't wait for the dependency if this config may
        // have broken kubelet, because its next revision may be the fix.
        let unhealthy =
            |name| host.report(name).is_some_and(|it| it.has_reason(Reason::NodeUnhealthy));
        let excused = unhealthy(name) && attribution::is_suspect(target, host);
        (!assigned || !(host.is_ready(name) || excused)).then_some(Unmet::NotReady)
    };
    target.spec.depends_on.iter().find_map(|it| Some((it.name.as_str(), check(&it.name)?)))
}
