//! What is asked, and the hosts and the window that this comes to.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_jobs::find_run;
use fabricscope_model::{HostList, Job, Time};
use serde::{Deserialize, Serialize};

use crate::nccl::Failure;
use crate::window::{Window, date_time};

/// NCCL gives up 8 to 34 s into an outage with its default settings, and sites raise those.
const BEFORE_AN_ERROR: Duration = Duration::from_secs(120);
/// A log's time is cut to the second, by another clock.
const AFTER_AN_ERROR: Duration = Duration::from_secs(2);
/// How far a node's clock may be from the scheduler's.
const CLOCK_SLACK: Duration = Duration::from_secs(60);

/// A question. It needs a job, hosts or a failure; with a failure, the others stand in for what the log lacks.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Question {
    /// A job's id.
    pub job: Option<String>,
    /// Some hosts.
    pub hosts: Option<HostList>,
    /// The first transport error of a log.
    pub failure: Option<Failure>,
    /// Runs of the job that the one who is asked may not know.
    pub runs: Vec<Job>,
    /// The start of the window.
    pub from: Option<Time>,
    /// Its end.
    pub to: Option<Time>,
}

/// What a question is about.
#[derive(Debug)]
pub struct Subject {
    pub(super) job: Option<Arc<Job>>,
    pub(super) hosts: Option<HostList>,
    pub(super) failure: Option<Failure>,
    pub(super) notes: Vec<String>,
    /// The window, where the question sets it.
    pub window: Window,
}

impl Question {
    /// A question about some hosts.
    pub fn about(hosts: HostList, from: Option<Time>, to: Option<Time>) -> Self {
        Self { hosts: Some(hosts), from, to, ..Self::default() }
    }

    /// Finds job `id` among `runs`, and keeps the run that is meant, so that the question can travel without them.
    pub fn choose_run(&mut self, id: &str, runs: Vec<Job>) -> Result<(), String> {
        let (runs, logged_at): (Vec<_>, _) =
            (runs.into_iter().map(Arc::new).collect(), self.failure.as_ref().and_then(|failure| failure.at));
        let chosen = run(&runs, id, self.asked(), logged_at, &mut Vec::new())?;
        (self.job, self.runs) = (Some(chosen.id.clone()), vec![Job::clone(&chosen)]);
        Ok(())
    }

    fn asked(&self) -> (Time, Time) {
        (self.from.unwrap_or_default(), self.to.unwrap_or(Time::LAST))
    }

    /// Finds the job among `jobs`. It is an error if it, or the log's error, lies outside the span that is `held`.
    pub fn subject(self, jobs: &[Arc<Job>], held: Option<(Time, Time)>) -> Result<Subject, String> {
        let asked = self.asked();
        let Self { job, hosts, mut failure, runs, from, to } = self;
        let given: Vec<_> = runs.into_iter().map(Arc::new).collect();
        let jobs = if given.is_empty() { jobs } else { &given };
        match (&job, &hosts, &failure) {
            (None, None, None) => return Err("give a job, a log or hosts".into()),
            (Some(_), Some(_), _) => return Err("give a job or hosts, not both".into()),
            _ => {}
        }
        let (logged_at, mut notes) = (failure.as_ref().and_then(|failure| failure.at), Vec::new());
        let job = job.map(|id| run(jobs, &id, asked, logged_at, &mut notes)).transpose()?;

        let is_in_run =
            |at: &Time| job.as_ref().is_none_or(|job| job.overlaps(*at - CLOCK_SLACK, *at + CLOCK_SLACK));
        let logged_at = logged_at.filter(is_in_run);
        if let Some(failure) = failure.as_mut().filter(|failure| failure.at != logged_at) {
            failure.at = None;
            notes.push(
                "The log's time lies outside the job's run, and was not used. Is it in another time zone?"
                    .into(),
            );
        }
        let from =
            from.or(logged_at.map(|at| at - BEFORE_AN_ERROR)).max(job.as_ref().map(|job| job.started_at));
        let ends =
            [to.or(logged_at.map(|at| at + AFTER_AN_ERROR)), job.as_ref().and_then(|job| job.ended_at)];
        let to = ends.into_iter().flatten().min();
        let window = Window { from: from.map(|from| from.min(to.unwrap_or(from))), to };

        let is_outside = |(first, last): &(Time, Time)| window.is_over(*first) || !window.has_begun(*last);
        if let Some((first, last)) = held.filter(is_outside) {
            let recording = format!(
                "outside the recording, which runs from {} to {} UTC",
                date_time(first),
                date_time(last)
            );
            match (&job, logged_at) {
                (Some(job), _) => return Err(format!("job {} ran {}, {recording}", job.id, span(job))),
                (None, Some(at)) => {
                    let advice = "set TZ to the zone of the log, or give --from and --to";
                    return Err(format!(
                        "the log's error is at {} UTC, {recording}; {advice}",
                        date_time(at)
                    ));
                }
                (None, None) => {}
            }
        }
        let window = if job.is_none() && logged_at.is_none() { Window { from, to } } else { window };
        Ok(Subject {
            hosts: job.as_ref().map(|job| job.hosts.clone()).or(hosts),
            job,
            failure,
            notes,
            window,
        })
    }
}

fn span(job: &Job) -> String {
    let end = job.ended_at.map_or("UTC on".into(), |end| format!("to {} UTC", date_time(end)));
    format!("from {} {end}", date_time(job.started_at))
}

/// The run in which the log's error lies, or else the one that the window means.
fn run(
    jobs: &[Arc<Job>],
    id: &str,
    asked: (Time, Time),
    logged_at: Option<Time>,
    notes: &mut Vec<String>,
) -> Result<Arc<Job>, String> {
    let logged = logged_at.and_then(|at| find_run(jobs, id, (at, at)).ok());
    let (job, runs) = logged.map_or_else(|| find_run(jobs, id, asked), Ok)?;
    if runs > 1 {
        notes.push(format!(
            "Job {} has had {runs} runs. This is the one {}; a window chooses another.",
            job.id,
            span(&job)
        ));
    }
    Ok(job)
}

impl Subject {
    /// When the work stopped, if it is known to have.
    pub(super) fn death(&self) -> Option<Time> {
        self.failure
            .as_ref()
            .and_then(|failure| failure.at)
            .or(self.job.as_ref().and_then(|job| job.ended_at))
    }
}
