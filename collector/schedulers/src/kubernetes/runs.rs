//! Pods to runs. A run lasts from its first pod's start until it has no pod left that has not ended.

use std::collections::{BTreeMap, HashMap};

use fabricscope_model::{HostList, Job, Scheduler, Time};

use super::pod::{Ending, Pod, Worker};

pub(super) struct Runs {
    own_labels: Vec<String>,
    /// By the pod's uid.
    workers: HashMap<String, Worker>,
    /// The pods that were deleted since the last look.
    deleted: Vec<Worker>,
    /// The last run of each job that has pods, or has not ended.
    latest: BTreeMap<String, Job>,
}

fn state(ending: Option<Ending>) -> &'static str {
    match ending {
        None => "running",
        Some(Ending::Succeeded) => Job::COMPLETED,
        Some(Ending::Deleted) => "deleted",
        Some(Ending::Failed) => "failed",
    }
}

impl Runs {
    pub fn new(own_labels: Vec<String>, known: &[Job]) -> Self {
        let mut known: Vec<_> = known.iter().filter(|job| job.scheduler == Scheduler::Kubernetes).collect();
        known.sort_by_key(|job| job.started_at);
        let latest = known.into_iter().map(|job| (job.id.clone(), job.clone())).collect();
        Self { own_labels, workers: HashMap::new(), deleted: Vec::new(), latest }
    }

    /// Takes the whole list of pods.
    pub fn replace(&mut self, pods: Vec<Pod>) {
        self.workers.clear();
        pods.iter().for_each(|pod| self.put(pod));
    }

    pub fn put(&mut self, pod: &Pod) {
        self.workers.extend(pod.worker(&self.own_labels).map(|worker| (pod.uid().to_owned(), worker)));
    }

    pub fn delete(&mut self, pod: &Pod, now: Time) {
        self.workers.remove(pod.uid());
        self.deleted.extend(pod.worker(&self.own_labels).map(|worker| Worker {
            ending: worker.ending.or(Some(Ending::Deleted)),
            ended_at: worker.ended_at.or(Some(now)),
            ..worker
        }));
    }

    /// The runs that have changed since the last call.
    pub fn changes(&mut self, now: Time) -> Vec<Job> {
        let deleted = std::mem::take(&mut self.deleted);
        let mut by_job = BTreeMap::<String, Vec<&Worker>>::new();
        for worker in self.workers.values().chain(&deleted) {
            by_job.entry(format!("{}/{}", worker.namespace, worker.job)).or_default().push(worker);
        }
        let podless: BTreeMap<_, _>;
        (self.latest, podless) =
            std::mem::take(&mut self.latest).into_iter().partition(|(id, _)| by_job.contains_key(id));
        let vanished = podless.into_values().filter(|run| run.ended_at.is_none());
        let end = |run| Job { ended_at: Some(now), state: state(Some(Ending::Deleted)).into(), ..run };
        let mut changes: Vec<_> = vanished.map(end).collect();
        for (id, workers) in by_job {
            let before = self.latest.get(&id);
            if let Some(run) = run_of(&id, before, workers, now).filter(|run| Some(run) != before) {
                self.latest.insert(id, run.clone());
                changes.push(run);
            }
        }
        changes
    }
}

