//! Silent devices.

/// Silence is recorded a little after readings go stale, so that a few lost samples leave no trace.
pub const SILENT_PATIENCES: f32 = 1.4;
/// It is a ticket after no fewer samples than these; an error from the target is surer than silence.
pub const LOST_SAMPLES: f32 = 6.0;
pub const UNREACHABLE_SAMPLES: f32 = 2.0;
