//! Damaged frames and bit errors.

use crate::time::Wait;

/// A link that falls or trains counts errors that are no fault of their own.
pub const AT_A_FALL: Wait = Wait::new(3.0, 1.0);
/// This many errors at once are no stray.
pub const BURST: f32 = 10.0;
/// This many make up for one sample, where samples are long.
pub const HEAVY: f32 = 100.0;
/// As many as any rule can ask for.
pub const SAMPLES_RECALLED: usize = 60;
/// Damage that was done elsewhere waits this long for that place to show.
pub const UPSTREAM_SETTLE: Wait = Wait::new(10.0, 2.0);

/// InfiniBand resends what FEC loses. Up to this share of a link's bits, that is usual on sound links.
pub const RESENT_RATIO: f32 = 1e-11;
/// They come by chance, so a short sample may hold this many whatever its share.
pub const RESENT_CODEWORDS: f32 = 20.0;

/// Line bits for each bit of link speed, with RS(544,514) and 256b/257b coding.
pub const LINE_OVERHEAD: f32 = 1.0625;
/// The baseline follows a fall within a minute and a rise within a day, so that decay still shows.
pub const BASELINE_FALL_SECONDS: f32 = 60.0;
pub const BASELINE_RISE_SECONDS: f32 = 86_400.0;
/// Longer than a burst of repairs.
pub const BER_RECORD_SECONDS: f32 = 3.0;
/// Rates wander with heat, so a ticket ends only this many times below the limit.
pub const CLEARING_FACTOR: f32 = 3.0;
/// A rate less than this many times its baseline has been high from the start.
pub const RISEN_FACTOR: f32 = 10.0;
