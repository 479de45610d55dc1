apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fabricscope.name" . }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
data:
  fabricscope.toml: {{ toJson .Values.config }}
  {{- range $name, $text := .Values.files }}
  {{ toJson $name }}: {{ toJson $text }}
  {{- end }}
