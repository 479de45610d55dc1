//! The outlet. Samples and incidents have a producer each, so a flood of samples never displaces an incident.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Instant;

use fabricscope_model::{Incident, Record};
use fabricscope_pipeline::{Outlet, OutletHealth, OutletStatus};
use parking_lot::Mutex;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};

use super::wire::Encoder;
use super::{Format, KafkaError, Options};

const PRODUCER: [(&str, &str); 7] = [
    ("enable.idempotence", "true"),
    // Java's partitioner, so that other producers put a key on the same partition.
    ("partitioner", "murmur2_random"),
    ("compression.codec", "lz4"),
    ("linger.ms", "50"),
    // An outage costs what does not fit the queue, and nothing for being long.
    ("message.timeout.ms", "0"),
    ("queue.buffering.max.kbytes", "65536"),
    // Checked before compression; a large cabling plan fits the broker's limit only after it.
    ("message.max.bytes", "16000000"),
];

/// Records that may wait for the encoder.
const QUEUE: usize = 4096;
/// With no batch to ride on, this many events go out alone: five seconds of ticks.
const EVENTS_ALONE: usize = 20;

struct Reporter(Arc<OutletHealth>);

impl ClientContext for Reporter {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: rdkafka::error::KafkaError, reason: &str) {
        self.0.failing(reason);
    }
}

impl ProducerContext for Reporter {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        match result {
            Ok(_) => self.0.sent(),
            Err((error, _)) => self.0.dropped(&error.to_string()),
        }
    }
}

/// One topic and its producer.
struct Topic {
    name: String,
    config: ClientConfig,
    health: Arc<OutletHealth>,
    producer: ThreadedProducer<Reporter>,
}

impl Topic {
    fn open(options: &Options, name: &str, output: &str) -> Result<Self, KafkaError> {
        let (config, health) = (options.client_config(&PRODUCER)?, Arc::new(OutletHealth::new(output)));
        let producer = config.create_with_context(Reporter(health.clone()))?;
        Ok(Self { name: name.to_owned(), config, health, producer })
    }

    fn send(&mut self, key: &str, headers: &[(&str, &str)], payload: &[u8]) {
        let headers = (headers.iter().filter(|(_, value)| !value.is_empty()))
            .fold(OwnedHeaders::new(), |all, &(key, value)| all.insert(Header { key, value: Some(value) }));
        if let Err((error, _)) =
            self.producer.send(BaseRecord::to(&self.name).key(key).payload(payload).headers(headers))
        {
            self.health.dropped(&error.to_string());
            // After a fatal error an idempotent producer accepts nothing more.
            if self.producer.client().fatal_error().is_some()
                && let Ok(fresh) = self.config.create_with_context(Reporter(self.health.clone()))
            {
                self.producer = fresh;
            }
        }
    }

    fn flush(&self, deadline: Instant) {
        if self.producer.flush(deadline.saturating_duration_since(Instant::now())).is_err() {
            tracing::warn!("some messages for {} were not delivered before exit", self.name);
        }
    }
}

/// Sends records to the samples topic and incident changes to the incidents topic.
pub struct KafkaOutlet {
    encoder: Mutex<Option<(SyncSender<Record>, JoinHandle<Topic>)>>,
    samples_health: Arc<OutletHealth>,
    incidents: Mutex<Topic>,
}

impl KafkaOutlet {
    /// Starts the producers. They connect in the background, so a dead broker is no error here.
    pub fn start(options: &Options) -> Result<Self, KafkaError> {
        let samples = Topic::open(options, &options.samples_topic, "kafka_samples")?;
        let incidents = Topic::open(options, &options.incidents_topic, "kafka_incidents")?;
        let (samples_health, format) = (samples.health.clone(), options.format);
        let (queue, records) = sync_channel(QUEUE);
        let thread =
            std::thread::Builder::new().name("kafka".into()).spawn(move || encode(&records, format, samples));
        let thread = thread.map_err(|error| KafkaError(format!("cannot start the Kafka thread: {error}")))?;
        Ok(Self {
            encoder: Mutex::new(Some((queue, thread))),
            samples_health,
            incidents: Mutex::new(incidents),
        })
    }
}

