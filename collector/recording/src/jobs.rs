//! The jobs that the scheduler reported: one JSON line a change. A run's last line holds.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fabricscope_model::Job;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, lines};

const VERSION: u32 = 1;

/// A job as it is stored, in a folder and in an export alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct Stored<J> {
    version: u32,
    job: J,
}

impl<'a> Stored<&'a Job> {
    pub(crate) fn new(job: &'a Job) -> Self {
        Self { version: VERSION, job }
    }
}

impl Stored<serde_json::Value> {
    /// `path` names the file in an error.
    pub(crate) fn into_job(self, path: &Path) -> Result<Job> {
        if self.version > VERSION {
            return Err(Error::new(
                path,
                format!("jobs of version {} need a later fabricscope", self.version),
            ));
        }
        serde_json::from_value(self.job).map_err(|error| Error::new(path, error))
    }
}

/// The jobs of one data folder.
#[derive(Debug)]
pub struct JobJournal(PathBuf);

impl JobJournal {
    /// The journal in `dir`, which need not have one yet.
    pub fn in_folder(dir: &Path) -> Self {
        Self(dir.join("jobs.jsonl"))
    }

    /// The last state of each run, and the lines that are damaged.
    pub fn read(&self) -> Result<(Vec<Job>, Vec<Error>)> {
        let (mut latest, mut refusal) = (BTreeMap::new(), Ok(()));
        let damage = lines::read(&self.0, "one change of a job", |stored: Stored<serde_json::Value>| {
            match stored.into_job(&self.0) {
                Ok(job) => drop(latest.insert((job.started_at, job.id.clone()), job)),
                Err(error) => refusal = Err(error),
            }
        })?;
        refusal.map(|()| (latest.into_values().collect(), damage))
    }

    /// Appends changes, and returns once they are on the disk.
    pub fn append<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> io::Result<()> {
        lines::append(&self.0, jobs.into_iter().map(Stored::new))
    }

    /// Keeps only these runs.
    pub fn replace<'a>(&self, jobs: impl IntoIterator<Item = &'a Job>) -> io::Result<()> {
        lines::replace(&self.0, jobs.into_iter().map(Stored::new))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version_1() -> JobJournal {
        JobJournal::in_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("formats/jobs-1"))
    }

    #[test]
    fn version_1_gives_each_run_s_last_state() {
        let (jobs, damage) = version_1().read().unwrap();
        let runs: Vec<_> = jobs.iter().map(|job| (&*job.id, &*job.state, job.hosts.names().len())).collect();
        assert_eq!((runs, damage), (vec![("4711_2", "node_fail", 4), ("team/llama", "running", 2)], vec![]));
    }

    #[test]
    fn a_torn_line_loses_only_itself_and_a_later_version_is_refused() {
        let (folder, (jobs, _)) = (tempfile::tempdir().unwrap(), version_1().read().unwrap());
        let journal = JobJournal::in_folder(folder.path());
        std::fs::write(&journal.0, r#"{"version":1,"job":{"id"#).unwrap();
        journal.append(&jobs).unwrap();
        let (read, damage) = journal.read().unwrap();
        assert_eq!((read, damage.len()), (jobs, 1));

        lines::append(&journal.0, [Stored { version: 2, job: "anything" }]).unwrap();
        assert!(journal.read().unwrap_err().to_string().ends_with("version 2 need a later fabricscope"));
    }
}
