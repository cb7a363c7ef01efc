# The operator, and a directory of HostConfigs. Replace both repoURLs.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: hostconfig
  namespace: argocd
spec:
  project: default
  source:
    repoURL: registry.example.com/charts
    chart: hostconfig
    targetRevision: 0.1.0
  destination:
    server: https://kubernetes.default.svc
    namespace: hostconfig
  syncPolicy:
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: privileged
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: hosts
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/fleet.git
    path: hosts
    targetRevision: main
  destination:
    server: https://kubernetes.default.svc
    namespace: hostconfig
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [ServerSideApply=true, PruneLast=true]
    # The first sync fails until the operator's CRDs exist.
    retry: {limit: 5}
