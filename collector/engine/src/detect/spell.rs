//! How long a symptom has lasted.

use fabricscope_model::Time;
use serde::{Deserialize, Serialize};

use crate::fabric::Fabric;
use crate::sparse::{Blank, Sparse};

/// A port has a dozen of these, and on a healthy one none is on.
pub(super) type Spell = Sparse<Signs>;

/// The samples that showed a symptom, less an allowance for those that did not.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Signs {
    /// The start of the first sample that showed it.
    pub since: Time,
    /// The end of the last.
    pub last: Time,
    pub samples: f32,
    /// The time that they cover.
    pub seconds: f32,
    /// The sum of whatever the detector weighs them by.
    pub amount: f32,
}

impl Blank for Signs {
    fn blank() -> &'static Self {
        const NEVER: Time = Time::from_nanos(0);
        &Self { since: NEVER, last: NEVER, samples: 0.0, seconds: 0.0, amount: 0.0 }
    }
}

impl Spell {
    pub fn is_on(&self) -> bool {
        self.samples > 0.0
    }

    pub fn hit(&mut self, now: Time, span: f32, amount: f32) {
        if !self.is_on() {
            self.since = now - crate::duration(span);
        }
        self.last = now;
        self.samples += 1.0;
        self.seconds += span;
        self.amount += amount;
    }

    /// Takes `seconds` off, and the same share off the rest.
    pub fn leak(&mut self, seconds: f32) {
        if self.seconds <= seconds + 0.01 {
            return self.end();
        }
        let kept = 1.0 - seconds / self.seconds;
        self.samples *= kept;
        self.seconds *= kept;
        self.amount *= kept;
    }

    /// Takes a sample of `span` seconds, if there is one. One without the symptom leaks `leak` times its span.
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

    /// Ends a spell that has shown nothing for `seconds`.
    pub fn expire(&mut self, fabric: &Fabric, seconds: f32) {
        if self.is_on() && fabric.age(self.last) > seconds {
            self.end();
        }
    }

    /// Whether it has lasted `seconds`, give or take the jitter of sampling.
    pub fn lasted(&self, seconds: f32) -> bool {
        self.is_on() && self.seconds >= seconds - 0.25
    }

    /// The time from its start to its last sign, gaps included.
    pub fn extent(&self) -> f32 {
        crate::seconds(self.since, self.last)
    }

    /// The time that the symptom must have gone on for: the first and last samples may hold only its edges.
    pub fn proven(&self) -> f32 {
        if self.samples > 2.0 { self.seconds * (1.0 - 2.0 / self.samples) } else { 0.0 }
    }

    /// The amount a second.
    pub fn mean(&self) -> f32 {
        if self.seconds > 0.0 { self.amount / self.seconds } else { 0.0 }
    }
}

/// A leak that ends a spell at the first sample without the symptom.
pub(super) const UNBROKEN: f32 = f32::INFINITY;
