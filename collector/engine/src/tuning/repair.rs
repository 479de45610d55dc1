//! What follows a repair.

use crate::time::Wait;

/// The downs of the work itself are reported up to this long after it.
pub const SETTLE: Wait = Wait::new(5.0, 2.0);
/// Serial numbers are read slowly, so a younger fault may have come with the new module.
pub const OLDER_THAN_THE_MODULE_SECONDS: f32 = 60.0;
/// What a closed incident had already shown is passed over for this long, which outlasts every detector.
pub const CLOSED_SECONDS: f32 = 86_400.0;
