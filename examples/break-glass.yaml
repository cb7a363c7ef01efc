# A way in when the cluster can't help: one user, with SSH keys and sudo. Keys that are not in the
# ConfigMap are removed from the nodes. First run:
#   kubectl -n hostconfig create configmap break-glass --from-file=authorized_keys
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: break-glass
spec:
  allNodes: true
  removalPolicy: Revert
  packages:
    - {name: sudo, removalPolicy: Retain}
  users:
    - name: break-glass
      shell: /bin/bash
      locked: false
      exclusiveKeys: true
      sshKeysFrom:
        configMapKeyRef: {name: break-glass, key: authorized_keys}
  files:
    - path: /etc/sudoers.d/break-glass
      mode: "0440"
      content: |
        break-glass ALL=(ALL) NOPASSWD: ALL
      validate: visudo --check --file "$1"
      requires:
        - package: sudo
        - user: break-glass
