//! The outlet for records.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fabricscope_model::Record;
use fabricscope_pipeline::{Outlet, OutletHealth, OutletStatus, StateFile};
use parking_lot::Mutex;

use super::backlog::{Backlog, Position, Recent};
use super::topic::Topic;
use super::wire::Encoder;
use super::{Format, KafkaError, Options};

/// The format of the stored position.
const VERSION: u32 = 1;
/// After a crash, at most this much is sent twice.
const SAVE_EVERY: Duration = Duration::from_secs(5);
/// With no batch to ride on, this many events go out alone: two seconds of ticks.
const EVENTS_ALONE: usize = 8;

/// Sends every record to the samples topic, in order and at least once.
pub struct SamplesOutlet {
    recent: Arc<Recent>,
    health: Arc<OutletHealth>,
    deadline: Arc<OnceLock<Instant>>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl SamplesOutlet {
    /// Starts the producer. With the recording's `folder`, delivery resumes from it after an outage or a restart.
    pub fn start(options: &Options, folder: Option<&Path>) -> Result<Self, KafkaError> {
        let topic = Topic::open(options, &options.samples_topic, "kafka_samples")?;
        let file = StateFile::new(folder.map(|folder| folder.join("kafka.json")), VERSION);
        let saved = file.load()?;
        let (recent, health, deadline) =
            (Arc::<Recent>::default(), topic.reports.health.clone(), Arc::default());
        let backlog = Backlog::new(recent.clone(), folder.map(Path::to_owned), saved, health.clone());
        let sender = Sender {
            topic,
            format: options.format,
            file,
            saved,
            saved_at: None,
            deadline: Arc::clone(&deadline),
        };
        let thread = std::thread::Builder::new().name("kafka".into()).spawn(move || sender.run(backlog));
        Ok(Self { recent, health, deadline, thread: Mutex::new(Some(thread?)) })
    }
}

impl Outlet for SamplesOutlet {
    fn record(&self, record: &Record) {
        self.recent.push(record);
    }

    fn status(&self) -> Vec<OutletStatus> {
        vec![self.health.status()]
    }

    fn close(&self, deadline: Instant) {
        self.deadline.get_or_init(|| deadline);
        self.recent.close();
        let _panic_already_printed = self.thread.lock().take().map(JoinHandle::join);
    }
}

struct Sender {
    topic: Topic,
    format: Format,
    file: StateFile,
    saved: Option<Position>,
    saved_at: Option<Instant>,
    deadline: Arc<OnceLock<Instant>>,
}

impl Sender {
    fn run(mut self, backlog: Backlog) {
        self.send_all(backlog);
        self.topic.flush(self.deadline.get().copied().unwrap_or_else(Instant::now));
        self.saved_at = None;
        self.save();
    }

    /// Gives `None` if it had to stop before the end.
    fn send_all(&mut self, backlog: Backlog) -> Option<()> {
        let (mut encoder, mut last) = (Encoder::default(), None::<Position>);
        for record in backlog {
            let position = Position::of(&record);
            self.topic.reports.progress.lock().undelivered.get_or_insert(position);
            // A message has one epoch.
            if last.is_some_and(|last| last.epoch != position.epoch) {
                self.send(&mut encoder, last)?;
            }
            encoder.add(&record);
            last = Some(position);
            if !encoder.message().device.is_empty() || encoder.message().events.len() >= EVENTS_ALONE {
                self.send(&mut encoder, last)?;
            }
        }
        self.send(&mut encoder, last)
    }

