image:
  # One image holds the controller and the agent. `make publish` pushes it, and a chart that names it.
  repository: hostconfig
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For example [{name: registry}].
imagePullSecrets: []

# text or json.
logFormat: text

# Where the API server is, for clusters whose `kubernetes` Service works only once the CNI is up.
apiServer:
  host: ""
  port: 6443

# The taint that is lifted once a new node's configs are Ready. The default is lifted in any case.
# For the cluster autoscaler: startup-taint.cluster-autoscaler.kubernetes.io/hostconfig.
startupTaint: hostconfig.dev/not-ready

quota:
  # A ResourceQuota that limits nothing. GKE admits pods of a critical priority class only with one.
  enabled: true

flowSchema:
  # Puts the controller's Lease in the API server's lane for leader election, so that a busy cluster
  # can't cost the controller its lead.
  enabled: true

crds:
  # They are kept on uninstall either way.
  install: true

controller:
  # One leads; the others stand by.
  replicas: 2
  # Enough for 500 nodes with 20 configs; give it 128Mi for 5,000. See docs/performance.md.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # Added to those for the startup taint and for cordons, which the controller needs.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: CriticalAddonsOnly, operator: Exists}
  nodeSelector:
    kubernetes.io/os: linux
  # Default: prefer a different node for each replica.
  affinity: {}
  priorityClassName: system-cluster-critical
  # Lets the controller run before the CNI. Replicas then need a node each, with probePort free.
  hostNetwork: false
  probePort: 9731
  podAnnotations: {}
  podLabels: {}

agent:
  # Package transactions and scripts run on the host, outside these. Enough for 1,000 files.
  resources:
    requests: {cpu: 5m, memory: 24Mi}
  tolerations:
    - operator: Exists
  nodeSelector:
    kubernetes.io/os: linux
  # A pod would stay Pending for ever on these nodes.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions:
              - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [fargate]}
              - {key: type, operator: NotIn, values: [virtual-kubelet]}
  priorityClassName: system-node-critical
  # Replacing an agent changes nothing on its host.
  maxUnavailable: 34%
  # On the node's loopback address. 0 turns the probes off.
  probePort: 9732
  podAnnotations: {}
  podLabels: {}

drain:
  # Nodes drained at once, over all configs. Never two control-plane nodes.
  maxConcurrent: 1
  # A drain that has not evicted its pods by then is given up, and the node is uncordoned.
  timeout: 15m
  retryAfter: 5m
  # As with kubectl drain, pods with an emptyDir, or with no controller, block a drain unless allowed.
  deleteEmptyDirData: false
  evictUnmanaged: false
  # Label selectors for pods that stay on the node, such as "app=cache,tier in (edge)".
  skipPods: []
  # Label selectors for pods, such as training jobs, that are waited for after the cordon and never
  # evicted. That wait doesn't count toward the timeout.
  waitForPods: []

gates:
  # What the controller may read for a config's rollout.gates. Secrets are refused.
  # Such as: [{apiGroups: [ceph.rook.io], resources: [cephclusters]}]
  rules: []
  # The servers that a gate may query. Such as: [http://prometheus-operated.monitoring:9090]
  prometheusUrls: []

# For files with contentFrom.url.
downloads:
  # Such as http://proxy.example.com:3128. For one with a password, use proxySecret instead.
  proxy: ""
  # A Secret in this namespace whose key "proxy" holds the URL.
  proxySecret: ""
  # Comma-separated hosts and .domains to reach directly.
  noProxy: ""
  # PEM certificates to trust beside the host's own.
  caBundle: ""
  maxBytes: 2147483648
  timeout: 30m

metrics:
  # Opens agent.probePort on each node's own address, without authentication. Otherwise the agent
  # listens on loopback only. The controller always serves /metrics on controller.probePort.
  enabled: false
  # The first two need the Prometheus Operator. An empty namespace means the release's.
  podMonitor:
    enabled: false
    namespace: ""
    labels: {}
    interval: 30s
  prometheusRule:
    enabled: false
    namespace: ""
    labels: {}
  # A ConfigMap for Grafana's sidecar.
  dashboard:
    enabled: false
    namespace: ""
    labels:
      grafana_dashboard: "1"

uninstall:
  # After `helm uninstall`, a Job removes the finalizers that would hang a config's or a CRD's deletion.
  releaseFinalizers: true
