# Report where nodes differ from a baseline, and change nothing. `kubectl get hc` shows whether any
# do, and each node's HostState lists what `mode: Enforce` would change there.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: compliance-audit
spec:
  allNodes: true
  mode: Audit
  interval: 1h
  packages:
    - {name: telnet, state: Absent}
  files:
    - {path: /etc/passwd, mode: "0644", owner: root, group: root}
    - {path: /etc/group, mode: "0644", owner: root, group: root}
    - {path: /etc/hosts.equiv, state: Absent}
  fileEdits:
    - name: password-age
      path: /etc/login.defs
      line: {match: '^PASS_MAX_DAYS\s', value: "PASS_MAX_DAYS\t365"}
  kernelModules:
    - {name: dccp, state: Blocked}
    - {name: rds, state: Blocked}
  sysctls:
    - {name: kernel.dmesg_restrict, value: "1"}
    - {name: net.ipv4.conf.all.accept_redirects, value: "0"}
  scripts:
    # An audit runs `check`, and never `run`.
    - name: no-empty-passwords
      check: "! grep -q '^[^:]*::' /etc/shadow"
      run: "awk -F: '$2 == \"\" { print $1 }' /etc/shadow | xargs -rn1 usermod --lock"
