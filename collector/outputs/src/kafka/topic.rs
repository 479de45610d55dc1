//! One topic's producer. What the broker refuses for now, as when the topic or an ACL is missing, is sent again.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, PurgeConfig, ThreadedProducer};

use super::backlog::Position;
use super::reports::{Envelope, Reports};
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

/// How often a failing or idle topic is asked about, and how long the answer may take.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);
/// A topic that has taken nothing for this long is idle, and one that has shown no life for this long is failing.
const IDLE: Duration = Duration::from_secs(5);
const STUCK: Duration = Duration::from_secs(10);
/// librdkafka sleeps by the wall clock, so a step of that can leave a producer asleep for as long. One that has shown no
/// life for this long is replaced.
const GIVEN_UP: Duration = Duration::from_secs(45);

/// The result of a call into librdkafka, unless it oversleeps. It runs on a thread of its own for that reason.
fn in_good_time<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (result, wait) = mpsc::channel();
    std::thread::Builder::new().name("kafka".into()).spawn(move || result.send(call()).is_ok()).ok()?;
    wait.recv_timeout(2 * CHECK_TIMEOUT).ok()
}

/// There is no room for a message now.
pub(super) struct Full;

pub(super) struct Topic {
    config: ClientConfig,
    pub(super) reports: Reports,
    producer: Arc<ThreadedProducer<Reports>>,
    serial: u64,
    /// Held messages wait for the broker to know the topic.
    paused: bool,
    check_at: Instant,
    producer_since: Instant,
}

impl Topic {
    /// Connects in the background, so a dead broker is no error here.
    pub(super) fn open(options: &Options, name: &str, output: &str) -> Result<Self, KafkaError> {
        let (config, tokens) = options.client_config(&PRODUCER)?;
        let reports = Reports::new(name, output, tokens);
        let (producer, now) = (Arc::new(config.create_with_context(reports.clone())?), Instant::now());
        Ok(Self { config, reports, producer, serial: 0, paused: false, check_at: now, producer_since: now })
    }

    /// Queues a message that ends with the record at `position`. One that can never be sent is counted as lost.
    pub(super) fn send(
        &mut self,
        key: &str,
        headers: &[(&'static str, &str)],
        payload: &[u8],
        position: Option<Position>,
    ) -> Result<(), Full> {
        self.send_held()?;
        if self.is_settled() {
            self.reports.progress.lock().well_at = Instant::now();
        }
        let headers = headers.iter().filter(|(_, value)| !value.is_empty());
        let headers = headers.map(|&(name, value)| (name, value.to_owned())).collect();
        self.serial += 1;
        self.produce(&Envelope { serial: self.serial, key: key.to_owned(), headers, position }, payload)
    }

    fn produce(&self, envelope: &Envelope, payload: &[u8]) -> Result<(), Full> {
        let headers = (envelope.headers.iter())
            .fold(OwnedHeaders::new(), |all, (key, value)| all.insert(Header { key, value: Some(value) }));
        let message = BaseRecord::with_opaque_to(&self.reports.topic, Box::new(envelope.clone()))
            .key(&envelope.key)
            .payload(payload)
            .headers(headers);
        match self.producer.send(message) {
            Ok(()) => {}
            Err((error, _)) if error.rdkafka_error_code() == Some(RDKafkaErrorCode::QueueFull) => {
                return Err(Full);
            }
            Err((error, message)) => self.reports.failed(&error, *message.delivery_opaque, payload),
        }
        Ok(())
    }

    /// Succeeds once nothing is held, and so a new message would keep its place in the order.
    fn send_held(&self) -> Result<(), Full> {
        loop {
            let mut progress = self.reports.progress.lock();
            if self.paused || progress.refused {
                return Err(Full);
            }
            let Some((serial, (envelope, payload))) = progress.held.pop_first() else { return Ok(()) };
            drop(progress);
            if self.produce(&envelope, &payload).is_err() {
                self.reports.progress.lock().held.insert(serial, (envelope, payload));
                return Err(Full);
            }
        }
    }

    /// Whether the broker has taken every message, or refused it for good.
    pub(super) fn is_settled(&self) -> bool {
        self.producer.in_flight_count() == 0 && self.reports.progress.lock().held.is_empty()
    }

    /// Keeps the health true where no message proves it, and retries what was refused. Call it often. It may wait a
    /// moment for the broker, but not while messages are being delivered.
    pub(super) fn tend(&mut self) {
        if Instant::now() < self.check_at {
            return;
        }
        let refused = self.reports.progress.lock().refused;
        let lifeless_for = self.reports.progress.lock().well_at.elapsed();
        let given_up = lifeless_for.min(self.producer_since.elapsed()) >= GIVEN_UP;
        if refused || given_up || self.producer.client().fatal_error().is_some() {
            self.start_afresh();
        } else if lifeless_for >= IDLE || self.paused || self.reports.health.status().error.is_some() {
            self.check();
        }
        let _the_rest_stay_held = self.send_held();
        self.check_at = Instant::now() + CHECK_EVERY;
    }

    /// Takes every message back, and replaces the producer, which may accept nothing more after a refusal.
    fn start_afresh(&mut self) {
        self.producer_since = Instant::now();
        self.producer.purge(PurgeConfig::default().queue().inflight());
        if self.producer.flush(CHECK_TIMEOUT).is_ok()
            && let Ok(fresh) = self.config.create_with_context(self.reports.clone())
        {
            let old = std::mem::replace(&mut self.producer, Arc::new(fresh));
            in_good_time(move || drop(old));
            self.paused = true;
            self.reports.progress.lock().refused = false;
        }
    }

    fn check(&mut self) {
        let Reports { topic, health, progress, .. } = &self.reports;
        let (producer, name) = (self.producer.clone(), topic.clone());
        let answer = in_good_time(move || {
            let answer = producer.client().fetch_metadata(Some(&name), CHECK_TIMEOUT).ok()?;
            Some(answer.topics().first().and_then(|topic| topic.error()))
        });
        let (answered, refusal) = (matches!(answer, Some(Some(_))), answer.flatten().flatten());
        let (usable, settled) = (answered && refusal.is_none(), self.is_settled());
        self.paused &= !usable;
        let progress = &mut *progress.lock();
        if usable && settled {
            progress.well_at = Instant::now();
            if !progress.lost_last {
                health.recovered();
            }
        } else if progress.well_at.elapsed() >= STUCK {
            match refusal {
                Some(code) => health.failing_anew(&self.reports.refusal(code.into())),
                None if usable => health.failing(&format!("topic {topic:?} acknowledges no message")),
                None => health.failing("no broker answers"),
            }
        }
    }

    pub(super) fn flush(&self, deadline: Instant) {
        let _the_rest_stay_held = self.send_held();
        let _timed_out = self.producer.flush(deadline.saturating_duration_since(Instant::now()));
        if !self.is_settled() {
            tracing::warn!("some messages for {} were not delivered before exit", self.reports.topic);
        }
    }
}
