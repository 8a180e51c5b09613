# Prometheus alert rules for dielb. Name this file under rule_files in prometheus.yml.
groups:
  - name: dielb
    rules:
      - alert: DielbServiceNotReady
        expr: dielb_service_ready == 0 unless dielb_service_bypassed == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} cannot be served. See dielbctl ready."

      - alert: DielbDieDown
        expr: dielb_die_up == 0 unless dielb_die_draining == 1 unless dielb_die_removed == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Die {{ $labels.die }} of {{ $labels.service }} is down. See dielbctl status."

      # The score that the pending policy evens out, over the dies that take connections.
      - record: die:dielb_pending_per_weight:avg5m
        expr: |
          (avg_over_time(dielb_die_pending_requests[5m]) + 1) / (avg_over_time(dielb_die_weight[5m]) > 0)
          and dielb_die_up == 1 unless dielb_die_draining == 1

      # With few requests waiting, the scores differ by weight alone and nobody suffers.
      - alert: DielbImbalance
        expr: |
          die:dielb_pending_per_weight:avg5m
            > ignoring (die) group_left 3 * min without (die) (die:dielb_pending_per_weight:avg5m)
          and avg_over_time(dielb_die_pending_requests[5m]) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Die {{ $labels.die }} of {{ $labels.service }} has over three times the pending requests per weight of another."

      - alert: DielbNotSteering
        expr: dielb_port_attached == 0 or dielb_service_bypassed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "dielb is not balancing {{ $labels.port }}{{ $labels.service }}: detached or bypassed. See dielbctl status."

      - alert: DielbFallingBack
        expr: |
          sum without (reason) (rate(dielb_fallbacks_total{reason!~"bypass|other_listener"}[5m]))
            > 0.1 * sum without (die) (rate(dielb_die_connections_total[5m])) + 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The policy of {{ $labels.service }} is not placing its connections. See dielbctl trace."

      - alert: DielbNeedsAttention
        expr: dielb_service_needs_attention == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "dielbctl status has a note on {{ $labels.service }}."

      - alert: DielbTablePressure
        expr: dielb_flows / dielb_flows_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The flow table is {{ $value | humanizePercentage }} full. Raise max-flows and reload."

      # Anyone can send a denied or broken packet, and too_big is how path MTU discovery works.
      - alert: DielbDroppingPackets
        expr: rate(dielb_dropped_packets_total{reason!~"denied|malformed|too_big|ttl_exceeded"}[5m]) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "dielb drops packets: {{ $labels.reason }}. See dielbctl trace."

      - alert: DielbSteeredPacketsLost
        expr: |
          1 - rate(dielb_events_total{event="steer_arrived"}[5m])
            / ignoring (event) (rate(dielb_events_total{event="steered"}[5m]) > 10) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of steered packets do not reach their CPU. Try steer: off."

      - alert: DielbReloadFailed
        expr: dielb_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The last reload failed, so the file is not what runs. See dielbctl reload."

      - alert: DielbDaemonDown
        expr: up == 0 and on (job, instance) last_over_time(dielb_build_info[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "dielbd does not answer. Forwarding goes on, but without health checks."
