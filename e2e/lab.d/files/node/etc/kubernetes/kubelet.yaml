apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication:
  x509:
    clientCAFile: /etc/kubernetes/ca.crt

# The lease is renewed four times in its duration.
nodeLeaseDurationSeconds: 12
nodeStatusUpdateFrequency: 3s
crashLoopBackOff:
  maxContainerRestartPeriod: 5s

# The kernel, swap and disk belong to the machine that runs the lab.
featureGates:
  KubeletInUserNamespace: true
  KubeletCrashLoopBackOffMax: true
failSwapOn: false
cgroupsPerQOS: false
enforceNodeAllocatable: []
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 0%
  imagefs.available: 0%
