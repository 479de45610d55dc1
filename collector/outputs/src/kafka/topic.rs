//! One topic's producer, and what the broker has acknowledged.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabricscope_pipeline::OutletHealth;
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError as LibraryError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::backlog::Position;
use super::{KafkaError, Options};

const PRODUCER: [(&str, &str); 7] = [
    ("enable.idempotence", "true"),
    // Java's partitioner, so that other producers put a key on the same partition.
    ("partitioner", "murmur2_random"),
    ("compression.codec", "lz4"),
    ("linger.ms", "50"),
    // What is queued waits out an outage of any length; the rest waits in the recording.
    ("message.timeout.ms", "0"),
    ("queue.buffering.max.kbytes", "16384"),
    // Checked before compression; a large cabling plan fits the broker's limit only after it.
    ("message.max.bytes", "16000000"),
];

#[derive(Clone)]
pub(super) struct Reports {
    pub(super) health: Arc<OutletHealth>,
    /// The first record that the broker has neither taken nor refused for good.
    pub(super) undelivered: Arc<Mutex<Option<Position>>>,
    /// The last news was a failed connection, and not the fate of a message.
    cut_off: Arc<AtomicBool>,
}

impl ClientContext for Reports {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: LibraryError, reason: &str) {
        self.health.failing(reason);
        self.cut_off.store(true, Relaxed);
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = Box<Option<Position>>;

    fn delivery(&self, result: &DeliveryResult<'_>, position: Self::DeliveryOpaque) {
        self.cut_off.store(false, Relaxed);
        match result {
            Ok(_) => self.health.sent(),
            // These come at exit, and the next start sends them again.
            Err((error, _))
                if is(error, RDKafkaErrorCode::PurgeQueue) || is(error, RDKafkaErrorCode::PurgeInflight) =>
            {
                return;
            }
            Err((error, _)) => self.health.dropped(&error.to_string()),
        }
        let mut undelivered = self.undelivered.lock();
        *undelivered = position.map(Position::next).or(*undelivered);
    }
}

fn is(error: &LibraryError, code: RDKafkaErrorCode) -> bool {
    error.rdkafka_error_code() == Some(code)
}

/// The producer's queue has no room.
pub(super) struct Full;

pub(super) struct Topic {
    name: String,
    config: ClientConfig,
    pub(super) reports: Reports,
    producer: ThreadedProducer<Reports>,
}

impl Topic {
    /// Connects in the background, so a dead broker is no error here.
    pub(super) fn open(options: &Options, name: &str, output: &str) -> Result<Self, KafkaError> {
        let config = options.client_config(&PRODUCER)?;
        let health = Arc::new(OutletHealth::new(output));
        let reports = Reports { health, undelivered: Arc::default(), cut_off: Arc::default() };
        Ok(Self {
            name: name.to_owned(),
            producer: config.create_with_context(reports.clone())?,
            config,
            reports,
        })
    }

    /// Queues a message that ends with the record at `position`. One that can never be sent is counted as lost.
    pub(super) fn send(
        &mut self,
        key: &str,
        headers: &[(&str, &str)],
        payload: &[u8],
        position: Option<Position>,
    ) -> Result<(), Full> {
        let headers = (headers.iter().filter(|(_, value)| !value.is_empty()))
            .fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) }));
        let message = BaseRecord::with_opaque_to(&self.name, Box::new(position))
            .key(key)
            .payload(payload)
            .headers(headers);
        match self.producer.send(message).map_err(|(error, _)| error) {
            Ok(()) => {}
            Err(error) if is(&error, RDKafkaErrorCode::QueueFull) => return Err(Full),
            Err(error) => {
                self.reports.health.dropped(&error.to_string());
                // After a fatal error an idempotent producer accepts nothing more.
                if self.producer.client().fatal_error().is_some()
                    && let Ok(fresh) = self.config.create_with_context(self.reports.clone())
                {
                    self.producer = fresh;
                }
            }
        }
        Ok(())
    }

    /// Whether the broker has answered for every message.
    pub(super) fn is_settled(&self) -> bool {
        self.producer.in_flight_count() == 0
    }

    /// Ends an outage if the broker answers again, where there is no message to prove it. Waits up to a second.
    pub(super) fn look_for_broker(&self) {
        let answers =
            || self.producer.client().fetch_metadata(Some(&self.name), Duration::from_secs(1)).is_ok();
        if self.reports.cut_off.load(Relaxed) && self.is_settled() && answers() {
            self.reports.cut_off.store(false, Relaxed);
            self.reports.health.recovered();
        }
    }

    pub(super) fn flush(&self, deadline: Instant) {
        if self.producer.flush(deadline.saturating_duration_since(Instant::now())).is_err() {
            tracing::warn!("some messages for {} were not delivered before exit", self.name);
        }
    }
}
