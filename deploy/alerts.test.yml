# Each case asserts the whole set of alerts that fire, so a rule that fires wrongly fails too.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an owner that dies with moves parked is critical until another takes over
    interval: 1m
    input_series:
      - series: up{job="flyball", instance="a"}
        values: 1 1 0x60
      - series: flyball_role{job="flyball", instance="a", cluster_id="c", scope="moves", role="active"}
        values: 1 1 stale
      - series: flyball_move_parked_partitions{job="flyball", instance="a", cluster_id="c", broker="1"}
        values: 3 3 stale
      - series: up{job="flyball", instance="b"}
        values: 0x30 1x9 0x20
      - series: flyball_role{job="flyball", instance="b", cluster_id="c", scope="moves", role="active"}
        values: _x31 1x9 stale
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="FlyballAbsent"}', value: 1 }
          - { labels: '{alertname="FlyballAbsentWithMovesParked"}', value: 1 }
      - { expr: *firing, eval_time: 35m, exp_samples: [] }
      # The second owner left nothing parked.
      - expr: *firing
        eval_time: 55m
        exp_samples: [{ labels: '{alertname="FlyballAbsent"}', value: 1 }]

  - name: a problem must last, and latency counts only during a copy
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x30 }
      - { series: 'flyball_alerts{instance="a"}', values: 1 1 0x8 1x19 }
      - { series: 'flyball_config_contested{instance="a"}', values: 0x30 }
      - { series: 'flyball_reload_refused{instance="a"}', values: 0x30 }
      - { series: 'flyball_ready{instance="b"}', values: 1x10 0x19 }
      - { series: 'flyball_broker_burn_ratio{broker="1"}', values: 5x30 }
      - { series: 'flyball_broker_delivered_bytes_per_second{broker="1"}', values: 0x10 1000000x19 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="FlyballNeedsAttention"}', value: 2 }
          - { labels: '{alertname="FlyballObjectiveMissed"}', value: 1 }

  - name: a fight and a refused reload are each told once
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x30 }
      - { series: flyball_alerts, values: 0x10 2x19 }
      - { series: flyball_config_contested, values: 0x10 1x19 }
      - { series: flyball_reload_refused, values: 0x10 1x19 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="FlyballConfigFight"}', value: 1 }
          - { labels: '{alertname="FlyballReloadRefused"}', value: 1 }

  - name: a move that stands still has stalled, unless it is paused
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x60 }
      - { series: 'flyball_move_remaining_bytes{broker="1"}', values: 900-10x20 700x39 }
      - { series: 'flyball_move_delivered_bytes_per_second{broker="1"}', values: 5x60 }
      - { series: 'flyball_move_floor_bytes_per_second{broker="1"}', values: 5x60 }
      - { series: 'flyball_move_copying_partitions{broker="1"}', values: 1x60 }
      - { series: 'flyball_overrides{kind="pause"}', values: 0x45 1x14 }
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [] }
      - expr: *firing
        eval_time: 40m
        exp_samples: [{ labels: '{alertname="FlyballMoveStalled"}', value: 1 }]
      - { expr: *firing, eval_time: 50m, exp_samples: [] }

  - name: a throttle is ineffective only if this instance sets it
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x30 }
      - { series: 'flyball_role{scope="moves", role="active"}', values: 0x10 1x19 }
      - { series: 'flyball_move_delivered_bytes_per_second{broker="1"}', values: 90x30 }
      - { series: 'flyball_move_allowed_bytes_per_second{broker="1"}', values: 20x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="FlyballThrottleIneffective"}', value: 1 }]

  - name: lag warns before it reaches the RPO, but not while it is high and steady
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x30 }
      - { series: 'flyball_flow_rpo_seconds{flow="A->B"}', values: 600x30 }
      - { series: 'flyball_flow_lag_seconds{flow="A->B"}', values: 320x10 360+40x19 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 16m
        exp_samples: [{ labels: '{alertname="FlyballRpoAtRisk"}', value: 1 }]

  - name: each trouble of a flow or plan has its alert, and health has none
    interval: 1m
    input_series:
      - { series: 'up{job="flyball"}', values: 1x30 }
      - { series: 'flyball_plan_late_seconds', values: 0x10 900x19 }
      - { series: 'flyball_flow_diagnosis{flow="a", reason="catching-up"}', values: 1x10 stale }
      - { series: 'flyball_flow_diagnosis{flow="a", reason="task-failed"}', values: _x11 1x19 }
      - { series: 'flyball_flow_diagnosis{flow="b", reason="unknown"}', values: _x11 1x19 }
      - { series: 'flyball_flow_concern{flow="b", reason="shared-quota"}', values: 1x30 }
      - { series: 'flyball_flow_concern{flow="b", reason="retention-near"}', values: _x11 1x19 }
      - { series: 'flyball_flow_concern{flow="b", reason="quota-ignored"}', values: _x11 1x19 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="FlyballPlanLate"}', value: 1 }
          - { labels: '{alertname="FlyballMirrorStalled"}', value: 1 }
          - { labels: '{alertname="FlyballMirrorUnmeasured"}', value: 1 }
          - { labels: '{alertname="FlyballMirrorLosingData"}', value: 1 }
          - { labels: '{alertname="FlyballQuotaIneffective"}', value: 1 }
