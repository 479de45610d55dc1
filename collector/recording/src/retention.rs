//! How much is kept, and for how long.

use std::time::Duration;

use fabricscope_model::{Time, parse_duration};
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use crate::folder::Segment;

const DAY: Duration = Duration::from_secs(86_400);
const MIN_BYTES: u64 = 1_000_000;
const MAX_LOG_BYTES: u64 = 1 << 30;
/// How long before and after an incident's start, and its end, counts as around it.
pub(crate) const INCIDENT_MARGIN: Duration = Duration::from_secs(600);

/// The `[recording]` table of the configuration.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Older segments are removed.
    #[serde(deserialize_with = "duration")]
    pub max_age: Duration,
    /// The same for incidents, and the segments around them.
    #[serde(deserialize_with = "duration")]
    pub incident_max_age: Duration,
    /// The most bytes that all segments may take. Old ones are thinned to stay within it.
    #[serde(deserialize_with = "size")]
    pub max_size: u64,
    /// How much time one segment holds.
    #[serde(deserialize_with = "duration")]
    pub segment: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            max_age: 7 * DAY,
            incident_max_age: 90 * DAY,
            max_size: 10_000_000_000,
            segment: Duration::from_secs(600),
        }
    }
}

impl Retention {
    /// The size at which a log is sealed early. With the one being sealed, logs stay a small share of the whole.
    pub(crate) fn max_log_bytes(&self) -> u64 {
        (self.max_size / 8).min(MAX_LOG_BYTES)
    }

    /// What finished segments may take. The rest is for the log to grow in until the next segment begins.
    pub(crate) fn room(&self) -> u64 {
        self.max_size - self.max_log_bytes()
    }

    /// Whether a finished segment is too old at `now`, given the times at which incidents started or ended.
    pub(crate) fn is_expired(&self, segment: &Segment, now: Time, marks: &[Time]) -> bool {
        let end = segment.end.unwrap_or(now);
        let near = segment.start - INCIDENT_MARGIN..end + INCIDENT_MARGIN;
        let is_held = || end >= now - self.incident_max_age && marks.iter().any(|mark| near.contains(mark));
        end < now - self.max_age && !is_held()
    }
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let duration = parse_duration(&String::deserialize(deserializer)?).map_err(D::Error::custom)?;
    if duration < Duration::from_secs(1) {
        Err(D::Error::custom("it must be at least 1s"))
    } else {
        Ok(duration)
    }
}

fn size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    let text = String::deserialize(deserializer)?;
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.trim().to_lowercase();
    let base: f64 = if unit.contains('i') { 1024.0 } else { 1000.0 };
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|&prefix| prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    match (number.trim().parse::<f64>(), power.filter(|_| !unit.is_empty())) {
        (Ok(number), Some(power)) => Some((number * base.powi(power as i32)) as u64)
            .filter(|&bytes| bytes >= MIN_BYTES)
            .ok_or_else(|| D::Error::custom("it must be at least 1MB")),
        _ => Err(D::Error::custom(format!(
            "{text:?} is not a size; write a number and a unit, such as 500MB or 20GiB"
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The days that remain of ten daily segments of 100 bytes, on the tenth day.
    fn kept(retention: Retention, incident_days: &[u32]) -> Vec<u64> {
        let day = |number: u32| Time::default() + number * DAY;
        let marks: Vec<Time> = incident_days.iter().map(|&number| day(number) + DAY / 2).collect();
        let segments = (0..10).map(|number| Segment::sealed(number, day(number), day(number + 1), 100));
        let kept = segments.filter(|segment| !retention.is_expired(segment, day(9) + DAY / 2, &marks));
        kept.map(|segment| segment.number).collect()
    }

    #[test]
    fn segments_around_an_incident_outlive_the_others() {
        let retention = Retention { max_age: 2 * DAY, incident_max_age: 7 * DAY, ..Retention::default() };
        assert_eq!(kept(retention, &[]), [7, 8, 9]);
        assert_eq!(kept(retention, &[0, 4]), [4, 7, 8, 9]);
    }

    #[test]
    fn sizes_and_ages_need_their_units() {
        let parse = |json: &str| serde_json::from_str::<Retention>(json).map_err(|error| error.to_string());
        let retention = parse(r#"{"max_size": "1.5 GiB", "max_age": "36h"}"#).unwrap();
        assert_eq!((retention.max_size, retention.max_age), (3 << 29, DAY * 3 / 2));
        assert!(parse(r#"{"max_size": "20"}"#).unwrap_err().contains("is not a size"));
        assert!(parse(r#"{"max_size": "20kB"}"#).unwrap_err().contains("at least 1MB"));
        assert!(parse(r#"{"max_age": "0s"}"#).unwrap_err().contains("at least 1s"));
    }
}
