//! One incident: where to go, what to do, and why we say so.

use std::time::Duration;

use askama::Template;
use axum::http::StatusCode;
use fabricscope_model::{
    Affected, Culprit, Incident, Kind, MEMBERS_LISTED, Note, PortRef, Resolution, Time, VICTIMS_LISTED,
};
use serde::Deserialize;

use super::page::{Drawn, MOST_ROWS, Page, recall};
use crate::api::Refusal;
use crate::draw::axis::{Axis, Pin};
use crate::draw::chart::{Charts, Subject};
use crate::draw::picture::{Picture, cycle, neighbours, other_uplinks};
use crate::draw::traces::Traces;
use crate::draw::{catalogue, text};
use crate::scene::{Scene, root_port};

const BEFORE: Duration = Duration::from_secs(60);
const AFTER: Duration = Duration::from_secs(30);
/// Of a longer incident the onset is shown, unless the reader asks for its end.
const LONGEST_WINDOW: Duration = Duration::from_secs(900);
const MOST_SUBJECTS: usize = 4;
/// A longer list of roots or modules starts folded, so that the charts stay in view.
const UNFOLDED_ROWS: usize = 12;
/// The lines of evidence past these start folded, for the same reason.
const UNFOLDED_EVIDENCE: usize = 4;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Window {
    #[default]
    Onset,
    End,
}

#[derive(Default, Deserialize)]
pub(super) struct Parameters {
    #[serde(default)]
    window: Window,
    t: Option<Time>,
    step: Option<u16>,
}

/// An incident whose traces are still to be read.
pub(super) struct Draft<'a> {
    incident: &'a Incident,
    picture: Picture,
    subjects: Vec<Subject>,
    pub traces: Traces,
    window: Option<Window>,
}

#[derive(Template)]
#[template(path = "incident.html")]
pub(super) struct Story<'a> {
    scene: &'a Scene<'a>,
    incident: &'a Incident,
    picture: Picture,
    charts: Charts,
    /// Which part is shown, of an incident too long for one window.
    window: Option<Window>,
    note: Option<String>,
}

pub(super) fn page(scene: &Scene<'_>, id: &str, parameters: Parameters) -> Drawn {
    let incident = scene.console.fabric.incident(id).ok_or_else(|| {
        let why = format!("No incident {id:?} is in memory. `fabricscope replay --serve` shows older ones.");
        Refusal(StatusCode::NOT_FOUND, why)
    })?;
    let mut draft = Draft::new(scene, &incident, parameters);
    let note = recall(scene, &mut [&mut draft.traces]);
    Page::of(&incident.title, "Incidents", &draft.finish(scene, note))
}

impl<'a> Draft<'a> {
    pub fn new(
        scene: &Scene<'_>,
        incident: &'a Incident,
        Parameters { window, t, step }: Parameters,
    ) -> Self {
        let from = (incident.started_at - BEFORE).max(scene.earliest());
        let to = incident.ended_at.map_or(scene.now, |end| end + AFTER).min(scene.now);
        let axis = match window {
            Window::Onset => Axis::new(from, to.min(from + LONGEST_WINDOW)),
            Window::End => Axis::new(from.max(to - LONGEST_WINDOW), to),
        };
        let axis = axis.holding(Pin { t, step }, scene.now);
        let (picture, subjects) = (Picture::new(scene, incident), subjects(scene, incident));
        let traces =
            Traces::new(axis, picture.ports().chain(subjects.iter().flat_map(|one| one.place.ports())));
        let is_cut = to.since(from) > LONGEST_WINDOW && axis.pinned.is_none();
        Self { incident, picture, subjects, traces, window: is_cut.then_some(window) }
    }

    pub fn finish(self, scene: &'a Scene<'a>, note: Option<String>) -> Story<'a> {
        let Self { incident, mut picture, subjects, traces, window } = self;
        let moment = traces.axis.time_of(picture.animate(incident, &traces, scene.now));
        let choices = [catalogue::evidence(incident), &catalogue::context(incident.kind)];
        let during = (incident.started_at, incident.ended_at.unwrap_or(scene.now));
        let charts = Charts::new(&traces, subjects, choices, moment, Some(during));
        picture.step = charts.step;
        Story { scene, incident, picture, charts, window, note }
    }
}

