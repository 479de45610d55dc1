//! Flaps and outages.

use crate::time::Wait;

pub const DAY_SECONDS: f32 = 86_400.0;
/// More than any rule can ask for.
pub const DOWNS_RECALLED: usize = 1000;
/// A port that is shut down for this long is being worked on, and its downs are no fault.
pub const MAINTENANCE_SECONDS: f32 = 20.0;
/// Counters and states that tell of one fall come within this time of each other.
pub const ONE_FALL: Wait = Wait::new(30.0, 3.0);
/// A state that has read down for this long is more than two false samples.
pub const FALSE_STATE: Wait = Wait::new(0.0, 1.5);
/// A link that carried traffic this recently is in use: longer than a job's pauses.
pub const IN_USE: Wait = Wait::new(60.0, 2.0);
/// A shorter outage is told as a flap.
pub const RECORD_SECONDS: f32 = 2.0;
/// NICs run out of retries within this time of an outage.
pub const OUTAGE_RECALLED: Wait = Wait::new(15.0, 2.0);
/// A host that reports this long after its link fell is not shutting down.
pub const RUNNING_PROOF_SECONDS: f32 = 6.0;
/// A link that fell this recently counts as down when its device's others are.
pub const JUST_FALLEN: Wait = Wait::new(2.0, 1.5);
/// The links of a device that dies are seen to fall within this time.
pub const FALLING_TOGETHER: Wait = Wait::new(5.0, 2.0);
/// Links bounce for about this long after a device has come back.
pub const BOOT_SETTLE: Wait = Wait::new(60.0, 2.0);
