//! Times as people type them, and the window between two.

use std::str::FromStr;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use fabricscope_model::{Incident, Time, parse_duration};
use fabricscope_recording::Thinned;
use jiff::tz::TimeZone;
use jiff::{Timestamp, civil};

/// An incident's own window starts this long before its first sign, and ends no sooner than this after its last.
pub const INCIDENT_MARGIN: Duration = Duration::from_secs(120);
/// The longest that an incident is followed after its last sign, waiting for it to be resolved.
const LONGEST_HOLD: Duration = Duration::from_secs(3600);

/// Somebody who plans for a time of day that is this little ago means today's.
const JUST_PASSED: Duration = Duration::from_secs(3600);

/// As `2026-09-21 14:13:20`, in UTC.
pub fn date_time(time: Time) -> String {
    time.floor(Duration::from_secs(1)).to_string().replace('T', " ").replace('Z', "")
}

/// A time whose meaning may still depend on the clock, the zone or the input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum When {
    /// Unix time or RFC 3339.
    Exact(Time),
    /// So long before now.
    Ago(Duration),
    /// So long after the window's start, or else the input's.
    After(Duration),
    /// A local date and time.
    Local(civil::DateTime),
    /// A local time of day.
    OfDay(civil::Time),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let relative = text.strip_prefix("now").unwrap_or(text);
        if text == "now" {
            return Ok(Self::Ago(Duration::ZERO));
        }
        if let Some(duration) = relative.strip_prefix('-').or(text.strip_suffix(" ago")) {
            return parse_duration(duration).map(Self::Ago);
        }
        if let Some(duration) = text.strip_prefix('+') {
            return parse_duration(duration).map(Self::After);
        }
        // Grafana's addresses hold milliseconds.
        let millis = text
            .parse::<i64>()
            .ok()
            .filter(|_| text.len() == 13)
            .and_then(|millis| millis.checked_mul(1_000_000));
        let zoned = text.strip_suffix("UTC").map_or(text.to_owned(), |rest| format!("{}Z", rest.trim_end()));
        let exact = millis.map(Time::from_nanos).or(zoned.parse().ok()).map(Self::Exact);
        let of_day = || format!("{}{text}", if text.find(':') == Some(1) { "0" } else { "" }).parse().ok();
        // The parser of times of day would drop an offset unseen.
        let plain =
            text.contains(':') && text.bytes().all(|byte| byte.is_ascii_digit() || b":.".contains(&byte));
        exact
            .or(text.parse().ok().map(Self::Local))
            .or(of_day().filter(|_| plain).map(Self::OfDay))
            .ok_or_else(|| {
                "write -2h, 14:13, \"2026-09-21 14:13\" (both local), 2026-09-21T14:13:52Z or Unix seconds"
                    .to_owned()
            })
    }
}

/// A window as it was asked for.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bounds {
    /// The start, if one was given.
    pub from: Option<When>,
    /// The end, if one was given.
    pub to: Option<When>,
}

impl Bounds {
    /// The same bounds, with each one that was not given set around `incident`.
    pub fn around(self, incident: Option<&Incident>) -> Self {
        incident.map_or(self, |incident| Self {
            from: self.from.or(Some(When::Exact(incident.started_at - INCIDENT_MARGIN))),
            to: self.to.or(incident.ended_at.map(|end| When::Exact(end + LONGEST_HOLD))),
        })
    }
}

/// What a [`When`] is measured against.
pub struct Anchor {
    now: Time,
    zone: TimeZone,
    /// The input's first and last time, where they are known before reading it.
    span: Option<(Time, Time)>,
}

impl Anchor {
    /// The system's clock and zone.
    pub fn new(span: Option<(Time, Time)>) -> Self {
        Self {
            now: Time::default() + std::time::UNIX_EPOCH.elapsed().unwrap_or_default(),
            zone: TimeZone::system(),
            span,
        }
    }

    /// The same for a page, whose times are in UTC.
    pub fn in_utc(now: Time) -> Self {
        Self { now, zone: TimeZone::UTC, span: None }
    }

    /// When something that is planned starts. A time with `+` counts from now, and a time of day is the next such,
    /// unless it has only just passed.
    pub fn planned(&self, when: When) -> Result<Time> {
        let grace = if matches!(when, When::OfDay(_)) { JUST_PASSED } else { Duration::ZERO };
        self.resolve(when, Some(self.now - grace))
    }

    /// The present.
    pub fn now(&self) -> Time {
        self.now
    }

    fn local(&self, time: civil::DateTime) -> Result<Time> {
        let instant = self.zone.to_ambiguous_timestamp(time).unambiguous();
        let instant = instant
            .map_err(|_| anyhow!("the clocks change around {time}; add its offset, as in {time}+01:00"))?;
        Ok(Time::from_nanos(
            i64::try_from(instant.as_nanosecond()).map_err(|_| anyhow!("{time} is out of range"))?,
        ))
    }

