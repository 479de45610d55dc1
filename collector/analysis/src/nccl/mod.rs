//! NCCL logs, as Slurm and torchrun leave them: the first transport error, and what the rest says of its two ends.

mod line;
mod log;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use fabricscope_model::{HostList, Time};
use flate2::read::MultiGzDecoder;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

pub use self::log::scan;

fabricscope_model::words! {
    /// How far the job had come, by its log.
    pub enum Stage as "stage" {
        Launch = "launch", "NCCL had just started, and no training step was logged.";
        MidRun = "mid_run", "The job had been working.";
        Unknown = "unknown", "The log does not say.";
    }
}

/// One end of the connection that failed, as far as the log names it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    /// Its host.
    pub host: Option<String>,
    /// Its RDMA device, as `mlx5_3`.
    pub hca: Option<String>,
    /// Its GID, on RoCE.
    pub gid: Option<String>,
    /// The address of its TCP socket, which is often on another network.
    pub address: Option<String>,
}

/// A log's first transport error. Its JSON form is published.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    /// Its line, from 1.
    #[serde(default)]
    pub line: u64,
    /// When it was logged. NCCL says so from 2.26.
    pub at: Option<Time>,
    /// The completion's status, as rdma-core numbers it.
    pub status: u32,
    /// How far the job had come.
    pub stage: Stage,
    /// The end that logged it.
    pub local: End,
    /// The other end.
    #[serde(default)]
    pub remote: End,
    /// Every host that NCCL logged from.
    pub hosts: Option<HostList>,
}

const LOCAL_PROTECTION: u32 = 4;
const FLUSHED: u32 = 5;
const RETRIES_EXCEEDED: u32 = 12;
const RNR_RETRIES_EXCEEDED: u32 = 13;

impl Failure {
    /// Whether the error shows that packets went unanswered, or follows from one that may have.
    pub fn is_loss(&self) -> bool {
        matches!(self.status, RETRIES_EXCEEDED | FLUSHED)
    }

    /// What the status means, to follow "error 12:".
    pub fn meaning(&self) -> &'static str {
        match self.status {
            RETRIES_EXCEEDED => "its retries went unanswered",
            RNR_RETRIES_EXCEEDED => "the far application posted no receive buffer in time",
            FLUSHED => "a request was flushed after an earlier error, which this log lacks",
            LOCAL_PROTECTION => "the NIC was refused access to local memory",
            _ => "the NIC reported a failed request",
        }
    }
}

/// Reads a log of any length; `-` is standard input. `None` if it holds no transport error.
pub fn read(path: &Path) -> anyhow::Result<Option<Failure>> {
    let scanned = || {
        let source: Box<dyn Read> = match path.extension() {
            _ if path == Path::new("-") => Box::new(io::stdin()),
            Some(end) if end == "gz" => Box::new(MultiGzDecoder::new(File::open(path)?)),
            _ => Box::new(File::open(path)?),
        };
        scan(source, &TimeZone::system())
    };
    scanned().with_context(|| path.display().to_string())
}
