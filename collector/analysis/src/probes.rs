//! What `why`, `compare` and the audit share in judging probes.

use fabricscope_model::Signal;

/// A healthy NIC may lose this many probes, or this share of them if that is more.
const STRAY_PROBES: f64 = 2.0;
const STRAY_RATIO: f64 = 1e-4;

/// How much longer than usual a round trip must be to matter. A host's timing varies by tens of microseconds.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Slower {
    factor: f64,
    by_seconds: f64,
}

impl Slower {
    /// For the median of all a NIC's probes.
    pub const MEDIAN: Self = Self { factor: 1.5, by_seconds: 100e-6 };
    /// For its slowest probes, or one look at one path. The queues of a healthy job add up to a millisecond or so.
    pub const TAIL: Self = Self { factor: 2.0, by_seconds: 2e-3 };
    /// For a tail that has grown by less than that, but met no queue before.
    pub const QUIET_TAIL: Self = Self { factor: 10.0, by_seconds: 500e-6 };

    pub fn holds(self, usual_seconds: f64, seconds: f64) -> bool {
        seconds >= (self.factor * usual_seconds).max(usual_seconds + self.by_seconds)
    }
}

pub(crate) fn is_more_than_stray(lost: f64, probes: f64) -> bool {
    lost.round() > STRAY_PROBES.max(STRAY_RATIO * probes)
}

/// What became of a NIC's probes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Fates {
    sent: f64,
    answered: Option<f64>,
    lost: Option<f64>,
}

impl Fates {
    /// Whether [`Self::add`] has a use for this signal.
    pub fn counts(signal: Signal) -> bool {
        matches!(signal, Signal::MeshSent | Signal::MeshLost | Signal::MeshPathAnswered)
    }

    /// Adds a counter's growth.
    pub fn add(&mut self, signal: Signal, amount: f64) {
        match signal {
            Signal::MeshSent => self.sent += amount,
            Signal::MeshLost => *self.lost.get_or_insert_default() += amount,
            Signal::MeshPathAnswered => *self.answered.get_or_insert_default() += amount,
            _ => {}
        }
    }

    /// `None` if no probe's fate is known. One to a stopped agent is neither answered nor lost.
    pub fn loss(&self) -> Option<Loss> {
        let lost = self.lost?;
        let probes = self.answered.map_or(self.sent.max(lost), |answered| answered + lost);
        (probes > 0.0).then_some(Loss { lost, probes })
    }
}

/// The probes that were lost, of those that were answered or lost.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Loss {
    pub lost: f64,
    pub probes: f64,
}

impl Loss {
    /// `None` for none at all.
    pub fn together(all: impl Iterator<Item = Self>) -> Option<Self> {
        all.reduce(|one, other| Self { lost: one.lost + other.lost, probes: one.probes + other.probes })
    }

    pub fn ratio(self) -> f64 {
        self.lost / self.probes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn probes_to_stopped_agents_give_no_loss_ratio() {
        let mut fates = Fates::default();
        fates.add(Signal::MeshSent, 160.0);
        fates.add(Signal::MeshLost, 0.0);
        assert_eq!(fates.loss(), Some(Loss { lost: 0.0, probes: 160.0 }));
        fates.add(Signal::MeshPathAnswered, 0.0);
        assert_eq!(fates.loss(), None);
    }

    #[test]
    fn neither_timing_noise_nor_a_small_share_of_a_long_trip_is_slower() {
        assert!(!Slower::MEDIAN.holds(10e-6, 90e-6) && !Slower::MEDIAN.holds(2e-3, 2.3e-3));
        assert!(Slower::MEDIAN.holds(10e-6, 150e-6) && !Slower::QUIET_TAIL.holds(10e-6, 150e-6));
    }

    #[test]
    fn a_tail_may_vary_under_load_and_may_not_appear_from_nothing() {
        let is_slower =
            |usual, seconds| [Slower::TAIL, Slower::QUIET_TAIL].map(|rule| rule.holds(usual, seconds));
        assert_eq!(is_slower(260e-6, 1.7e-3), [false, false]);
        assert_eq!([is_slower(50e-6, 1e-3), is_slower(1e-3, 4e-3)], [[false, true], [true, false]]);
    }
}
