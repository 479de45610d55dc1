{{- if .Values.agent.enabled }}
{{- $name := printf "%s-agent" (include "fabricscope.name" .) }}
{{- $small := .Values.agent.small | default dict }}
{{- $config := empty $small.repository | ternary .Values.agent.config ($small.config | default "") }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
data:
  agent.toml: {{ toJson $config }}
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
        checksum/config: {{ sha256sum $config | quote }}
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
          configMap: { name: {{ $name }} }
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
