//! The messages that gnmic and Telegraf write to Kafka or to a file, as points.

mod json;
mod line_protocol;
mod notification;
mod path;

use std::io::Read;
use std::path::Path;

use fabricscope_model::{Time, utf8_reader};

pub(super) use self::json::points as json_points;
pub(super) use self::line_protocol::lines as line_points;
use crate::points::Point;

/// How much of a file is read to tell its format.
const GLANCE_BYTES: u64 = 256 << 10;

/// One message of a topic.
#[derive(Debug, Clone, Default)]
pub struct Message {
    /// gnmic names the device in it, if it is told to.
    pub key: Vec<u8>,
    /// Its content.
    pub payload: Vec<u8>,
    /// When it was produced.
    pub at: Option<Time>,
}

impl Message {
    /// The points in it, in whichever format. An error says why there are none.
    pub(super) fn points(&self) -> Result<Vec<Point>, String> {
        if let Some(points) = notification::points(&self.payload, &self.key) {
            return Ok(points);
        }
        let text = str::from_utf8(&self.payload).map_err(|_| "it is neither text nor a gNMI response")?;
        let mut points = Vec::new();
        if is_json(text) {
            for document in serde_json::Deserializer::from_str(text).into_iter() {
                json_points(&document.map_err(|error| error.to_string())?, &mut points)?;
            }
        } else {
            line_points(text.lines()).try_for_each(|(_, more)| more.map(|more| points.extend(more)))?;
        }
        Ok(points)
    }
}

pub(super) fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

/// Whether a message is one of gnmic's or Telegraf's.
pub fn is_stream_message(message: &Message) -> bool {
    message.points().is_ok_and(|points| !points.is_empty())
}

/// Whether a file starts as those do that gnmic and Telegraf write.
pub fn is_saved_stream(path: &Path) -> bool {
    let mut start = Vec::new();
    let opened = std::fs::File::open(path).and_then(|file| utf8_reader(file.take(GLANCE_BYTES)));
    if !path.is_file() || opened.and_then(|mut text| text.read_to_end(&mut start)).is_err() {
        return false;
    }
    let start = String::from_utf8_lossy(&start);
    let has_member =
        start.trim_start_matches(|c: char| c.is_whitespace() || "{[".contains(c)).starts_with('"');
    // The title of a counter file may read as a line too, but has no time.
    let first_line = line_points(start.lines()).next().and_then(|(_, points)| points.ok());
    (is_json(&start) && has_member) || first_line.is_some_and(|points| points[0].stamp.is_some())
}

/// A time in seconds, milliseconds, microseconds or nanoseconds since 1970, which its size tells apart.
fn stamp(number: i64) -> Option<Time> {
    // In nanoseconds this is 1973, and in the unit before it the year 5138.
    const EARLIEST_NANOS: i64 = 100_000_000_000_000_000;
    let mut scaled = std::iter::successors(Some(number), |number| number.checked_mul(1000)).take(4);
    scaled.find(|nanos| *nanos >= EARLIEST_NANOS).map(Time::from_nanos)
}
