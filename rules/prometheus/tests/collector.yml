rule_files: [../collector.yml]

tests:
  - name: a dead collector pages, and a restart or a dead agent does not
    interval: 1m
    input_series:
      - series: up{job="fabricscope", instance="c1"}
        values: 1 0x9
      - series: up{job="fabricscope", instance="c2"}
        values: 1 1 1 1 0 0 1
      - series: up{job="fabricscope-agent", instance="gpu001"}
        values: 0x9
    alert_rule_test:
      - alertname: FabricscopeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: fabricscope, instance: c1, severity: critical }
            exp_annotations:
              summary: fabricscope on c1 does not answer
              description: Its part of the fabric may be unwatched. Check the service and its log.
      - { alertname: FabricscopeAbsent, eval_time: 9m, exp_alerts: [] }

  - name: a collector whose pages fail pages once
    interval: 1m
    input_series:
      - series: up{job="fabricscope", instance="c1"}
        values: 1x9
      - series: up{job="fabricscope", instance="c1", page="1/2"}
        values: 1 0x9
      - series: up{job="fabricscope", instance="c1", page="2/2"}
        values: 1 0x9
    alert_rule_test:
      - alertname: FabricscopeDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: { job: fabricscope, instance: c1, severity: critical }
            exp_annotations:
              summary: fabricscope on c1 does not answer
              description: Its part of the fabric may be unwatched. Check the service and its log.

  - name: a collector that leaves service discovery pages
    interval: 1m
    input_series:
      - series: up{job="fabricscope", instance="c1"}
        values: 1 1 stale
    alert_rule_test:
      - { alertname: FabricscopeAbsent, eval_time: 6m, exp_alerts: [] }
      - alertname: FabricscopeAbsent
        eval_time: 7m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: Prometheus has no fabricscope to scrape
              description: Check service discovery, and that the scrape job's name starts with fabricscope.

  - name: losing most targets pages
    interval: 1m
    input_series:
      - series: fabricscope_target_up{job="fabricscope", device="leaf01"}
        values: 1x9
      - series: fabricscope_target_up{job="fabricscope", device="leaf02"}
        values: 0x9
      - series: fabricscope_target_up{job="fabricscope", device="leaf03"}
        values: 0x9
      - series: fabricscope_target_up{job="fabricscope", device="leaf04"}
        values: 1x4 0x4
    alert_rule_test:
      - { alertname: FabricscopeMostTargetsDown, eval_time: 4m, exp_alerts: [] }
      - alertname: FabricscopeMostTargetsDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fabricscope, severity: critical }
            exp_annotations:
              summary: Only 25% of the targets of fabricscope answer
              description: Check the management network and the credentials. The console gives each target's last error.

  - name: a target that does not answer is stale
    interval: 1m
    input_series:
      - series: fabricscope_target_up{device="leaf01", target="gnmi://leaf01:6030"}
        values: 1 0x9
      - series: fabricscope_target_up{device="leaf01", target="gnmi://leaf01:6030 via c1"}
        values: 1 0x9
    alert_rule_test:
      - { alertname: FabricscopeTargetStale, eval_time: 5m, exp_alerts: [] }
      - alertname: FabricscopeTargetStale
        eval_time: 6m
        exp_alerts:
          - exp_labels: { device: leaf01, target: "gnmi://leaf01:6030", severity: warning }
            exp_annotations:
              summary: No samples from leaf01
              description: Run `fabricscope probe gnmi://leaf01:6030` to see why.

  - name: so is one that answers and sends nothing
    interval: 1m
    input_series:
      - series: fabricscope_target_last_sample_timestamp_seconds{device="leaf01", target="gnmi://leaf01:6030"}
        values: 0x20
      - series: fabricscope_target_last_sample_timestamp_seconds{device="leaf02", target="gnmi://leaf02:6030"}
        values: 0+60x20
    alert_rule_test:
      - alertname: FabricscopeTargetStale
        eval_time: 17m
        exp_alerts:
          - exp_labels: { device: leaf01, target: "gnmi://leaf01:6030", severity: warning }
            exp_annotations:
              summary: No samples from leaf01
              description: Run `fabricscope probe gnmi://leaf01:6030` to see why.

  - name: dropped samples are reported while they are recent
    interval: 1m
    input_series:
      - series: fabricscope_dropped_samples_total{job="fabricscope", instance="c1"}
        values: 0 0 900x20
    alert_rule_test:
      - alertname: FabricscopeDroppingSamples
        eval_time: 3m
        exp_alerts:
          - exp_labels: { job: fabricscope, instance: c1, severity: warning }
            exp_annotations:
              summary: fabricscope on c1 is dropping samples
              description: Give it more CPU, lengthen the interval or shard the targets.
      - { alertname: FabricscopeDroppingSamples, eval_time: 15m, exp_alerts: [] }

  - name: an engine that stays behind pages
    interval: 1m
    input_series:
      - series: fabricscope_engine_lag_seconds{job="fabricscope", instance="c1"}
        values: 90 0 90x5
    alert_rule_test:
      - { alertname: FabricscopeEngineBehind, eval_time: 3m, exp_alerts: [] }
      - alertname: FabricscopeEngineBehind
        eval_time: 4m
        exp_alerts:
          - exp_labels: { job: fabricscope, instance: c1, severity: critical }
            exp_annotations:
              summary: fabricscope on c1 is 1m 30s behind
              description: Pages are late by as much. Check its CPU, and Kafka if it is a correlator.

  - name: an output that is down is failing
    interval: 1m
    input_series:
      - series: fabricscope_output_up{instance="c1", output="slack"}
        values: 0x9
      - series: fabricscope_output_up{instance="c1", output="recorder"}
        values: 1x9
    alert_rule_test:
      - alertname: FabricscopeOutputFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: { instance: c1, output: slack, severity: warning }
            exp_annotations:
              summary: Output slack of fabricscope on c1 is failing
              description: Pages, samples or the recording are delayed or lost. The log gives the reason.

  - name: so is one that loses messages
    interval: 1m
    input_series:
      - series: fabricscope_output_dropped_total{instance="c1", output="kafka"}
        values: 0+5x9
    alert_rule_test:
      - alertname: FabricscopeOutputFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { instance: c1, output: kafka, severity: warning }
            exp_annotations:
              summary: Output kafka of fabricscope on c1 is failing
              description: Pages, samples or the recording are delayed or lost. The log gives the reason.

  - name: a failed reload that nobody mends is reported
    interval: 1m
    input_series:
      - series: fabricscope_config_current{instance="c1"}
        values: 1 0x20
    alert_rule_test:
      - { alertname: FabricscopeConfigStale, eval_time: 10m, exp_alerts: [] }
      - alertname: FabricscopeConfigStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: { instance: c1, severity: warning }
            exp_annotations:
              summary: fabricscope on c1 runs on older settings
              description: A reload or an inventory is failing. The log and `fabricscope check` give the reason.

  - name: a crash loop is reported and one restart is not
    interval: 1m
    input_series:
      - series: fabricscope_start_timestamp_seconds{instance="c1"}
        values: 0+60x5
      - series: fabricscope_start_timestamp_seconds{instance="c2"}
        values: 0 60x4
    alert_rule_test:
      - alertname: FabricscopeRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: c1, severity: warning }
            exp_annotations:
              summary: fabricscope on c1 keeps restarting
              description: Check its log and its memory limit.

  - name: correlators that all stand by page, whatever the shards say
    interval: 1m
    input_series:
      - series: fabricscope_standby{job="fabricscope", instance="shard"}
        values: 0x9
      - series: fabricscope_standby{job="fabricscope", instance="c1"}
        values: 0x4 1x4
      - series: fabricscope_standby{job="fabricscope", instance="c2"}
        values: 1x9
      - series: fabricscope_output_up{job="fabricscope", instance="c1", output="kafka_input"}
        values: 1x9
      - series: fabricscope_output_up{job="fabricscope", instance="c2", output="kafka_input"}
        values: 1x9
    alert_rule_test:
      - { alertname: FabricscopeNoOwner, eval_time: 4m, exp_alerts: [] }
      - alertname: FabricscopeNoOwner
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: fabricscope, severity: critical }
            exp_annotations:
              summary: Every correlator of fabricscope is standing by
              description: Nobody is diagnosing the fabric. Check Kafka, and that the shards are publishing.

  - name: a torn state file warns until it is removed
    interval: 1m
    input_series:
      - series: fabricscope_torn_files{instance="c1"}
        values: 0 0 1 1 0
    alert_rule_test:
      - { alertname: FabricscopeStateFileTorn, eval_time: 1m, exp_alerts: [] }
      - alertname: FabricscopeStateFileTorn
        eval_time: 2m
        exp_alerts:
          - exp_labels: { instance: c1, severity: warning }
            exp_annotations:
              summary: fabricscope on c1 has set a torn state file aside
              description: >-
                Maintenance windows, or its memory of what it has sent, are lost.
                Make up for that, and then remove *.torn-* from its data folder.
      - { alertname: FabricscopeStateFileTorn, eval_time: 4m, exp_alerts: [] }
