//! Prometheus, Kafka and notifications.

#[cfg(feature = "kafka")]
pub mod kafka;
pub mod prometheus;
