//! Pause times that cannot be right.

/// Samples that contradict a device's pause time, less those that bear it out, before it is distrusted.
/// One may be a glitch, or frames and time that were read a moment apart.
pub const DISTRUSTING_DOUBTS: u8 = 2;
pub const MOST_DOUBTS: u8 = 4;
/// A late sample after an early one comes to two.
pub const MOST_SECONDS_A_SECOND: f32 = 2.5;
/// This many times the longest pause that a frame can ask for is beyond any skew between the counters.
pub const LONGEST_PAUSE_FACTOR: f32 = 10.0;
/// A pause and its release last as long as a few packets take to drain, which is longer than this for each frame.
pub const SHORTEST_PAUSE_SECONDS: f32 = 0.35e-6;
/// Milliseconds that are taken for microseconds never come to more.
pub const LARGEST_SHRUNK_RATIO: f32 = 0.0012;
/// Fewer frames may all be releases.
pub const TELLING_FRAMES_A_SECOND: f32 = 2000.0;