/// The ports that a kind of fault is best set against.
fn counterparts(scene: &Scene<'_>, incident: &Incident) -> Vec<(PortRef, &'static str)> {
    let device = &incident.root.device;
    match incident.kind {
        Kind::PfcDeadlock => {
            let members = cycle(incident).into_iter().flatten();
            members.map(|one| (PortRef::new(one.device.clone(), one.port.clone()), "in the cycle")).collect()
        }
        Kind::EcmpImbalance => {
            other_uplinks(scene, incident).iter().map(|(port, _)| (port.name(), "sibling")).collect()
        }
        Kind::DeviceDown | Kind::TelemetryLost => {
            let own =
                scene.any_port(device).filter(|_| incident.root.port.is_none()).map(|port| (port, "root"));
            own.into_iter()
                .chain(neighbours(scene, device).iter().map(|(_, peer)| (peer.name(), "neighbour")))
                .collect()
        }
        Kind::SilentLoss | Kind::HighLatency => {
            // The root and its peer keep their places.
            let room =
                MOST_SUBJECTS - usize::from(incident.root.port.is_some()) - incident.root.peer.iter().len();
            let nics = incident.affected.iter().map(|nic| PortRef::new(nic.device.clone(), nic.port.clone()));
            let others = nics.filter(|nic| Some(nic) != root_port(incident).as_ref());
            others.take(room).map(|nic| (nic, "victim")).collect()
        }
        _ => Vec::new(),
    }
}

/// The root, its counterparts, its peer, the nearest host among the victims, and then a victim for each distance.
fn subjects(scene: &Scene<'_>, incident: &Incident) -> Vec<Subject> {
    let port = |victim: &Affected| (PortRef::new(victim.device.clone(), victim.port.clone()), "victim");
    let by_distance = incident.affected.chunk_by(|a, b| a.hops == b.hops).map(|ring| &ring[0]);
    let host = incident.affected.iter().find(|victim| victim.host);
    let measured = incident.evidence.iter().filter_map(|evidence| {
        Some((PortRef::new(evidence.device.clone(), evidence.port.clone()?), "evidence"))
    });
    let candidates = (root_port(incident).map(|port| (port, "root")).into_iter())
        .chain(counterparts(scene, incident))
        .chain(incident.root.peer.clone().map(|peer| (peer, "peer")))
        .chain(host.into_iter().chain(by_distance).map(port))
        .chain(measured);
    let mut subjects = Vec::<Subject>::new();
    for (port, part) in candidates {
        if subjects.len() < MOST_SUBJECTS && subjects.iter().all(|subject| subject.place.port != port) {
            subjects.push(Subject::new(scene, port, part));
        }
    }
    subjects
}

impl Story<'_> {
    /// What has to be mended, if that is known.
    fn at_fault(&self) -> Option<&'static str> {
        Some(self.incident.at_fault).filter(|&culprit| culprit != Culprit::Unknown).map(Culprit::help)
    }

    /// How many lines of evidence are in view. Folding a single one would save no room.
    fn unfolded(&self) -> usize {
        let lines = self.incident.evidence.len();
        if lines > UNFOLDED_EVIDENCE + 1 { UNFOLDED_EVIDENCE } else { lines }
    }

    fn is_found_by_probes(&self) -> bool {
        catalogue::is_found_by_probes(self.incident.kind)
    }

    fn was_closed(&self) -> bool {
        self.incident.resolution == Some(Resolution::Closed)
    }

    /// The latest first.
    fn notes(&self) -> Vec<Note> {
        let all = self.scene.console.fabric.notes();
        all.iter().rev().filter(|note| note.incident.as_ref() == Some(&self.incident.id)).cloned().collect()
    }

    fn was_removed(&self) -> bool {
        self.incident.resolution == Some(Resolution::Removed)
    }

    /// How many roots a group has, and how many of them last.
    fn member_counts(&self) -> String {
        let members = &self.incident.members;
        let at_least = if members.len() >= MEMBERS_LISTED { "At least " } else { "" };
        let all = format!("{at_least}{}", text::count(members.len(), "root"));
        match members.iter().filter(|member| member.ended_at.is_none()).count() {
            0 => all,
            lasting => format!("{all}, {lasting} still open"),
        }
    }

    fn lasted(&self) -> String {
        text::span(self.incident.ended_at.unwrap_or(self.scene.now).since(self.incident.started_at))
    }
}
