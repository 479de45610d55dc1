//! Prometheus, Kafka and notifications.

#[cfg(feature = "kafka")]
pub mod kafka;
pub mod notify;
pub mod prometheus;
