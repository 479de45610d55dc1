//! Reads a topic as it stands.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fabricscope_model::{Name, Record, Time};
use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaError as LibraryError, RDKafkaErrorCode};
use rdkafka::message::OwnedMessage;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};

use super::oauth::{self, TokenSource};
use super::retention::{self, Gaps};
use super::wire::Decoder;
use super::{KafkaError, Options};

pub(super) const PATIENCE: Duration = Duration::from_secs(15);

/// How much is fetched ahead, by every consumer.
const FETCHING: [(&str, &str); 2] = [
    ("queued.max.messages.kbytes", "16384"),
    // librdkafka would rest for a second whenever that is full, and so read 16 MB a second at most.
    ("fetch.queue.backoff.ms", "10"),
];

const READER: [(&str, &str); 4] = [
    // Partitions are assigned by hand and nothing is committed, so no real group is joined or moved.
    ("group.id", "fabricscope-replay"),
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    // A reader that retention has passed goes on with what is left.
    ("auto.offset.reset", "earliest"),
];

/// Keeps librdkafka off standard error, and remembers why it last failed: its error codes alone say too little.
pub(super) struct Quiet {
    reason: Mutex<Option<String>>,
    tokens: Option<Arc<TokenSource>>,
}

impl Quiet {
    pub(super) fn explain(&self, error: &LibraryError) -> String {
        self.reason.lock().take().unwrap_or_else(|| error.to_string())
    }
}

impl ClientContext for Quiet {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka {facility}: {message}");
    }

    fn error(&self, error: LibraryError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *self.reason.lock() = Some(reason.to_owned());
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        oauth::generate(&self.tokens)
    }
}

impl ConsumerContext for Quiet {}

pub(super) fn consumer(
    options: &Options,
    defaults: &[(&str, &str)],
) -> Result<BaseConsumer<Quiet>, KafkaError> {
    let (config, tokens) = options.client_config(&[&FETCHING, defaults].concat())?;
    Ok(config.create_with_context(Quiet { reason: Mutex::default(), tokens })?)
}

/// Tells records that a collector sent twice, as it may after a restart, from new ones.
#[derive(Default)]
pub(super) struct Repeats(HashMap<(Name, Name, Time), u64>);

impl Repeats {
    pub(super) fn is_new(&mut self, Record { origin, sequence, .. }: &Record) -> bool {
        let next = self.0.entry((origin.fabric.clone(), origin.collector.clone(), origin.epoch)).or_default();
        let new = *sequence >= *next;
        *next = sequence.saturating_add(1).max(*next);
        new
    }
}

/// Every record that is in `options.samples_topic` now, each collector's in order and without repeats.
/// A message that cannot be decoded is skipped, and the count is logged.
pub fn read_topic(
    options: &Options,
) -> Result<impl Iterator<Item = Result<Record, KafkaError>> + use<>, KafkaError> {
    let missing = || no_such_topic(options, &options.samples_topic);
    let messages = Messages::open(options, &options.samples_topic)?.ok_or_else(missing)?;
    let (mut decoder, mut repeats, mut skipped) = (Decoder::default(), Repeats::default(), 0_u64);
    Ok(messages.map(Some).chain([None]).flat_map(move |message| match message {
        Some(Ok(message)) => match decoder.decode(message.payload().unwrap_or_default()) {
            Ok(records) => records.into_iter().filter(|record| repeats.is_new(record)).map(Ok).collect(),
            Err(error) => {
                if skipped == 0 {
                    tracing::warn!(
                        "skipping partition {} offset {}: {error}",
                        message.partition(),
                        message.offset()
                    );
                }
                skipped += 1;
                Vec::new()
            }
        },
        Some(Err(error)) => vec![Err(error)],
        None => {
            if skipped > 0 {
                tracing::warn!("{skipped} messages could not be decoded and were skipped");
            }
            Vec::new()
        }
    }))
}

