# Alerts about the hub itself, for a Prometheus that scrapes its /metrics as the job "tenko".
# The hub's own receivers tell of agents.
groups:
  - name: tenko
    rules:
      - alert: TenkoDown
        expr: up{job="tenko"} == 0 or absent(up{job="tenko"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The hub does not answer, so it tells nobody of stuck agents.
      - alert: TenkoNotReady
        expr: tenko_ready == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The hub gives no new verdicts. Its /readyz says why.
      - alert: TenkoNotWatching
        expr: max by (job) (tenko_watching) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No hub lets deadlines fire, so no hang is found. The hub's log says why.
      - alert: TenkoLagging
        expr: tenko_lag_seconds > 10
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The hub is more than 10 s behind its log, so verdicts come late.
      - alert: TenkoNoLeader
        expr: max by (job) (tenko_leader) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No hub publishes changes or notifies.
      - alert: TenkoReceiverFailing
        expr: max by (job, receiver) (tenko_receiver_failing) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Notifications do not reach this receiver. /v1/receivers says why.
      - alert: TenkoRefusingEvents
        expr: increase(tenko_events_refused_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: A sender's events are invalid or past a limit. `tenko sources` shows the latest.
