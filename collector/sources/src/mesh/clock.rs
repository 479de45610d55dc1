//! The machine's clocks. The kernel stamps packets by the wall clock, which NTP may step or slew.

use std::time::Duration;

use fabricscope_model::Time;
use nix::sys::time::{TimeSpec, TimeValLike};
use nix::time::{ClockId, clock_gettime};

/// The wall clock may part from the oscillator by one part in so many: twice what the kernel's own steering can do.
const STEEPEST_SLEW: u32 = 1000;

pub(super) fn time_of(stamp: TimeSpec) -> Time {
    Time::from_nanos(stamp.num_nanoseconds())
}

fn read(clock: ClockId) -> Time {
    clock_gettime(clock).map(time_of).unwrap_or_default()
}

/// It never steps, and it counts a suspend.
pub(super) fn steady() -> Time {
    read(ClockId::CLOCK_BOOTTIME)
}

pub(super) fn wall() -> Time {
    read(ClockId::CLOCK_REALTIME)
}

/// The wall clock beside the oscillator, which nothing steers.
#[derive(Clone, Copy)]
pub(super) struct Comparison {
    wall: Time,
    oscillator: Time,
    /// How long the reading took.
    doubt: Duration,
}

impl Comparison {
    pub fn take() -> Self {
        let (oscillator, wall) = (read(ClockId::CLOCK_MONOTONIC_RAW), wall());
        Self { wall, oscillator, doubt: read(ClockId::CLOCK_MONOTONIC_RAW).since(oscillator) }
    }

    /// Whether a difference of stamps since `earlier` is a true length of time.
    pub fn agrees_with(self, earlier: Self) -> bool {
        let passed = self.oscillator.since(earlier.oscillator);
        let error = self.wall.nanos().abs_diff((earlier.wall + passed).nanos());
        Duration::from_nanos(error) <= passed / STEEPEST_SLEW + self.doubt + earlier.doubt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_either_way_or_a_fast_slew_is_noticed_and_ordinary_steering_is_not() {
        let at = |oscillator_us: i64, wall_us: i64| Comparison {
            wall: Time::from_nanos(1000 * wall_us),
            oscillator: Time::from_nanos(1000 * oscillator_us),
            doubt: Duration::from_nanos(100),
        };
        let agrees = |wall_us: i64| at(60_000, 5_000_000 + wall_us).agrees_with(at(0, 5_000_000));
        assert_eq!([60_000, 60_030, 59_970].map(agrees), [true; 3]);
        assert_eq!([65_000, 59_800, -3_000_000].map(agrees), [false; 3]);
    }
}
