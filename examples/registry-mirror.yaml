# Trust a private CA, and pull docker.io's images through a mirror that it has certified.
# Put in your mirror's address, and first run:
#   kubectl -n hostconfig create configmap private-ca --from-file=ca.crt
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: registry-mirror
spec:
  allNodes: true
  rollout:
    onFailure: RollBack
  vars:
    - name: anchors
      cases:
        - {when: os.family == "debian", value: /usr/local/share/ca-certificates}
        - {when: os.family == "rhel", value: /etc/pki/ca-trust/source/anchors}
  packages:
    - name: ca-certificates
  files:
    - path: "{{ vars.anchors }}/private-ca.crt"
      contentFrom:
        configMapKeyRef: {name: private-ca, key: ca.crt}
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
  scripts:
    - name: trust
      template: true
      run: "{{ 'update-ca-certificates' if os.family == 'debian' else 'update-ca-trust' }}"
      runOn:
        - file: "{{ vars.anchors }}/private-ca.crt"
      requires:
        - package: ca-certificates
  services:
    # Running containers outlive the restart.
    - name: containerd
      restartOn:
        - script: trust
        - fileEdit: registry-hosts
  healthChecks:
    # containerd stays up when its CRI plugin refuses the settings.
    - name: cri
      run: ctr plugins ls | grep -E 'grpc.v1 +cri .* ok'
