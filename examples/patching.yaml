# Security updates every Saturday: canaries first, a day's soak, then zone by zone, with a drain, and a
# reboot where one is needed. Label a node of each OS release canary=true. See docs/guides/from-kured.md.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: patching
spec:
  allNodes: true
  updates:
    scope: Security
    exclude: ["nvidia-*"]
    schedule: "0 2 * * SAT"
    timeZone: Europe/Berlin
  rollout:
    canary:
      matchLabels: {canary: "true"}
    canarySoak: 24h
    topologyKey: topology.kubernetes.io/zone
