  metrics:
    type: prometheus
    listen: $listen
    # No cache, no processors, and no sweep for old series.
    expiration: -1s
    timeout: 300s
