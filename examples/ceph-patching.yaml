# Patches the nodes of a Rook-Ceph cluster, rack by rack. Ceph moves no data while a node is away, and the next
# node waits until Ceph is healthy and no critical alert fires. See docs/guides/from-kured.md.
#
# Install the chart in the namespace hostconfig, with these values:
#   gates:
#     rules: [{apiGroups: [ceph.rook.io], resources: [cephclusters]}]
#     prometheusUrls: [http://prometheus-operated.monitoring:9090]
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: ceph-patching
spec:
  nodeSelector:
    matchLabels: {pool: storage}
  updates: {scope: Security, schedule: "0 2 * * TUE", timeZone: Europe/Berlin}
  maintenanceWindows: [{days: [Tue, Wed], start: "02:00", end: "06:00", timeZone: Europe/Berlin}]
  freezes: [{from: "2027-12-20", until: "2028-01-03"}]
  rollout:
    maxUnavailable: 1
    topologyKey: topology.rook.io/rack
    # Ceph's pods keep only sockets and logs in their emptyDirs.
    drain: {deleteEmptyDirData: true, timeout: 30m}
    gates:
      - {name: ceph, apiVersion: ceph.rook.io/v1, kind: CephCluster, namespace: rook-ceph, expr: 'object.status.ceph.health == "HEALTH_OK"'}
      - name: alerts
        prometheus:
          url: http://prometheus-operated.monitoring:9090
          query: ALERTS{alertstate="firing", severity="critical"}
    hooks:
      beforeDrain:
        - {name: noout, cronJob: ceph-set-noout}
        - {name: announce, run: 'logger "$NODE_NAME is about to be patched"'}
      afterUncordon:
        - {name: noout, cronJob: ceph-unset-noout}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: ceph-set-noout, namespace: hostconfig}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: ceph-hooks
          restartPolicy: Never
          containers:
            - name: ceph
              image: registry.k8s.io/kubectl:v1.34.0
              # Ceph must know the host by its Node's name. Rook replaces any dots in that name with dashes.
              args: [-n, rook-ceph, exec, deploy/rook-ceph-tools, --, ceph, osd, set-group, noout, $(NODE_NAME)]
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: ceph-unset-noout, namespace: hostconfig}
spec:
  suspend: true
  schedule: "@yearly"
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: ceph-hooks
          restartPolicy: Never
          containers:
            - name: ceph
              image: registry.k8s.io/kubectl:v1.34.0
              args: [-n, rook-ceph, exec, deploy/rook-ceph-tools, --, ceph, osd, unset-group, noout, $(NODE_NAME)]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: ceph-hooks, namespace: hostconfig}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: ceph-hooks, namespace: rook-ceph}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: ceph-hooks, namespace: rook-ceph}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: ceph-hooks}
subjects: [{kind: ServiceAccount, name: ceph-hooks, namespace: hostconfig}]
