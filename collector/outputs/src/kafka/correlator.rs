//! Feeds a correlator from the samples topic.
//!
//! A fabric's messages share one partition, and the consumer group gives that partition to one member: the
//! owner. A new owner needs no state from the old one. It rereads the minutes before the old one's offset to warm
//! its engine up, and takes the ids of the open incidents from the incidents topic.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Name, Time};
use fabricscope_pipeline::{Inlet, OutletHealth, Term};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::consumer::{Messages, PATIENCE, Quiet, Repeats};
use super::merge::Merge;
use super::wire::Decoder;
use super::{KafkaError, Options};

/// Longer than the five minutes in which collectors repeat every fact.
const WARM_UP: Duration = Duration::from_secs(360);
/// The old owner may have judged this far past the offset that it last committed.
const COMMIT_LAG: Duration = Duration::from_secs(3);
const ROUND: Duration = Duration::from_millis(100);

const GROUP: [(&str, &str); 9] = [
    ("auto.offset.reset", "latest"),
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "1000"),
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "10000"),
    ("fetch.wait.max.ms", "100"),
    ("queued.max.messages.kbytes", "16384"),
    // A correlator may start before any collector has made the topic.
    ("allow.auto.create.topics", "true"),
    ("topic.metadata.refresh.interval.ms", "5000"),
];

/// One time as the owner.
struct Tenure {
    partition: i32,
    /// The time from which records are new; `None` once it has been reached.
    new_from: Option<Time>,
    merge: Merge,
    repeats: Repeats,
}

/// A member of a fabric's consumer group, until it is dropped.
pub struct Correlator {
    stop: Arc<AtomicBool>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Correlator {
    /// Joins the group. A dead broker is no error here; it shows in `health`.
    pub fn start(
        options: &Options,
        fabric: Name,
        inlet: Arc<Inlet>,
        health: Arc<OutletHealth>,
    ) -> Result<Self, KafkaError> {
        let group = format!("fabricscope-{fabric}");
        let config = options.client_config(&[&GROUP[..], &[("group.id", &group)]].concat())?;
        let consumer: BaseConsumer<Quiet> = config.create_with_context(Quiet::default())?;
        consumer.subscribe(&[&options.samples_topic])?;
        let stop = Arc::new(AtomicBool::new(false));
        let (options, stopped) = (options.clone(), stop.clone());
        let work = move || {
            let member = Member {
                consumer: &consumer,
                options,
                fabric,
                inlet,
                health,
                decoder: Decoder::default(),
                tenure: None,
            };
            member.run(&stopped);
        };
        let thread = std::thread::Builder::new().name("correlator".into()).spawn(work);
        Ok(Self { stop, thread: Some(thread?) })
    }
}

impl Drop for Correlator {
    /// Leaves the group if that is quick, so that the other member need not wait for a timeout.
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        let deadline = Instant::now() + Duration::from_secs(1);
        while self.thread.as_ref().is_some_and(|thread| !thread.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(ROUND / 10);
        }
    }
}

struct Member<'a> {
    consumer: &'a BaseConsumer<Quiet>,
    options: Options,
    fabric: Name,
    inlet: Arc<Inlet>,
    health: Arc<OutletHealth>,
    decoder: Decoder,
    tenure: Option<Tenure>,
}

impl Member<'_> {
    fn run(mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            let round = Instant::now();
            for _ in 0..256 {
                match self.consumer.poll(ROUND.saturating_sub(round.elapsed())) {
                    Some(Ok(message)) if message.key() == Some(self.fabric.as_bytes()) => self.take(&message),
                    Some(Ok(_)) => {}
                    Some(Err(error)) => self.health.failing(&self.consumer.context().explain(&error)),
                    None => break,
                }
            }
            self.pass_on();
        }
    }

    fn take(&mut self, message: &BorrowedMessage<'_>) {
        let records = match self.decoder.decode(message.payload().unwrap_or_default()) {
            Ok(records) => records,
            Err(error) => {
                return self.health.dropped(&format!("skipping offset {}: {error}", message.offset()));
            }
        };
        self.health.sent();
        // When the topic gains partitions, the fabric's key may move.
        self.end_tenure(|tenure| tenure.partition != message.partition());
        let Some(tenure) = &mut self.tenure else {
            let reached = records.last().map(|record| record.at).unwrap_or_default();
            return self.begin_tenure(message, reached).unwrap_or_else(|error| self.health.failing(&error.0));
        };
        for record in records.into_iter().filter(|record| tenure.repeats.is_new(record)) {
            tenure.merge.push(record, Instant::now());
        }
        if tenure.new_from.is_none() {
            let _partition_just_lost = self.consumer.store_offset_from_message(message);
        }
    }

    fn begin_tenure(&mut self, first: &BorrowedMessage<'_>, reached: Time) -> Result<(), KafkaError> {
        let (topic, partition) = (first.topic(), first.partition());
        let published = published_incidents(&self.options, &self.fabric)?;
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(
            topic,
            partition,
            Offset::Offset(((reached - WARM_UP).nanos() / 1_000_000).max(0)),
        )?;
        let found = self.consumer.offsets_for_times(start, PATIENCE)?;
        let offset = match found.find_partition(topic, partition).map(|found| found.offset()) {
            Some(Offset::Offset(offset)) => offset.min(first.offset()),
            _ => first.offset(),
        };
        self.consumer.seek(topic, partition, Offset::Offset(offset), PATIENCE)?;
        tracing::info!("this correlator now owns fabric {}", self.fabric);
        self.inlet.term(Term::Begins(published));
        let (merge, repeats) = Default::default();
        self.tenure = Some(Tenure { partition, new_from: Some(reached + COMMIT_LAG), merge, repeats });
        Ok(())
    }

    fn end_tenure(&mut self, over: impl FnOnce(&mut Tenure) -> bool) {
        if self.tenure.take_if(over).is_some() {
            tracing::info!("this correlator no longer owns fabric {}", self.fabric);
            self.inlet.term(Term::Ends);
        }
    }

    fn pass_on(&mut self) {
        if let Ok(assigned) = self.consumer.assignment() {
            self.end_tenure(|tenure| {
                assigned.elements().iter().all(|held| held.partition() != tenure.partition)
            });
        }
        let Some(Tenure { merge, new_from, .. }) = &mut self.tenure else { return };
        for record in merge.ready(Instant::now()) {
            if new_from.take_if(|from| record.at >= *from).is_some() {
                self.inlet.term(Term::CaughtUp);
            }
            self.inlet.relay(record);
        }
    }
}

/// The last published state of each of the fabric's incidents.
fn published_incidents(options: &Options, fabric: &str) -> Result<Vec<Incident>, KafkaError> {
    let mut latest = HashMap::new();
    for message in Messages::open(options, &options.incidents_topic)?.into_iter().flatten() {
        let incident = serde_json::from_slice::<Incident>(message?.payload().unwrap_or_default());
        latest.extend(
            incident
                .ok()
                .filter(|incident| *incident.fabric == *fabric)
                .map(|found| (found.id.clone(), found)),
        );
    }
    Ok(latest.into_values().collect())
}
