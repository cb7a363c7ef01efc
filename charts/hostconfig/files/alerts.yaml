# Prometheus rules. They expect a `node` label on the agents' targets, as the PodMonitor sets.
groups:
  - name: hostconfig
    rules:
      - alert: HostConfigStalled
        expr: max by (config) (hostconfig_config_state{phase="Stalled"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "HostConfig {{ $labels.config }} is Stalled"
          description: "Run: kubectl hostconfig status {{ $labels.config }}"
      - alert: HostConfigNotReady
        expr: >-
          max by (config) (hostconfig_config_state{phase="Reconciling",
          reason!~"Suspended|NodePaused|WaitingForWindow|WaitingForPods|CanarySoaking"}) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "HostConfig {{ $labels.config }} has not been Ready for an hour"
          description: "Run: kubectl hostconfig status {{ $labels.config }}"
      - alert: HostConfigUpdatesUnknown
        expr: max by (config) (hostconfig_config_update_nodes{state="Unknown"}) > 0
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Some nodes of HostConfig {{ $labels.config }} can't tell which updates they lack"
          description: "Run: kubectl hostconfig updates {{ $labels.config }}"
      - alert: HostConfigNoLeader
        expr: absent(hostconfig_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No hostconfig controller leads, so nothing rolls out and status is stale
          description: Check the controller's pods, their logs, and that they are scraped.
      - alert: HostConfigRepairsRepeating
        expr: >-
          sum by (config, node) (increase(hostconfig_agent_repairs_total[15m])) > 0
          or sum by (config, node) (hostconfig_agent_contested_resources) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something on {{ $labels.node }} keeps undoing HostConfig {{ $labels.config }}"
          description: "Run: kubectl hostconfig status --node {{ $labels.node }}"
