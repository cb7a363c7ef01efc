# A storage VLAN on a second network card, for nodes that use systemd-networkd. Put in your own addresses.
# After a revert, networkd leaves the VLAN's device, without an address, until the next boot.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: storage-vlan
spec:
  nodeSelector:
    matchLabels: {storage-network: "true"}
  rollout: {maxUnavailable: 1}
  vars:
    - name: addresses
      value: {node-1: 10.20.0.11, node-2: 10.20.0.12, node-3: 10.20.0.13}
    - {name: address, value: "{{ vars.addresses[node.name] }}"}
    - {name: card, value: eno2}
    - name: units
      value:
        20-storage.netdev: "[NetDev]\nName=storage\nKind=vlan\nMTUBytes=9000\n[VLAN]\nId=20\n"
        20-trunk.network: "[Match]\nName={{ vars.card }}\n[Link]\nMTUBytes=9000\n[Network]\nVLAN=storage\n"
        21-storage.network: "[Match]\nName=storage\n[Network]\nAddress={{ vars.address }}/24\n"
  preconditions:
    - {name: networkd, description: systemd-networkd is running, run: systemctl is-active systemd-networkd}
  files:
    - {path: "/etc/systemd/network/{{ item.key }}", forEach: vars.units, template: true, content: "{{ item.value }}"}
  services:
    - name: systemd-networkd
      reloadOn: [{file: "/etc/systemd/network/{{ item.key }}"}]
  healthChecks:
    - name: address
      template: true
      run: ip -brief address show storage | grep -F {{ vars.address | quote }}/
