//! Links whose trouble keeps coming back.

use super::link::DAY_SECONDS;

pub const WEEK_SECONDS: f32 = 7.0 * DAY_SECONDS;
/// Two tickets within this time, on different days, are a pattern.
pub const MONTH_SECONDS: f32 = 30.0 * DAY_SECONDS;
/// Signs that are closer than this are one episode, as they would be one incident.
pub const APART_SECONDS: f32 = 600.0;
/// This keeps the ticket small. Older episodes are joined into one, so that no time is wrongly cleared.
pub const MOST_OCCASIONS: usize = 50;
/// The ticket ends after a quiet time of this many times the longest of the last gaps, and at least a day.
pub const GAP_FACTOR: f32 = 2.0;
pub const GAPS_WEIGHED: usize = 10;
pub const LONGEST_PROOF_SECONDS: f32 = 21.0 * DAY_SECONDS;
/// A link that has not come back by now is no longer doing what its ticket says.
pub const LONG_OUTAGE_SECONDS: f32 = 300.0;
