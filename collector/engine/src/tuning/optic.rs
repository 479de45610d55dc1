//! Light and heat.

use crate::time::Wait;

/// Light at or below this is no light.
pub const DARK_DBM: f32 = -30.0;
/// No receiver works at this level, so a lane that has had no more is not in use.
pub const UNLIT_DBM: f32 = -20.0;
/// Modules give up to this many false readings in a row.
pub const FALSE_SAMPLES: u8 = 2;
/// So a complaint must outlast that many measurements, in which both ends also get to report.
pub const SETTLE: Wait = Wait::new(3.0, 2.2);
/// Devices measure their modules at least this often.
pub const SLOWEST_MODULE_SECONDS: f32 = 120.0;
/// Like gaps that prove how often they do.
pub const AGREEING_GAPS: usize = 2;
/// The share of a rise that the baseline takes with each measurement.
pub const BASELINE_STEP: f32 = 0.05;
/// A smaller loss is within a module's accuracy.
pub const SHARED_LOSS_DB: f32 = 1.0;
/// A stated limit no higher than this is an unset one.
pub const COOL_CELSIUS: f32 = 30.0;
/// A link that fell this recently may be starting to flap.
pub const FLAP_WAIT_SECONDS: f32 = 30.0;
