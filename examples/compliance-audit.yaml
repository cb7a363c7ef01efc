# Report where nodes differ from a baseline, and change nothing. `kubectl get hc` counts the nodes
# that do, and `kubectl hostconfig audit` lists them by rule.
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
    - {path: /etc/passwd, maxMode: "0644", owner: root, group: root}
    - {path: /etc/group, maxMode: "0644", owner: root, group: root}
    - {path: /etc/cron.allow, ifExists: true, maxMode: "0640", owner: root}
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
  assertions:
    - name: no-empty-passwords
      description: every account has a password, or is locked
      run: "! grep -o '^[^:]*::' /etc/shadow"
