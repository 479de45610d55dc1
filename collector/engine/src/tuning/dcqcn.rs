//! Missing marks and CNPs.

/// Fewer marks or CNPs than this in a sample prove nothing.
pub const ENOUGH: f32 = 50.0;
/// Missing marks or CNPs need congestion to show, and are forgotten after this long without.
pub const IDLE_SECONDS: f32 = 60.0;
/// The two counters of a pair can be a sample apart, so it takes this long and this many samples.
pub const RECORD_SECONDS: f32 = 3.0;
pub const SURE_SAMPLES: f32 = 3.0;
/// Two windows that cover this long are as good.
pub const LONG_WINDOWS_SECONDS: f32 = 15.0;
/// Switches commonly refresh their queues' counters every 10 s.
pub const UNPROVEN_REFRESH_SECONDS: f32 = 12.0;
/// A queue marks as it drains, so it must send this share of duty to be expected to.
pub const MOVING_SHARE: f32 = 0.1;
/// With no depth, only a port at this share of duty is taken to be the one with the queue.
pub const BUSY_SHARE: f32 = 0.5;
/// Late samples make a window of pause seem to overlap the marks before it by up to this many samples.
pub const OVERLAP_SAMPLES: f32 = 0.5;
/// NICs coalesce CNPs, but not so far that fewer than this share arrive.
pub const ARRIVING_SHARE: f32 = 0.1;
/// NICs are read at different moments, so a shortfall must last this many samples, and fades this quickly.
pub const LOST_SAMPLES: f32 = 5.0;
pub const LOST_LEAK: f32 = 2.0;