/// The messages that a topic had when it was opened.
pub(super) struct Messages {
    consumer: BaseConsumer<Quiet>,
    /// The offset at which each unfinished partition ends.
    ends: BTreeMap<i32, i64>,
    gaps: Gaps,
}

pub(super) fn no_such_topic(options: &Options, topic: &str) -> KafkaError {
    KafkaError(format!("Kafka at {} has no topic {topic:?} that this user may see", options.brokers))
}

/// A reader, and the numbers of the topic's partitions. There are none if there is no such topic.
pub(super) fn connect(options: &Options, topic: &str) -> Result<(BaseConsumer<Quiet>, Vec<i32>), KafkaError> {
    let consumer = consumer(options, &READER)?;
    if consumer.context().tokens.is_some() {
        // The first call for a token waits in the event queue.
        consumer.poll(Duration::from_millis(100));
    }
    let metadata = consumer.fetch_metadata(Some(topic), PATIENCE).map_err(|error| {
        // The reason waits in the event queue.
        (0..100).map_while(|_| consumer.poll(Duration::from_millis(10))).for_each(drop);
        KafkaError(format!(
            "cannot reach Kafka at {}: {}",
            options.brokers,
            consumer.context().explain(&error)
        ))
    })?;
    let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    let numbers = partitions.map(|partition| partition.id()).collect();
    Ok((consumer, numbers))
}

/// Where in each partition to start.
#[derive(Clone, Copy)]
pub(super) enum Start {
    First,
    /// This many messages before its end.
    Last(u32),
}

impl Messages {
    /// `None` if there is no such topic.
    pub(super) fn open(options: &Options, topic: &str) -> Result<Option<Self>, KafkaError> {
        let (consumer, partitions) = connect(options, topic)?;
        (!partitions.is_empty()).then(|| Self::of(consumer, topic, &partitions, Start::First)).transpose()
    }

    pub(super) fn of(
        consumer: BaseConsumer<Quiet>,
        topic: &str,
        partitions: &[i32],
        start: Start,
    ) -> Result<Self, KafkaError> {
        let (mut assignment, mut ends) = (TopicPartitionList::new(), BTreeMap::new());
        for &partition in partitions {
            let (first, end) = consumer.fetch_watermarks(topic, partition, PATIENCE)?;
            let offset = match start {
                Start::Last(count) if end - first > count.into() => Offset::Offset(end - i64::from(count)),
                Start::First | Start::Last(_) => Offset::Beginning,
            };
            if first < end {
                assignment.add_partition_offset(topic, partition, offset)?;
                ends.insert(partition, end);
            }
        }
        consumer.assign(&assignment)?;
        Ok(Self { consumer, ends, gaps: Gaps::default() })
    }
}

impl Iterator for Messages {
    type Item = Result<OwnedMessage, KafkaError>;

    fn next(&mut self) -> Option<Self::Item> {
        let (deadline, mut why) = (Instant::now() + PATIENCE, "no answer".to_owned());
        while !self.ends.is_empty() {
            match self.consumer.poll(Duration::from_millis(200)) {
                Some(Ok(message)) => {
                    let Some(&end) = self.ends.get(&message.partition()) else { continue };
                    let missed = self.gaps.missed_before(&message, &self.consumer);
                    if missed > 0 {
                        tracing::warn!("{}", retention::loss(missed, message.topic()));
                    }
                    if message.offset() + 1 >= end {
                        self.ends.remove(&message.partition());
                    }
                    return Some(Ok(message.detach()));
                }
                Some(Err(LibraryError::PartitionEOF(partition))) => drop(self.ends.remove(&partition)),
                Some(Err(error)) => why = self.consumer.context().explain(&error),
                None => {}
            }
            if Instant::now() > deadline {
                self.ends.clear();
                return Some(Err(KafkaError(format!("Kafka stopped before the end of the topic: {why}"))));
            }
        }
        None
    }
}