/// The run that these pods make, given the job's last one. `None` if they all belong to a run that has ended.
fn run_of(id: &str, before: Option<&Job>, mut workers: Vec<&Worker>, now: Time) -> Option<Job> {
    if let Some(before) = before {
        let settled_until = before.ended_at.unwrap_or(before.started_at - std::time::Duration::from_nanos(1));
        workers.retain(|worker| worker.ending.is_none() || worker.started_at > settled_until);
    }
    let (first, lasting) = (workers.first()?, before.filter(|run| run.ended_at.is_none()));
    let endings: Option<Vec<_>> = workers.iter().map(|worker| worker.ending).collect();
    let ending = endings.and_then(|endings| endings.into_iter().max());
    let earlier_hosts = lasting.into_iter().flat_map(|run| run.hosts.names());
    let hosts = workers.iter().map(|worker| &worker.node).chain(earlier_hosts);
    // A pod that was replaced stays listed beside its successor.
    let counted =
        workers.iter().filter(|worker| worker.ending.is_none() || (ending.is_some() && lasting.is_none()));
    let gpus = counted.map(|worker| worker.gpus).fold(0, u32::saturating_add);
    let first_start = workers.iter().map(|worker| worker.started_at).min()?;
    let last_end = workers.iter().filter_map(|worker| worker.ended_at).max();
    Some(Job {
        id: id.into(),
        raw_id: None,
        scheduler: Scheduler::Kubernetes,
        name: first.job.clone(),
        user: first.namespace.clone(),
        hosts: HostList::of(hosts.map(String::as_str)).ok()?,
        gpus: Some(gpus).filter(|&gpus| gpus > 0).max(lasting.and_then(|run| run.gpus)),
        state: state(ending).into(),
        started_at: lasting.map_or(first_start, |run| run.started_at),
        ended_at: ending
            .map(|_| workers.iter().map(|worker| worker.started_at).fold(last_end.unwrap_or(now), Time::max)),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(uid: &str, node: &str, start: i64, end: Option<(i64, &str)>) -> Pod {
        let terminated = end.map(|(end, _)| json!({ "terminated": { "finishedAt": Time::from_secs(end) } }));
        serde_json::from_value(json!({
            "metadata": { "uid": uid, "name": uid, "namespace": "team", "labels": {
                "jobset.sigs.k8s.io/jobset-name": "llama", "batch.kubernetes.io/job-name": "llama-node-0" } },
            "spec": { "nodeName": node, "containers": [{ "resources": { "limits": { "nvidia.com/gpu": "8" } } }] },
            "status": { "phase": end.map_or("Running", |end| end.1), "startTime": Time::from_secs(start),
                "containerStatuses": [{ "state": terminated }] },
        }))
        .unwrap()
    }

    fn changes(runs: &mut Runs, now: i64) -> Vec<String> {
        let line = |job: Job| {
            let end = job.ended_at.map(|end| end.seconds());
            format!(
                "{} {} {:?} {} {}..{end:?}",
                job.id,
                job.hosts.text(),
                job.gpus,
                job.state,
                job.started_at.seconds()
            )
        };
        runs.changes(Time::from_secs(now)).into_iter().map(line).collect()
    }

    #[test]
    fn a_job_that_fails_and_starts_again_has_two_runs() {
        let mut runs = Runs::new(Vec::new(), &[]);
        runs.replace(vec![pod("a", "gpu1", 10, None), pod("b", "gpu2", 12, None)]);
        assert_eq!(changes(&mut runs, 15), ["team/llama gpu[1-2] Some(16) running 10..None"]);
        runs.put(&pod("a", "gpu1", 10, Some((40, "Failed"))));
        assert!(changes(&mut runs, 41).is_empty());
        runs.delete(&pod("b", "gpu2", 12, None), Time::from_secs(44));
        assert_eq!(changes(&mut runs, 45), ["team/llama gpu[1-2] Some(16) failed 10..Some(44.0)"]);
        assert!(changes(&mut runs, 50).is_empty());
        runs.put(&pod("c", "gpu3", 60, None));
        assert_eq!(changes(&mut runs, 61), ["team/llama gpu3 Some(8) running 60..None"]);
        assert!(changes(&mut runs, 62).is_empty());
    }

    #[test]
    fn after_a_restart_a_run_goes_on_or_ends_with_its_pods() {
        let mut before = Runs::new(Vec::new(), &[]);
        before.put(&pod("a", "gpu1", 10, None));
        let known = before.changes(Time::from_secs(11));

        let mut replaced = Runs::new(Vec::new(), &known);
        replaced.replace(vec![pod("b", "gpu2", 30, None)]);
        assert_eq!(changes(&mut replaced, 35), ["team/llama gpu[1-2] Some(8) running 10..None"]);
        let mut gone = Runs::new(Vec::new(), &known);
        assert_eq!(changes(&mut gone, 35), ["team/llama gpu1 Some(8) deleted 10..Some(35.0)"]);
    }
}
