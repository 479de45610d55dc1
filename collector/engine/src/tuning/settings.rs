//! Ends that are set up differently.

use crate::time::Wait;

/// A rollout reaches the two ends of a link at different times.
pub const ROLLOUT: Wait = Wait::new(5.0, 2.0);
/// A setting is the usual one if this share of like ports have it, and at least this many.
pub const USUAL_SHARE: f32 = 0.75;
pub const FEWEST_LIKE_PORTS: f32 = 3.0;
/// Platforms count up to this much header into the MTU.
pub const MTU_SLACK_FACTOR: f32 = 1.03;
/// Two ends that state speeds further apart than this do not merely round them.
pub const OTHER_SPEED_SHARE: f32 = 0.9;
/// A port that is sent this many frames in a sample, and sends this share of duty, should count some.
pub const ASKING_FRAMES: f32 = 10.0;
pub const SENDING_SHARE: f32 = 0.05;
/// It may count them this much later than its peer does, if it refreshes that counter slowly.
pub const LATE_COUNTER: Wait = Wait::new(12.0, 1.0);
/// The two ends are read at different moments, so it takes this many samples, which cover this long.
pub const PROVING_SAMPLES: f32 = 4.0;
pub const PROVEN: Wait = Wait::new(2.0, 2.0);
/// Wrong conduct needs pause to show, and is forgotten after this long without.
pub const CONDUCT_RECALLED: Wait = Wait::new(60.0, 2.0);
