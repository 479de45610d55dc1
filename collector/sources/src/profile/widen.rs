//! Narrow counters that wrap, extended to 64 bits so that nothing downstream sees the wrap.

use fabricscope_model::Quality;

/// One narrow counter's history. The first total is the device's own value.
#[derive(Debug, Clone, Copy, Default)]
pub struct Widener {
    last: u64,
    /// What the wraps so far have added.
    carried: u64,
}

impl Widener {
    /// The total after the counter, `bits` wide, has read `raw`.
    ///
    /// A fall is a wrap if that makes the growth no more than `plausible`, and at most a quarter of the range.
    /// Any other fall is a reset, and starts a new baseline.
    pub fn widen(&mut self, raw: u64, bits: u8, plausible: u64) -> (u64, Quality) {
        let (range, last) = (1_u64 << bits, std::mem::replace(&mut self.last, raw));
        if raw < last {
            // Some drivers add several narrow counters together, so `last` may exceed the range.
            let growth = range.checked_sub(last - raw);
            if growth.is_none_or(|growth| growth > plausible.min(range / 4)) {
                self.carried = 0;
                return (raw, Quality::Restarted);
            }
            self.carried = self.carried.wrapping_add(range);
        }
        (raw.wrapping_add(self.carried), Quality::Good)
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
}
