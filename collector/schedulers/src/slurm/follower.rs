//! Follows a cluster: the controller at each poll, and the accounting for what the controller has forgotten.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use fabricscope_model::{Job, Scheduler, Time, parse_duration};
use fabricscope_sources::TlsOptions;
use serde::Deserialize;

use super::commands;
use super::rest::Rest;
use super::run::Listing;
use crate::{Follower, http};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);
/// Slurm's default `MinJobAge`: a job that ended longer ago is known only to the accounting.
const CONTROLLER_MEMORY: Duration = Duration::from_secs(300);
/// The accounting is never asked for more than this.
const LONGEST_HISTORY: Duration = Duration::from_secs(86_400);
/// The state of a run that left the queue with no word of how it ended.
const ENDED: &str = "ended";

/// The configuration's `[slurm]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The address of slurmrestd. Without it, `squeue` and `sacct` are run.
    url: Option<String>,
    user: Option<String>,
    token_file: Option<PathBuf>,
    tls: TlsOptions,
    interval: Option<String>,
}

impl Options {
    /// Refuses settings that cannot work, naming the key.
    pub fn check(&self) -> Result<()> {
        Slurm::new(self.clone(), &[]).map(drop)
    }
}

/// A Slurm cluster.
pub struct Slurm {
    /// `None` for the commands.
    rest: Option<Rest>,
    interval: Duration,
    running: Vec<Job>,
    /// Everything until then is known.
    heard_at: Time,
    /// Whether the accounting's failure has been logged.
    warned: bool,
}

impl Slurm {
    /// Goes on from the runs that are `known`.
    pub fn new(Options { url, user, token_file, tls, interval }: Options, known: &[Job]) -> Result<Self> {
        let interval = interval.as_deref().map_or(Ok(DEFAULT_INTERVAL), parse_duration);
        let interval = interval.map_err(|why| anyhow::anyhow!("interval: {why}"))?;
        ensure!(interval >= SHORTEST_INTERVAL, "interval: it must be at least 1s");
        ensure!(url.is_some() || (user.is_none() && token_file.is_none()), "user and token_file need a url");
        let url = url.as_deref().map(http::base_address).transpose()?;
        let own = || known.iter().filter(|job| job.scheduler == Scheduler::Slurm);
        Ok(Self {
            rest: url.map(|url| Rest { url, user, token_file, tls, version: None }),
            interval,
            running: own().filter(|job| job.ended_at.is_none()).cloned().collect(),
            heard_at: own().map(|job| job.ended_at.unwrap_or(job.started_at)).max().unwrap_or_default(),
            warned: false,
        })
    }

    /// A cluster need not have accounting, so its failure costs only what it would have added.
    fn history(&mut self, now: Time) -> Vec<Job> {
        let since = (self.heard_at - CONTROLLER_MEMORY).max(now - LONGEST_HISTORY);
        let listing = match &mut self.rest {
            Some(rest) => rest.history(since, now),
            None => commands::history(since, now),
        };
        if let Some(error) = listing.as_ref().err().filter(|_| !std::mem::replace(&mut self.warned, true)) {
            tracing::info!(
                "Slurm's accounting cannot be read, so jobs that end unseen stay unknown: {error:#}"
            );
        }
        listing.map(jobs_of).unwrap_or_default()
    }
}

fn jobs_of(Listing { jobs, left_out }: Listing) -> Vec<Job> {
    left_out.iter().for_each(|note| tracing::debug!("a Slurm job is left out: {note}"));
    jobs
}

fn is_among(jobs: &[Job], run: &Job) -> bool {
    jobs.iter().any(|job| job.started_at == run.started_at && job.id == run.id)
}

/// The accounting's ended runs, an end for each of the `vanished` that it lacks, and then the queue.
fn combined(vanished: Vec<Job>, mut history: Vec<Job>, queue: Vec<Job>, now: Time) -> Vec<Job> {
    // The accounting keeps a run "running" for ever if it missed the end.
    history.retain(|job| job.ended_at.is_some());
    let unaccounted: Vec<_> = vanished.into_iter().filter(|run| !is_among(&history, run)).collect();
    let ended = unaccounted.into_iter().map(|run| Job { ended_at: Some(now), state: ENDED.into(), ..run });
    history.into_iter().chain(ended).chain(queue).collect()
}

impl Follower for Slurm {
    fn poll(&mut self, now: &dyn Fn() -> Time) -> Result<Vec<Job>> {
        let queue = jobs_of(self.rest.as_mut().map_or_else(commands::queue, Rest::queue)?);
        let (now, running) = (now(), queue.iter().filter(|job| job.ended_at.is_none()).cloned().collect());
        let mut vanished = std::mem::replace(&mut self.running, running);
        let listed: std::collections::HashSet<_> =
            queue.iter().map(|job| (&job.id, job.started_at)).collect();
        vanished.retain(|run| !listed.contains(&(&run.id, run.started_at)));
        let has_missed_some = !vanished.is_empty() || now.since(self.heard_at) > CONTROLLER_MEMORY;
        let history = if has_missed_some { self.history(now) } else { Vec::new() };
        self.heard_at = now;
        Ok(combined(vanished, history, queue, now))
    }

    fn rest(&self) -> Duration {
        self.interval
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::parse;

    fn jobs(rows: &str) -> Vec<Job> {
        parse(&format!("JobID|State|Start|End|NodeList\n{rows}")).unwrap().jobs
    }

    #[test]
    fn a_run_that_left_the_queue_ends_as_accounted_or_else_now() {
        let vanished = jobs("1|RUNNING|10||gpu1\n2|RUNNING|10||gpu2");
        let history = jobs("1|NODE_FAIL|10|40|gpu1\n2|RUNNING|10||gpu2");
        let news = combined(vanished, history, jobs("1|RUNNING|45||gpu3"), Time::from_secs(50));
        assert_eq!(news, jobs("1|NODE_FAIL|10|40|gpu1\n2|ENDED|10|50|gpu2\n1|RUNNING|45||gpu3"));
    }
}
