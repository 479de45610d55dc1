global:
  scrape_interval: 15s
  evaluation_interval: 15s

# Without incidents.yml, since fabricscope sends its incidents to Alertmanager itself.
rule_files:
  - rules/collector.yml
  - rules/recording.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: fabricscope
    static_configs:
      - targets: ["fabricscope:9780"]
