//! One thing that is wrong with a link, and the words for its numbers.

use std::time::Duration;

use super::list::Trouble;
use crate::tuning::{DAY, HOUR, MINUTE};

#[derive(Debug, Clone)]
pub(super) struct Sign {
    pub trouble: Trouble,
    /// The end that it points to, if it points to one.
    pub end: Option<usize>,
    pub remedy: Remedy,
    /// Its share of the link's score.
    pub weight: f64,
    pub text: String,
}

/// Where a sign says that the fault is, the most telling last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remedy {
    Anywhere,
    /// On the way to one end.
    Connector,
    /// On the way, in both directions.
    Fibre,
    Contact,
    Module,
}

/// What each sign adds to a link's score. Harm that is done outweighs any risk.
pub(super) mod weight {
    pub const PAGE: f64 = 2000.0;
    pub const TICKET: f64 = 200.0;
    pub const JOB_HURT: f64 = 200.0;
    /// The least for downs or errors, to which their number adds.
    pub const HARM: f64 = 100.0;
    pub const DOWN: f64 = 10.0;
    pub const TENFOLD_ERRORS: f64 = 30.0;
    /// For a reading that is just at its threshold. It grows with the reading, up to the limit.
    pub const RISK: f64 = 10.0;
    pub const MOST_RISK: f64 = 40.0;
}

impl Sign {
    /// A sign that has done no harm yet. `excess` is 1 at its threshold.
    pub fn risk(trouble: Trouble, end: usize, remedy: Remedy, excess: f32, text: String) -> Self {
        let weight = (weight::RISK * f64::from(excess)).clamp(weight::RISK, weight::MOST_RISK);
        Self { trouble, end: Some(end), remedy, weight, text }
    }
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A time in the largest unit of which it has a few, rounded down.
pub(super) fn lasting(time: Duration) -> String {
    let units = [(DAY, 3, "day"), (HOUR, 2, "hour"), (MINUTE, 2, "minute")];
    match units.into_iter().find(|&(unit, least, _)| time >= least * unit) {
        Some((unit, _, noun)) => counted(time.as_secs() / unit.as_secs(), noun),
        None => counted(time.as_secs(), "second"),
    }
}
