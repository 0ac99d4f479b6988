# Prometheus alert rules for a scrape job named "flyball". docs/runbook.md has an entry for each.
# Test them with:  promtool test rules deploy/alerts.test.yml
groups:
  - name: flyball
    rules:
      - alert: FlyballAbsent
        expr: absent(up{job="flyball"} == 1)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No flyball instance answers
          runbook: docs/runbook.md#flyballabsent

      # The count of parked copies goes with its instance, so it is remembered until one is back.
      - record: cluster_id:flyball_move_parked_partitions:last
        expr: |
          max by (cluster_id) (flyball_move_parked_partitions)
          or 0 * max by (cluster_id) (flyball_role{scope="moves", role!="standby"} == 1)
          or max by (cluster_id) (cluster_id:flyball_move_parked_partitions:last)

      - alert: FlyballAbsentWithMovesParked
        expr: |
          cluster_id:flyball_move_parked_partitions:last > 0
          unless on (cluster_id) flyball_role{scope="moves", role!="standby"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Moves are parked in {{ $labels.cluster_id }}, with nothing to unpark them
          runbook: docs/runbook.md#flyballabsentwithmovesparked

      # Two kinds of problem have alerts of their own.
      - alert: FlyballNeedsAttention
        expr: flyball_alerts > flyball_config_contested + flyball_reload_refused or flyball_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} reports a problem"
          runbook: docs/runbook.md#flyballneedsattention

      - alert: FlyballConfigFight
        expr: flyball_config_contested == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Another tool keeps undoing a throttle or quota of {{ $labels.instance }}
          runbook: docs/runbook.md#flyballconfigfight

      - alert: FlyballReloadRefused
        expr: flyball_reload_refused == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} still runs on its earlier configuration"
          runbook: docs/runbook.md#flyballreloadrefused

      - alert: FlyballObjectiveMissed
        expr: |
          avg_over_time(flyball_broker_burn_ratio[5m]) > 2
          and flyball_broker_delivered_bytes_per_second > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Live latency on broker {{ $labels.broker }} is over the objective during a copy
          runbook: docs/runbook.md#flyballobjectivemissed

      - alert: FlyballMoveStalled
        expr: |
          flyball_move_remaining_bytes >= flyball_move_remaining_bytes offset 5m
          and flyball_move_delivered_bytes_per_second <= flyball_move_floor_bytes_per_second
          and flyball_move_copying_partitions > 0
          unless on (job, instance) flyball_overrides{kind="pause"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The moves of broker {{ $labels.broker }} are getting no closer to their end
          runbook: docs/runbook.md#flyballmovestalled

      - alert: FlyballThrottleIneffective
        expr: |
          avg_over_time(flyball_move_delivered_bytes_per_second[2m])
            > 2 * avg_over_time(flyball_move_allowed_bytes_per_second[2m])
          and on (job, instance) flyball_role{scope="moves", role="active"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Broker {{ $labels.broker }} copies at over twice the rate that it is allowed
          runbook: docs/runbook.md#flyballthrottleineffective

      - alert: FlyballPlanLate
        expr: flyball_plan_late_seconds > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The plan will miss its deadline by {{ $value | humanizeDuration }}
          runbook: docs/runbook.md#flyballplanlate

      # Lag that is past the RPO, or has reached half of it and will pass it within five minutes.
      - alert: FlyballRpoAtRisk
        expr: |
          flyball_flow_lag_seconds > flyball_flow_rpo_seconds
          or predict_linear(flyball_flow_lag_seconds[5m], 300) > flyball_flow_rpo_seconds
            and flyball_flow_lag_seconds > flyball_flow_rpo_seconds / 2
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Flow {{ $labels.flow }} has missed its RPO, or soon will
          runbook: docs/runbook.md#flyballrpoatrisk

      - alert: FlyballMirrorStalled
        expr: max without (reason) (flyball_flow_diagnosis{reason=~"stalled|task-failed"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Flow {{ $labels.flow }} has stopped mirroring
          runbook: docs/runbook.md#flyballmirrorstalled

      - alert: FlyballMirrorUnmeasured
        expr: |
          flyball_flow_diagnosis{reason="unknown"} or flyball_flow_concern{reason="metrics-missing"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The lag or the worker metrics of flow {{ $labels.flow }} cannot be read
          runbook: docs/runbook.md#flyballmirrorunmeasured

      - alert: FlyballMirrorLosingData
        expr: max without (reason) (flyball_flow_concern{reason=~"retention-near|records-lost"})
        labels: { severity: critical }
        annotations:
          summary: Source retention is overtaking flow {{ $labels.flow }}
          runbook: docs/runbook.md#flyballmirrorlosingdata

      - alert: FlyballQuotaIneffective
        expr: flyball_flow_concern{reason="quota-ignored"}
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Flow {{ $labels.flow }} runs faster than its quota allows
          runbook: docs/runbook.md#flyballquotaineffective
