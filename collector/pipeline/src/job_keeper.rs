//! Takes a scheduler's news: records it, and lays the jobs on the fabric so that incidents can name them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_jobs::Wiring;
use fabricscope_model::{Job, Time};
use fabricscope_recording::{Error, JobJournal};
use parking_lot::Mutex;

use crate::Fabric;

/// An incident may be raised this long after the end of a job that it hurt.
const LATEST_INCIDENT: Duration = Duration::from_secs(600);
/// The journal is written afresh once it has this many lines for each run that is kept, and this many in all.
const MOST_LINES_A_RUN: usize = 3;
const FEWEST_LINES: usize = 1000;

/// Keeps a fabric's jobs.
pub struct JobKeeper {
    fabric: Arc<Fabric>,
    max_age: Duration,
    /// With the number of its lines; `None` for that while it is unknown, or the journal lacks a change.
    journal: Option<Mutex<(JobJournal, Option<usize>)>>,
}

impl JobKeeper {
    /// Gives the fabric the jobs that `folder` holds. With no folder, jobs last until exit.
    pub fn open(fabric: Arc<Fabric>, folder: Option<&Path>, max_age: Duration) -> Result<Self, Error> {
        let journal = folder.map(JobJournal::in_folder);
        if let Some(journal) = &journal {
            let (jobs, damage) = journal.read()?;
            damage.iter().for_each(|damage| tracing::warn!("{damage}"));
            fabric.jobs.update(jobs);
        }
        Ok(Self { fabric, max_age, journal: journal.map(|journal| Mutex::new((journal, None))) })
    }

    /// Takes the outcome of one poll, which may be nothing. It waits for the engine's next tick.
    pub fn take(&self, news: Vec<Job>) -> std::io::Result<()> {
        let (jobs, now) = (&self.fabric.jobs, self.fabric.clock.now());
        let changed = jobs.update(news);
        jobs.forget(now - self.max_age);
        jobs.place((now - LATEST_INCIDENT, Time::LAST), || {
            self.fabric.links().map(|links| Wiring::new(&links))
        });
        self.fabric.name_jobs();
        self.record(&changed)
    }

    fn record(&self, changed: &[Arc<Job>]) -> std::io::Result<()> {
        let Some(journal) = &self.journal else { return Ok(()) };
        let (journal, lines) = &mut *journal.lock();
        let kept = self.fabric.jobs.all();
        let most = (MOST_LINES_A_RUN * kept.len()).max(FEWEST_LINES);
        match lines.take().filter(|&lines| lines < most) {
            Some(before) if changed.is_empty() => *lines = Some(before),
            Some(before) => {
                journal.append(changed.iter().map(|job| &**job))?;
                *lines = Some(before + changed.len());
            }
            None => {
                journal.replace(kept.iter().map(|job| &**job))?;
                *lines = Some(kept.len());
            }
        }
        Ok(())
    }
}
