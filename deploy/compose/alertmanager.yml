# The receivers send nothing until they are given a destination; the alerts show in Alertmanager's own page.
route:
  receiver: ticket
  group_by: [alertname, fabric, device, port]
  group_wait: 5s
  routes:
    - matchers: ['alertname="FabricscopeHeartbeat"']
      receiver: heartbeat
      group_interval: 1m
      repeat_interval: 1m
    - matchers: ['severity="critical"']
      receiver: page

receivers:
  - name: page
  - name: ticket
  - name: heartbeat
