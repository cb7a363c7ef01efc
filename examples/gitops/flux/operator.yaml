# The operator. Replace the url with where the release workflow pushed the chart.
apiVersion: v1
kind: Namespace
metadata:
  name: hostconfig
  labels:
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    # It holds the controller's key.
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: hostconfig
  namespace: hostconfig
spec:
  interval: 1h
  url: oci://registry.example.com/charts/hostconfig
  ref: {tag: 0.1.0}
  layerSelector:
    mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip
    operation: copy
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: hostconfig
  namespace: hostconfig
spec:
  interval: 1h
  chartRef: {kind: OCIRepository, name: hostconfig}
