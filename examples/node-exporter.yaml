# Prometheus's node_exporter from its release tarball, under its own user, on port 9100. To upgrade,
# change the version and take the digests from that release's sha256sums.txt.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: node-exporter
spec:
  allNodes: true
  removalPolicy: Revert
  vars:
    - {name: version, value: 1.9.1}
    - name: sha256
      cases:
        - when: host.arch == "amd64"
          value: becb950ee80daa8ae7331d77966d94a611af79ad0d3307380907e0ec08f5b4e8
        - when: host.arch == "arm64"
          value: 848f139986f63232ced83babe3cad1679efdbb26c694737edc1f4fbd27b96203
  users:
    - {name: node-exporter, system: true, shell: /usr/sbin/nologin}
  files:
    - path: /opt/node_exporter
      type: Directory
      contentFrom:
        url: https://github.com/prometheus/node_exporter/releases/download/v{{ vars.version }}/node_exporter-{{ vars.version }}.linux-{{ host.arch }}.tar.gz
        sha256: "{{ vars.sha256 }}"
        stripComponents: 1
  services:
    - name: node_exporter
      state: Running
      enabled: true
      unit: |
        [Unit]
        Description=Prometheus node_exporter

        [Service]
        ExecStart=/opt/node_exporter/node_exporter
        User=node-exporter
        Restart=on-failure

        [Install]
        WantedBy=multi-user.target
      requires:
        - user: node-exporter
      restartOn:
        - file: /opt/node_exporter
  healthChecks:
    - name: metrics
      run: curl --fail --silent --show-error --output /dev/null http://127.0.0.1:9100/metrics
