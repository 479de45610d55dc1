# Four collectors and two correlators, with the Prometheus Operator.
fabric: pod1
consoleUrl: https://fabricscope.example.net
kafka:
  brokers: kafka-1.example.net:9092,kafka-2.example.net:9092
collector:
  shards: 4
agent:
  discover: true
  optics: true

# kubectl create secret generic fabricscope --from-file=password --from-file=token
existingSecret: fabricscope
tokenSecret: fabricscope

config: |
  [defaults]
  username = "telemetry"
  password_file = "password"

  [[inventory]]
  file = "inventory.csv"

  [[notify]]
  type = "alertmanager"
  urls = ["http://alertmanager-0.example.net:9093", "http://alertmanager-1.example.net:9093"]
files:
  inventory.csv: |
    address
    gnmi://leaf01.example.net:6030
    gnmi://spine01.example.net:6030

serviceMonitor:
  enabled: true
prometheusRule:
  enabled: true
dashboards:
  enabled: true
