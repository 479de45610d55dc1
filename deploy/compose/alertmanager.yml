# The receivers send nothing until they are given a destination; the alerts show in Alertmanager's own page.
route:
  receiver: ticket
  # Each alert has a group of its own, so that none waits for the next turn of another's.
  group_by: ["..."]
  group_wait: 5s
  group_interval: 30s
  routes:
    - matchers: ['alertname="FabricscopeHeartbeat"']
      receiver: heartbeat
      group_interval: 1m
      repeat_interval: 1m
    - matchers: ['severity="critical"']
      receiver: page

inhibit_rules:
  - source_matchers: ['severity="critical"', 'device!=""']
    target_matchers: ['severity="warning"']
    equal: [alertname, fabric, kind, device, port, chronic]

receivers:
  - name: page
  - name: ticket
  - name: heartbeat
