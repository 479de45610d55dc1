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
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::consumer::{Messages, PATIENCE, Quiet, Repeats, consumer};
use super::merge::Merge;
use super::retention::{self, Gaps};
use super::wire::Decoder;
use super::{KafkaError, Options};

/// Longer than the five minutes in which collectors repeat every fact.
const WARM_UP: Duration = Duration::from_secs(360);
/// The old owner may have judged this far past the offset that it last committed.
const COMMIT_LAG: Duration = Duration::from_secs(3);
const ROUND: Duration = Duration::from_millis(100);
/// With no message to prove it, an outage is over once no error has come for this long and the broker answers.
const CALM: Duration = Duration::from_secs(3);

const GROUP: [(&str, &str); 8] = [
    ("auto.offset.reset", "latest"),
    ("enable.auto.offset.store", "false"),
    ("auto.commit.interval.ms", "1000"),
    ("partition.assignment.strategy", "cooperative-sticky"),
    ("session.timeout.ms", "10000"),
    ("fetch.wait.max.ms", "100"),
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
    gaps: Gaps,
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
        let consumer = consumer(options, &[&GROUP[..], &[("group.id", &group)]].concat())?;
        health.connecting();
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
                calm_since: Instant::now(),
                barred: false,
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
    calm_since: Instant,
    /// It was given a partition and could not read on, which only a message can disprove.
    barred: bool,
}

impl Member<'_> {
    fn run(mut self, stop: &AtomicBool) {
        while !stop.load(Ordering::Relaxed) {
            let round = Instant::now();
            for _ in 0..256 {
                match self.consumer.poll(ROUND.saturating_sub(round.elapsed())) {
                    Some(Ok(message)) => self.take(&message),
                    Some(Err(error)) => {
                        self.barred |=
                            error.rdkafka_error_code() == Some(RDKafkaErrorCode::TopicAuthorizationFailed);
                        self.fail(&self.consumer.context().explain(&error));
                    }
                    None => break,
                }
            }
            self.pass_on();
            self.look_for_broker();
        }
    }

    fn fail(&mut self, reason: &str) {
        self.health.failing(reason);
        self.calm_since = Instant::now();
    }

    /// Ends the outage of a member that stands by, and so gets no message.
    fn look_for_broker(&mut self) {
        let stands_by = self.tenure.is_none() && !self.barred;
        if !stands_by || self.calm_since.elapsed() < CALM || self.health.status().error.is_none() {
            return;
        }
        let (consumer, topic) = (self.consumer, &self.options.samples_topic);
        let metadata = consumer.fetch_metadata(Some(topic), CALM);
        let exists = metadata.is_ok_and(|answer| answer.topics().iter().all(|topic| topic.error().is_none()));
        // The group's offsets are refused to a user who may not join it.
        if exists && self.committed(0, CALM).is_ok() {
            self.health.recovered();
        }
        self.calm_since = Instant::now();
    }

    /// The offset that the group's last owner of a partition had reached.
    fn committed(&self, partition: i32, patience: Duration) -> Result<Option<i64>, KafkaError> {
        let mut asked = TopicPartitionList::new();
        asked.add_partition(&self.options.samples_topic, partition);
        let found = self.consumer.committed_offsets(asked, patience)?;
        Ok(found.elements().iter().find_map(|found| found.offset().to_raw().filter(|&offset| offset >= 0)))
    }

    fn count_missed(&mut self, message: &BorrowedMessage<'_>) {
        let tenure = self.tenure.as_mut().filter(|tenure| tenure.partition == message.partition());
        let missed = tenure.map_or(0, |tenure| tenure.gaps.missed_before(message, self.consumer));
        if missed > 0 {
            tracing::warn!("{}", retention::loss(missed, message.topic()));
            self.health.lost(missed);
        }
    }

    fn take(&mut self, message: &BorrowedMessage<'_>) {
        self.count_missed(message);
        if message.key() != Some(self.fabric.as_bytes()) {
            return;
        }
        let records = match self.decoder.decode(message.payload().unwrap_or_default()) {
            Ok(records) => records,
            Err(error) => {
                return self.health.dropped(&format!("skipping offset {}: {error}", message.offset()));
            }
        };
        // When the topic gains partitions, the fabric's key may move.
        self.end_tenure(|tenure| tenure.partition != message.partition());
        let Some(tenure) = &mut self.tenure else {
            let reached = records.last().map(|record| record.at).unwrap_or_default();
            let begun = self.begin_tenure(message, reached);
            self.barred = begun.is_err();
            return begun.unwrap_or_else(|error| self.fail(&error.0));
        };
        self.health.sent();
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
        // What lies between the last owner's offset and ours may have been removed unread.
        let mut gaps = Gaps::default();
        gaps.expect(partition, self.committed(partition, PATIENCE)?.unwrap_or(offset).min(offset));
        self.consumer.seek(topic, partition, Offset::Offset(offset), PATIENCE)?;
        tracing::info!("this correlator now owns fabric {}", self.fabric);
        self.inlet.term(Term::Begins(published));
        let (merge, repeats) = Default::default();
        self.tenure = Some(Tenure { partition, new_from: Some(reached + COMMIT_LAG), merge, repeats, gaps });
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
            self.barred &= assigned.count() > 0;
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
