//! What Slurm says of one run, in whichever form, and the job that this makes.

use fabricscope_model::{Job, Scheduler, Time};

/// The states of a run that has not ended. Its end is then only the expected one.
const LASTING: [&str; 5] = ["running", "suspended", "configuring", "stopped", "signaling"];
/// What stands for the hosts of a job that never had any.
const NO_HOSTS: [&str; 4] = ["", "None assigned", "None", "(null)"];

/// The runs in one of Slurm's lists.
#[derive(Debug, Default)]
pub struct Listing {
    /// Those that have started.
    pub jobs: Vec<Job>,
    /// Those that could not be read, each with its place and the cause.
    pub left_out: Vec<String>,
}

#[derive(Default)]
pub(super) struct Run<'a> {
    pub id: String,
    pub raw_id: String,
    pub name: &'a str,
    pub user: &'a str,
    /// As `RUNNING`, or `CANCELLED by 1234`.
    pub state: &'a str,
    pub hosts: &'a str,
    pub gpus: Option<u32>,
    pub start: Option<Time>,
    pub end: Option<Time>,
}

impl Run<'_> {
    /// `None` if it has not started.
    pub fn into_job(self) -> Result<Option<Job>, String> {
        let state = self.state.split([' ', '+']).next().unwrap_or_default().to_lowercase();
        let has_hosts = !NO_HOSTS.contains(&self.hosts.trim());
        let Some(started_at) = self.start.filter(|_| has_hosts && state != "pending") else {
            return Ok(None);
        };
        let ended_at = self.end.filter(|_| !LASTING.contains(&state.as_str()));
        Ok(Some(Job {
            raw_id: Some(self.raw_id).filter(|raw| !raw.is_empty() && *raw != self.id),
            id: self.id,
            scheduler: Scheduler::Slurm,
            name: self.name.to_owned(),
            user: self.user.to_owned(),
            hosts: self.hosts.parse()?,
            gpus: self.gpus,
            state: match (state.is_empty(), ended_at) {
                (true, None) => "running".into(),
                (true, Some(_)) => "ended".into(),
                (false, _) => state,
            },
            started_at,
            ended_at: ended_at.map(|end| end.max(started_at)),
        }))
    }
}

/// The GPUs among a job's resources. `gres/gpu` is the total, and `gres/gpu:MODEL` a part of it.
pub(super) fn gpus<N: AsRef<str>>(resources: impl Iterator<Item = (N, u32)>) -> Option<u32> {
    let (mut total, mut of_models) = (None, None);
    for (name, count) in resources {
        match name.as_ref().strip_prefix("gres/gpu") {
            Some("") => total = Some(count),
            Some(model) if model.starts_with(':') => {
                of_models = Some(count.saturating_add(of_models.unwrap_or(0)))
            }
            _ => {}
        }
    }
    total.or(of_models)
}

/// The same, from text such as `cpu=64,gres/gpu=8,node=1`.
pub(super) fn gpus_in(text: &str) -> Option<u32> {
    let pairs = text.split(',').filter_map(|pair| pair.trim().split_once('='));
    gpus(pairs.filter_map(|(name, count)| Some((name, count.parse().ok()?))))
}

#[cfg(test)]
mod tests {
    use super::gpus_in;

    #[test]
    fn gpus_are_counted_once_and_their_memory_is_not_a_gpu() {
        assert_eq!(gpus_in("gres/gpu:h100=16,gres/gpu=16,gres/gpumem=80"), Some(16));
        assert_eq!(gpus_in("gres/gpu:a100=2,gres/gpu:h100=4"), Some(6));
        assert_eq!(gpus_in("cpu=4,mem=16G,gres/gpuutil=90"), None);
    }
}
