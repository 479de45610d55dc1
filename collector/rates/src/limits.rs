//! What hardware can and cannot report.

use fabricscope_model::mesh::PATHS;
use fabricscope_model::{Signal, SignalKind};

/// No device is taken to refresh a counter less often than this.
pub const SLOWEST_REFRESH_SECONDS: f32 = 65.0;

/// Twice the fastest link that is made.
const FASTEST_BPS: f64 = 3.2e12;
/// The smallest frame, with its preamble and gap.
const SMALLEST_FRAME_BITS: f64 = 672.0;
/// A probe is given up long before this.
const LONGEST_ROUND_TRIP_SECONDS: f64 = 60.0;

/// The most that a counter can grow in a second, in its published unit.
fn fastest_growth(signal: Signal) -> f64 {
    use Signal::*;
    match signal {
        // The round trips of many probes overlap.
        MeshRttSumSeconds => PATHS as f64 * LONGEST_ROUND_TRIP_SECONDS,
        // A total over priorities may count the same moment several times.
        _ if signal.kind() == SignalKind::Duration => 2.0,
        // A link takes longer than half a second to train.
        LinkDowns => 2.0,
        // A watchdog waits at least 100 ms before it fires, on each of eight priorities.
        PfcWatchdogTrips => 80.0,
        RxBytes | TxBytes | QueueTxBytes | IbXmitWaitTicks | FecBitCorrections => FASTEST_BPS / 8.0,
        _ => FASTEST_BPS / SMALLEST_FRAME_BITS,
    }
}

/// Whether a counter can have grown by `amount` between readings `seconds` apart, if the first was a cached one.
pub(crate) fn is_possible_growth(signal: Signal, amount: f64, seconds: f32) -> bool {
    amount <= fastest_growth(signal) * f64::from(seconds + SLOWEST_REFRESH_SECONDS)
}

/// Whether a gauge can really read `value`. Modules that are absent, unpowered or misread give the ends of
/// their registers' ranges.
pub fn is_possible_reading(signal: Signal, value: f64) -> bool {
    use Signal::*;
    let range = match signal {
        OpticTemperatureCelsius => -45.0..=115.0,
        OpticVoltageVolts => 1.0..=6.0,
        // A module's power register ends at 8.16 dBm.
        OpticRxPowerDbm | OpticTxPowerDbm => f64::MIN..=8.15,
        OpticBiasAmperes => 0.0..=0.6,
        OpticBer | OpticHostBer => 0.0..=0.5,
        // A lane that is not measured reads 0, or the end of its register.
        OpticSnrDb => 1.0..=99.0,
        SpeedBps => 0.0..=FASTEST_BPS,
        // No switch has this much buffer.
        QueueDepthBytes | QueuePeakBytes => 0.0..=6.4e10,
        MeshRttP50Seconds | MeshRttP99Seconds | MeshPathRttSeconds => 0.0..=LONGEST_ROUND_TRIP_SECONDS,
        _ => return true,
    };
    range.contains(&value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ends_of_a_modules_registers_are_no_readings() {
        assert!(!is_possible_reading(Signal::OpticTemperatureCelsius, 127.99));
        assert!(!is_possible_reading(Signal::OpticRxPowerDbm, 8.16));
        assert!(is_possible_reading(Signal::OpticTemperatureCelsius, 84.0));
        assert!(is_possible_reading(Signal::OpticRxPowerDbm, -40.0));
    }
}
