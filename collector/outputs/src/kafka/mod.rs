//! Samples and incidents to Kafka, and samples back from it.

mod backlog;
mod consumer;
mod correlator;
mod incident_message;
mod incidents;
mod json;
mod merge;
mod oauth;
mod options;
pub mod others;
mod reports;
mod retention;
mod samples;
mod topic;
mod value;
mod wire;

pub use consumer::read_topic;
pub use correlator::Correlator;
pub use incidents::IncidentsOutlet;
pub use options::{Format, Options};
pub use samples::SamplesOutlet;

/// Kafka cannot be used as configured.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct KafkaError(String);

impl From<std::io::Error> for KafkaError {
    fn from(error: std::io::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<rdkafka::error::KafkaError> for KafkaError {
    fn from(error: rdkafka::error::KafkaError) -> Self {
        Self(match error {
            // The library's own text would repeat the value, which may be a password.
            rdkafka::error::KafkaError::ClientConfig(_, why, key, _) => {
                format!("kafka.properties.{key}: {why}")
            }
            other => format!("Kafka: {other}"),
        })
    }
}
