//! What the broker has said of a producer's messages.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use fabricscope_pipeline::OutletHealth;
use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError as LibraryError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientContext, Message};

use super::backlog::Position;
use super::oauth::{self, TokenSource};

/// All of a message but its payload.
#[derive(Clone)]
pub(super) struct Envelope {
    /// Its place in the order of sending.
    pub(super) serial: u64,
    pub(super) key: String,
    pub(super) headers: Vec<(&'static str, String)>,
    /// The record that it ends with.
    pub(super) position: Option<Position>,
}

pub(super) struct Progress {
    /// The first record that the broker has neither taken nor refused for good.
    pub(super) undelivered: Option<Position>,
    /// Messages that must be sent again, or wait behind such, by serial.
    pub(super) held: BTreeMap<u64, (Envelope, Vec<u8>)>,
    /// The present producer has given a message back, so nothing more may go through it.
    pub(super) refused: bool,
    /// The last news was the loss of a message, which an answer about the topic does not make good.
    pub(super) lost_last: bool,
    /// When all was last known to be well.
    pub(super) well_at: Instant,
}

#[derive(Clone)]
pub(super) struct Reports {
    pub(super) topic: Arc<str>,
    pub(super) health: Arc<OutletHealth>,
    pub(super) progress: Arc<Mutex<Progress>>,
    tokens: Option<Arc<TokenSource>>,
}

impl Reports {
    pub(super) fn new(topic: &str, output: &str, tokens: Option<Arc<TokenSource>>) -> Self {
        let progress = Progress {
            undelivered: None,
            held: BTreeMap::new(),
            refused: false,
            lost_last: false,
            well_at: Instant::now(),
        };
        let health = Arc::new(OutletHealth::new(output));
        health.connecting();
        Self { topic: topic.into(), health, progress: Arc::new(Mutex::new(progress)), tokens }
    }

    /// Takes a message that was not delivered. Only one that is itself at fault is given up.
    pub(super) fn failed(&self, error: &LibraryError, envelope: Envelope, payload: &[u8]) {
        let progress = &mut *self.progress.lock();
        match error.rdkafka_error_code().unwrap_or(Code::Unknown) {
            Code::MessageSizeTooLarge | Code::MessageBatchTooLarge | Code::InvalidRecord => {
                self.health.dropped(&error.to_string());
                progress.lost_last = true;
                return;
            }
            // We took it back ourselves.
            Code::PurgeQueue | Code::PurgeInflight => {}
            code => {
                if !std::mem::replace(&mut progress.refused, true) {
                    self.health.failing_anew(&self.refusal(code));
                }
            }
        }
        progress.held.insert(envelope.serial, (envelope, payload.to_vec()));
    }

    /// Why the broker takes nothing for the topic.
    pub(super) fn refusal(&self, code: Code) -> String {
        let topic = &self.topic;
        match code {
            Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::UnknownPartition => {
                format!("there is no topic {topic:?}; its messages wait until it is created")
            }
            Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
                format!("this user may not write to topic {topic:?}; its messages wait for an ACL")
            }
            other => format!("topic {topic:?} takes no messages: {other}"),
        }
    }
}

impl ClientContext for Reports {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: LibraryError, reason: &str) {
        self.health.failing(reason);
        self.progress.lock().lost_last = false;
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        oauth::generate(&self.tokens)
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<Envelope>;

    fn delivery(&self, result: &DeliveryResult<'_>, envelope: Self::DeliveryOpaque) {
        let (serial, position) = (envelope.serial, envelope.position);
        if let Err((error, message)) = result {
            self.failed(error, *envelope, message.payload().unwrap_or_default());
        }
        let progress = &mut *self.progress.lock();
        if result.is_ok() {
            self.health.sent();
            (progress.lost_last, progress.well_at) = (false, Instant::now());
        }
        if progress.held.keys().next().is_none_or(|&first| first > serial) {
            progress.undelivered = position.map(Position::next).or(progress.undelivered);
        }
    }
}
