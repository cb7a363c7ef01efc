# Tells Kustomize where a HostConfig names a ConfigMap or Secret, so that generated names reach it.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {kind: HostConfig, path: spec/caCertificates/contentFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/files/contentFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/files/contentFrom/configMapRef/name}
      - {kind: HostConfig, path: spec/healthChecks/env/valueFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/repositories/keyFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/scripts/env/valueFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/scripts/runFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/users/sshKeysFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/vars/valueFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/varsFrom/configMapKeyRef/name}
      - {kind: HostConfig, path: spec/updates/setFrom/configMapKeyRef/name}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {kind: HostConfig, path: spec/caCertificates/contentFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/files/contentFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/files/contentFrom/secretRef/name}
      - {kind: HostConfig, path: spec/healthChecks/env/valueFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/repositories/keyFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/scripts/env/valueFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/scripts/runFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/users/passwordHashFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/users/passwordHashFrom/secretRef/name}
      - {kind: HostConfig, path: spec/users/sshKeysFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/vars/valueFrom/secretKeyRef/name}
      - {kind: HostConfig, path: spec/varsFrom/secretKeyRef/name}
