//! Instants, as nanoseconds since 1970. Nothing here reads a clock.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::value::decimal_nanos;
use crate::{SignalKind, Value};

/// An instant. Its text form is RFC 3339 in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// Later than every other instant.
    pub const LAST: Self = Self(i64::MAX);

    /// The instant `nanos` after 1970.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// The instant `seconds` after 1970.
    pub const fn from_secs(seconds: i64) -> Self {
        Self(seconds.saturating_mul(1_000_000_000))
    }

    /// Nanoseconds since 1970.
    pub const fn nanos(self) -> i64 {
        self.0
    }

    /// Seconds since 1970, rounded to a float.
    pub fn seconds(self) -> f64 {
        self.0 as f64 / 1e9
    }

    /// Exact decimal Unix seconds, as counter files hold them.
    pub fn unix(self) -> impl fmt::Display {
        Value::counter(self.0.max(0).unsigned_abs()).display(SignalKind::Duration)
    }

    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// The latest multiple of `step` that is not after this instant.
    pub fn floor(self, step: Duration) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(nanos_of(step).max(1))))
    }
}

fn nanos_of(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos_of(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos_of(duration)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from_nanosecond(self.0.into()).map_err(|_| fmt::Error)?.fmt(f)
    }
}

impl FromStr for Time {
    type Err = String;

    /// Reads Unix seconds or RFC 3339.
    fn from_str(text: &str) -> Result<Self, String> {
        decimal_nanos(text)
            .map(i128::from)
            .or_else(|| text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_nanosecond))
            .and_then(|nanos| i64::try_from(nanos).ok())
            .map(Self)
            .ok_or_else(|| format!("{text:?} is not a time; write Unix seconds or 2026-09-21T14:13:52Z"))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

/// Reads a duration as people write it: `500ms`, `1s`, `1h30m`, `7d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().parse::<jiff::Span>().ok();
    span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok())
        .and_then(|duration| Duration::try_from(duration).ok())
        .ok_or_else(|| {
            format!("{text:?} is not a duration; write a number and a unit, such as 500ms, 10s or 2h")
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unix_seconds_and_rfc_3339_name_the_same_instant() {
        let time: Time = "1790000032.25".parse().unwrap();
        assert_eq!(time.to_string(), "2026-09-21T14:13:52.25Z");
        assert_eq!("2026-09-21T16:13:52.25+02:00".parse(), Ok(time));
        assert_eq!(time.unix().to_string(), "1790000032.25");
        assert_eq!(time.floor(Duration::from_secs(10)), Time::from_secs(1_790_000_030));
    }

    #[test]
    fn a_duration_needs_a_unit_and_cannot_be_negative() {
        assert_eq!(parse_duration("1.5s"), Ok(Duration::from_millis(1500)));
        assert_eq!(parse_duration("7d"), Ok(Duration::from_secs(7 * 86_400)));
        assert!(parse_duration("10").is_err());
        assert!(parse_duration("-1s").is_err());
    }
}
