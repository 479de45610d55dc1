//! Narrow counters that wrap, extended to 64 bits so that nothing downstream sees the wrap.

use fabricscope_model::Quality;

/// For this many readings of zero, the value from before them may still come back.
const ZEROS_DOUBTED: u8 = 10;
/// A zero that could be a wrap is taken for one after this many readings.
const ZEROS_BEFORE_A_WRAP: u8 = 2;
/// Or at once, from this near to the end of the range: only small steps often land on zero exactly.
const SMALL_STEP: u64 = 16;

/// One narrow counter's history. The first total is the device's own value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Widener {
    /// The last reading that was believed.
    last: u64,
    wraps: u32,
    /// Readings of zero since then.
    zeros: u8,
    /// Whether those were passed on as a reset.
    reset_told: bool,
}

impl Widener {
    /// The total after the counter, `bits` wide, has read `raw`.
    ///
    /// A fall is a wrap if that makes the growth no more than `plausible`, and at most a quarter of the range.
    /// Any other fall is a reset, and starts a new baseline. Devices also give false zeros, so a zero neither adds
    /// a wrap nor loses any until later readings show that the counter has not come back.
    pub fn widen(&mut self, raw: u64, bits: u8, plausible: u64) -> (u64, Quality) {
        let (range, fell) = (1_u64 << bits, raw < self.last);
        let most = plausible.saturating_mul(u64::from(self.zeros) + 1).min(range / 4);
        // Some drivers add several narrow counters together, so `last` may exceed the range.
        let growth = if fell { range.checked_sub(self.last - raw) } else { Some(raw - self.last) };
        let growth = growth.filter(|&growth| growth <= most && !(fell && self.reset_told));
        let unsettled = match growth {
            Some(growth) => growth > SMALL_STEP && self.zeros < ZEROS_BEFORE_A_WRAP,
            None => self.zeros < ZEROS_DOUBTED,
        };
        let quality =
            |reset: bool| if reset && !self.reset_told { Quality::Restarted } else { Quality::Good };
        if fell && raw == 0 && unsettled {
            let quality = quality(growth.is_none());
            (self.zeros, self.reset_told) = (self.zeros + 1, growth.is_none());
            return (if self.reset_told { 0 } else { self.total(range) }, quality);
        }
        let reset = growth.is_none() && (fell || self.reset_told);
        let (quality, wraps) = (quality(reset), if reset { 0 } else { self.wraps.wrapping_add(fell.into()) });
        *self = Self { last: raw, wraps, ..Self::default() };
        (self.total(range), quality)
    }

    fn total(&self, range: u64) -> u64 {
        self.last.wrapping_add(range.wrapping_mul(self.wraps.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrap_carries_and_a_clear_restarts() {
        let mut counter = Widener::default();
        assert_eq!(counter.widen(4_294_967_290, 32, 1_000), (4_294_967_290, Quality::Good));
        assert_eq!(counter.widen(4, 32, 1_000), (4_294_967_300, Quality::Good));
        assert_eq!(counter.widen(900, 32, 1_000), (4_294_968_196, Quality::Good));
        assert_eq!(counter.widen(0, 32, 1_000), (0, Quality::Restarted));
    }

    /// The totals of a 16-bit counter that has wrapped once and then reads `raws`. `!` marks a restart.
    fn after_a_wrap(raws: &[u64]) -> String {
        let mut counter = Widener::default();
        let mut read = |&raw: &u64| match counter.widen(raw, 16, u64::MAX) {
            (total, Quality::Restarted) => format!("{total}!"),
            (total, _) => total.to_string(),
        };
        assert_eq!([65_000, 1].each_ref().map(&mut read), ["65000", "65537"]);
        raws.iter().map(read).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_false_zero_keeps_the_wraps() {
        assert_eq!(after_a_wrap(&[900, 0, 0, 950]), "66436 0! 0 66486");
    }

    #[test]
    fn a_real_clear_drops_them() {
        assert_eq!(after_a_wrap(&[900, 0, 30, 950]), "66436 0! 30 950");
        let long_after = [&[900][..], &[0; 20], &[950]].concat();
        assert!(after_a_wrap(&long_after).ends_with(" 0 0 950"));
    }

    #[test]
    fn a_zero_near_the_end_of_the_range_is_a_wrap_only_if_the_counter_goes_on_from_it() {
        assert_eq!(after_a_wrap(&[60_000, 0, 60_100]), "125536 125536 125636");
        assert_eq!(after_a_wrap(&[60_000, 0, 100]), "125536 125536 131172");
        assert_eq!(after_a_wrap(&[60_000, 0, 0, 0]), "125536 125536 125536 131072");
        assert_eq!(after_a_wrap(&[65_535, 0]), "131071 131072");
    }
}
