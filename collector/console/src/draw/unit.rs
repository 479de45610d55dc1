//! What a number measures, and so how it is written.

use super::text;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    /// Of time.
    Share,
    /// Bytes a second, as a share of the link's speed.
    Load,
    /// Bytes a second, shown as bits.
    Bits,
    Rate,
    /// Bits a second that a link could carry.
    Speed,
    /// InfiniBand wait ticks a second, as a share of time.
    Waiting,
    /// The same, where the link's speed is not known.
    Ticks,
    Count,
    Bytes,
    State,
    /// Whether a device is heard.
    Reporting,
    Dbm,
    Amperes,
    Celsius,
    Volts,
    Db,
    Seconds,
    /// The base-ten logarithm of a ratio.
    Decades,
    /// Seconds, of which a probe takes a tiny part.
    RoundTrip,
    /// Probes lost a second, as a share of those sent.
    ProbeLoss,
    /// How many probed paths have no round trip.
    DeadPaths,
}

impl Unit {
    /// Whether a step's lowest reading is its worst.
    pub fn is_worse_when_low(self) -> bool {
        matches!(self, Self::State | Self::Reporting | Self::Dbm | Self::Speed)
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Share | Self::Load | Self::Waiting | Self::ProbeLoss => text::percent(value),
            Self::Bits | Self::Speed => text::scaled(value, "b/s"),
            Self::Rate => text::scaled(value, "/s"),
            Self::Ticks => format!("{} ticks/s", text::scaled(value, "")),
            Self::Count | Self::DeadPaths => text::scaled(value, ""),
            Self::RoundTrip => text::round_trip(value),
            Self::Bytes => text::scaled(value, "B"),
            Self::State => if value >= 1.0 { "up" } else { "down" }.into(),
            Self::Reporting => if value >= 1.0 { "heard" } else { "silent" }.into(),
            Self::Dbm => format!("{value:.1} dBm"),
            Self::Amperes => format!("{:.1} mA", value * 1e3),
            Self::Celsius => format!("{value:.0} °C"),
            Self::Db => format!("{value:.1} dB"),
            Self::Seconds => text::span(std::time::Duration::from_secs_f64(value.clamp(0.0, 1e9).ceil())),
            Self::Decades => format!("{:.1e}", 10f64.powf(value)),
            Self::Volts => format!("{value:.2} V"),
        }
    }
}
