# ./operator holds operator.yaml, and ./hosts your HostConfigs.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hostconfig
  namespace: flux-system
spec:
  interval: 1h
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./operator
  prune: true
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: hosts
  namespace: flux-system
spec:
  dependsOn: [{name: hostconfig}]
  interval: 10m
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./hosts
  prune: true
  # Ready only once every selected node is. Allow for a whole rollout.
  wait: true
  timeout: 30m
