# For `promtool test rules`. Each rule has a case that fires and a near miss that does not.
rule_files: [../../tools/package/alerts.yml]
tests:
  - name: health
    interval: 1m
    input_series:
      - {series: 'dielb_service_ready{service="a"}', values: 0x40}
      - {series: 'dielb_service_ready{service="b"}', values: 0x40}
      - {series: 'dielb_service_bypassed{service="a"}', values: 0x40}
      - {series: 'dielb_service_bypassed{service="b"}', values: 1x40}
      - {series: 'dielb_service_needs_attention{service="a"}', values: 1x40}
      - {series: 'dielb_service_needs_attention{service="b"}', values: 0x40}
      - {series: 'dielb_die_up{service="a",die="0"}', values: 0x40}
      - {series: 'dielb_die_up{service="a",die="1"}', values: 0x40}
      - {series: 'dielb_die_draining{service="a",die="1"}', values: 1x40}
      - {series: 'dielb_port_attached{port="eth0"}', values: 0x40}
      - {series: 'dielb_port_attached{port="eth1"}', values: 1x40}
      - {series: 'dielb_last_reload_successful{instance="x"}', values: 0x40}
      - {series: 'dielb_last_reload_successful{instance="y"}', values: 0 0 1x38}
      - {series: 'dielb_build_info{instance="x"}', values: 1 stale}
      - {series: 'up{instance="x"}', values: 1 0x39}
      - {series: 'up{instance="other"}', values: 0x40}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 35m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbServiceNotReady",severity="critical",service="a"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbNeedsAttention",severity="info",service="a"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbDieDown",severity="warning",service="a",die="0"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbNotSteering",severity="warning",service="b"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbNotSteering",severity="warning",port="eth0"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbReloadFailed",severity="warning",instance="x"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbDaemonDown",severity="critical",instance="x"}'}

  - name: imbalance
    interval: 1m
    input_series:
      - {series: 'dielb_die_pending_requests{service="a",die="fast"}', values: 39x20}
      - {series: 'dielb_die_pending_requests{service="a",die="slow"}', values: 9x20}
      - {series: 'dielb_die_pending_requests{service="a",die="stuck"}', values: 199x20}
      - {series: 'dielb_die_pending_requests{service="a",die="drained"}', values: 0x20}
      - {series: 'dielb_die_weight{service="a",die="fast"}', values: 100x20}
      - {series: 'dielb_die_weight{service="a",die="slow"}', values: 25x20}
      - {series: 'dielb_die_weight{service="a",die="stuck"}', values: 100x20}
      - {series: 'dielb_die_weight{service="a",die="drained"}', values: 100x20}
      - {series: 'dielb_die_up{service="a",die="fast"}', values: 1x20}
      - {series: 'dielb_die_up{service="a",die="slow"}', values: 1x20}
      - {series: 'dielb_die_up{service="a",die="stuck"}', values: 1x20}
      - {series: 'dielb_die_up{service="a",die="drained"}', values: 1x20}
      - {series: 'dielb_die_draining{service="a",die="drained"}', values: 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 15m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbImbalance",severity="warning",service="a",die="stuck"}'}

  - name: packets
    interval: 1m
    input_series:
      - {series: 'dielb_flows{instance="x"}', values: 90x20}
      - {series: 'dielb_flows{instance="y"}', values: 70x20}
      - {series: 'dielb_flows_limit{instance="x"}', values: 100x20}
      - {series: 'dielb_flows_limit{instance="y"}', values: 100x20}
      - {series: 'dielb_dropped_packets_total{reason="no_route"}', values: 0+60x20}
      - {series: 'dielb_dropped_packets_total{reason="denied"}', values: 0+6000x20}
      - {series: 'dielb_events_total{instance="x",event="steered"}', values: 0+6000x20}
      - {series: 'dielb_events_total{instance="x",event="steer_arrived"}', values: 0+5000x20}
      - {series: 'dielb_events_total{instance="y",event="steered"}', values: 0+6000x20}
      - {series: 'dielb_events_total{instance="y",event="steer_arrived"}', values: 0+5990x20}
      - {series: 'dielb_fallbacks_total{service="a",reason="no_listener"}', values: 0+600x20}
      - {series: 'dielb_fallbacks_total{service="b",reason="unknown_flow"}', values: 0+60x20}
      - {series: 'dielb_die_connections_total{service="a",die="0"}', values: 0x20}
      - {series: 'dielb_die_connections_total{service="b",die="0"}', values: 0+6000x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 18m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbTablePressure",severity="warning",instance="x"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbDroppingPackets",severity="warning",reason="no_route"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbSteeredPacketsLost",severity="warning",instance="x"}'}
          - {value: 1, labels: 'ALERTS{alertstate="firing",alertname="DielbFallingBack",severity="warning",service="a"}'}
