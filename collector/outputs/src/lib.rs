//! Prometheus, Kafka and notifications.
