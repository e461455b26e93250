# Alerts for a pinch master that Prometheus scrapes as the job `pinch`. Fit the thresholds to your fleet.
groups:
  - name: pinch
    rules:
      - alert: PinchMasterDown
        expr: up{job="pinch"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The master does not answer, or the scraper's token has expired.

      - alert: PinchStoreUnhealthy
        expr: pinch_store_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The store takes no new work. Look for a full disk.

      - alert: PinchStoreSlow
        expr: histogram_quantile(0.9, rate(pinch_store_commit_seconds_bucket[10m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits are slow, and jobs that change devices wait for them.

      - alert: PinchManyAgentsOffline
        expr: >-
          sum without (state) (pinch_agents{state="offline"})
          / sum without (state) (pinch_agents{state=~"online|offline"}) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the fleet is offline. See pinch-run manage.down.

      - alert: PinchKeyDenied
        expr: pinch_agents{state="denied"} > 0
        labels: {severity: warning}
        annotations:
          summary: A device has claimed a known id with another key. See pinch-key -L.

      - alert: PinchDevicesOutOfSync
        expr: pinch_devices{state=~"drifted|failed"} > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Devices have drifted, or their states have failed. See pinch-run fleet.status.

      - alert: PinchRolloutHalted
        expr: increase(pinch_jobs_total{outcome="halted"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A rollout has halted. See pinch-run rollout.list.

      - alert: PinchReactorBehind
        expr: pinch_reactor_lag_seconds > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A rule is over a minute behind its events. See pinch-run reactor.status.

      - alert: PinchReactorLostEvents
        expr: increase(pinch_reactor_dropped_events_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Events left the log before a rule came to them. Raise event_log_size.

      - alert: PinchReactionsFailed
        expr: pinch_reactor_failed_reactions > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Reactions have failed. See pinch-run reactor.failures.
