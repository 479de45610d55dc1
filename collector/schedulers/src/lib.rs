//! Reads jobs from Slurm and Kubernetes. Schedulers end here: what leaves is the model's [`Job`].

mod http;
pub mod kubernetes;
pub mod slurm;

use std::time::Duration;

use fabricscope_model::{Job, Time};

/// Follows one scheduler.
pub trait Follower: Send {
    /// Asks the scheduler once, and gives at least the runs that have changed. It blocks.
    fn poll(&mut self, now: &dyn Fn() -> Time) -> anyhow::Result<Vec<Job>>;

    /// How long to rest after a poll that worked. After one that failed, the caller chooses.
    fn rest(&self) -> Duration;
}
