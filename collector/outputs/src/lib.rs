//! Prometheus, Kafka and notifications.

mod http;
#[cfg(feature = "kafka")]
pub mod kafka;
pub mod notify;
pub mod prometheus;
