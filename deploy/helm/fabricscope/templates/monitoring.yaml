{{- $name := include "fabricscope.name" . }}
{{- if .Values.serviceMonitor.enabled }}
---
# Agents are not scraped: the collectors export what they read from them.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{ include "fabricscope.labels" . | fromYaml | merge (dict) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels: {{- include "fabricscope.labels" . | nindent 6 }}
    matchExpressions:
      - { key: app.kubernetes.io/component, operator: Exists }
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- with .Values.tokenSecret }}
      authorization:
        credentials: { name: {{ quote . }}, key: token }
      {{- end }}
      relabelings:
        - { targetLabel: job, replacement: {{ $name }} }
        # A pod's address changes at each restart.
        - { targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
      metricRelabelings:
        # A correlator repeats the collectors' signals.
        - { action: drop, sourceLabels: [instance, __name__], regex: '.*-correlator-[0-9]+;fabric_.*' }
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  labels: {{ include "fabricscope.labels" . | fromYaml | merge (dict) .Values.prometheusRule.labels | toJson }}
spec:
  groups:
    {{- range $path, $_ := .Files.Glob "rules/*.yml" }}
    {{- if or $.Values.prometheusRule.incidents (ne $path "rules/incidents.yml") }}
    {{- ($.Files.Get $path | fromYaml).groups | toYaml | nindent 4 }}
    {{- end }}
    {{- end }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboards
  labels: {{ include "fabricscope.labels" . | fromYaml | merge (dict) .Values.dashboards.labels | toJson }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  fabricscope-{{ base $path }}: {{ $.Files.Get $path | fromJson | toJson | toJson }}
  {{- end }}
{{- end }}
