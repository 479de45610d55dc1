//! The first screen: is the fabric healthy, and if not, where?

use std::sync::Arc;

use askama::Template;
use fabricscope_model::{Incident, Kind, State};

use super::page::{Drawn, MOST_ROWS, Nothing, Page};
use super::status::Status;
use crate::draw::map::Map;
use crate::draw::text;
use crate::scene::Scene;

const CURRENT_SHOWN: usize = 6;
const ENDED_SHOWN: usize = 4;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    scene: &'a Scene<'a>,
    status: Status,
    current: IncidentList<'a>,
    ended: IncidentList<'a>,
    map: Map,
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

/// The kind, and the cause if one is known.
pub(super) fn diagnosis(kind: &Kind, cause: &str) -> String {
    match cause {
        "unknown" | "" => text::kind(*kind),
        _ => format!("{}: {}", text::kind(*kind), text::words(cause)),
    }
}
