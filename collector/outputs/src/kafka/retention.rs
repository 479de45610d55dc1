//! Notices when the broker has removed messages before a reader came to them.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rdkafka::Message;
use rdkafka::consumer::{BaseConsumer, Consumer};

use super::consumer::{PATIENCE, Quiet};

/// Compaction and transactions leave many harmless gaps. After one, the broker is not asked again for this long.
const TRUST: Duration = Duration::from_secs(10);

/// Follows a reader's offsets.
#[derive(Default)]
pub(super) struct Gaps {
    /// The offset that should come next, by partition.
    expected: HashMap<i32, i64>,
    harmless_at: Option<Instant>,
}

impl Gaps {
    pub(super) fn expect(&mut self, partition: i32, offset: i64) {
        self.expected.insert(partition, offset);
    }

    /// Takes each message that is read, and gives how many before it were missed because of retention.
    pub(super) fn missed_before(&mut self, message: &impl Message, consumer: &BaseConsumer<Quiet>) -> u64 {
        let expected = self.expected.insert(message.partition(), message.offset() + 1);
        let trusted = self.harmless_at.is_some_and(|at| at.elapsed() < TRUST);
        let Some(expected) = expected.filter(|&expected| expected < message.offset() && !trusted) else {
            return 0;
        };
        let bounds = consumer.fetch_watermarks(message.topic(), message.partition(), PATIENCE);
        if bounds.is_ok_and(|(first, _)| first <= expected) {
            self.harmless_at = Some(Instant::now());
            return 0;
        }
        message.offset().abs_diff(expected)
    }
}

/// What to tell a person.
pub(super) fn loss(missed: u64, topic: &str) -> String {
    format!("{missed} messages of topic {topic:?} were never read, since its retention passed this reader")
}