    /// A time of day is its next occurrence after `start`, or with no start its last one in the input.
    fn resolve(&self, when: When, start: Option<Time>) -> Result<Time> {
        let civil =
            |time: Time| anyhow::Ok(self.zone.to_datetime(Timestamp::from_nanosecond(time.nanos().into())?));
        match when {
            When::Exact(time) => Ok(time),
            When::Ago(duration) => Ok(self.now - duration),
            When::After(duration) => match start.or(self.span.map(|span| span.0)) {
                Some(start) => Ok(start + duration),
                None => bail!("a time with + needs a start to count from; give --from another way"),
            },
            When::Local(time) => self.local(time),
            When::OfDay(time) => {
                let near = civil(start.or(self.span.map(|span| span.1)).unwrap_or(self.now))?;
                let date = match start {
                    Some(_) if time < near.time() => near.date().tomorrow()?,
                    None if time > near.time() => near.date().yesterday()?,
                    _ => near.date(),
                };
                self.local(date.to_datetime(time))
            }
        }
    }

    /// The window between two times, either of which may be left open.
    pub fn window(&self, from: Option<When>, to: Option<When>) -> Result<Window> {
        let from = from.map(|when| self.resolve(when, None)).transpose()?;
        let to = to.map(|when| self.resolve(when, from)).transpose()?;
        if let Some((from, to)) = from.zip(to) {
            ensure!(from <= to, "the window starts at {from}, after it ends at {to}");
        }
        Ok(Window { from, to })
    }
}

/// A stretch of time, both ends included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Window {
    /// The start; `None` for the input's.
    pub from: Option<Time>,
    /// The end; `None` for the input's.
    pub to: Option<Time>,
}

impl Window {
    /// Whether any of a thinned stretch lies in it.
    pub fn has_thinned(&self, stretch: &Thinned) -> bool {
        stretch.overlaps(self.from, self.to)
    }

    /// Whether the window has begun at this time.
    pub fn has_begun(&self, at: Time) -> bool {
        self.from.is_none_or(|from| at >= from)
    }

    /// Whether the window is over at this time.
    pub fn is_over(&self, at: Time) -> bool {
        self.to.is_some_and(|to| at > to)
    }

    /// Whether any of the time after one reading, up to the next, lies in the window.
    pub(crate) fn overlaps(&self, since: Time, at: Time) -> bool {
        self.from.is_none_or(|from| at > from) && self.to.is_none_or(|to| since < to)
    }

    /// Whether any of the incident's fault lies in the window.
    pub fn touches(&self, incident: &Incident) -> bool {
        !self.is_over(incident.started_at) && incident.ended_at.is_none_or(|end| self.has_begun(end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In Berlin, a week after an input that ended at 00:10 local time on 22 September.
    fn window(from: &str, to: &str) -> Result<[String; 2]> {
        let time = |text: &str| text.parse::<Time>().unwrap();
        let span = Some((time("2026-09-21T20:00:00Z"), time("2026-09-21T22:10:00Z")));
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let anchor = Anchor { now: time("2026-09-28T12:00:00Z"), zone, span };
        let window = anchor.window(Some(from.parse().unwrap()), Some(to.parse().unwrap()))?;
        Ok([window.from, window.to].map(|time| time.unwrap().to_string()))
    }

    #[test]
    fn every_spelling_names_the_same_window() {
        for (from, to) in [
            ("23:50", "0:20"),
            ("2026-09-21 23:50", "+30m"),
            ("2026-09-21 21:50:00 UTC", "2026-09-22T00:20:00+02:00"),
            ("1790027400", "1790029200000"),
            ("-6d14h10m", "157h 40m ago"),
            ("+110m", "now-9460m"),
        ] {
            assert_eq!(window(from, to).unwrap(), ["2026-09-21T21:50:00Z", "2026-09-21T22:20:00Z"], "{from}");
        }
    }

    #[test]
    fn a_planned_time_of_day_is_the_next_unless_it_has_just_passed() {
        let anchor = Anchor::in_utc("2026-09-28T12:00:00Z".parse().unwrap());
        for (text, expected) in [
            ("14:00", "2026-09-28 14:00:00"),
            ("11:30", "2026-09-28 11:30:00"),
            ("2:00", "2026-09-29 02:00:00"),
            ("+90m", "2026-09-28 13:30:00"),
            ("-2h", "2026-09-28 10:00:00"),
        ] {
            assert_eq!(date_time(anchor.planned(text.parse().unwrap()).unwrap()), expected);
        }
    }

    #[test]
    fn what_could_mean_two_things_is_refused() {
        assert!(window("2026-10-25 02:30", "+1h").unwrap_err().to_string().contains("the clocks change"));
        assert!(window("now", "-1h").unwrap_err().to_string().contains("after it ends"));
        for text in ["01/02/2026", "2h", "14:13+02:00", "-2"] {
            assert!(text.parse::<When>().is_err(), "{text}");
        }
    }
}
