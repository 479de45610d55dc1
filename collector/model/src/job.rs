//! Jobs, as their scheduler reports them. The JSON form of these types is published and stored.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{HostList, Time};

crate::words! {
    /// What runs the jobs.
    pub enum Scheduler as "scheduler" {
        Slurm = "slurm", "Slurm.";
        Kubernetes = "kubernetes", "Kubernetes.";
    }
}

/// One run of a job that has started. A job that is requeued has several.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// As people write it: `123`, `123_4` or `123+1` in Slurm, and `NAMESPACE/NAME` in Kubernetes.
    pub id: String,
    /// Slurm's own number for an array task or a heterogeneous part, where that is not `id`.
    pub raw_id: Option<String>,
    /// What runs it.
    pub scheduler: Scheduler,
    /// The name that its owner gave it, which may be any text.
    pub name: String,
    /// Its owner; in Kubernetes, its namespace. Empty if unknown.
    pub user: String,
    /// Every host that the run has had.
    pub hosts: HostList,
    /// Its GPUs on all hosts together, if the scheduler counts them.
    pub gpus: Option<u32>,
    /// The scheduler's word in lower case, such as `running`, `completed` or `node_fail`.
    pub state: String,
    /// When the run started. With `id`, it tells the run from all others.
    pub started_at: Time,
    /// When it ended; never an expected end.
    pub ended_at: Option<Time>,
}

impl Job {
    /// The state of a run that ended as it should.
    pub const COMPLETED: &str = "completed";

    /// Whether any of the run lies between two times.
    pub fn overlaps(&self, from: Time, to: Time) -> bool {
        self.started_at <= to && self.ended_at.is_none_or(|end| end >= from)
    }
}

/// The most characters of a job's name that an incident repeats.
const LONGEST_NAME: usize = 80;

/// A job as an incident names it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HurtJob {
    /// Its id.
    pub id: String,
    /// Its name.
    pub name: String,
    /// Its owner; empty if unknown.
    pub user: String,
    /// How many hosts it has.
    pub hosts: u32,
    /// How many GPUs, if that is known.
    pub gpus: Option<u32>,
}

impl From<&Job> for HurtJob {
    fn from(job: &Job) -> Self {
        let Job { id, name, user, gpus, .. } = job;
        let hosts = job.hosts.names().len() as u32;
        Self {
            id: id.clone(),
            name: name.chars().take(LONGEST_NAME).collect(),
            user: user.clone(),
            hosts,
            gpus: *gpus,
        }
    }
}

/// As `4711 llama-70b (ada, 512 GPUs)`, less what is not known.
impl fmt::Display for HurtJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.id)?;
        if !self.name.is_empty() && !self.id.ends_with(&format!("/{}", self.name)) {
            write!(f, " {}", self.name)?;
        }
        let (count, noun) =
            self.gpus.filter(|&gpus| gpus > 0).map_or((self.hosts, "host"), |gpus| (gpus, "GPU"));
        let comma = if self.user.is_empty() { "" } else { ", " };
        write!(f, " ({}{comma}{count} {noun}{})", self.user, if count == 1 { "" } else { "s" })
    }
}
