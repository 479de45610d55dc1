//! The jobs that the scheduler has reported, and the hosts that are worth draining.

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use fabricscope_analysis::drain::{self, Drain, DrainList};
use fabricscope_model::{Incident, Job, host_key};
use serde::Deserialize;

use super::page::{Drawn, MOST_ROWS, Page};
use crate::draw::text;
use crate::scene::Scene;

#[derive(Deserialize)]
pub(super) struct Filter {
    #[serde(default)]
    q: String,
}

#[derive(Template)]
#[template(path = "jobs.html")]
struct Jobs<'a> {
    scene: &'a Scene<'a>,
    filter: String,
    running: usize,
    known: usize,
    found: usize,
    /// Each with the incidents that name it, the most urgent first.
    rows: Vec<(Arc<Job>, Vec<&'a Incident>)>,
}

#[derive(Template)]
#[template(path = "drain.html")]
struct Drains<'a> {
    scene: &'a Scene<'a>,
    list: DrainList,
}

impl Drains<'_> {
    fn sections(&self) -> [(&'static str, &[Drain]); 2] {
        [("At fault", &self.list.hosts), ("Not listed", &self.list.withheld)]
    }
}

fn matches(job: &Job, wanted: &str) -> bool {
    let has_host = || job.hosts.names().iter().any(|host| host_key(host) == host_key(wanted));
    [&job.id, &job.name, &job.user].iter().any(|text| text.to_lowercase().contains(wanted)) || has_host()
}

pub(super) fn page(scene: &Scene<'_>, Filter { q }: Filter) -> Drawn {
    let mut naming = HashMap::<&str, Vec<&Incident>>::new();
    for incident in &scene.incidents {
        incident.jobs.iter().for_each(|job| naming.entry(&job.id).or_default().push(incident));
    }
    let row = |job: Arc<Job>| {
        let during =
            |incident: &&Incident| job.overlaps(incident.started_at, incident.ended_at.unwrap_or(scene.now));
        let incidents: Vec<_> =
            naming.get(job.id.as_str()).into_iter().flatten().copied().filter(during).collect();
        (job, incidents)
    };
    let (all, wanted) = (scene.console.fabric.jobs.all(), q.trim().to_lowercase());
    let (known, running) = (all.len(), all.iter().filter(|job| job.ended_at.is_none()).count());
    let mut rows: Vec<_> = all.into_iter().filter(|job| matches(job, &wanted)).map(row).collect();
    rows.sort_by_key(|(_, incidents)| incidents.is_empty());
    let found = rows.len();
    rows.truncate(MOST_ROWS);
    Page::of("Jobs", "Jobs", &Jobs { scene, filter: q, running, known, found, rows })
}

pub(super) fn drain_list(scene: &Scene<'_>, question: drain::Question) -> Drawn {
    Page::of("Hosts to drain", "Jobs", &Drains { scene, list: scene.console.drain_list(&question) })
}
