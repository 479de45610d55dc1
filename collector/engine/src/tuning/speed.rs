//! Links that run below their speed.

use crate::time::Wait;

/// Sources round speeds differently, and the steps between real ones are far larger.
pub const SLOW_SHARE: f32 = 0.95;
/// A speed that has held for this long is more than a false reading.
pub const CONFIRMED: Wait = Wait::new(1.0, 0.8);
/// Two ends do not err together, but may pass through a lower speed for this long as they train.
pub const BOTH_ENDS_SECONDS: f32 = 2.0;
/// Faster siblings that it takes to judge a link. Hosts differ more than uplinks do.
pub const FEWEST_LIKE_HOST_LINKS: usize = 3;
pub const FEWEST_LIKE_UPLINKS: usize = 2;
