//! Follows points as they arrive, from a Kafka topic or from switches that send them.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::printable;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};

use super::formats::Message;
use super::importer::Importer;
use crate::points::Point;
use crate::{Failure, FailureKind, Feed, Profiles};

/// A device's points are gathered for this long, so that one reading is seldom cut in two.
pub(super) const ROUND: Duration = Duration::from_millis(250);
/// After this long with nothing to read, the target is marked as down. It is still listened to.
const LONGEST_SILENCE: Duration = Duration::from_secs(120);
/// A probe reads this many of each partition's latest messages.
const PROBED_MESSAGES: u32 = 20_000;
/// How many messages may wait for the importer.
const QUEUE: usize = 1024;

/// A topic's messages. Each step blocks briefly, and gives `None` if nothing came meanwhile.
pub type Messages = Box<dyn Iterator<Item = Result<Option<Message>, String>> + Send>;

/// The way to Kafka, which this crate does not link.
pub trait Topics: Send + Sync {
    /// With `latest`, that many of each partition's last messages; without, those that are produced from now on.
    /// Empty `brokers` are the configured ones.
    fn open(&self, brokers: &str, topic: &str, latest: Option<u32>) -> Result<Messages, String>;
}

/// Counts a message that cannot be read, and names the cause.
pub(super) fn count_unreadable(feed: &Feed, why: &str) {
    feed.count_bad(1);
    if !feed.status().notes.iter().any(|note| note.starts_with("a message is left out")) {
        feed.note(format!("a message is left out, as any like it will be: {}", printable(why)));
    }
}

pub(crate) async fn read_topic(
    (brokers, topic): (&str, &str),
    feed: &Feed,
    profiles: &Profiles,
    topics: Option<&Arc<dyn Topics>>,
) -> Result<(), Failure> {
    let lacking = || Failure::new(FailureKind::Setup, "this fabricscope was built without Kafka");
    let (topics, (sender, arrivals)) = (topics.ok_or_else(lacking)?.clone(), mpsc::channel(QUEUE));
    let (brokers, topic, own_feed) = (brokers.to_owned(), topic.to_owned(), feed.clone());
    let consumer = tokio::task::spawn_blocking(move || {
        for message in topics.open(&brokers, &topic, own_feed.once().then_some(PROBED_MESSAGES))? {
            let is_wanted = match message?.map(|message| message.points()) {
                Some(Ok(points)) => sender.blocking_send(points).is_ok(),
                unread => {
                    unread.and_then(Result::err).inspect(|why| count_unreadable(&own_feed, why));
                    !sender.is_closed()
                }
            };
            if !is_wanted {
                break;
            }
        }
        Ok(())
    });
    let read = follow(arrivals, "the topic", feed, profiles).await;
    let consumed: Result<(), String> = consumer.await.unwrap_or_else(|panic| Err(panic.to_string()));
    consumed.map_err(|why| Failure::new(FailureKind::Unreachable, why)).and(read)
}

/// Reads until `arrivals` end. `source` is what they come from.
pub(crate) async fn follow(
    mut arrivals: mpsc::Receiver<Vec<Point>>,
    source: &str,
    feed: &Feed,
    profiles: &Profiles,
) -> Result<(), Failure> {
    let (mut importer, mut fresh_at) = (Importer::new(feed, profiles)?, Instant::now());
    let mut rounds = tokio::time::interval(ROUND);
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            points = arrivals.recv() => match points {
                Some(points) => points.into_iter().for_each(|point| importer.take(point)),
                None => return importer.end_messages().and_then(|_| importer.check_recognised(source)),
            },
            _ = rounds.tick(), if !feed.once() => if importer.end_messages()? {
                fresh_at = Instant::now();
            } else if fresh_at.elapsed() >= LONGEST_SILENCE {
                let silence = format!("nothing has come from {source} for {LONGEST_SILENCE:?}");
                let unknown = importer.check_recognised(source).err().filter(|_| feed.status().counts.samples == 0);
                feed.fail(&unknown.unwrap_or(Failure::new(FailureKind::Timeout, silence)));
                fresh_at = Instant::now();
            },
        }
    }
}
