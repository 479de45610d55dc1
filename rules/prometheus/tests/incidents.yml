rule_files: [../incidents.yml]

tests:
  - name: a storm that one scrape saw fires for long enough to notify, names the far end, and resolves
    interval: 1m
    input_series:
      - series: fabricscope_open_incidents{job="f", kind="pause_storm", severity="critical", device="gpu017", port="eth2"}
        values: _ 1 stale
      - series: fabricscope_port_info{job="f", device="gpu017", port="eth2", peer_device="leaf03", peer_port="Ethernet9"}
        values: 1x9
    alert_rule_test:
      - alertname: FabricIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: f, kind: pause_storm, severity: critical, device: gpu017, port: eth2 }
            exp_annotations:
              summary: pause_storm at gpu017 eth2
              description: >-
                The far end is leaf03 Ethernet9. The console, or `fabricscope incidents`, has the evidence and
                what to do.
      - { alertname: FabricIncident, eval_time: 4m, exp_alerts: [] }

  - name: two correlators give one alert, a whole device has no port, and info stays quiet
    interval: 1m
    input_series:
      - series: fabricscope_open_incidents{job="f", instance="c1", kind="device_down", severity="warning", device="leaf01"}
        values: 1x5
      - series: fabricscope_open_incidents{job="f", instance="c2", kind="device_down", severity="warning", device="leaf01"}
        values: 1x5
      - series: fabricscope_open_incidents{job="f", instance="c1", kind="congestion", severity="info", device="leaf02"}
        values: 1x5
    alert_rule_test:
      - alertname: FabricIncident
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: f, kind: device_down, severity: warning, device: leaf01 }
            exp_annotations:
              summary: device_down at leaf01
              description: The console, or `fabricscope incidents`, has the evidence and what to do.
