//! Bad and total trials, and how far one set of them stands out from the rest.

use std::ops::{Add, Sub};

use crate::tuning::probes::{FEWEST_TELLING_PATHS, SURE_CONTRAST};

/// A trial is a probe where loss is random, and a whole path where paths are dead or slow.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Tally {
    pub bad: f64,
    pub total: f64,
    /// The paths that the bad trials are on.
    pub suffering: i32,
}

impl Tally {
    pub fn of_path(bad: f32, total: f32) -> Self {
        Self { bad: bad.into(), total: total.into(), suffering: (bad > 0.0).into() }
    }

    pub fn ratio(self) -> f64 {
        if self.total > 0.0 { self.bad / self.total } else { 0.0 }
    }

    /// The logarithm of its likelihood, if each trial goes bad at its own ratio.
    fn fit(self) -> f64 {
        let part = |count: f64| if count > 0.0 { count * (count / self.total.max(count)).ln() } else { 0.0 };
        part(self.bad) + part(self.total - self.bad)
    }

    /// How much better two ratios fit than one, as the logarithm of a likelihood ratio. Negative if this part is the
    /// better off.
    pub fn contrast(self, whole: Self) -> f64 {
        let gain = self.fit() + (whole - self).fit() - whole.fit();
        if self.ratio() >= whole.ratio() { gain } else { -gain }
    }

    /// Whether this part is `factor` times as bad as the rest of the whole, beyond chance. A few paths prove nothing,
    /// since a fault may pick flows.
    pub fn stands_out(self, whole: Self, factor: f64) -> bool {
        self.suffering >= FEWEST_TELLING_PATHS
            && self.ratio() >= factor * (whole - self).ratio()
            && self.contrast(whole) >= SURE_CONTRAST
    }
}

impl Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            bad: self.bad + other.bad,
            total: self.total + other.total,
            suffering: self.suffering + other.suffering,
        }
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            bad: self.bad - other.bad,
            total: self.total - other.total,
            suffering: self.suffering - other.suffering,
        }
    }
}

/// What a site must show to be worth naming.
#[derive(Debug, Clone, Copy)]
pub(super) struct Bar {
    pub bad: f64,
    pub ratio: f64,
}

impl Bar {
    pub fn is_met_by(self, tally: Tally) -> bool {
        tally.suffering > 0 && tally.bad >= self.bad && tally.ratio() >= self.ratio
    }
}
