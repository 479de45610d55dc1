//! How long a sign has lasted.

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use crate::sparse::{Blank, Sparse};
use crate::time::{duration, seconds};
use crate::tuning::JITTER_SECONDS;

/// A port has a dozen of these, and on a healthy one none is on.
pub(crate) type Episode = Sparse<Signs>;

/// A leak that ends an episode at the first sample without the sign.
pub(crate) const UNBROKEN: f32 = f32::INFINITY;

/// The samples that showed a sign, less an allowance for those that did not.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Signs {
    /// The start of the first sample that showed it.
    pub since: Time,
    /// The end of the last.
    pub last: Time,
    pub samples: f32,
    /// The time that they cover.
    pub seconds: f32,
    /// The sum of whatever the detector weighs them by.
    pub amount: f32,
    /// The time that the first and the last of them cover.
    edges: [f32; 2],
}

impl Blank for Signs {
    fn blank() -> &'static Self {
        const NEVER: Time = Time::from_nanos(0);
        &Self { since: NEVER, last: NEVER, samples: 0.0, seconds: 0.0, amount: 0.0, edges: [0.0; 2] }
    }
}

impl Episode {
    pub fn is_on(&self) -> bool {
        self.samples > 0.0
    }

    /// Takes a sample of `span` seconds that showed the sign.
    pub fn hit(&mut self, now: Time, span: f32, amount: f32) {
        if !self.is_on() {
            (self.since, self.edges[0]) = (now - duration(span), span);
        }
        (self.last, self.edges[1]) = (now, span);
        self.samples += 1.0;
        self.seconds += span;
        self.amount += amount;
    }

    /// Takes `seconds` off, and the same share off the rest.
    pub fn leak(&mut self, seconds: f32) {
        if self.seconds <= seconds + JITTER_SECONDS {
            return self.end();
        }
        let left = 1.0 - seconds / self.seconds;
        self.samples *= left;
        self.seconds *= left;
        self.amount *= left;
        self.edges[0] *= left;
        self.edges[1] *= left;
    }

    /// Takes a sample of `span` seconds, if there is one. One without the sign leaks `leak` times its span.
    pub fn judge(&mut self, now: Time, span: f32, amount: Option<f32>, leak: f32) {
        match amount {
            _ if span <= 0.0 => {}
            Some(amount) => self.hit(now, span, amount),
            None => self.leak(span * leak),
        }
    }

    pub fn end(&mut self) {
        *self = Self::default();
    }

    /// Ends an episode that has shown nothing for `quiet` seconds.
    pub fn expire(&mut self, now: Time, quiet: f32) {
        if self.is_on() && seconds(self.last, now) > quiet {
            self.end();
        }
    }

    /// Whether its samples cover `seconds`.
    pub fn lasted(&self, seconds: f32) -> bool {
        self.is_on() && self.seconds >= seconds - JITTER_SECONDS
    }

    /// The time from its start to its last sign, gaps included.
    pub fn extent(&self) -> f32 {
        seconds(self.since, self.last)
    }

    /// The time that the sign must have gone on for: the first and last samples may hold only its edges.
    pub fn proven(&self) -> f32 {
        (self.seconds - self.edges[0] - self.edges[1]).max(0.0)
    }

    /// The amount a second.
    pub fn mean(&self) -> f32 {
        if self.seconds > 0.0 { self.amount / self.seconds } else { 0.0 }
    }
}
