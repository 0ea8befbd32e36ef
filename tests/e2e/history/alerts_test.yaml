# For `promtool test rules`.
rule_files: [../../../deploy/prometheus/alerts.yaml]
tests:
  - name: every alert is quiet for ten minutes of health, and fires in ten minutes of trouble
    interval: 1m
    input_series:
      - { series: 'up{job="tenko"}', values: 1x10 0x10 }
      - { series: 'tenko_ready{job="tenko"}', values: 1x10 0x10 }
      - { series: 'tenko_watching{job="tenko"}', values: 1x10 0x10 }
      - { series: 'tenko_lag_seconds{job="tenko"}', values: 0x10 60x10 }
      - { series: 'tenko_leader{job="tenko",instance="a"}', values: 1x10 0x10 }
      - { series: 'tenko_leader{job="tenko",instance="b"}', values: 0x21 }
      - { series: 'tenko_receiver_failing{job="tenko",receiver="chat"}', values: 0x10 1x10 }
      - { series: 'tenko_events_refused_total{job="tenko"}', values: 7x10 8+1x10 }
    promql_expr_test:
      - { expr: count(ALERTS), eval_time: 10m, exp_samples: [] }
      - { expr: 'count(ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: [{ labels: "{}", value: 7 }] }
