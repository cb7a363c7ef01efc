//! Why a control-plane node holds up changes to the other control-plane nodes.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peer<'a> {
    pub node: &'a str,
    pub state: PeerState<'a>,
}

/// The variants that hold a string name a config.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PeerState<'a> {
    Changing(&'a str),
    Evicting,
    /// The change is Ready, but not yet for `minReady`.
    Settling(&'a str),
    Drained,
    Down,
    /// A service, a health check or the node itself fails, or the work is overdue.
    Failing(&'a str),
}

impl Peer<'_> {
    /// Says what the wait is for and what to do, as in "until control-plane node ...".
    pub fn describe_wait(self) -> String {
        let node = self.node;
        let see = format!("see: kubectl hostconfig status --node {node}");
        let until = match self.state {
            PeerState::Changing(config) | PeerState::Settling(config) => {
                format!("has finished its change to config {config}")
            }
            PeerState::Evicting | PeerState::Drained => format!("is back in service; {see}"),
            PeerState::Down => "is Ready; repair that node, or delete its Node".to_owned(),
            PeerState::Failing(config) => {
                format!("is healthy; fix config {config} there, or pause it on that node; {see}")
            }
        };
        format!("until control-plane node {node} {until}")
    }
}
