# Trust a private CA, and pull docker.io's images through a mirror that it has certified.
# Put in your mirror's address, and first run:
#   kubectl -n hostconfig create configmap private-ca --from-file=ca.crt
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: registry-mirror
spec:
  allNodes: true
  packages:
    - name: ca-certificates
  caCertificates:
    - name: private-ca
      contentFrom:
        configMapKeyRef: {name: private-ca, key: ca.crt}
  files:
    - path: /etc/containerd/certs.d/docker.io/hosts.toml
      content: |
        server = "https://registry-1.docker.io"

        [host."https://mirror.example.com"]
        capabilities = ["pull", "resolve"]
  fileEdits:
    # For a file with `version = 3`, change the 2 below, and the plugin to io.containerd.cri.v1.images.
    - name: registry-hosts
      path: /etc/containerd/config.toml
      merge:
        format: TOML
        content: |
          [plugins."io.containerd.grpc.v1.cri".registry]
          config_path = "/etc/containerd/certs.d"
      validate: grep -q '^version *= *2' "$1" && containerd --config "$1" config dump >/dev/null
  services:
    # The edit above restarts containerd by itself, but a new CA does not.
    # Running containers outlive the restart.
    - name: containerd
      restartOn:
        - caCertificate: private-ca
