//! A pod, as far as it tells of a job.

use std::collections::BTreeMap;

use fabricscope_model::Time;
use serde::Deserialize;
use serde_json::Value;

/// The labels that name a job. Each of these frameworks may also make a plain Job, so that comes last.
const JOB_LABELS: [&str; 3] =
    ["training.kubeflow.org/job-name", "jobset.sigs.k8s.io/jobset-name", "volcano.sh/job-name"];
const LEADER_WORKER_SET: [&str; 2] =
    ["leaderworkerset.sigs.k8s.io/name", "leaderworkerset.sigs.k8s.io/group-index"];
const POD_GROUP_ANNOTATION: &str = "scheduling.k8s.io/group-name";
const PLAIN_JOB_LABELS: [&str; 2] = ["batch.kubernetes.io/job-name", "job-name"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Pod {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    uid: String,
    name: String,
    namespace: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    start_time: Option<Time>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: Value,
}

/// How a pod ended, the worst last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Ending {
    Succeeded,
    Deleted,
    Failed,
}

/// A pod of a job that has started on a node.
#[derive(Debug, Clone)]
pub(super) struct Worker {
    pub namespace: String,
    pub job: String,
    pub node: String,
    pub gpus: u32,
    pub started_at: Time,
    pub ending: Option<Ending>,
    /// Unknown for a pod that was evicted, or whose node was lost.
    pub ended_at: Option<Time>,
}

impl Pod {
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// Resources such as `nvidia.com/gpu`, which are always stated as limits.
    fn gpus(&self) -> u32 {
        let limits =
            self.spec.containers.iter().filter_map(|container| container.resources["limits"].as_object());
        let gpus = limits.flatten().filter(|(resource, _)| resource.ends_with("/gpu"));
        gpus.filter_map(|(_, count)| count.as_str()?.parse().ok()).fold(0, u32::saturating_add)
    }

    /// A pod with no such label is a job of its own if it has a GPU.
    fn job(&self, own_labels: &[String]) -> Option<String> {
        let Metadata { labels, annotations, name, .. } = &self.metadata;
        let label = |key: &str| labels.get(key).cloned();
        let group = || Some(format!("{}-{}", label(LEADER_WORKER_SET[0])?, label(LEADER_WORKER_SET[1])?));
        (own_labels.iter().map(String::as_str).chain(JOB_LABELS).find_map(label))
            .or_else(group)
            .or_else(|| annotations.get(POD_GROUP_ANNOTATION).cloned())
            .or_else(|| PLAIN_JOB_LABELS.into_iter().find_map(label))
            .or_else(|| (self.gpus() > 0).then(|| name.clone()))
    }

    /// `None` if it is no job's, or has not started.
    pub fn worker(&self, own_labels: &[String]) -> Option<Worker> {
        let ending = match self.status.phase.as_str() {
            "Succeeded" => Some(Ending::Succeeded),
            "Failed" => Some(Ending::Failed),
            _ => None,
        };
        let finished = |one: &ContainerStatus| one.state["terminated"]["finishedAt"].as_str()?.parse().ok();
        Some(Worker {
            namespace: self.metadata.namespace.clone(),
            job: self.job(own_labels)?,
            node: Some(self.spec.node_name.clone()).filter(|node| !node.is_empty())?,
            gpus: self.gpus(),
            started_at: self.status.start_time?,
            ended_at: ending.and(self.status.container_statuses.iter().filter_map(finished).max()),
            ending,
        })
    }
}
