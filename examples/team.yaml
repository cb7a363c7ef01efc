# A team's accounts, a leaver, root's console password, and a nightly job. First create the sources:
#   kubectl -n hostconfig create configmap team --from-file=team.yaml
#   kubectl -n hostconfig create secret generic root-password --from-literal=hash="$(openssl passwd -6)"
# team.yaml has a list `team`, each with a name, a uid and a key, and a list `leavers` of names.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: team
spec:
  allNodes: true
  varsFrom:
    - configMapKeyRef: {name: team, key: team.yaml}
  groups:
    - {name: ops, gid: 2000}
  users:
    - name: "{{ item.name }}"
      forEach: vars.team
      uid: "{{ item.uid }}"
      shell: /bin/bash
      groups: [ops]
      absentGroups: [sudo]
      sshKeys: ["{{ item.key }}"]
      exclusiveKeys: true
    - {name: "{{ leaver }}", forEach: leaver in vars.leavers, state: Absent}
    - name: root
      passwordHashFrom:
        secretKeyRef: {name: root-password, key: hash}
  services:
    - name: etcd-snapshot.service
      unit: |
        [Service]
        Type=oneshot
        ExecStart=/usr/local/bin/etcd-snapshot
    - name: etcd-snapshot.timer
      state: Running
      enabled: true
      unit: |
        [Timer]
        OnCalendar=03:00
        RandomizedDelaySec=1h
        [Install]
        WantedBy=timers.target
