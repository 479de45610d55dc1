{{- $name := include "fabricscope.name" . }}
{{- if .Values.serviceMonitor.enabled }}
{{- $scheme := include "fabricscope.scheme" . }}
{{- if .Values.tokenSecret }}
---
# The operator takes a user's name only from a Secret. Any name will do.
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-scrape-user
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
data:
  username: {{ b64enc "prometheus" }}
{{- end }}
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
    {{- $shares := int .Values.serviceMonitor.shares }}
    {{- $set := ternary "compact" "full" (not (empty .Values.serviceMonitor.compact)) }}
    {{- range $share := until (add1 $shares | int) }}
    {{- $page := printf "%d/%d" $share $shares }}
    - port: http
      {{- if $share }}
      path: /metrics/devices
      params: { share: [{{ quote $page }}], set: [{{ $set }}] }
      {{- else if $shares }}
      path: /metrics/own
      {{- else if $.Values.serviceMonitor.compact }}
      params: { set: [compact] }
      {{- end }}
      interval: {{ $.Values.serviceMonitor.interval }}
      scheme: {{ $scheme }}
      {{- if $.Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson $.Values.serviceMonitor.tlsConfig }}
      {{- else if $.Values.tlsSecret }}
      tlsConfig:
        serverName: {{ include "fabricscope.host" $ }}
        ca: { secret: { name: {{ quote $.Values.tlsSecret }}, key: ca.crt } }
      {{- else if eq $scheme "https" }}
      {{- fail "config has a certificate of its own, so serviceMonitor.tlsConfig must give Prometheus its ca and serverName" }}
      {{- end }}
      {{- with $.Values.tokenSecret }}
      # As a password, since Prometheus cannot send a bearer token that ends in a line break.
      basicAuth:
        username: { name: {{ $name }}-scrape-user, key: username }
        password: { name: {{ quote . }}, key: token }
      {{- end }}
      relabelings:
        - { targetLabel: job, replacement: {{ $name }} }
        # A pod's address changes at each restart.
        - { targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_name] }
        {{- if $share }}
        - { targetLabel: page, replacement: {{ quote $page }} }
        {{- end }}
      metricRelabelings:
        {{- if $share }}
        - { action: labeldrop, regex: page }
        {{- end }}
        # A correlator repeats the collectors' signals.
        - { action: drop, sourceLabels: [instance, __name__], regex: '.*-correlator-[0-9]+;fabric_.*' }
    {{- end }}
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
