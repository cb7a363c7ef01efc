# Keeps a host file as a plain file in Git. Try: kubectl apply -k examples/gitops/kustomize
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The operator's: configs read sources from no other.
namespace: hostconfig
resources: [motd.yaml]
configurations: [references.yaml]
configMapGenerator:
  - name: motd
    files: [motd]
