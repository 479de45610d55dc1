//! Tells counts from rates that go by a counter's name.

use hashbrown::HashMap;

use crate::points::words;

/// The words that collectors and recording rules add to what they have derived.
const DERIVED: [&str; 5] = ["rate", "irate", "delta", "derivative", "increase"];
/// A count falls only when it is reset or misread. One that fell in this many of its last eight changes is none.
const FALLS_OF_A_RATE: u32 = 3;
/// Labels can change without end, so all is forgotten at this many series.
const MOST_SERIES: usize = 1_000_000;

/// Whether a name says that its values are derived. On a page, only recording rules have a colon in theirs.
pub(super) fn is_derived(name: &str) -> bool {
    let is_rule = name.contains(':') && !name.contains('/');
    is_rule || words(name).any(|word| DERIVED.contains(&word))
}

#[derive(Default)]
struct Trend {
    last: f64,
    /// A bit for each of the last changes, set if it was a fall.
    falls: u8,
    is_rate: bool,
}

/// How each counter of one device has moved.
#[derive(Default)]
pub(super) struct Trends(HashMap<u64, Trend>);

impl Trends {
    /// Takes a series' next value. A rate is taken for a count again only after eight rises in a row.
    pub(super) fn is_rate(&mut self, series: u64, value: f64) -> bool {
        if self.0.len() >= MOST_SERIES {
            self.0.clear();
        }
        let trend = self.0.entry(series).or_default();
        if value != trend.last {
            trend.falls = trend.falls << 1 | u8::from(value < trend.last);
            trend.last = value;
            trend.is_rate =
                trend.falls.count_ones() >= FALLS_OF_A_RATE || (trend.is_rate && trend.falls != 0);
        }
        trend.is_rate || value.fract() != 0.0
    }
}
