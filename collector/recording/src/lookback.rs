//! How far back a recording reaches.

use std::time::Duration;

use fabricscope_model::Time;

use crate::Step;
use crate::folder::Segment;

/// How far back a recording reaches without a missing segment. What incidents keep from before that is not counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Lookback {
    /// Since when it holds every reading, a step of a minute or better, and anything at all.
    pub(crate) since: [Option<Time>; 3],
    /// The size of all segments.
    pub bytes: u64,
}

impl Lookback {
    pub(crate) fn of(segments: &[Segment]) -> Self {
        let unbroken = segments.chunk_by(|a, b| a.number + 1 == b.number).next_back().unwrap_or_default();
        let since = [None, Some(Step::Minute), Some(Step::TenMinutes)].map(|coarsest| {
            let fine_enough = unbroken.iter().rev().take_while(|segment| segment.thinned <= coarsest);
            fine_enough.last().map(|oldest| oldest.start)
        });
        Self { since, bytes: segments.iter().map(|segment| segment.bytes).sum() }
    }

    /// The time before `now` that it holds in full, at a minute or better, and at ten minutes or better.
    pub fn reach(&self, now: Time) -> [Duration; 3] {
        self.since.map(|since| since.map_or(Duration::ZERO, |since| now.since(since)))
    }

    /// The same as a sentence, without its full stop.
    pub fn describe(&self, now: Time) -> String {
        let [full, minute, kept] = self.reach(now);
        let mut text = format!("The recording reaches back {} in full", in_words(full));
        if minute > full {
            text += &format!(", and {} thinned to a minute", in_words(minute));
        }
        if kept > minute {
            text += &format!(", and {} thinned to ten minutes for lack of room", in_words(kept));
        }
        text
    }
}

/// Rounded down, so that it promises no more than there is.
fn in_words(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min", seconds / 60),
        seconds @ ..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_island_that_an_incident_keeps_does_not_count() {
        let hour = |number: u32| Time::from_secs(3600 * i64::from(number));
        let (minute, ten) = (Some(Step::Minute), Some(Step::TenMinutes));
        let segments = [(0, None), (5, ten), (6, None), (7, minute), (8, None), (9, None)]
            .map(|(n, thinned)| Segment { thinned, ..Segment::sealed(n, hour(n), hour(n + 1), 1) });
        assert_eq!(
            Lookback::of(&segments).describe(hour(10)),
            "The recording reaches back 2 h 0 min in full, and 4 h 0 min thinned to a minute, and 5 h 0 min thinned \
             to ten minutes for lack of room"
        );
    }
}
