//! What goes wrong with a link over weeks.

use std::ops::Range;

use fabricscope_model::{PortRef, Time};

use crate::hardware::LANES;
use crate::random::Random;

fabricscope_model::words! {
    /// A slow fault.
    pub enum Ailment as "ailment" {
        Soiling = "soiling", "One lane loses more light each day, in one direction.";
        AgeingLaser = "ageing_laser", "A laser fades while its current climbs.";
        Bend = "bend", "Every lane loses light in both directions, from one day to the next.";
        DimFromTheStart = "dim_from_the_start", "One lane has always been dim.";
        Heat = "heat", "A module grows hotter.";
        NoisyReceiver = "noisy_receiver", "The error ratio creeps up while the light stays.";
        LooseContact = "loose_contact", "The link falls now and then, with normal readings.";
        ErrorBursts = "error_bursts", "Bursts of errors come and go, with normal readings.";
    }
}

/// A planted fault, and what it has come to.
#[derive(Debug, Clone)]
pub struct SlowFault {
    /// What it is.
    pub ailment: Ailment,
    /// The end that has it, and the other.
    pub ends: [PortRef; 2],
    /// When it first made the link fall.
    pub first_flap: Option<Time>,
}

/// How one fault runs its course.
#[derive(Debug, Clone)]
pub(super) struct Course {
    pub ailment: Ailment,
    onset_day: f64,
    /// What it adds each day, and at most: decibels, degrees or decades. For events, their number a day.
    daily: f64,
    most: f64,
    lane: usize,
}

/// What faults do to one port at one time.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Harm {
    pub sent_less_db: [f64; LANES],
    pub lost_db: [f64; LANES],
    pub hotter_celsius: f64,
    pub error_decades: f64,
    pub flaps_a_day: f64,
    pub bursts_a_day: f64,
}

impl Course {
    /// One that sets in during the first two thirds of so many days.
    pub fn draw(days: f64, random: &mut Random) -> Self {
        let ailment = random.pick(Ailment::ALL);
        let (daily, most): (Range<f64>, Range<f64>) = match ailment {
            Ailment::Soiling => (0.05..0.4, 3.0..9.0),
            Ailment::AgeingLaser => (0.04..0.3, 3.0..8.0),
            Ailment::Bend => (50.0..60.0, 2.5..7.0),
            Ailment::DimFromTheStart => (50.0..60.0, 4.0..7.0),
            Ailment::Heat => (0.3..1.2, 18.0..32.0),
            Ailment::NoisyReceiver => (0.04..0.2, 2.5..6.0),
            Ailment::LooseContact => (0.2..3.0, 1.0..2.0),
            Ailment::ErrorBursts => (1.0..24.0, 1.0..2.0),
        };
        let onset_day =
            if ailment == Ailment::DimFromTheStart { -1.0 } else { days * random.within(0.05..0.67) };
        Self {
            ailment,
            onset_day,
            daily: random.within(daily),
            most: random.within(most),
            lane: random.below(LANES),
        }
    }

    /// What it does on this day to the end that has it, and to the other.
    pub fn harm(&self, day: f64) -> [Harm; 2] {
        let [mut own, mut far] = [Harm::default(); 2];
        if day < self.onset_day {
            return [own, far];
        }
        let grown = (self.daily * (day - self.onset_day)).min(self.most);
        match self.ailment {
            Ailment::Soiling | Ailment::DimFromTheStart => own.lost_db[self.lane] = grown,
            Ailment::AgeingLaser => (own.sent_less_db[self.lane], far.lost_db[self.lane]) = (grown, grown),
            Ailment::Bend => (own.lost_db, far.lost_db) = ([grown; LANES], [grown; LANES]),
            Ailment::Heat => own.hotter_celsius = grown,
            Ailment::NoisyReceiver => own.error_decades = grown,
            Ailment::LooseContact => own.flaps_a_day = self.daily,
            Ailment::ErrorBursts => own.bursts_a_day = self.daily,
        }
        [own, far]
    }
}
