# Prometheus's node_exporter from its release tarball, on port 9100. To upgrade, change the version
# and take the digests from that release's sha256sums.txt.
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
  files:
    - path: /usr/local/bin/node_exporter
      mode: "0755"
      contentFrom:
        url: https://github.com/prometheus/node_exporter/releases/download/v{{ vars.version }}/node_exporter-{{ vars.version }}.linux-{{ host.arch }}.tar.gz
        sha256: "{{ vars.sha256 }}"
        archiveMember: node_exporter-{{ vars.version }}.linux-{{ host.arch }}/node_exporter
    - path: /etc/systemd/system/node_exporter.service
      content: |
        [Unit]
        Description=Prometheus node_exporter

        [Service]
        ExecStart=/usr/local/bin/node_exporter
        DynamicUser=yes
        Restart=on-failure

        [Install]
        WantedBy=multi-user.target
  services:
    - name: node_exporter
      state: Running
      enabled: true
      restartOn:
        - file: /usr/local/bin/node_exporter
        - file: /etc/systemd/system/node_exporter.service
  healthChecks:
    - name: metrics
      run: curl --fail --silent --show-error --output /dev/null http://127.0.0.1:9100/metrics
