# Alerts for a collector that is dead or blind, which it cannot be trusted to report itself.
# Scrape jobs must be named fabricscope*. A job of per-node agents must also have "agent" in its name, so that
# one dead host wakes nobody.
groups:
  - name: fabricscope-collector
    rules:
      - alert: FabricscopeDown
        # A collector that is scraped as several pages alerts once.
        expr: min without (page) (up{job=~"fabricscope.*", job!~".*agent.*"}) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "fabricscope on {{ $labels.instance }} does not answer"
          description: Its part of the fabric may be unwatched. Check the service and its log.

      - alert: FabricscopeAbsent
        expr: absent(up{job=~"fabricscope.*"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus has no fabricscope to scrape
          description: Check service discovery, and that the scrape job's name starts with fabricscope.

      - alert: FabricscopeNoOwner
        # Only correlators have this output, which tells them from the shards in the same job.
        expr: |-
          min by (job) (
            fabricscope_standby and on (job, instance) fabricscope_output_up{output="kafka_input"}
          ) == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Every correlator of {{ $labels.job }} is standing by"
          description: Nobody is diagnosing the fabric. Check Kafka, and that the shards are publishing.

      - alert: FabricscopeMostTargetsDown
        expr: avg by (job) (fabricscope_target_up{job!~".*agent.*"}) < 0.5
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Only {{ $value | humanizePercentage }} of the targets of {{ $labels.job }} answer"
          description: Check the management network and the credentials. The console gives each target's last error.

      # A correlator repeats each collector's targets as "ADDRESS via COLLECTOR".
      - alert: FabricscopeTargetStale
        expr: |-
          fabricscope_target_up{target!~".* via .*"} == 0
          or time() - fabricscope_target_last_sample_timestamp_seconds > 600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No samples from {{ $labels.device }}"
          description: >-
            {{ if eq $labels.target "mesh:" }}The agent's log says why it cannot probe.{{ else }}Run
            `fabricscope probe {{ $labels.target }}` to see why.{{ end }}

      - alert: FabricscopeDroppingSamples
        expr: increase(fabricscope_dropped_samples_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "fabricscope on {{ $labels.instance }} is dropping samples"
          description: Give it more CPU, lengthen the interval or shard the targets.

      - alert: FabricscopeEngineBehind
        expr: fabricscope_engine_lag_seconds > 30
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "fabricscope on {{ $labels.instance }} is {{ $value | humanizeDuration }} behind"
          description: Pages are late by as much. Check its CPU, and Kafka if it is a correlator.

      - alert: FabricscopeOutputFailing
        expr: fabricscope_output_up == 0 or increase(fabricscope_output_dropped_total[10m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Output {{ $labels.output }} of fabricscope on {{ $labels.instance }} is failing"
          description: Pages, samples or the recording are delayed or lost. The log gives the reason.

      - alert: FabricscopeConfigStale
        expr: fabricscope_config_current == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "fabricscope on {{ $labels.instance }} runs on older settings"
          description: A reload or an inventory is failing. The log and `fabricscope check` give the reason.

      - alert: FabricscopeStateFileTorn
        expr: fabricscope_torn_files > 0
        labels:
          severity: warning
        annotations:
          summary: "fabricscope on {{ $labels.instance }} has set a torn state file aside"
          description: >-
            Maintenance windows, or its memory of what it has sent, are lost.
            Make up for that, and then remove *.torn-* from its data folder.

      - alert: FabricscopeRestarting
        expr: changes(fabricscope_start_timestamp_seconds[30m]) > 3
        labels:
          severity: warning
        annotations:
          summary: "fabricscope on {{ $labels.instance }} keeps restarting"
          description: Check its log and its memory limit.
