image:
  # Build deploy/Dockerfile and push it to a registry of your own.
  repository: fabricscope
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

fabric: default

# fabricscope.toml, for collectors and correlators. Its paths are relative to `files` and `existingSecret`.
config: ""
# More files beside it, by name, such as inventory.csv and links.csv.
files: {}
# A ConfigMap of your own whose keys become files beside it. A ConfigMap holds 1 MiB, and CSV files may be gzipped.
existingConfigMap: ""
# A volume for larger files, read-only at /mnt/fabricscope, as { persistentVolumeClaim: { claimName: cabling } }.
filesVolume: {}
# A Secret whose keys become files beside it, such as `password`.
existingSecret: ""
# A Secret whose key `token` every pod requires over HTTP, and which collectors and Prometheus present.
tokenSecret: ""
# A Secret with `tls.crt` and `tls.key`, with which collectors and correlators serve HTTPS. Agents serve HTTP.
tlsSecret: ""
# Where people open the console, for links in pages. Defaults to `console_url` in `config`, else the Service's name.
consoleUrl: ""

kafka:
  # With brokers, collectors publish and correlators diagnose. Without, one collector does it all.
  brokers: ""

jobs:
  # Lets the pods that diagnose list and watch every pod. Add a [kubernetes] table to `config` too.
  watchPods: false

collector:
  shards: 1
  resources:
    requests: { cpu: 500m, memory: 512Mi }
  # Each pod's volume: the recording and the silences. Keep it above recording.max_size, which defaults to 10 GB.
  storage: 20Gi
  storageClass: ""
  nodeSelector: {}
  tolerations: []

correlator:
  # One owns the fabric and the others stand by.
  replicas: 2
  resources:
    requests: { cpu: "1", memory: 1Gi }
  storage: 20Gi
  storageClass: ""
  nodeSelector: {}
  tolerations: []

agent:
  enabled: true
  # Collectors find the agents through a Service, as they always do while `config` is empty.
  # Leave it off if the inventory lists them, as http://NODE:9780/metrics.
  discover: false
  # On each node's own address, so the namespace needs Pod Security's level `privileged`.
  port: 9780
  # Reading optics needs root with NET_ADMIN.
  optics: false
  # Latency probes between the nodes' NICs, which either of the first two values turns on. See docs/mesh.md.
  mesh:
    # The list of NICs, as CSV with the columns device, port and address.
    list: ""
    # Or a ConfigMap of your own whose key `mesh.csv` holds it, gzipped if need be. Restart the agents after a change.
    existingConfigMap: ""
    dscp: 26
    # The first of 16 UDP ports on each listed address.
    port: 9781
  config: |
    [recording]
    max_age = "24h"
    max_size = "200MB"
  small:
    # An image of deploy/agent/Dockerfile, with the tag of `image`. With it, the nodes run fabricscope-agent.
    repository: ""
    # Its configuration, in place of `agent.config`.
    config: ""
  resources:
    requests: { cpu: 20m, memory: 64Mi }
    limits: { memory: 512Mi }
  nodeSelector: {}
  tolerations:
    - operator: Exists

# These two need the Prometheus Operator. `labels` are those that its selectors look for.
serviceMonitor:
  enabled: false
  interval: 30s
  # For a large fabric: scrape each pod's devices as this many pages, and only the compact set of metrics.
  shares: 0
  compact: false
  # For HTTPS. With `tlsSecret` it defaults to that Secret's `ca.crt`, and the Service's name.
  tlsConfig: {}
  labels: {}
prometheusRule:
  enabled: false
  # Page for incidents from Prometheus. Leave it off if `config` has a [[notify]] table.
  incidents: false
  labels: {}

# A ConfigMap of the dashboards, for a Grafana sidecar that looks for these labels.
dashboards:
  enabled: false
  labels:
    grafana_dashboard: "1"
