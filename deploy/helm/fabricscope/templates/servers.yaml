{{- $name := include "fabricscope.name" . }}
{{- $shards := int .Values.collector.shards }}
{{- if lt $shards 1 }}{{ fail "collector.shards must be at least 1" }}{{ end }}
{{- if and (gt $shards 1) (not .Values.kafka.brokers) }}
{{- fail "more than one shard needs kafka.brokers, or no process would see the whole fabric" }}
{{- end }}
{{- $components := empty .Values.kafka.brokers | ternary (list "collector") (list "collector" "correlator") }}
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
  {{- if and (not $collects) (gt (int $values.replicas) 1) }}
  # A standby is never ready, which keeps the console on the owner but would stall a rolling update.
  updateStrategy: { type: OnDelete }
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
        - {{- include "fabricscope.container" $ | nindent 10 }}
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
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef: { fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']" }
            {{- include "fabricscope.token" $ | nindent 12 }}
          ports:
            - { name: http, containerPort: 9780 }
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
    - { name: http, port: 9780, targetPort: http }
