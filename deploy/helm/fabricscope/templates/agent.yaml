{{- if .Values.agent.enabled }}
{{- $name := printf "%s-agent" (include "fabricscope.name" .) }}
{{- $small := .Values.agent.small | default dict }}
{{- $config := empty $small.repository | ternary .Values.agent.config ($small.config | default "") }}
{{- $mesh := .Values.agent.mesh | default dict }}
{{- $list := $mesh.list | default "" }}
{{- if and $list $mesh.existingConfigMap }}{{ fail "give either agent.mesh.list or agent.mesh.existingConfigMap" }}{{ end }}
{{- if gt (add (len $config) (len $list)) 1048576 }}
{{- fail "agent.mesh.list is too large for a ConfigMap, which takes 1 MiB; gzip it into agent.mesh.existingConfigMap" }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
data:
  agent.toml: {{ toJson $config }}
  {{- with $list }}
  mesh.csv: {{ toJson . }}
  {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "fabricscope.labels" . | nindent 6 }}
      app.kubernetes.io/component: agent
  updateStrategy:
    rollingUpdate: { maxUnavailable: 5% }
  template:
    metadata:
      labels:
        {{- include "fabricscope.labels" . | nindent 8 }}
        app.kubernetes.io/component: agent
      annotations:
        checksum/config: {{ sha256sum (print $config $list) | quote }}
    spec:
      {{- include "fabricscope.pod" (list . false .Values.agent) | nindent 6 }}
      # The NICs, and the host's name, are visible only from the host's network namespace.
      hostNetwork: true
      containers:
        - {{- include "fabricscope.container" (list . "http" ($small.repository | default .Values.image.repository) "/readyz") | nindent 10 }}
          args:
            {{- if not $small.repository }}
            - run
            - --data-dir=/var/lib/fabricscope/data
            {{- end }}
            - --config=/etc/fabricscope/agent.toml
            - --listen=0.0.0.0:{{ .Values.agent.port }}
            - {{ printf "--fabric=%v" .Values.fabric | quote }}
            {{- if or $list $mesh.existingConfigMap }}
            - --mesh=/etc/fabricscope/mesh.csv
            {{- range $key, $value := pick $mesh "dscp" "port" }}
            - --mesh-{{ $key }}={{ $value }}
            {{- end }}
            {{- end }}
          env: {{- include "fabricscope.token" . | default "[]" | nindent 12 }}
          ports:
            - { name: http, containerPort: {{ .Values.agent.port }} }
          resources: {{ toJson .Values.agent.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              {{- if .Values.agent.optics }}
              add: [NET_ADMIN]
            # Kubernetes gives an added capability only to root.
            runAsNonRoot: false
            runAsUser: 0
              {{- end }}
      volumes:
        - name: config
          projected:
            sources:
              - configMap: { name: {{ $name }} }
              {{- with $mesh.existingConfigMap }}
              - configMap: { name: {{ quote . }}, items: [{ key: mesh.csv, path: mesh.csv }] }
              {{- end }}
        - name: data
          emptyDir: {}
{{- if include "fabricscope.discovers" . }}
---
# Gives collectors every agent's address, ready or not. It has no component label, so Prometheus passes it by.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "fabricscope.labels" . | nindent 4 }}
    app.kubernetes.io/component: agent
  ports:
    - { name: http, port: {{ .Values.agent.port }}, targetPort: http }
{{- end }}
{{- end }}
