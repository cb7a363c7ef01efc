# For `promtool test rules`.
rule_files: [rules.json]
tests:
  - interval: 1m
    input_series:
      - {series: 'hostconfig_controller_leader{pod="a"}', values: 1x70 stale}
      - {series: 'hostconfig_controller_leader{pod="b"}', values: 0x90}
      - {series: 'hostconfig_config_state{config="halted", phase="Stalled", reason="Conflict"}', values: 1x70 stale}
      - {series: 'hostconfig_config_state{config="slow", phase="Reconciling", reason="Draining"}', values: 1x30 stale}
      - {series: 'hostconfig_config_state{config="slow", phase="Reconciling", reason="NodeDown"}', values: _x31 1x39 stale}
      - {series: 'hostconfig_config_state{config="later", phase="Reconciling", reason="WaitingForWindow"}', values: 1x70 stale}
      - {series: 'hostconfig_config_state{config="fine", phase="Ready", reason="Converged"}', values: 1x70 stale}
      - {series: 'hostconfig_config_state{config="soaking", phase="Reconciling", reason="CanarySoaking"}', values: 1x70 stale}
      - {series: 'hostconfig_config_update_nodes{config="blind", state="Unknown"}', values: 1x370}
      - {series: 'hostconfig_config_update_nodes{config="behind", state="Pending"}', values: 1x370}
      - {series: 'hostconfig_agent_repairs_total{config="fought", node="n"}', values: 0+1x70}
      - {series: 'hostconfig_agent_repairs_total{config="burst", node="n"}', values: 0x30 50x40}
    promql_expr_test:
      - expr: count by (alertname, config) (ALERTS{alertstate="firing"})
        eval_time: 4m
        exp_samples: []
      - expr: count by (alertname, config) (max_over_time(ALERTS{alertstate="firing"}[65m]))
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="HostConfigStalled", config="halted"}', value: 1}
          - {labels: '{alertname="HostConfigNotReady", config="slow"}', value: 1}
          - {labels: '{alertname="HostConfigRepairsRepeating", config="fought"}', value: 1}
      - expr: count(ALERTS{alertstate="firing", alertname="HostConfigNoLeader"})
        eval_time: 80m
        exp_samples: [{labels: '{}', value: 1}]
      - expr: count by (config) (ALERTS{alertstate="firing", alertname="HostConfigUpdatesUnknown"})
        eval_time: 365m
        exp_samples: [{labels: '{config="blind"}', value: 1}]
