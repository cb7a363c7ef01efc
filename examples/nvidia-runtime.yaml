# A second containerd runtime, from NVIDIA's repository, on nodes that have the driver. Pods reach
# it through a RuntimeClass with `handler: nvidia`. First fetch the signing key, check it, and run:
#   curl -fsSLO https://nvidia.github.io/libnvidia-container/gpgkey
#   kubectl -n hostconfig create configmap nvidia --from-file=gpgkey
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: nvidia-runtime
spec:
  nodeSelector:
    matchLabels: {example.com/gpu: nvidia}
  repositories:
    - name: nvidia-container-toolkit
      url: https://nvidia.github.io/libnvidia-container/stable/{{ 'deb/$(ARCH)' if os.family == 'debian' else 'rpm/$basearch' }}
      keyFrom:
        configMapKeyRef: {name: nvidia, key: gpgkey}
  packages:
    - name: nvidia-container-toolkit
  fileEdits:
    # The agent restarts containerd after this edit.
    # For a file with `version = 3`, change the 2 below, and the plugin to io.containerd.cri.v1.runtime.
    - name: nvidia-runtime
      path: /etc/containerd/config.toml
      merge:
        format: TOML
        content: |
          [plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
          # A file that lists any runtime must list the default one too.
          runc.runtime_type = "io.containerd.runc.v2"
          nvidia.runtime_type = "io.containerd.runc.v2"
          nvidia.options.BinaryName = "/usr/bin/nvidia-container-runtime"
          # Must agree with the kubelet's cgroupDriver.
          nvidia.options.SystemdCgroup = true
      validate: grep -q '^version *= *2' "$1" && containerd --config "$1" config dump >/dev/null
      requires:
        - package: nvidia-container-toolkit
