# promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'pinch_agents{state="online"}', values: 90x20 70x20}
      - {series: 'pinch_agents{state="offline"}', values: 10x20 30x20}
      - {series: 'pinch_agents{state="pending"}', values: 500x41}
      - {series: 'pinch_jobs_total{outcome="halted"}', values: 0x20 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: PinchManyAgentsOffline}
      - eval_time: 40m
        alertname: PinchManyAgentsOffline
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Over a fifth of the fleet is offline. See pinch-run manage.down.
      - eval_time: 25m
        alertname: PinchRolloutHalted
        exp_alerts:
          - exp_labels: {severity: warning, outcome: halted}
            exp_annotations:
              summary: A rollout has halted. See pinch-run rollout.list.
      - {eval_time: 40m, alertname: PinchRolloutHalted}
