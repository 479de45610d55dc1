  kafka:
    type: kafka
    address: $broker
    topic: $topic
    # `event` names each value, as ours does; `proto` passes the notification on unread.
    format: $format
    compression-codec: lz4
    flush-frequency: 100ms
    buffer-size: 10000
    timeout: 60s
