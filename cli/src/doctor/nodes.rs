//! What won't work on each node, and why.

use hostconfig_crds::{
    agentless::why_no_agent, conditions::READY, host_state::Platform, reason::Reason,
};
use serde::Serialize;

use super::finding::{Finding, Level};
use crate::{node::Node, snapshot::Snapshot};

/// The reasons that mean that the agent does nothing at all.
const STOPPED: [Reason; 4] =
    [Reason::AgentTooOld, Reason::StateDamaged, Reason::StateTooNew, Reason::StateLocked];

#[derive(Serialize)]
pub struct NodeReport {
    pub name: String,
    /// The agent's version.
    pub agent: Option<String>,
    pub platform: Option<Platform>,
    pub findings: Vec<Finding>,
}

pub fn check(snapshot: &Snapshot) -> Vec<NodeReport> {
    let report = |(name, node): (&String, &Node)| NodeReport {
        name: name.clone(),
        agent: node.status.agent.as_ref().map(|agent| agent.version.clone()),
        platform: node.status.platform.clone(),
        findings: (of_agent(snapshot, node).into_iter())
            .chain(node.status.platform.iter().flat_map(limits))
            .collect(),
    };
    snapshot.nodes.iter().map(report).collect()
}

fn of_agent(snapshot: &Snapshot, node: &Node) -> Option<Finding> {
    let mut conditions = node.status.conditions.iter().filter(|it| it.type_ == READY);
    let stopped = conditions.find(|it| STOPPED.iter().any(|reason| reason.as_str() == it.reason));
    Some(match (snapshot.pods.outage(node), stopped, &node.status.agent) {
        _ if let Some(why) = why_no_agent(&node.labels) => {
            Level::Note.of("Agent", format!("no config applies, because {why}"))
        }
        (Some(it), ..) => Level::Problem.of("Agent", format!("{}; {}", it.message, it.next)),
        (_, Some(stopped), _) => Level::Problem.of("Agent", &stopped.message),
        (.., None) => Level::Problem.of("Agent", "its agent has not reported; see that pod's log"),
        _ if node.status.platform.is_none() => Level::Unknown.of(
            "Agent",
            "its agent, or the HostState CRD, is too old to describe the host; upgrade both",
        ),
        _ => return None,
    })
}

fn limits(platform: &Platform) -> Vec<Finding> {
    let mut found = Vec::new();
    if platform.systemd.is_none() {
        let why = "services, scripts, packages and reboots won't work: no systemd answers. Skip them with `when`";
        found.push(Level::Problem.of("Systemd", why));
    }
    if platform.package_manager.is_none() {
        let why = "packages won't work: the OS uses neither apt nor dnf. Skip them with `when`";
        found.push(Level::Problem.of("Packages", why));
    }
    if platform.release_locked {
        let why = "patching finds no updates: dnf is locked to one release. Declare the file /etc/dnf/vars/releasever with the content `latest`";
        found.push(Level::Note.of("Packages", why));
    }
    if !platform.etc_writable {
        let why = "sysctls, kernel modules, enabling services and files in /etc won't work: /etc is read-only";
        found.push(Level::Problem.of("Etc", why));
    } else if !platform.etc_lasts {
        let why = "a change in /etc that needs a reboot won't work: /etc is in memory. Others are made again after each boot; give scripts that write there a `check`";
        found.push(Level::Problem.of("Etc", why));
    }
    if !platform.state_lasts {
        let why = "reboots are refused, and any boot loses originals and script records: /var/lib/hostconfig is in memory. Mount a disk there";
        found.push(Level::Problem.of("State", why));
    }
    if platform.container {
        let why = "the node is a container: kernel modules, and sysctls outside net.*, fail or change the machine that runs it";
        found.push(Level::Note.of("Container", why));
    }
    if platform.security.as_deref() == Some("SELinux") {
        let why = "new files get the policy's label for their path; a path that the policy doesn't know needs `semanage fcontext` first";
        found.push(Level::Note.of("Security", why));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lack_of_a_host_is_a_problem_of_its_own() {
        let problems = |platform: Platform| {
            let found = limits(&platform).into_iter().filter(|it| it.level == Level::Problem);
            Vec::from_iter(found.map(|it| it.check))
        };
        let kind = Platform {
            package_manager: Some("apt".into()),
            systemd: Some("PrivateSocket".into()),
            etc_lasts: true,
            etc_writable: true,
            state_lasts: true,
            container: true,
            ..Platform::default()
        };
        let cos = Platform { package_manager: None, etc_lasts: false, ..kind.clone() };
        let locked = limits(&Platform { release_locked: true, container: false, ..kind.clone() });
        assert_eq!(Vec::from_iter(locked.iter().map(|it| it.check)), ["Packages"]);
        assert_eq!(problems(kind), [""; 0]);
        assert_eq!(problems(cos), ["Packages", "Etc"]);
        assert_eq!(problems(Platform::default()), ["Systemd", "Packages", "Etc", "State"]);
    }
}
