//! Follows the configured schedulers, each on a thread of its own, so that one that is down costs only job names.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fabricscope_model::Job;
use fabricscope_pipeline::{Duty, Fabric, JobKeeper, Outlet, OutletHealth};
use fabricscope_schedulers::Follower;
use fabricscope_schedulers::kubernetes::Kubernetes;
use fabricscope_schedulers::slurm::Slurm;

use crate::config::Config;

const RETRY: Duration = Duration::from_secs(10);

/// The health of each scheduler that is followed.
pub struct JobFeed {
    slurm: Option<Arc<OutletHealth>>,
    kubernetes: Option<Arc<OutletHealth>>,
}

impl JobFeed {
    /// A shard raises no incident, so it follows none.
    pub fn new(config: &Config) -> Self {
        let health = |name, is_set: bool| {
            (is_set && config.duty != Duty::Publish).then(|| Arc::new(OutletHealth::new(name)))
        };
        Self {
            slurm: health("slurm", config.slurm.is_some()),
            kubernetes: health("kubernetes", config.kubernetes.is_some()),
        }
    }

    /// These belong among the fabric's outlets, where their failures show.
    pub fn outlets(&self) -> impl Iterator<Item = Arc<dyn Outlet>> {
        self.slurm.iter().chain(&self.kubernetes).map(|health| health.clone() as _)
    }

    /// Gives the fabric the jobs that `folder` has recorded, and follows the schedulers until the process ends.
    pub fn start(self, config: &Config, fabric: &Arc<Fabric>, folder: Option<&Path>) -> Result<()> {
        let keeper = Arc::new(JobKeeper::open(fabric.clone(), folder, config.retention.incident_max_age)?);
        let known: Vec<_> = fabric.jobs.all().iter().map(|job| Job::clone(job)).collect();
        if let Some((health, options)) = self.slurm.zip(config.slurm.clone()) {
            spawn(Slurm::new(options, &known)?, health, fabric, &keeper)?;
        }
        if let Some((health, options)) = self.kubernetes.zip(config.kubernetes.clone()) {
            spawn(Kubernetes::new(options, &known)?, health, fabric, &keeper)?;
        }
        Ok(())
    }
}

fn spawn(
    mut follower: impl Follower + 'static,
    health: Arc<OutletHealth>,
    fabric: &Fabric,
    keeper: &Arc<JobKeeper>,
) -> Result<()> {
    let (clock, keeper) = (fabric.clock, keeper.clone());
    let follow = move || loop {
        let mut polled = follower.poll(&|| clock.now());
        // With no news, the jobs that are known are still laid on the fabric as it is now.
        let kept = keeper.take(polled.as_mut().map(std::mem::take).unwrap_or_default());
        let rest = if polled.is_ok() { follower.rest() } else { follower.rest().max(RETRY) };
        match polled.and(kept.context("cannot record the jobs")) {
            Ok(()) => health.sent(),
            Err(error) => health.failing(&format!("{error:#}")),
        }
        std::thread::sleep(rest);
    };
    std::thread::Builder::new().name("jobs".into()).spawn(follow)?;
    Ok(())
}
