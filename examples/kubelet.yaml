# Let the kubelet pull five images at once. The path is kubeadm's; `kubeadm upgrade` rewrites that
# file, and the keys are then merged in again. The agent restarts kubelet after each change.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: kubelet
spec:
  allNodes: true
  fileEdits:
    - name: parallel-pulls
      path: /var/lib/kubelet/config.yaml
      merge:
        format: YAML
        content: |
          serializeImagePulls: false
          maxParallelImagePulls: 5
