# For those who page from Prometheus alone. Leave this file out if fabricscope pages by itself, or each incident
# pages twice.
groups:
  - name: fabricscope-incidents
    rules:
      # The look-back keeps a short storm firing past Alertmanager's group_wait, and a restart of the collector
      # from passing for a recovery. The peer is no label, since LLDP comes and goes with a flapping link.
      - alert: FabricIncident
        expr: |-
          max by (job, kind, severity, device, port) (
            max_over_time(fabricscope_open_incidents{severity!="info"}[2m])
          )
        annotations:
          summary: "{{ $labels.kind }} at {{ $labels.device }}{{ with $labels.port }} {{ . }}{{ end }}"
          description: >-
            {{ with printf "fabricscope_port_info{job=%q,device=%q,port=%q,peer_device!=''}"
            $labels.job $labels.device $labels.port | query }}The far end is
            {{ first . | label "peer_device" }} {{ first . | label "peer_port" }}.
            {{ end }}The console, or `fabricscope incidents`, has the evidence and what to do.