fn encode(records: &Receiver<Record>, format: Format, mut topic: Topic) -> Topic {
    let mut encoder = Encoder::default();
    let mut send = |encoder: &mut Encoder| {
        let message = encoder.message();
        topic.send(
            &message.fabric,
            &[("device", &message.device), ("format", format.name())],
            &encoder.encode(format),
        );
        encoder.clear();
    };
    for record in records {
        encoder.add(&record);
        if !encoder.message().device.is_empty() || encoder.message().events.len() >= EVENTS_ALONE {
            send(&mut encoder);
        }
    }
    if !encoder.message().events.is_empty() {
        send(&mut encoder);
    }
    topic
}

impl Outlet for KafkaOutlet {
    fn record(&self, record: &Record) {
        if self.encoder.lock().as_ref().is_some_and(|(queue, _)| queue.try_send(record.clone()).is_err()) {
            self.samples_health.dropped("samples arrive faster than they can be encoded");
        }
    }

    fn incident(&self, incident: &Incident) {
        let json = serde_json::to_vec(incident).unwrap_or_default();
        self.incidents.lock().send(&incident.id, &[("fabric", &incident.fabric)], &json);
    }

    fn status(&self) -> Vec<OutletStatus> {
        vec![self.samples_health.status(), self.incidents.lock().health.status()]
    }

    fn close(&self, deadline: Instant) {
        let samples = self.encoder.lock().take().and_then(|(queue, thread)| {
            drop(queue);
            thread.join().ok()
        });
        self.incidents.lock().flush(deadline);
        samples.iter().for_each(|topic| topic.flush(deadline));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use fabricscope_model::{BatchWriter, Input, Origin, Protocol, Signal, Time, Value};
    use rdkafka::mocking::MockCluster;

    use super::super::read_topic;
    use super::*;

    fn send_batches(outlet: &KafkaOutlet, count: u64) {
        let origin =
            Arc::new(Origin { fabric: "pod1".into(), collector: "c1".into(), epoch: Time::default() });
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        for sequence in 0..count {
            writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(sequence));
            let input = if sequence % 2 == 0 { Input::Batch(writer.take(None)) } else { Input::Tick };
            outlet.record(&Record { origin: origin.clone(), sequence, at: Time::default(), input });
        }
    }

    #[test]
    fn records_come_back_from_the_topic_in_order_with_the_last_tick() {
        let cluster = MockCluster::new(1).unwrap();
        let options = Options { brokers: cluster.bootstrap_servers(), ..Options::default() };
        let outlet = KafkaOutlet::start(&options).unwrap();
        send_batches(&outlet, 10);
        outlet.close(Instant::now() + Duration::from_secs(120));

        let records = read_topic(&options).unwrap();
        assert_eq!(records.map(|record| record.unwrap().sequence).collect::<Vec<_>>(), Vec::from_iter(0..10));
    }

    #[test]
    fn a_dead_broker_costs_counted_messages_and_blocks_nothing() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.broker_down(1).unwrap();
        let properties = [("queue.buffering.max.messages".to_owned(), 3.into())].into();
        let options = Options { brokers: cluster.bootstrap_servers(), properties, ..Options::default() };
        let outlet = KafkaOutlet::start(&options).unwrap();
        send_batches(&outlet, 19);
        outlet.close(Instant::now());

        let samples = &outlet.status()[0];
        assert!(samples.sent == 0 && samples.dropped >= 7 && samples.error.is_some(), "{samples:?}");
    }

    #[test]
    fn a_wrong_property_is_named_without_its_value() {
        let properties = [("sasl.pasword".to_owned(), "hunter2".into())].into();
        let error = Options { properties, ..Options::default() }.check().unwrap_err().to_string();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }
}
