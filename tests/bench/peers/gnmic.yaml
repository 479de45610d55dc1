# The benchmark fills in what starts with a dollar sign.
insecure: true
encoding: proto
timeout: 60s
targets: $targets
subscriptions:
  counters:
    target: "$database"
    paths: $paths
    stream-mode: sample
    sample-interval: ${interval}s
outputs:
