# Rates by port and by device, for long-term storage and for queries of your own. The dashboards need none of them.
groups:
  - name: fabricscope-recording
    rules:
      - record: fabric_port:tx_utilisation:ratio_rate5m
        expr: max by (job, device, port) (8 * rate(fabric_tx_bytes_total[5m]) / (fabric_speed_bps > 0))

      - record: fabric_port:rx_utilisation:ratio_rate5m
        expr: max by (job, device, port) (8 * rate(fabric_rx_bytes_total[5m]) / (fabric_speed_bps > 0))

      # On the worst priority: several can be paused at once, so their times do not add up.
      - record: fabric_port:pfc_paused:ratio_rate5m
        expr: max by (job, device, port) (rate(fabric_pfc_rx_pause_seconds_total[5m]))

      - record: fabric_port:ecn_marked:ratio_rate5m
        expr: |-
          max by (job, device, port) (
            sum without (queue) (rate(fabric_ecn_marked_packets_total[5m]))
            / (rate(fabric_tx_packets_total[5m]) > 0)
          )

      # The highest of the three, since one damaged frame can be counted by each.
      - record: fabric_port:errors:rate5m
        expr: |-
          max by (job, device, port) (
            label_replace(rate(fabric_crc_errors_total[5m]), "signal", "crc", "", "")
            or label_replace(rate(fabric_symbol_errors_total[5m]), "signal", "symbol", "", "")
            or label_replace(rate(fabric_fec_uncorrected_codewords_total[5m]), "signal", "fec", "", "")
          )

      - record: fabric_port:link_downs:increase1h
        expr: max by (job, device, port) (increase(fabric_link_downs_total[1h]))

      - record: fabric_device:paused_peak_ratio:max
        expr: max by (job, device) (fabricscope_port_paused_peak_ratio)

      - record: fabric_device:rdma_retransmits:rate5m
        expr: sum by (job, device) (max by (job, device, port) (rate(fabric_rdma_retransmits_total[5m])))

      - record: job:fabricscope_target_up:avg
        expr: avg by (job) (fabricscope_target_up)
