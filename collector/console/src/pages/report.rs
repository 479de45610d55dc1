//! The post-mortem: one HTML file that needs no server and no network.

use askama::Template;
use fabricscope_model::Incident;

use super::incident::{Draft, Story, Window};
use super::overview::Status;
use super::{MOST_ROWS, SCRIPT, STYLE, recall};
use crate::Console;
use crate::draw::axis::Axis;
use crate::draw::map::Map;
use crate::draw::text;
use crate::scene::Scene;

/// The most severe incidents get a chapter each; the rest, a row of the timeline.
const MOST_STORIES: usize = 10;

#[derive(Template)]
#[template(path = "report.html")]
struct Report<'a> {
    scene: &'a Scene<'a>,
    status: Status,
    axis: Axis,
    /// In order of onset, each with whether it has a chapter.
    timeline: Vec<(&'a Incident, bool)>,
    stories: Vec<Story<'a>>,
    map: Map,
}

impl Console {
    /// The report on a replay, as one self-contained HTML document.
    pub fn report(&self) -> std::io::Result<String> {
        let (scene, targets) = (&Scene::new(self, false), self.targets());
        let worst = scene.incidents.iter().take(MOST_STORIES);
        let mut drafts: Vec<_> = worst.map(|incident| Draft::new(scene, incident, Window::Onset)).collect();
        let note = recall(scene, &mut drafts.iter_mut().map(|draft| &mut draft.traces).collect::<Vec<_>>());
        let listed = scene.incidents.iter().take(MOST_ROWS).enumerate();
        let mut timeline: Vec<_> =
            listed.map(|(rank, incident)| (&**incident, rank < MOST_STORIES)).collect();
        timeline.sort_by_key(|(incident, _)| incident.started_at);
        let report = Report {
            scene,
            status: Status::new(scene, &targets),
            axis: Axis::new(self.past.as_ref().map_or(scene.now, |past| past.from), scene.now),
            timeline,
            stories: drafts.into_iter().map(|draft| draft.finish(scene, note.clone())).collect(),
            map: Map::new(scene, &targets),
        };
        report.render().map_err(std::io::Error::other)
    }
}

impl Report<'_> {
    /// Where an incident's bar starts and how wide it is, from 0 to 100.
    fn bar(&self, incident: &Incident) -> (f64, f64) {
        let start = self.axis.percent(incident.started_at).min(99.5);
        (start, (self.axis.percent(incident.ended_at.unwrap_or(self.scene.now)) - start).max(0.5))
    }
}
