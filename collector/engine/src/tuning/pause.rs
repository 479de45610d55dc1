//! Storms and deadlocks.

use crate::time::Wait;

/// A quiet second takes back this much of a pausing one, so that bursts add up and a lone blip fades.
pub const NIC_LEAK: f32 = 0.1;
/// Frames only bound the pause, so a link must be idle for this share of duty as well before they count.
pub const BOUND_RATIO: f32 = 0.15;
/// Time with some pause counts half as much as measured pause.
pub const PROVEN_FACTOR: f32 = 2.0;
/// One blip can touch this many samples more than its length.
pub const BLIP_SAMPLES: f32 = 3.0;
/// Ratios this finely apart are equally bad, so that an ended storm quotes its last full second.
pub const INTENSITY_STEPS: f32 = 20.0;

/// A switch gets this much longer than a NIC, since pause takes time to show at its egress.
pub const SWITCH_STALL_SECONDS: f32 = 1.0;
/// And a source out of sight this much longer, so that one in sight is proven first.
pub const UNSEEN_STALL: Wait = Wait::new(2.0, 1.0);
/// From each length of stall in seconds, the share of it for which one egress must be blocked to explain it.
pub const EXCUSING_SHARES: [(f32, f32); 2] = [(0.0, 0.3), (6.0, 0.6)];
/// No queue that drains keeps an ingress waiting for this long, unless its share of it is tiny.
pub const LONG_STALL_SECONDS: f32 = 10.0;
/// That is judged once no more than this share of the stall is yet to be read at the egress.
pub const UNSEEN_SHARE: f32 = 0.25;
/// A port no faster than this carries no lossless traffic.
pub const MANAGEMENT_BPS: f32 = 10e9;
/// A switch that holds a peer this much, and by this margin more than any egress is busy, has no reason to.
pub const PARTIAL_RATIO: f32 = 0.5;
pub const PARTIAL_MARGIN: f32 = 0.2;
/// That is weaker proof than a NIC's pause, so it needs this many times as much.
pub const PARTIAL_WARN_FACTOR: f32 = 5.0;
/// An egress that is blocked for this share of a stall leads out of a cycle.
pub const WAY_OUT_SHARE: f32 = 0.6;
/// With more stalled ends of unknown links than this, any pairing of them is a guess.
pub const MOST_UNMAPPED_ENDS: usize = 16;
