# A host firewall that admits the cluster's nodes, and follows them as they join and leave. Put in your own networks
# and ports. If the API server is not one of the nodes, add its address, or the change is rolled back.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: firewall
spec:
  allNodes: true
  vars:
    - {name: networks, value: [10.244.0.0/16]}
    - {name: ports, value: [22, 9100, 30000-32767]}
    - name: peers
      valueFrom: {nodes: {}}
    - name: role
      valueFrom: {nodeLabel: node-role.kubernetes.io/control-plane, default: worker}
  packages:
    - {name: nftables, recommends: false}
  files:
    - path: /etc/nftables.d/hostconfig.nft
      template: true
      validate: nft --check --file "$1"
      requires: [{package: nftables}]
      content: |
        table inet hostconfig
        delete table inet hostconfig
        table inet hostconfig {
          chain input {
            type filter hook input priority 0; policy drop;
            ct state established,related accept
            iif lo accept
            meta l4proto { icmp, ipv6-icmp } accept
            ip saddr { {{ vars.peers | map(attribute="internalIP") | join(", ") }} } accept
            ip saddr { {{ vars.networks | join(", ") }} } accept
            tcp dport { {{ vars.ports | join(", ") }} } accept
        {%- if vars.role != "worker" %}
            tcp dport 6443 accept
        {%- endif %}
          }
        }
  services:
    - name: host-firewall
      state: Running
      enabled: true
      reloadOn: [{file: /etc/nftables.d/hostconfig.nft}]
      unit: |
        [Unit]
        After=nftables.service
        [Service]
        Type=oneshot
        RemainAfterExit=yes
        ExecStart=nft --file /etc/nftables.d/hostconfig.nft
        ExecReload=nft --file /etc/nftables.d/hostconfig.nft
        ExecStop=-nft delete table inet hostconfig
        [Install]
        WantedBy=multi-user.target
  healthChecks:
    # This reports rules that someone has flushed.
    - {name: loaded, run: nft list table inet hostconfig, timeout: 10s}
