//! One job, or some hosts: did the network hurt them, and where?

use askama::Template;
use axum::http::StatusCode;
use fabricscope_analysis::why::{Answer, Course, Question, Verdict, Weight};
use fabricscope_jobs::Footprint;
use fabricscope_model::{HostList, Time};
use fabricscope_pipeline::LinkView;
use serde::Deserialize;

use super::page::{Drawn, Page};
use crate::api::Refusal;
use crate::draw::axis::Axis;
use crate::draw::chart::Charts;
use crate::draw::map::Map;
use crate::draw::text;
use crate::draw::unit::Unit;
use crate::scene::Scene;

/// The most characters of a host list that are shown.
const LONGEST_LIST: usize = 400;

#[derive(Deserialize)]
pub(super) struct Parameters {
    job: Option<String>,
    /// Chooses the job's run that was on at this time, or next after it.
    run: Option<Time>,
    hosts: Option<HostList>,
    from: Option<Time>,
    to: Option<Time>,
}

#[derive(Template)]
#[template(path = "why.html")]
struct Why<'a> {
    scene: &'a Scene<'a>,
    verdict: &'a Verdict,
    hosts: String,
    map: Map,
    charts: Option<Charts>,
}

pub(super) fn page(scene: &Scene<'_>, Parameters { job, run, hosts, from, to }: Parameters) -> Drawn {
    let mut runs = scene.console.fabric.jobs.all();
    runs.retain(|one| {
        Some(&one.id) == job.as_ref() && run.is_some_and(|run| one.ended_at.is_none_or(|end| end > run))
    });
    let run = runs.iter().min_by_key(|run| run.started_at);
    let (from, to) = (from.or(run.map(|run| run.started_at)), to.or(run.and_then(|run| run.ended_at)));
    let question = Question { job, hosts, from, to, ..Question::default() };
    let (verdict, footprint) =
        scene.console.why(question).map_err(|why| Refusal(StatusCode::BAD_REQUEST, why))?;
    let hosts = fabricscope_model::folded(footprint.hosts.iter().map(|host| host.seat.host.as_str()));
    let why = Why {
        scene,
        verdict: &verdict,
        hosts: text::head(&hosts, LONGEST_LIST),
        map: map(scene, &verdict, &footprint),
        charts: verdict.figures.as_ref().map(|figures| charts(&verdict, &figures.course)),
    };
    let title = verdict.job.as_ref().map_or("Hosts".to_owned(), |job| format!("Job {}", job.id));
    Ok(Page { changing: verdict.to >= scene.now, ..Page::of(title, "Jobs", &why)? })
}

fn map(scene: &Scene<'_>, verdict: &Verdict, footprint: &Footprint) -> Map {
    let is_used = |link: &LinkView| {
        footprint.wiring.link(&link.end.device, &link.end.port).is_some_and(|link| footprint.has_link(link))
    };
    let roots = verdict.causes.iter().map(|cause| (&*cause.device, cause.port.as_deref()));
    Map::new(&scene.narrowed(is_used, roots), &scene.console.targets())
}

fn charts(verdict: &Verdict, course: &Course) -> Charts {
    let pause = match course.paused_ratio.is_empty() {
        false => ("Pause at the most paused NIC, share of time", Unit::Share, course.paused_ratio.clone()),
        true => (
            "Pause frames, or ticks of waiting for credits, at the most paused NIC",
            Unit::Rate,
            course.pauses.clone(),
        ),
    };
    let sent_bits = course.sent_bytes.iter().map(|bytes| bytes.map(|bytes| 8.0 * bytes)).collect();
    let mut lines = vec![
        pause,
        ("ECN marks, all NICs", Unit::Rate, course.marks.clone()),
        ("Retransmissions, all NICs", Unit::Rate, course.retransmissions.clone()),
        ("Traffic sent, all NICs", Unit::Bits, sent_bits),
    ];
    if !course.lost_probes.is_empty() {
        lines.push(("Probes lost, all NICs", Unit::Rate, course.lost_probes.clone()));
        lines.push((
            "Round trip at the slowest NIC, 99th percentile",
            Unit::RoundTrip,
            course.tail_seconds.clone(),
        ));
    }
    let steps = lines.iter().map(|line| line.2.len()).max().unwrap_or_default().max(1);
    let cause = verdict
        .incidents
        .first()
        .map(|incident| (incident.started_at, incident.ended_at.unwrap_or(verdict.to)));
    let moment = verdict.incidents.first().map_or(verdict.to, |incident| incident.detected_at);
    Charts::of_means(Axis { from: course.from, step: course.step, steps, pinned: None }, lines, moment, cause)
}

impl Why<'_> {
    fn class(&self) -> &'static str {
        match self.verdict.answer {
            Answer::Yes => "critical",
            Answer::No => "healthy",
            Answer::CannotTell => "unknown",
        }
    }
}
