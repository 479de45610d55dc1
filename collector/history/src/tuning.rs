//! Every number that shapes history and the repair list.

use std::time::Duration;

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const HOUR: Duration = Duration::from_secs(3600);
pub(crate) const DAY: Duration = Duration::from_secs(86_400);
pub(crate) const WEEK: Duration = DAY.saturating_mul(7);
/// Downs and errors are judged over this long.
pub(crate) const MONTH: Duration = DAY.saturating_mul(30);

/// Gauges are averaged, and loads measured, over steps of this length.
pub(crate) const BEAT: Duration = MINUTE;

pub(crate) mod roll {
    use super::*;

    pub const FIRST_BEAT: Duration = Duration::from_secs(4);
    /// A shorter hole in the history is not worth reading the recording for.
    pub const LEAST_HOLE: Duration = Duration::from_secs(5);
    /// A longer silence is not counted as observed.
    pub const LONGEST_GAP: Duration = HOUR.saturating_mul(2);
    /// A link that carries this share of its speed is under load.
    pub const LOADED_RATIO: f64 = 0.01;
    /// The load that decides whether a link can be drained is the highest of one to two such times.
    pub const TRAFFIC_WINDOW: Duration = MINUTE.saturating_mul(10);
    /// The links of a device that reboots or is shut bounce for about this long before and after.
    pub const BOUNCE: Duration = MINUTE.saturating_mul(2);
    /// A lane with less light is not in use.
    pub const DARK_DBM: f32 = -30.0;
    /// Line bits for each bit of link speed, with RS(544,514) and 256b/257b coding.
    pub const LINE_OVERHEAD: f64 = 1.0625;
    /// This keeps the row of a link that flaps all day small. Later downs join the last entry.
    pub const MOST_EVENTS: usize = 48;
}

pub(crate) mod digest {
    use super::*;

    /// Before the last month, the pieces of one day in this many are enough to give each module's best readings.
    pub const SAMPLED_DAYS: i64 = 14;
    /// A shorter rollup is too noisy to be a baseline, or to replace the last one's readings.
    pub const BASELINE_TIME: Duration = HOUR;
    pub const CURRENT_TIME: Duration = MINUTE.saturating_mul(10);
    /// RS(544,514) repairs 15 symbols. Codewords that needed this many are the histogram's tail.
    pub const TAIL_SYMBOLS: u8 = 8;
}

pub(crate) mod events {
    use super::*;

    /// Downs that are closer than this are one occasion.
    pub const ONE_OCCASION: Duration = MINUTE.saturating_mul(30);
    /// Links that fall this close together, and are this share of a device's, fell with the device.
    pub const TOGETHER: Duration = MINUTE.saturating_mul(3);
    pub const TOGETHER_RATIO: f64 = 0.75;
    /// A link is listed from this many occasions in a week or in a month...
    pub const WEEKLY_OCCASIONS: usize = 3;
    pub const MONTHLY_OCCASIONS: usize = 4;
    /// ...if a link of the fleet would have as many by a chance of less than this.
    pub const CHANCE: f64 = 2e-4;
    /// Two occasions with this many downs each are a fault too, and so is one with the larger number.
    pub const BURST_DOWNS: u64 = 3;
    pub const LONE_BURST_DOWNS: u64 = 5;
    /// A link leaves the list when it has been quiet for this many times its mean gap, and at least this long.
    pub const QUIET_GAPS: u32 = 3;
    pub const LEAST_QUIET: Duration = DAY.saturating_mul(3);
    /// Errors count when they come in this many hours of a week...
    pub const ERROR_HOURS: usize = 3;
    /// ...and add up to this many, or to the larger number where no like links show what is usual...
    pub const LEAST_ERRORS: f64 = 10.0;
    pub const LEAST_ERRORS_ALONE: f64 = 100.0;
    /// ...and are this many times what nine in ten like links stay under.
    pub const ERRORS_FACTOR: f64 = 10.0;
    /// The same for codewords that FEC lost or nearly lost. Sound links differ in these by orders of magnitude.
    pub const LEAST_CODEWORDS: f64 = 100.0;
    /// One that was only nearly lost has done no harm, so it takes about one a minute.
    pub const LEAST_TAIL_CODEWORDS: f64 = 10_000.0;
    pub const CODEWORDS_FACTOR: f64 = 1e4;
}

pub(crate) mod levels {
    /// So many like ports show what is usual.
    pub const FEWEST_ALIKE: usize = 8;
    /// Light or SNR this far below the link's own best is a sign.
    pub const FALL_DB: f32 = 2.0;
    /// So is this far below the median of like ports, and this many times their spread.
    pub const DIM_DB: f32 = 3.0;
    pub const SPREADS: f32 = 4.5;
    /// A laser that has lost this share of what the far end misses is the cause.
    pub const LASER_SHARE: f32 = 0.5;
    /// An ageing laser draws more current for the same light.
    pub const BIAS_FACTOR: f32 = 1.25;
    /// Modules are rated to 70 °C. One is listed from the first temperature, if it is this far above like ones.
    pub const WARM_CELSIUS: f32 = 65.0;
    pub const HOT_CELSIUS: f32 = 70.0;
    pub const WARMER_CELSIUS: f32 = 10.0;
    /// FEC fails near 2.4e-4, so this ratio leaves no margin on any link.
    pub const HIGH_BER: f32 = 1e-4;
    /// A lower one is a sign if it is this many times the median of like ports...
    pub const ODD_BER: f32 = 3e-5;
    pub const ODD_BER_FACTOR: f32 = 1000.0;
    /// ...or this many times the link's own best.
    pub const RISEN_BER: f32 = 1e-7;
    pub const RISEN_BER_FACTOR: f32 = 100.0;
}

pub(crate) mod probation {
    use super::*;

    /// The downs and errors of the work itself are over by then, unless the probation is shorter still.
    pub const GRACE: Duration = MINUTE.saturating_mul(5);
    /// A link with this many downs in the month before the work, that of the work included, used to fall.
    pub const TROUBLED_DOWNS: u64 = 4;
    /// Fewer errors are strays.
    pub const STRAY_ERRORS: u64 = 10;
    /// A link must stay clean for this many of the gaps that its trouble had, up to the limit.
    pub const GAPS: u32 = 2;
    pub const LONGEST: Duration = DAY.saturating_mul(14);
    /// Older work is not counted as tried.
    pub const TRIED: Duration = DAY.saturating_mul(90);
    /// A new serial number this close to a swap that somebody marked is that swap.
    pub const SAME_SWAP: Duration = HOUR.saturating_mul(12);
}

/// No link may be loaded past this share of its speed by a drain.
pub(crate) const FULL_RATIO: f64 = 0.95;

pub(crate) mod parts {
    /// A part stands out with this many failures, if the other parts' rate gives as many by less than this chance.
    pub const FEWEST_FAILURES: usize = 3;
    pub const CHANCE: f64 = 1e-3;
}
