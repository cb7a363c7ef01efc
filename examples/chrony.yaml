# Keep time with chrony, from your own servers instead of the distribution's pool. The rollout goes
# on only while nodes manage to synchronise.
apiVersion: hostconfig.dev/v1alpha1
kind: HostConfig
metadata:
  name: chrony
spec:
  allNodes: true
  vars:
    - name: conf
      cases:
        - {when: os.family == "debian", value: /etc/chrony/chrony.conf}
        - {when: os.family == "rhel", value: /etc/chrony.conf}
  packages:
    - name: chrony
    # The two conflict, and no package is removed unless a config says so.
    - {name: systemd-timesyncd, state: Absent, when: os.family == "debian"}
  fileEdits:
    - name: no-pool
      path: "{{ vars.conf }}"
      line: {match: '^pool\s', state: Absent}
      requires:
        - package: chrony
    - name: servers
      path: "{{ vars.conf }}"
      block: |
        server ntp1.example.com iburst
        server ntp2.example.com iburst
        server ntp3.example.com iburst
      validate: chronyd -p -f "$1"
      requires:
        - package: chrony
  services:
    - name: "{{ 'chrony' if os.family == 'debian' else 'chronyd' }}"
      state: Running
      enabled: true
      restartOn:
        - fileEdit: no-pool
        - fileEdit: servers
  healthChecks:
    - name: synchronised
      run: chronyc waitsync 1
