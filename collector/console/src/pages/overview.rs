//! The first screen: is the fabric healthy, and if not, where?

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use fabricscope_model::{Incident, Kind, Role, Severity, State, TargetStatus};

use super::page::{Drawn, MOST_ROWS, Nothing, Page};
use crate::draw::map::Map;
use crate::draw::text;
use crate::scene::Scene;

const CURRENT_SHOWN: usize = 6;
const ENDED_SHOWN: usize = 4;
/// An engine that is this far behind the clock is not telling the present.
const LAGGING: Duration = Duration::from_secs(10);

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    scene: &'a Scene<'a>,
    status: Status,
    current: IncidentList<'a>,
    ended: IncidentList<'a>,
    map: Map,
}

/// The verdict on the whole fabric, and how much of it that verdict rests on.
#[derive(Template)]
#[template(path = "status.html")]
pub(super) struct Status {
    class: &'static str,
    pub headline: String,
    /// What is counted, how many are seen, and how many there are.
    seen: Vec<(&'static str, usize, usize)>,
    /// What is wrong with the collector itself.
    troubles: Vec<String>,
}

#[derive(Template)]
#[template(path = "incident_list.html")]
pub(super) struct IncidentList<'a> {
    scene: &'a Scene<'a>,
    pub incidents: Vec<&'a Incident>,
    more: usize,
}

#[derive(Template)]
#[template(
    source = "<h1>Incidents</h1>{% if self.0.incidents.is_empty() %}<p>None so far.</p>{% endif %}{{ self.0|safe }}",
    ext = "html"
)]
struct AllIncidents<'a>(IncidentList<'a>);

pub(super) fn page(scene: &Scene<'_>, _: Nothing) -> Drawn {
    let targets = scene.console.targets();
    let ended = scene.loud().filter(|incident| scene.is_live() && incident.state == State::Resolved);
    let overview = Overview {
        scene,
        status: Status::new(scene, &targets),
        current: IncidentList::new(scene, scene.current(), CURRENT_SHOWN),
        ended: IncidentList::new(scene, ended, ENDED_SHOWN),
        map: Map::new(scene, &targets),
    };
    Page::of(&overview.status.headline, "Overview", &overview)
}

pub(super) fn all_incidents(scene: &Scene<'_>, _: Nothing) -> Drawn {
    Page::of(
        "Incidents",
        "Incidents",
        &AllIncidents(IncidentList::new(scene, scene.incidents.iter(), MOST_ROWS)),
    )
}

impl<'a> IncidentList<'a> {
    pub fn new(scene: &'a Scene<'a>, mut all: impl Iterator<Item = &'a Arc<Incident>>, most: usize) -> Self {
        let incidents = all.by_ref().take(most).map(|incident| &**incident).collect();
        Self { scene, incidents, more: all.count() }
    }
}

impl Status {
    pub fn new(scene: &Scene<'_>, targets: &[TargetStatus]) -> Self {
        let devices: HashMap<_, _> =
            scene.ports().map(|(port, _)| (&port.device, (port.role, port.monitored))).collect();
        let of_role = |name, role| {
            let devices = || devices.values().filter(|device| device.0 == role);
            (name, devices().filter(|device| device.1).count(), devices().count())
        };
        let cabled =
            || scene.links.iter().filter_map(|link| Some(link.end.monitored | link.peer.as_ref()?.monitored));
        let answering = ("targets answer", targets.iter().filter(|target| target.up).count(), targets.len());
        let (switches, links) = (
            of_role("switches report", Role::Switch),
            ("links are seen", cabled().filter(|&seen| seen).count(), cabled().count()),
        );
        let blind = devices.values().all(|(_, monitored)| !monitored);
        let partly_blind = [answering, switches, links].iter().any(|(_, seen, all)| seen < all);
        let mut seen = vec![answering, switches, of_role("hosts report", Role::Host), links];
        // In a counter file every device counts as a target that answers, which says nothing.
        seen.drain(..usize::from(!scene.is_live() && answering.1 == answering.2));
        seen.retain(|(_, _, all)| *all > 0);

        let count = |severity| scene.current().filter(|incident| incident.severity == severity).count();
        let (critical, warnings) = (count(Severity::Critical), count(Severity::Warning));
        let abstention = scene.console.abstention();
        let (class, headline) = match (critical, warnings) {
            _ if abstention.is_some() => ("unknown", abstention.unwrap_or_default().into()),
            (0, 0) if blind => ("unknown", "Nothing is being observed".into()),
            (0, 0) if partly_blind => {
                ("unknown", "No fault found, but part of the fabric is not observed".into())
            }
            (0, 0) => (
                "healthy",
                if scene.is_live() { "The fabric is healthy" } else { "No fault was found" }.into(),
            ),
            (0, _) => ("warning", text::count(warnings, "warning")),
            (_, 0) => ("critical", text::count(critical, "critical incident")),
            _ => {
                let both = [text::count(critical, "critical incident"), text::count(warnings, "warning")];
                ("critical", both.join(" and "))
            }
        };
        Self { class, headline, seen, troubles: if scene.is_live() { troubles(scene) } else { Vec::new() } }
    }
}

fn troubles(scene: &Scene<'_>) -> Vec<String> {
    let (fabric, counts) = (&scene.console.fabric, scene.console.fabric.counts());
    let lag =
        counts.ticked_at.map(|tick| scene.now.since(tick)).filter(|lag| *lag > LAGGING && !counts.standby);
    let dropped = counts.dropped_samples as usize;
    let own = [
        (!scene.engine_answers).then(|| "The engine does not answer.".to_owned()),
        lag.map(|lag| format!("The engine is {} behind.", text::span(lag))),
        (dropped > 0)
            .then(|| format!("The engine could not keep up, and lost {}.", text::count(dropped, "sample"))),
        counts
            .config_stale
            .then(|| "The last reload or inventory failed, so older settings are in force.".into()),
    ];
    let outlets = fabric.outlets().into_iter();
    let failing =
        outlets.filter_map(|outlet| Some(format!("Output {} is failing: {}", outlet.name, outlet.error?)));
    own.into_iter().flatten().chain(failing).collect()
}

/// The kind, and the cause if one is known.
pub(super) fn diagnosis(kind: &Kind, cause: &str) -> String {
    let words = cause.split('_').map(|word| if word == "nic" { "NIC" } else { word });
    match cause {
        "unknown" | "" => text::kind(*kind),
        _ => format!("{}: {}", text::kind(*kind), words.collect::<Vec<_>>().join(" ")),
    }
}
