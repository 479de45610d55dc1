//! What is known of a fabric, live or replayed, for the questions that are asked of both.

use std::sync::Arc;

use fabricscope_jobs::Wiring;
use fabricscope_model::Time;
use fabricscope_pipeline::Fabric;

use crate::Coverage;

/// One look at a fabric.
pub struct Observed<'a> {
    /// Its incidents, jobs and latest values.
    pub fabric: &'a Fabric,
    /// Its links.
    pub wiring: Arc<Wiring>,
    /// When each device was heard.
    pub coverage: &'a Coverage,
    /// The clock, or the end of the replay.
    pub now: Time,
    /// Why this collector gives no verdict on the fabric, if it gives none.
    pub abstention: Option<&'a str>,
}
