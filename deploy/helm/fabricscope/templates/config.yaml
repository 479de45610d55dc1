{{- $config := .Values.config | default "" }}
{{- if .Values.tlsSecret }}
{{- if include "fabricscope.ownCertificate" . }}{{ fail "give either tlsSecret or an [http] table in config" }}{{ end }}
{{- $config = print $config "\n[http]\ncert_file = 'http/tls.crt'\nkey_file = 'http/tls.key'\n" }}
{{- end }}
{{- $bytes := len $config }}
{{- range .Values.files }}{{ $bytes = add $bytes (len .) }}{{ end }}
{{- if gt $bytes 1048576 }}
{{- fail (printf "config and files hold %d bytes, and a ConfigMap takes 1 MiB; gzip the large file into existingConfigMap, or put it on filesVolume" $bytes) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "fabricscope.name" . }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
data:
  fabricscope.toml: {{ toJson $config }}
  {{- range $name, $text := .Values.files }}
  {{ toJson $name }}: {{ toJson $text }}
  {{- end }}
