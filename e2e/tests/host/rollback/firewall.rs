//! A node that a change cuts off gets its firewall back, however the change has made its rules.

use hostconfig_e2e::Host;
use serde_json::json;

use super::node::{Node, reason};

const RULES: &str = "iptables-save | grep -v '^#' | sed 's/\\[.*//'; ip6tables --list-rules; nft --stateless list table inet site; nft list tables | grep inet";

#[test]
fn the_tables_of_iptables_and_nftables_go_back_and_those_of_kubernetes_stay() {
    let host = Host::debian();
    host.sh("lab-extras; apt-get install --yes nftables
        iptables --append INPUT --protocol tcp --dport 23 --jump DROP
        nft 'add table inet site; add chain inet site in { type filter hook input priority 0; }; add rule inet site in tcp dport 21 counter drop'");
    let before = host.sh(RULES);
    let run = "iptables --flush INPUT; iptables --policy INPUT DROP; ip6tables --policy OUTPUT DROP
        nft 'flush table inet site; add table inet wall; add chain inet wall out { type filter hook output priority 0; policy drop; }'
        nft add table ip kube-proxy";
    let report = Node::new(&host, "1s").assign(&json!({
        "files": [{"path": "/srv/cut", "content": ""}],
        "scripts": [{"name": "firewall", "run": run}],
    }));
    assert_eq!(reason(&report), "RolledBack");
    assert_eq!(host.sh(RULES), before);
    host.sh("nft list table ip kube-proxy");
}
