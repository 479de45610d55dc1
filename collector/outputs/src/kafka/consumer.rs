//! Reads the samples topic as it stands, for replay.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::{Duration, Instant};

use fabricscope_model::{Name, Record, Time};
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::wire::Decoder;
use super::{KafkaError, Options};

const PATIENCE: Duration = Duration::from_secs(15);

const CONSUMER: [(&str, &str); 4] = [
    // Partitions are assigned by hand and nothing is committed, so no real group is joined or moved.
    ("group.id", "fabricscope-replay"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("queued.max.messages.kbytes", "16384"),
];

struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, _: rdkafka::error::KafkaError, reason: &str) {
        tracing::debug!("librdkafka: {reason}");
    }
}

impl ConsumerContext for Quiet {}

/// Every record that is in `options.samples_topic` now, each fabric's in order and without repeats.
/// A message that cannot be decoded is skipped, and the count is logged.
pub fn read_topic(
    options: &Options,
) -> Result<impl Iterator<Item = Result<Record, KafkaError>> + use<>, KafkaError> {
    let (brokers, topic) = (&options.brokers, &options.samples_topic);
    let consumer: BaseConsumer<Quiet> = options.client_config(&CONSUMER)?.create_with_context(Quiet)?;
    let metadata = (consumer.fetch_metadata(Some(topic), PATIENCE))
        .map_err(|error| KafkaError(format!("cannot reach Kafka at {brokers}: {error}")))?;
    let partitions: Vec<_> = metadata.topics().iter().flat_map(|topic| topic.partitions()).collect();
    if partitions.is_empty() {
        return Err(KafkaError(format!("Kafka at {brokers} has no topic {topic:?}")));
    }
    let (mut assignment, mut ends) = (TopicPartitionList::new(), BTreeMap::new());
    for partition in partitions {
        let (first, end) = consumer.fetch_watermarks(topic, partition.id(), PATIENCE)?;
        if first < end {
            assignment.add_partition_offset(topic, partition.id(), Offset::Beginning)?;
            ends.insert(partition.id(), end);
        }
    }
    consumer.assign(&assignment)?;
    let (decoder, ready, latest) = Default::default();
    Ok(TopicReader { consumer, ends, decoder, ready, latest, undecodable: 0 })
}

struct TopicReader {
    consumer: BaseConsumer<Quiet>,
    /// The offset at which each unfinished partition ends.
    ends: BTreeMap<i32, i64>,
    decoder: Decoder,
    ready: VecDeque<Record>,
    /// The highest sequence number seen, by fabric, collector and epoch.
    latest: HashMap<(Name, Name, Time), u64>,
    undecodable: u64,
}

impl TopicReader {
    /// Waits for one message, or for the end of one partition.
    fn fetch(&mut self) -> Result<(), KafkaError> {
        let (deadline, mut why) = (Instant::now() + PATIENCE, "no answer".to_owned());
        let message = loop {
            match self.consumer.poll(Duration::from_millis(200)) {
                Some(Ok(message)) => break message,
                Some(Err(rdkafka::error::KafkaError::PartitionEOF(partition))) => {
                    self.ends.remove(&partition);
                    return Ok(());
                }
                Some(Err(error)) => why = error.to_string(),
                None => {}
            }
            if Instant::now() > deadline {
                self.ends.clear();
                return Err(KafkaError(format!("Kafka stopped before the end of the topic: {why}")));
            }
        };
        match self.ends.get(&message.partition()) {
            None => return Ok(()),
            Some(&end) if message.offset() + 1 >= end => drop(self.ends.remove(&message.partition())),
            Some(_) => {}
        }
        match self.decoder.decode(message.payload().unwrap_or_default()) {
            Ok(records) => self.ready.extend(records.into_iter().filter(|record| {
                let origin = &record.origin;
                let key = (origin.fabric.clone(), origin.collector.clone(), origin.epoch);
                let new = self.latest.get(&key).is_none_or(|&latest| record.sequence > latest);
                new.then(|| self.latest.insert(key, record.sequence)).is_some()
            })),
            Err(error) => {
                if self.undecodable == 0 {
                    tracing::warn!(
                        "skipping partition {} offset {}: {error}",
                        message.partition(),
                        message.offset()
                    );
                }
                self.undecodable += 1;
            }
        }
        Ok(())
    }
}

impl Iterator for TopicReader {
    type Item = Result<Record, KafkaError>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() && !self.ends.is_empty() {
            if let Err(error) = self.fetch() {
                return Some(Err(error));
            }
        }
        if self.ready.is_empty() && self.undecodable > 0 {
            tracing::warn!(
                "{} messages could not be decoded and were skipped",
                std::mem::take(&mut self.undecodable)
            );
        }
        self.ready.pop_front().map(Ok)
    }
}
