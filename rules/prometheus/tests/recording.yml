# Values are rounded, since promtool compares floats exactly.
rule_files: [../recording.yml]

tests:
  - name: a dark port has no utilisation, and what two collectors both see counts once
    interval: 1m
    input_series:
      - series: fabric_speed_bps{job="f", device="leaf01", port="Et1"}
        values: 800x60
      - series: fabric_tx_bytes_total{job="f", device="leaf01", port="Et1"}
        values: 0+3000x60
      - series: fabric_rx_bytes_total{job="f", device="leaf01", port="Et1"}
        values: 0+1500x60
      - series: fabric_speed_bps{job="f", device="leaf01", port="dark"}
        values: 0x60
      - series: fabric_tx_bytes_total{job="f", device="leaf01", port="dark"}
        values: 0x60
      - series: fabric_pfc_rx_pause_seconds_total{job="f", device="leaf01", port="Et1", priority="3"}
        values: 0+30x60
      - series: fabric_pfc_rx_pause_seconds_total{job="f", device="leaf01", port="Et1", priority="4"}
        values: 0+15x60
      - series: fabric_tx_packets_total{job="f", device="leaf01", port="Et1"}
        values: 0+480x60
      - series: fabric_ecn_marked_packets_total{job="f", device="leaf01", port="Et1", queue="3"}
        values: 0+60x60
      - series: fabric_ecn_marked_packets_total{job="f", device="leaf01", port="Et1", queue="4"}
        values: 0+60x60
      - series: fabric_crc_errors_total{job="f", device="leaf01", port="Et1"}
        values: 0+60x60
      - series: fabric_fec_uncorrected_codewords_total{job="f", device="leaf01", port="Et1"}
        values: 0+120x60
      - series: fabric_link_downs_total{job="f", device="leaf01", port="Et1"}
        values: 0x29 2x30
      - series: fabricscope_port_paused_peak_ratio{job="f", device="leaf01", port="Et1"}
        values: 0.75x60
      - series: fabricscope_port_paused_peak_ratio{job="f", device="leaf01", port="Et2"}
        values: 0.25x60
      - series: fabric_rdma_retransmits_total{job="f", instance="c1", device="gpu001", port="eth0"}
        values: 0+60x60
      - series: fabric_rdma_retransmits_total{job="f", instance="c2", device="gpu001", port="eth0"}
        values: 0+60x60
      - series: fabric_rdma_retransmits_total{job="f", instance="c1", device="gpu001", port="eth1"}
        values: 0+120x60
      - series: fabricscope_target_up{job="f", device="leaf01"}
        values: 1x60
      - series: fabricscope_target_up{job="f", device="leaf02"}
        values: 0x60
    promql_expr_test:
      - expr: round(fabric_port:tx_utilisation:ratio_rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 0.5 }]
      - expr: round(fabric_port:rx_utilisation:ratio_rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 0.25 }]
      - expr: round(fabric_port:pfc_paused:ratio_rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 0.5 }]
      - expr: round(fabric_port:ecn_marked:ratio_rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 0.25 }]
      - expr: round(fabric_port:errors:rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 2 }]
      - expr: round(fabric_port:link_downs:increase1h, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01", port="Et1"}', value: 2 }]
      - expr: round(fabric_device:paused_peak_ratio:max, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="leaf01"}', value: 0.75 }]
      - expr: round(fabric_device:rdma_retransmits:rate5m, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f", device="gpu001"}', value: 3 }]
      - expr: round(job:fabricscope_target_up:avg, 0.125)
        eval_time: 1h
        exp_samples: [{ labels: '{job="f"}', value: 0.5 }]
