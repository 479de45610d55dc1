# For a Grafana that has no Prometheus data source yet. Grafana takes the address from its own environment.
apiVersion: 1

datasources:
  - name: Prometheus
    type: prometheus
    access: proxy
    url: $PROMETHEUS_URL
    isDefault: true
    jsonData:
      # The scrape interval, from which Grafana works out the window of each rate.
      timeInterval: 15s
