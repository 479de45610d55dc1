//! Every number that tunes the diagnosis, with its reason. Those that an operator may want are in `rules/`.
//!
//! A `Wait` is so many seconds plus so many samples. A share of "duty" is one of what flat out looks like on that
//! link, which is less than its speed where samples average over bursts.

pub(crate) mod chronic;
pub(crate) mod clock;
pub(crate) mod dcqcn;
pub(crate) mod errors;
pub(crate) mod explain;
pub(crate) mod incidents;
pub(crate) mod link;
pub(crate) mod loss;
pub(crate) mod observe;
pub(crate) mod optic;
pub(crate) mod pause;
pub(crate) mod pause_time;
pub(crate) mod probes;
pub(crate) mod queue;
pub(crate) mod repair;
pub(crate) mod settings;
pub(crate) mod speed;
pub(crate) mod telemetry;

/// How far a sum of intervals may fall short of a whole time, since samples jitter.
pub(crate) const JITTER_SECONDS: f32 = 0.25;
