//! Thinning: an old segment keeps a few of its readings, unchanged, in place of being removed.
//!
//! They are chosen so that totals stay exact and each step's peak shows. No engine may judge them, so a reader gets
//! them as [`Entry::Kept`](crate::Entry::Kept), and only if it asks.

mod device;
pub(crate) mod incidents;
mod merge;
mod rewrite;
mod sieve;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

pub(crate) use self::merge::{Head, Merge};
pub use self::rewrite::thin_folder;
pub(crate) use self::rewrite::thin_segment;

/// The time of which a thinned segment keeps the totals and peaks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    /// What a full segment is thinned to.
    #[serde(rename = "1m")]
    Minute,
    /// What that is thinned to, if it does not fit either.
    #[serde(rename = "10m")]
    TenMinutes,
}

impl Step {
    /// Its length.
    pub fn length(self) -> Duration {
        Duration::from_secs(if self == Self::Minute { 60 } else { 600 })
    }

    /// How the name of such a segment's file ends.
    pub(crate) fn suffix(self) -> &'static str {
        if self == Self::Minute { "1m.thin" } else { "10m.thin" }
    }

    pub(crate) fn of_suffix(suffix: &str) -> Option<Self> {
        [Self::Minute, Self::TenMinutes].into_iter().find(|step| step.suffix() == suffix)
    }
}

/// A stretch in which readings were thinned. It may have full parts within it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thinned {
    /// The first thinned instant.
    pub from: Time,
    /// The last.
    pub to: Time,
    /// The longest step.
    pub step: Step,
}

impl Thinned {
    /// Whether any of it lies in a window, whose ends may be open.
    pub fn overlaps(&self, from: Option<Time>, to: Option<Time>) -> bool {
        from.is_none_or(|from| self.to >= from) && to.is_none_or(|to| self.from <= to)
    }

    /// Widens `known` to hold this stretch too.
    pub fn add_to(self, known: &mut Option<Self>) {
        let Self { from, to, step } = known.unwrap_or(self);
        *known = Some(Self { from: from.min(self.from), to: to.max(self.to), step: step.max(self.step) });
    }
}

impl fmt::Display for Thinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = [self.from, self.to].map(|time| time.floor(Duration::from_secs(1)));
        let step = if self.step == Step::Minute { "each minute" } else { "every ten minutes" };
        write!(f, "between {from} and {to}, readings were thinned to the totals and peaks of {step}")
    }
}