    /// Sends what the encoder holds, waiting for room until it is time to stop.
    fn send(&mut self, encoder: &mut Encoder, position: Option<Position>) -> Option<()> {
        let message = encoder.message();
        if message.device.is_empty() && message.events.is_empty() {
            return Some(());
        }
        let (headers, payload) =
            ([("device", &*message.device), ("format", self.format.name())], encoder.encode(self.format));
        loop {
            self.save();
            if self.deadline.get().is_some_and(|deadline| Instant::now() > *deadline) {
                return None;
            }
            if self.topic.send(&message.fabric, &headers, &payload, position).is_ok() {
                encoder.clear();
                self.tend();
                return Some(());
            }
            self.tend();
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// At exit there is no time to wait for a broker's answer.
    fn tend(&mut self) {
        if self.deadline.get().is_none() {
            self.topic.tend();
        }
    }

    fn save(&mut self) {
        if self.saved_at.is_some_and(|at| at.elapsed() < SAVE_EVERY) {
            return;
        }
        let undelivered = self.topic.reports.progress.lock().undelivered;
        if undelivered.is_some() && undelivered != self.saved {
            match self.file.save(&undelivered) {
                Ok(()) => self.saved = undelivered,
                // The recorder reports a full disk; an old position only means more repeats.
                Err(error) => tracing::debug!("{error}"),
            }
        }
        self.saved_at = Some(Instant::now());
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Input, Origin, Protocol, Signal, Time, Value};
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};

    use super::super::read_topic;
    use super::*;

    fn records() -> impl Iterator<Item = Record> {
        let origin =
            Arc::new(Origin { fabric: "pod1".into(), collector: "c1".into(), epoch: Time::default() });
        let mut writer = BatchWriter::new("leaf01", Protocol::Gnmi);
        (0..).map(move |sequence| {
            writer.sample("Ethernet1", Signal::RxBytes, None, Value::counter(sequence));
            let input = if sequence % 2 == 0 { Input::Batch(writer.take(None)) } else { Input::Tick };
            Record { origin: origin.clone(), sequence, at: Time::default(), input }
        })
    }

    fn send_batches(outlet: &SamplesOutlet, count: usize) {
        records().take(count).for_each(|record| outlet.record(&record));
    }

    #[test]
    fn records_come_back_from_the_topic_in_order_with_the_last_tick() {
        let cluster = MockCluster::new(1).unwrap();
        let options = Options { brokers: cluster.bootstrap_servers(), ..Options::default() };
        let outlet = SamplesOutlet::start(&options, None).unwrap();
        send_batches(&outlet, 10);
        outlet.close(Instant::now() + Duration::from_secs(120));

        let records = read_topic(&options).unwrap();
        assert_eq!(records.map(|record| record.unwrap().sequence).collect::<Vec<_>>(), Vec::from_iter(0..10));
    }

    #[test]
    fn a_dead_broker_blocks_nothing_and_gets_everything_when_it_returns() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.broker_down(1).unwrap();
        let properties = [("queue.buffering.max.messages".to_owned(), 3.into())].into();
        let options = Options { brokers: cluster.bootstrap_servers(), properties, ..Options::default() };
        let outlet = SamplesOutlet::start(&options, None).unwrap();
        send_batches(&outlet, 20);
        assert_eq!(outlet.status()[0].sent, 0);
        cluster.broker_up(1).unwrap();
        outlet.close(Instant::now() + Duration::from_secs(120));

        let records = read_topic(&options).unwrap();
        assert!(records.map(|record| record.unwrap().sequence).eq(0..20));
    }

    #[test]
    fn what_the_broker_refuses_for_now_is_sent_again_in_order() {
        let cluster = MockCluster::new(1).unwrap();
        let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED;
        cluster.request_errors(RDKafkaApiKey::Produce, &[refusal; 2]);
        let options = Options { brokers: cluster.bootstrap_servers(), ..Options::default() };
        let outlet = SamplesOutlet::start(&options, None).unwrap();
        // Ticks keep coming, as they do in a collector.
        let mut records = records();
        let mut count = 0;
        while outlet.status()[0].sent < 10 {
            assert!(count < 2400, "{:?}", outlet.status());
            outlet.record(&records.next().unwrap());
            count += 1;
            std::thread::sleep(Duration::from_millis(50));
        }
        outlet.close(Instant::now() + Duration::from_secs(120));

        assert!(read_topic(&options).unwrap().map(|record| record.unwrap().sequence).eq(0..count));
        assert_eq!(outlet.status()[0].dropped, 0);
    }

    #[test]
    fn an_output_is_not_up_before_a_broker_has_answered() {
        let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let options = Options { brokers: mute.local_addr().unwrap().to_string(), ..Options::default() };
        assert!(SamplesOutlet::start(&options, None).unwrap().status()[0].error.is_some());
    }

    #[test]
    fn a_stored_position_of_version_1_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/kafka-v1.json");
        let stored: Option<Position> = StateFile::new(Some(path.into()), VERSION).load().unwrap();
        assert_eq!(stored, Some(Position { epoch: Time::from_secs(1_790_000_000), sequence: 42 }));
    }

    #[test]
    fn a_wrong_property_is_named_without_its_value() {
        let properties = [("sasl.pasword".to_owned(), "hunter2".into())].into();
        let error = Options { properties, ..Options::default() }.check().unwrap_err().to_string();
        assert!(error.contains("sasl.pasword") && !error.contains("hunter2"), "{error}");
    }
}
