//! A node that a change cuts off gets its network back, however the change has made its rules and routes.

use hostconfig_e2e::Host;
use serde_json::json;

use super::node::{Node, reason};

const RULES: &str = "iptables-save | grep -v '^#' | sed 's/\\[.*//'; ip6tables --list-rules; nft --stateless list table inet site; nft list tables | grep inet
    ip route; ip -brief -4 address; sysctl net.ipv4.ip_default_ttl";

#[test]
fn rules_routes_and_sysctls_go_back_and_what_kubernetes_has_made_stays() {
    let host = Host::debian();
    host.sh("lab-extras; apt-get install --yes nftables
        ip address add 192.0.2.1/24 dev lo; ip route add 198.51.100.0/24 dev lo
        iptables --table nat --append OUTPUT --protocol tcp --dport 24 --jump RETURN
        iptables --append INPUT --protocol tcp --dport 23 --jump DROP
        nft 'add table inet site; add chain inet site in { type filter hook input priority 0; }; add rule inet site in tcp dport 21 counter drop'");
    let before = host.sh(RULES);
    let run = "iptables --flush INPUT; iptables --policy INPUT DROP; ip6tables --policy OUTPUT DROP
        nft 'flush table inet site; add table inet wall; add chain inet wall out { type filter hook output priority 0; policy drop; }'
        iptables --table nat --flush; sysctl net.ipv4.ip_default_ttl=1
        ip route del 198.51.100.0/24; ip address del 192.0.2.1/24 dev lo; ip route add blackhole 203.0.113.0/24
        nft add table ip kube-proxy";
    let report = Node::new(&host, "1s").assign(&json!({
        "files": [{"path": "/srv/cut", "content": ""}],
        "scripts": [{"name": "firewall", "run": run}],
    }));
    assert_eq!(reason(&report), "RolledBack");
    assert_eq!(host.sh(RULES), before);
    host.sh("nft list table ip kube-proxy");
}
