{{/* Starts with fabricscope, as the alert rules need of a job's name. Short enough for every suffix. */}}
{{- define "fabricscope.name" -}}
{{ hasPrefix "fabricscope" .Release.Name | ternary "" "fabricscope-" }}{{ .Release.Name | trunc 28 | trimSuffix "-" }}
{{- end }}

{{- define "fabricscope.labels" -}}
app.kubernetes.io/name: fabricscope
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The console's name within the cluster. */}}
{{- define "fabricscope.host" -}}
{{ include "fabricscope.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Not empty if `config` has its own http.cert_file, in any of TOML's three spellings. Helm 3.16 cannot read TOML. */}}
{{- define "fabricscope.ownCertificate" -}}
{{- $inTable := `\[ *http *\].*(\n[ \t]*([^\[ \t\n].*)?)*\n[ \t]*` -}}
{{ regexFind (printf `(?m)^[ \t]*(%s|http *\. *|http *= *\{.*)cert_file` $inTable) (toString .Values.config) }}
{{- end }}

{{/* What collectors and correlators serve. */}}
{{- define "fabricscope.scheme" -}}
{{ or .Values.tlsSecret (include "fabricscope.ownCertificate" .) | empty | ternary "http" "https" }}
{{- end }}

{{/* Not empty if collectors find the agents by themselves. */}}
{{- define "fabricscope.discovers" -}}
{{ if and .Values.agent.enabled (or .Values.agent.discover (not .Values.config)) }}yes{{ end }}
{{- end }}

{{/* What every container has. Takes the root, the scheme that it serves, its image, and the path that says it is ready. */}}
{{- define "fabricscope.container" -}}
{{- $root := first . }}{{ $scheme := index . 1 | upper -}}
name: fabricscope
image: "{{ index . 2 }}:{{ $root.Values.image.tag | default $root.Chart.AppVersion }}"
imagePullPolicy: {{ $root.Values.image.pullPolicy }}
startupProbe:
  httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
  timeoutSeconds: 5
readinessProbe:
  httpGet: { path: {{ last . }}, port: http, scheme: {{ $scheme }} }
  periodSeconds: 5
  timeoutSeconds: 5
volumeMounts:
  - { name: config, mountPath: /etc/fabricscope, readOnly: true }
  - { name: data, mountPath: /var/lib/fabricscope }
{{- end }}

{{- define "fabricscope.token" -}}
{{- with .Values.tokenSecret -}}
- name: FABRICSCOPE_TOKEN
  valueFrom:
    secretKeyRef: { name: {{ quote . }}, key: token }
{{- end }}
{{- end }}

{{/* What every pod has. Takes the root, whether the pod watches pods, and the component's values. */}}
{{- define "fabricscope.pod" -}}
{{- $root := first . }}{{ $values := last . -}}
{{- if index . 1 -}}
serviceAccountName: {{ include "fabricscope.name" $root }}
{{ end -}}
automountServiceAccountToken: {{ index . 1 }}
enableServiceLinks: false
imagePullSecrets: {{ toJson $root.Values.image.pullSecrets }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end }}
