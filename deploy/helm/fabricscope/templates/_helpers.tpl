{{/* Starts with fabricscope, as the alert rules need of a job's name. Short enough for every suffix. */}}
{{- define "fabricscope.name" -}}
{{ hasPrefix "fabricscope" .Release.Name | ternary "" "fabricscope-" }}{{ .Release.Name | trunc 28 | trimSuffix "-" }}
{{- end }}

{{- define "fabricscope.labels" -}}
app.kubernetes.io/name: fabricscope
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* What every container has. */}}
{{- define "fabricscope.container" -}}
name: fabricscope
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
startupProbe:
  httpGet: { path: /healthz, port: http }
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: { path: /healthz, port: http }
  timeoutSeconds: 5
readinessProbe:
  # A standby correlator is not ready, so the console's Service passes it by.
  httpGet: { path: /readyz, port: http }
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
