# Let the kubelet pull five images at once. The path is kubeadm's; `kubeadm upgrade` rewrites that
# file, and the keys are then merged in again.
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
  services:
    - name: kubelet
      restartOn:
        - fileEdit: parallel-pulls
  healthChecks:
    - name: kubelet
      run: curl --fail --silent --show-error http://127.0.0.1:10248/healthz
