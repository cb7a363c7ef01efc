apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: motd
spec:
  allNodes: true
  files:
    - path: /etc/motd
      contentFrom:
        configMapKeyRef: {name: motd, key: motd}
