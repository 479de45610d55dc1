//! When the engine judges.

/// How long after a point of the grid its samples are waited for. Any that come later count at the next.
pub const WAIT_SECONDS: f32 = 0.5;
/// A clock that steps back by more than this starts a new grid.
pub const CLOCK_STEP_SECONDS: f32 = 10.0;
/// No tick for this many seconds, and this many samples, means that the collector was stopped.
pub const MISSED_TICKS: f32 = 3.0;
/// This keeps the delay small, and a slowly sampled fabric cheap.
pub const JUDGEMENTS_A_SAMPLE: f32 = 3.0;
/// Even the slowest fabric is judged this often, so that waits end on time.
pub const LONGEST_STEP_SECONDS: u64 = 5;
