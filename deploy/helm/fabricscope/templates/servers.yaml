{{- $name := include "fabricscope.name" . }}
{{- $shards := int .Values.collector.shards }}
{{- if lt $shards 1 }}{{ fail "collector.shards must be at least 1" }}{{ end }}
{{- if and (gt $shards 1) (not .Values.kafka.brokers) }}
{{- fail "more than one shard needs kafka.brokers, or no process would see the whole fabric" }}
{{- end }}
{{- $components := empty .Values.kafka.brokers | ternary (list "collector") (list "collector" "correlator") }}
{{- $scheme := include "fabricscope.scheme" . }}
{{- $consoleUrl := .Values.consoleUrl }}
{{- if not (or $consoleUrl (regexMatch `(?m)^[ \t]*"?console_url` (toString .Values.config))) }}
{{- $consoleUrl = printf "%s://%s:9780" $scheme (include "fabricscope.host" .) }}
{{- end }}
{{- range $component := $components }}
{{- $values := get $.Values $component }}
{{- $collects := eq $component "collector" }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}-{{ $component }}
  labels: {{- include "fabricscope.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-{{ $component }}
  replicas: {{ ternary $shards $values.replicas $collects }}
  # Shards count from 1.
  ordinals: { start: 1 }
  podManagementPolicy: Parallel
  updateStrategy: { type: RollingUpdate }
  {{- if not $collects }}
  # A new correlator has time to join the group before the next one is replaced.
  minReadySeconds: 30
  {{- end }}
  selector:
    matchLabels:
      {{- include "fabricscope.labels" $ | nindent 6 }}
      app.kubernetes.io/component: {{ $component }}
  template:
    metadata:
      labels:
        {{- include "fabricscope.labels" $ | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        checksum/config: {{ include (print $.Template.BasePath "/config.yaml") $ | sha256sum | quote }}
    spec:
      {{- include "fabricscope.pod" (list $ (and $.Values.jobs.watchPods (eq $component (last $components))) $values) | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "fabricscope.labels" $ | nindent 14 }}
              app.kubernetes.io/component: {{ $component }}
      containers:
        {{- /* A standby is ready too, since its port `owner` leads to the correlator that has the verdict. */}}
        - {{- include "fabricscope.container" (list $ $scheme $.Values.image.repository (ternary "/readyz" "/healthz" $collects)) | nindent 10 }}
            {{- if $.Values.filesVolume }}
            - { name: files, mountPath: /mnt/fabricscope, readOnly: true }
            {{- end }}
          args:
            - run
            - --config=/etc/fabricscope/fabricscope.toml
            - --data-dir=/var/lib/fabricscope/data
            - --listen=0.0.0.0:9780
            - {{ printf "--fabric=%v" $.Values.fabric | quote }}
            {{- with $.Values.kafka.brokers }}
            - {{ printf "--kafka=%s" . | quote }}
            - {{ ternary (printf "--shard=$(POD_INDEX)/%d" $shards) "--correlate" $collects }}
            {{- end }}
            {{- with $consoleUrl }}
            - {{ printf "--console-url=%s" . | quote }}
            {{- end }}
            {{- if not $collects }}
            - --owner-listen=0.0.0.0:9781
            - --correlators={{ $name }}-correlator.{{ $.Release.Namespace }}.svc:9780
            {{- else if include "fabricscope.discovers" $ }}
            - --inventory=dns+http://{{ $name }}-agent.{{ $.Release.Namespace }}.svc:{{ $.Values.agent.port }}/metrics
            {{- end }}
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            {{- include "fabricscope.token" $ | nindent 12 }}
          ports:
            - { name: http, containerPort: 9780 }
            {{- if not $collects }}
            - { name: owner, containerPort: 9781 }
            {{- end }}
          resources: {{ toJson $values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap: { name: {{ $name }} }
              {{- with $.Values.existingSecret }}
              - secret: { name: {{ quote . }} }
              {{- end }}
              {{- with $.Values.existingConfigMap }}
              - configMap: { name: {{ quote . }} }
              {{- end }}
              {{- with $.Values.tlsSecret }}
              - secret:
                  name: {{ quote . }}
                  items: [{ key: tls.crt, path: http/tls.crt }, { key: tls.key, path: http/tls.key }]
              {{- end }}
        {{- with $.Values.filesVolume }}
        - {{ merge (dict "name" "files") . | toJson }}
        {{- end }}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ quote $values.storage }} }
---
# Names each pod, and lets Prometheus find them all, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-{{ $component }}
  labels:
    {{- include "fabricscope.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "fabricscope.labels" $ | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
  ports:
    - { name: http, port: 9780, targetPort: http }
{{- end }}
---
# The console and the API.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "fabricscope.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "fabricscope.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ last $components }}
  ports:
    - { name: http, port: 9780, targetPort: {{ empty .Values.kafka.brokers | ternary "http" "owner" }} }
