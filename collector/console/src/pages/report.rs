//! The post-mortem: one HTML file that needs no server and no network.

use askama::Template;
use fabricscope_model::Incident;

use super::incident::{Draft, Parameters, Story};
use super::page::{MOST_ROWS, SCRIPT, STYLE, recall};
use super::status::Status;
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
    /// The incidents with a chapter and those without, each in order of onset.
    timelines: [Vec<&'a Incident>; 2],
    stories: Vec<Story<'a>>,
    map: Map,
}

impl Console {
    /// The report on a replay, as one self-contained HTML document.
    pub fn report(&self) -> std::io::Result<String> {
        let (scene, targets) = (&Scene::new(self, false), self.targets());
        let listed: Vec<_> = scene.incidents.iter().take(MOST_ROWS).map(|incident| &**incident).collect();
        let (told, rest) = listed.split_at(scene.loud().count().clamp(1, MOST_STORIES).min(listed.len()));
        let mut drafts: Vec<_> =
            told.iter().map(|incident| Draft::new(scene, incident, Parameters::default())).collect();
        let note = recall(scene, &mut drafts.iter_mut().map(|draft| &mut draft.traces).collect::<Vec<_>>());
        let mut timelines = [told.to_vec(), rest.to_vec()];
        timelines.iter_mut().for_each(|timeline| timeline.sort_by_key(|incident| incident.started_at));
        let report = Report {
            scene,
            status: Status::new(scene, &targets),
            axis: Axis::new(self.past.as_ref().map_or(scene.now, |past| past.from), scene.now),
            timelines,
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
