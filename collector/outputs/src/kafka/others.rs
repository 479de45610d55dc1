//! Reads the topics that other collectors write. It joins no consumer group and commits nothing.

use std::time::Duration;

use fabricscope_model::Time;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::OwnedMessage;
use rdkafka::{Message, Offset, TopicPartitionList};

use super::consumer::{Messages, Quiet, Start, connect, no_such_topic};
use super::retention::{self, Gaps};
use super::wire::Decoder;
use super::{KafkaError, Options};

const POLL: Duration = Duration::from_millis(200);
/// How many of a topic's first messages are looked at to tell who writes it.
const GLANCED: usize = 20;

/// A message's key and payload, and when it was produced.
pub type Produced = (Vec<u8>, Vec<u8>, Option<Time>);

fn produced(message: &impl Message) -> Produced {
    let at = message.timestamp().to_millis().map(|at| Time::from_nanos(at.saturating_mul(1_000_000)));
    (message.key().unwrap_or_default().into(), message.payload().unwrap_or_default().into(), at)
}

fn each(messages: Messages) -> impl Iterator<Item = Result<Produced, KafkaError>> {
    messages.map(|message| message.map(|message: OwnedMessage| produced(&message)))
}

/// The first few messages of a topic, unless one of them is a fabricscope's.
pub fn glance(options: &Options, topic: &str) -> Result<Vec<Produced>, KafkaError> {
    let messages = Messages::open(options, topic)?.ok_or_else(|| no_such_topic(options, topic))?;
    let mut first = each(messages).take(GLANCED).collect::<Result<Vec<_>, _>>()?;
    if first.iter().any(|(_, payload, _)| Decoder::default().decode(payload).is_ok()) {
        first.clear();
    }
    Ok(first)
}

/// What each partition holds now. Each has a reader of its own, so that they can be merged by time.
pub fn partitions(
    options: &Options,
    topic: &str,
) -> Result<Vec<impl Iterator<Item = Result<Produced, KafkaError>> + use<>>, KafkaError> {
    let (_, numbers) = connect(options, topic)?;
    let read = |&number| Ok(each(Messages::of(connect(options, topic)?.0, topic, &[number], Start::First)?));
    numbers.iter().map(read).collect()
}

/// The last `count` messages of each partition.
pub fn latest(
    options: &Options,
    topic: &str,
    count: u32,
) -> Result<impl Iterator<Item = Result<Produced, KafkaError>> + use<>, KafkaError> {
    match connect(options, topic)? {
        (_, numbers) if numbers.is_empty() => Err(no_such_topic(options, topic)),
        (consumer, numbers) => Messages::of(consumer, topic, &numbers, Start::Last(count)).map(each),
    }
}

/// What is produced from now on, without end. A step gives `None` if nothing came for a moment, and an
/// error if retention has passed the reader.
pub fn follow(
    options: &Options,
    topic: &str,
) -> Result<impl Iterator<Item = Result<Option<Produced>, KafkaError>> + use<>, KafkaError> {
    let (consumer, numbers): (BaseConsumer<Quiet>, _) = connect(options, topic)?;
    if numbers.is_empty() {
        return Err(no_such_topic(options, topic));
    }
    let mut assignment = TopicPartitionList::new();
    numbers.iter().try_for_each(|&number| assignment.add_partition_offset(topic, number, Offset::End))?;
    consumer.assign(&assignment)?;
    let mut gaps = Gaps::default();
    Ok(std::iter::repeat_with(move || {
        // The library finds the brokers again by itself, and the silence meanwhile is noticed by the reader.
        let Some(Ok(message)) = consumer.poll(POLL) else { return Ok(None) };
        match gaps.missed_before(&message, &consumer) {
            0 => Ok(Some(produced(&message))),
            missed => Err(KafkaError(retention::loss(missed, message.topic()))),
        }
    }))
}
