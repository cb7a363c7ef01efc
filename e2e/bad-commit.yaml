# A typo that keeps kubelet from starting. The path is that of the lab's nodes.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: kubelet
spec:
  allNodes: true
  fileEdits:
    - name: max-pods
      path: /etc/kubernetes/kubelet.yaml
      merge:
        format: YAML
        content: |
          maxPods: many
