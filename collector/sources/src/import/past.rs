//! Plays past points through the live readers, on a clock that their own times move, and gives the records.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use fabricscope_model::{Batch, Input, Name, Origin, Record, Sink, TargetStatus, Time, utf8_reader};
use parking_lot::Mutex;
use serde_json::Value;

use super::formats::{Message, is_json, json_points, line_points};
use super::importer::Importer;
use super::stream::{ROUND, count_unreadable};
use crate::points::Point;
use crate::{Feed, Profiles, Target};

/// How many records may wait for the engine.
const QUEUE: usize = 256;
/// A device's stamp that is this far ahead of its message's is not believed.
const MOST_CLOCK_LEAD: Duration = Duration::from_secs(60);

/// The records of a replay, in order.
pub type Records = Box<dyn Iterator<Item = Result<Record>>>;

/// Where a replay's batches go.
pub(crate) struct Stage {
    now: Mutex<Time>,
    records: SyncSender<Result<(Time, Input)>>,
}

impl Stage {
    /// The clock never goes back.
    pub(crate) fn advance(&self, to: Time) {
        let mut now = self.now.lock();
        *now = to.max(*now);
    }

    /// Lets the engine judge what has been delivered. Fails once nobody reads on.
    pub(crate) fn tick(&self) -> Result<()> {
        self.records.send(Ok((self.now(), Input::Tick))).map_err(|_| anyhow!("the replay has ended"))
    }
}

impl Sink for Stage {
    fn now(&self) -> Time {
        *self.now.lock()
    }

    fn deliver(&self, _: &Name, at: Time, batch: Batch) -> bool {
        self.records.send(Ok((at, Input::Batch(batch)))).is_ok()
    }

    fn report(&self, _: &TargetStatus) {}

    fn forget(&self, _: &str) {}
}

/// Runs `play` on a thread of its own, so that it reads ahead of the engine.
pub(crate) fn records(
    origin: Origin,
    target: Target,
    play: impl FnOnce(&Stage, &Feed) -> Result<()> + Send + 'static,
) -> Records {
    let (sender, inputs) = sync_channel(QUEUE);
    let player = std::thread::spawn(move || {
        let stage = Arc::new(Stage { now: Mutex::default(), records: sender.clone() });
        if let Err(error) = play(&stage, &Feed::new(Arc::new(target), stage.clone(), false)) {
            let _nobody_reads_on = sender.send(Err(error));
        }
    });
    let panicked = std::iter::once_with(|| player.join().err()).flatten();
    let inputs =
        inputs.into_iter().chain(panicked.map(|_| Err(anyhow!("the reader panicked; this is a bug"))));
    let origin = Arc::new(origin);
    Box::new((0..).zip(inputs).map(move |(sequence, input)| {
        input.map(|(at, input)| Record { origin: origin.clone(), sequence, at, input })
    }))
}

/// One message's points, and the time at which they are played.
type Timed = (Option<Time>, Vec<Point>);

fn timed(points: Vec<Point>, produced: Option<Time>) -> Timed {
    let stamp = points.iter().filter_map(|point| point.stamp).max();
    let is_believed = |stamp: &Time| produced.is_none_or(|produced| *stamp <= produced + MOST_CLOCK_LEAD);
    (stamp.filter(is_believed).or(produced), points)
}

/// Merges streams by time. A message that is older than the clock is played at once: EOS stamps a value with its last
/// change.
fn play<I: Iterator<Item = Result<Timed>>>(
    streams: Vec<I>,
    source: &str,
    (stage, feed, profiles): (&Stage, &Feed, &Profiles),
) -> Result<()> {
    let mut importer = Importer::new(feed, profiles)?;
    let mut streams: Vec<_> = streams.into_iter().map(Iterator::peekable).collect();
    loop {
        let times = streams.iter_mut().enumerate().filter_map(|(position, stream)| {
            Some((stream.peek()?.as_ref().ok().and_then(|(at, _)| *at), position))
        });
        let Some((at, points)) = times.min().and_then(|(_, first)| streams[first].next()).transpose()? else {
            break;
        };
        if let Some(at) = at.filter(|at| at.floor(ROUND) > stage.now().floor(ROUND)) {
            // Messages with no time that come before the first with one wait for it.
            let has_begun = stage.now() > Time::default();
            (has_begun && importer.end_messages()?).then(|| stage.tick()).transpose()?;
            stage.advance(at);
        }
        points.into_iter().for_each(|point| importer.take(point));
    }
    importer.end_messages()?;
    importer.check_recognised(source).map_err(|failure| anyhow!(failure.detail))?;
    stage.tick()
}

fn origin(fabric: &str) -> Origin {
    Origin { fabric: fabric.into(), collector: "import".into(), epoch: Time::default() }
}

/// The records of a topic that gnmic or Telegraf has written, given each partition's messages.
pub fn topic_records<P: Iterator<Item = Result<Message>> + Send + 'static>(
    partitions: Vec<P>,
    fabric: &str,
    target: Target,
    profiles: Arc<Profiles>,
) -> Records {
    records(origin(fabric), target, move |stage, feed| {
        let decode = |message: Message| {
            let points = message.points().inspect_err(|why| count_unreadable(feed, why));
            timed(points.unwrap_or_default(), message.at)
        };
        let streams = partitions.into_iter().map(|messages| messages.map(|message| message.map(decode)));
        play(streams.collect(), "the topic", (stage, feed, &profiles))
    })
}

/// Each JSON message of a file, and each element of a list of them, with its place.
fn saved_messages(text: impl Read) -> impl Iterator<Item = (String, Result<Vec<Point>, String>)> {
    let messages =
        serde_json::Deserializer::from_reader(text).into_iter().flat_map(|document| match document {
            Ok(Value::Array(messages)) => messages.into_iter().map(Ok).collect(),
            other => vec![other],
        });
    (1_u64..).zip(messages).map(|(number, message)| {
        let mut points = Vec::new();
        let message = message.map_err(|error| format!("{error}; nothing after it can be read"));
        (format!("message {number}"), message.and_then(|it| json_points(&it, &mut points)).map(|()| points))
    })
}

/// The records of a file that gnmic or Telegraf has written. What cannot be read is logged and left out.
pub fn file_records(path: &Path, fabric: &str, target: Target, profiles: Arc<Profiles>) -> Result<Records> {
    let name = path.display().to_string();
    let mut text = BufReader::new(std::fs::File::open(path).and_then(utf8_reader).context(name.clone())?);
    let holds_json = is_json(&String::from_utf8_lossy(text.fill_buf().context(name.clone())?));
    let mut all = records(origin(fabric), target, move |stage, feed| {
        let mut failure = None;
        let messages: Box<dyn Iterator<Item = _>> = if holds_json {
            Box::new(saved_messages(text))
        } else {
            let lines = text.lines().map_while(|line| line.map_err(|error| failure = Some(error)).ok());
            Box::new(line_points(lines).map(|(number, points)| (format!("line {number}"), points)))
        };
        let timed = messages.map(|(place, points)| {
            let points = points.inspect_err(|why| count_unreadable(feed, &format!("{place}: {why}")));
            Ok(timed(points.unwrap_or_default(), None))
        });
        play(vec![timed], &name, (stage, feed, &profiles))?;
        failure.map_or(Ok(()), Err).context(name.clone())?;
        ensure!(stage.now() > Time::default(), "{name}: its messages have no times");
        Ok(())
    });
    // A file of no use is refused as it is opened.
    let first = all.next().transpose()?;
    Ok(Box::new(first.map(Ok).into_iter().chain(all)))
}
