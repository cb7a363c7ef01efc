# What a playbook does to a node before Kubernetes is installed: packages, modules, sysctls, DNS and /etc/hosts.
# Put in your own DNS servers.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: node-prep
spec:
  allNodes: true
  vars:
    - {name: dns, value: [10.233.0.3, 10.0.0.2]}
    - {name: dualStack, value: false}
    - name: peers
      valueFrom: {nodes: {}, default: []}
    - name: ofFamily
      value:
        debian: [conntrack, libseccomp2, apparmor]
        rhel: [conntrack-tools, libseccomp, container-selinux]
    - {name: tools, value: [socat, ebtables, ipset, ipvsadm, rsync, unzip, e2fsprogs, xfsprogs]}
    - {name: modules, value: [br_netfilter, ip_vs, ip_vs_rr, ip_vs_wrr, ip_vs_sh, nf_conntrack]}
    - name: directories
      value: [/etc/kubernetes, /etc/kubernetes/manifests, /etc/cni/net.d, /opt/cni/bin, /var/lib/calico]
    - name: sysctls
      value:
        net.ipv4.ip_forward: 1
        net.ipv4.ip_local_reserved_ports: 30000-32767
        net.bridge.bridge-nf-call-iptables: 1
        net.bridge.bridge-nf-call-ip6tables: 1
        vm.overcommit_memory: 1
        kernel.panic: 10
        kernel.panic_on_oops: 1
  preconditions:
    - name: memory
      description: at least 1.5 GB of memory
      run: awk '/MemTotal/ {exit $2 < 1500000}' /proc/meminfo
  packages:
    - {name: "{{ item }}", forEach: "vars.tools + vars.ofFamily[os.family]", recommends: false}
  kernelModules:
    - {name: "{{ item }}", forEach: vars.modules}
    - {name: dummy, options: numdummies=0}
  groups:
    - {name: kube-cert, system: true}
  users:
    - {name: kube, system: true, group: kube-cert}
  files:
    - {path: "{{ item }}", forEach: vars.directories, type: Directory, owner: kube, mode: "0755"}
    - path: /etc/systemd/resolved.conf.d/cluster.conf
      when: active("systemd-resolved")
      template: true
      content: |
        [Resolve]
        DNS={{ vars.dns | join(" ") }}
        Domains=default.svc.cluster.local svc.cluster.local
    - path: /etc/NetworkManager/conf.d/k8s.conf
      when: active("NetworkManager")
      content: |
        [keyfile]
        unmanaged-devices+=interface-name:kube-ipvs0;interface-name:nodelocaldns
  fileEdits:
    - name: peers
      path: /etc/hosts
      template: true
      block: |
        # The nodes of this cluster.
        {% for peer in vars.peers -%}
        {{ peer.internalIP }} {{ peer.name }}
        {% endfor -%}
    - name: name-off-loopback
      path: /etc/hosts
      line:
        match: '^(127\.0\.0\.1\s.*)\s{{ node.name }}(\s|$)'
        replace: $1$2
    - {name: prefer-ipv4, path: /etc/gai.conf, create: true, line: {value: "precedence ::ffff:0:0/96  100"}}
    - {name: selinux, path: /etc/selinux/config, ifExists: true, merge: {format: Env, content: SELINUX=permissive}}
  sysctls:
    - {name: "{{ item.key }}", value: "{{ item.value }}", forEach: vars.sysctls}
    - {name: net.ipv6.conf.all.forwarding, value: "1", when: vars.dualStack}
  swap:
    - {path: "*", state: Absent, disruption: Drain}
  scripts:
    - name: setenforce
      when: exists("/sys/fs/selinux/enforce")
      check: test "$(getenforce)" != Enforcing
      run: setenforce 0
      revert: setenforce 1
  services:
    - {name: systemd-resolved, restartOn: [{file: /etc/systemd/resolved.conf.d/cluster.conf}]}
    - {name: NetworkManager, reloadOn: [{file: /etc/NetworkManager/conf.d/k8s.conf}]}
