//! The probe mesh. A contrast is the natural logarithm of a likelihood ratio.

use crate::time::Wait;

/// One late report moves an agent's usual pace by this share.
pub const PACE_WEIGHT: f32 = 0.25;
/// No fabric has more switches between two leaves.
pub const MOST_HOPS: usize = 7;
/// A probe counts for 1/e after this long. A NIC's paths then hold about 1,000, enough to see 0.5% loss.
pub const WINDOW: Wait = Wait::new(30.0, 2.0);
/// A lost probe is forgotten when it counts for less than this.
pub const FADED_LOSS: f32 = 0.1;
/// Loss is over when this many probes should have been lost and none was: a chance of one in a thousand.
pub const MISSED_LOSSES: f32 = 7.0;
/// A path is silent after this many probes without an answer, which 10% loss gives once in 100,000.
pub const SILENT_PROBES: f32 = 5.0;
/// From this share on, chance alone silences some paths.
pub const HEAVY_LOSS: f64 = 0.2;
/// More than the stray loss that may be counted just as a peer stops.
pub const PROVEN_LOSSES: f32 = 2.0;
/// An agent counts a loss some seconds late, and after a silence later still.
pub const LOSS_GOES_ON: Wait = Wait::new(3.0, 2.0);
pub const LATE_LOSS: Wait = Wait::new(4.0, 1.0);
/// A path is slow once it has been so for this long. Quick samples count this many times against that, and the
/// limit lets a path recover in seconds.
pub const SLOW_SECONDS: f32 = 3.0;
pub const SLOW_LEAK: f32 = 2.0;
pub const MOST_SLOW_SECONDS: f32 = 8.0;

/// The time between searches. It grows in a mesh so large that searching would hold up the engine.
pub const SEARCH_SECONDS: f32 = 2.0;
pub const NICS_SEARCHED_A_SECOND: f32 = 10_000.0;
/// Stray loss of one in 10,000 puts this many at one NIC once in ten million windows.
pub const FEWEST_LOST: f64 = 5.0;
/// Loss is searched for down to this share of the rule's ratio. Otherwise a switch that is just below the ratio
/// would show as those of its links that chance puts above it.
pub const SEARCHED_SHARE: f32 = 0.25;
/// Chance gives this contrast at one site in 100,000 or so.
pub const SURE_CONTRAST: f64 = 12.0;
/// A pair of NICs has two to eight paths, which may all hash badly.
pub const FEWEST_TELLING_PATHS: i32 = 4;
/// A site is a fault of its own if it is this many times as bad as the rest of a wider one...
pub const APART_FACTOR: f64 = 2.0;
/// ...and takes the blame from a wider one that fits better at this many times. Crossing a switch twice gives two.
pub const WITHIN_FACTOR: f64 = 3.0;
/// It must also be this bad on its paths outside the wider one.
pub const THROUGHOUT: f64 = 0.7;
/// A site holds another's bad trials if it has this share. The rest may be strays or outdated routes.
pub const NEARLY_ALL: f64 = 0.9;
/// The contrast by which a place that is named already is preferred, so that chance does not move it.
pub const HEAD_START: f64 = 2.0;
/// Only enough to settle ties.
pub const RANK_HANDICAP: f64 = 0.01;
/// Beyond this many sites the rest are one trouble, which bounds the cost of a search.
pub const MOST_SITES: usize = 100;
/// The ports of the largest switch.
pub const MOST_ADDRESSES: usize = 512;
/// Other places are named, up to this many, if their odds are at least this.
pub const RIVALS_NAMED: usize = 3;
pub const NEAR_ODDS: f64 = 0.05;
/// The confidence that a page needs.
pub const SURE: f32 = 0.95;

/// The latest reports show loss if they have this share of the rule's ratio.
pub const FRESH_SHARE: f32 = 0.5;
/// A ticket needs signs in this many searches, and waits this many samples more than the rule says, as the
/// detectors that could explain it do.
pub const FEWEST_SIGNS: u32 = 3;
pub const WAIT_SAMPLES: f32 = 3.0;
/// Trouble at no one place, and delay at no sure one, waits this many times as long, since more probes may yet locate it.
pub const UNLOCATED_PATIENCE: f32 = 2.5;
/// Trouble is over after this long without a sign; rare loss after up to the second.
pub const QUIET: Wait = Wait::new(8.0, 2.0);
pub const LONGEST_QUIET: Wait = Wait::new(60.0, 2.0);
/// Enough that a few stopped agents do not hide a recovery.
pub const NICS_WATCHED: usize = 16;
/// Trouble that outlives what explained it is a fault of its own once it has gone on for this long.
pub const OUTLIVED: Wait = Wait::new(15.0, 2.0);
