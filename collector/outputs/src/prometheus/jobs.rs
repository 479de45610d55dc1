//! The running jobs, for joining them to their hosts' series.

use std::cmp::Reverse;
use std::fmt;

use fabricscope_jobs::Placed;
use fabricscope_pipeline::Fabric;

use super::family::MetricType::{Gauge, Info};
use super::family::{Encoder, Family};

/// Only the largest jobs are shown, up to this many and this many hosts in all.
const MOST_JOBS: usize = 500;
const MOST_HOSTS: usize = 20_000;
const LONGEST_NAME: usize = 64;

/// Prometheus keeps `job` for itself.
fn id(placed: &Placed) -> (&str, Option<&str>) {
    ("job_id", Some(&placed.job.id))
}

pub(super) fn encode(encoder: &mut Encoder<'_>, fabric: &Fabric) -> fmt::Result {
    let placed = fabric.jobs.placed();
    let mut shown: Vec<_> = placed.iter().filter(|placed| placed.job.ended_at.is_none()).collect();
    // A correlator that stands by would double the owner's series.
    if shown.is_empty() || fabric.counts().standby {
        return Ok(());
    }
    let (running, mut room) = (shown.len(), MOST_HOSTS);
    shown.sort_by_key(|placed| (Reverse(placed.footprint.hosts.len()), placed.job.started_at));
    shown.retain(|placed| room.checked_sub(placed.footprint.hosts.len()).map(|left| room = left).is_some());
    shown.truncate(MOST_JOBS);

    let help = "Running jobs that are left out of these metrics, since larger ones fill them.";
    Family::start(encoder, Gauge, "fabricscope_jobs_left_out", help)?
        .row(&[], (running - shown.len()) as u64)?;
    let mut family =
        Family::start(encoder, Info, "fabricscope_job", "A running job's name, user and scheduler.")?;
    for placed in &shown {
        let (job, name) = (&placed.job, placed.job.name.chars().take(LONGEST_NAME).collect::<String>());
        family.info(&[
            id(placed),
            ("name", Some(&name)),
            ("user", Some(&job.user)),
            ("scheduler", Some(job.scheduler.name())),
        ])?;
    }
    let mut family = Family::start(encoder, Gauge, "fabricscope_job_gpus", "A running job's GPUs.")?;
    for placed in &shown {
        placed.job.gpus.iter().try_for_each(|&gpus| family.row(&[id(placed)], u64::from(gpus)))?;
    }
    let mut family =
        Family::start(encoder, Info, "fabricscope_job_host", "A running job's host, for joins.")?;
    for placed in &shown {
        let footprint = &placed.footprint;
        let name = |host: &'_ fabricscope_jobs::Host| {
            host.device.map_or(host.seat.host.as_str().into(), |device| footprint.wiring.name(device).clone())
        };
        let devices: std::collections::BTreeSet<_> = footprint.hosts.iter().map(name).collect();
        devices.iter().try_for_each(|device| family.info(&[id(placed), ("device", Some(device))]))?;
    }
    incidents(encoder, fabric, &shown)
}

fn incidents(encoder: &mut Encoder<'_>, fabric: &Fabric, shown: &[&Placed]) -> fmt::Result {
    let mut open = fabric.incidents();
    open.retain(|incident| incident.ended_at.is_none() && !incident.jobs.is_empty());
    let help = "Open incidents that name a running job as hurt.";
    let mut family = Family::start(encoder, Gauge, "fabricscope_job_open_incidents", help)?;
    shown.iter().try_for_each(|placed| {
        let naming = open.iter().filter(|incident| incident.jobs.iter().any(|job| job.id == placed.job.id));
        family.row(&[id(placed)], naming.count() as u64)
    })
}
