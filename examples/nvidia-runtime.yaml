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
  rollout:
    onFailure: RollBack
  files:
    - path: /etc/apt/keyrings/nvidia.asc
      when: os.family == "debian"
      contentFrom:
        configMapKeyRef: {name: nvidia, key: gpgkey}
    - path: /etc/apt/sources.list.d/nvidia-container-toolkit.list
      when: os.family == "debian"
      content: |
        deb [signed-by=/etc/apt/keyrings/nvidia.asc] https://nvidia.github.io/libnvidia-container/stable/deb/$(ARCH) /
    - path: /etc/pki/rpm-gpg/RPM-GPG-KEY-nvidia
      when: os.family == "rhel"
      contentFrom:
        configMapKeyRef: {name: nvidia, key: gpgkey}
    - path: /etc/yum.repos.d/nvidia-container-toolkit.repo
      when: os.family == "rhel"
      content: |
        [nvidia-container-toolkit]
        name=NVIDIA Container Toolkit
        baseurl=https://nvidia.github.io/libnvidia-container/stable/rpm/$basearch
        # As in NVIDIA's own file: the index is signed, and holds each package's digest.
        repo_gpgcheck=1
        gpgcheck=0
        gpgkey=file:///etc/pki/rpm-gpg/RPM-GPG-KEY-nvidia
  packages:
    - name: nvidia-container-toolkit
  fileEdits:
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
  services:
    - name: containerd
      restartOn:
        - fileEdit: nvidia-runtime
  healthChecks:
    # containerd stays up when its CRI plugin refuses the settings.
    - name: cri
      run: ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'
