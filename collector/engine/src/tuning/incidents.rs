//! When incidents end or reopen, and how much they list.

use crate::time::Wait;

/// A fault is over when its detector has not repeated it for this long.
pub const QUIET: Wait = Wait::new(0.0, 2.0);
/// One that comes and goes stays open for this many times its longest gap.
pub const GAP_FACTOR: f32 = 2.0;
/// After a time out of sight, the slowest detector needs this long to find it again.
pub const REWATCH: Wait = Wait::new(30.0, 4.0);
/// A fault that has notified and returns within this long reopens its incident.
pub const REOPEN_SECONDS: f32 = 600.0;
/// Like faults that begin this close together count towards a group before they notify.
pub const LIKE_ONSET: Wait = Wait::new(10.0, 2.0);
/// A healthy fabric has a few passing queues at any time, and they share nothing.
pub const FEWEST_PASSING_QUEUES: usize = 50;
/// How many resolved incidents are remembered: of those that were only `info`, and of the rest.
pub const RESOLVED_RECALLED: [usize; 2] = [200, 1000];

/// This keeps an incident inside a Kafka message.
pub const MODULES_LISTED: usize = 256;
/// And these keep it readable: lines of evidence in all, ports in one list, and lines for each effect.
pub const LINES_LISTED: usize = 24;
pub const PORTS_QUOTED: usize = 8;
pub const LINES_OF_AN_EFFECT: usize = 3;
/// A smaller loss of light is not worth a remark.
pub const NOTABLE_LOSS_DB: f32 = 0.5;
