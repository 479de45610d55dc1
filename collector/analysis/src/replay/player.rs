//! Runs the engine over an input's entries, and keeps each incident's last state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use fabricscope_engine::{Engine, Listing, OverrideUse};
use fabricscope_jobs::{Jobs, Wiring};
use fabricscope_model::{Incident, Input, Job, Name, Protocol, Record, State};
use fabricscope_pipeline::{Played, Replayer};
use fabricscope_recording::{Entry, Thinned};

use super::contents::Contents;
use super::survey::Survey;
use crate::window::{INCIDENT_MARGIN, Window};

/// Plays entries, and reports on one window of them.
#[derive(Default)]
pub struct Player {
    window: Window,
    replayer: Replayer,
    /// Stands in for the engine's view of the links, in a thinned segment.
    survey: Option<Survey>,
    incidents: BTreeMap<String, Incident>,
    /// The samples come from a file, whose end is the only sign that no more will come.
    from_file: bool,
    pub(super) jobs: Jobs,
    /// What has been played of the window so far.
    pub contents: Contents,
}

impl Player {
    /// A player that reports on `window`. `rules` stand in place of those that the input holds.
    pub fn new(window: Window, rules: Option<Arc<str>>) -> Self {
        Self { window, replayer: Replayer::new(rules), ..Self::default() }
    }

    /// The same, with jobs for its incidents to name.
    pub fn with_jobs(self, jobs: Vec<Job>) -> Self {
        self.jobs.update(jobs);
        self
    }

    /// The same, with these labels in place of those that the input gives the listed devices.
    pub fn with_listings(self, listings: Arc<[Listing]>) -> Self {
        Self { replayer: self.replayer.with_listings(listings), ..self }
    }

    /// Takes one entry, and returns the incidents that it changed.
    pub fn play(&mut self, entry: &Entry) -> Vec<Incident> {
        if let Entry::InForce(record) | Entry::Record(record) | Entry::Kept(record) = entry {
            self.contents.learn(record);
        }
        match entry {
            Entry::Record(record) => self.count(record),
            Entry::Kept(record) => {
                self.count(record);
                self.survey(record);
            }
            Entry::Thinned(stretch, raised) => self.adopt(*stretch, raised),
            Entry::Loss(_) => self.contents.losses += 1,
            Entry::Checkpoint(_) | Entry::InForce(_) => {}
        }
        let Played { inherited, changes } = self.replayer.play(entry);
        self.remember(inherited.into_iter().chain(changes.iter().cloned()));
        changes
    }

    /// No engine can judge a thinned stretch, so its incidents are those that were `raised`.
    fn adopt(&mut self, stretch: Thinned, raised: &[Incident]) {
        if !self.window.has_thinned(&stretch) {
            return;
        }
        stretch.add_to(&mut self.contents.thinned);
        let its_time = Window { from: Some(stretch.from), to: Some(stretch.to) };
        let is_left_open = |id| self.incidents.get(id).is_some_and(|known| known.state == State::Open);
        let adopted =
            raised.iter().filter(|incident| its_time.touches(incident) || is_left_open(&incident.id));
        self.remember(adopted.cloned().collect::<Vec<_>>());
    }

    fn survey(&mut self, record: &Record) {
        let fabric = &record.origin.fabric;
        if let Some(engine) = self.replayer.take_engine(fabric) {
            self.survey = Some(Survey::new(engine));
        }
        self.survey.get_or_insert_with(|| Survey::new(Engine::new(fabric.clone()))).take(record);
    }

    fn remember(&mut self, incidents: impl IntoIterator<Item = Incident>) {
        self.incidents.extend(incidents.into_iter().map(|incident| (incident.id.clone(), incident)));
    }

    fn count(&mut self, record: &Record) {
        let contents = &mut self.contents;
        if !self.window.has_begun(record.at) {
            return;
        }
        let (first, last) = contents.span.unwrap_or((record.at, record.at));
        contents.span = Some((first.min(record.at), last.max(record.at)));
        if let Input::Batch(batch) = &record.input {
            self.from_file = batch.protocol == Protocol::File;
            contents.samples += batch.samples.len() as u64;
            contents.devices.get_or_insert_with(&batch.device, Name::clone);
        }
    }

    /// A fabric's engine after the entries so far.
    pub fn engine(&self, fabric: &str) -> Option<&Engine> {
        self.replayer.engine(fabric).or(self.survey.as_ref().map(|survey| &survey.engine))
    }

    /// What each override applies to now, in whichever fabric it applies to most.
    pub fn overrides(&self) -> Vec<OverrideUse> {
        let wider = |(a, b): (OverrideUse, OverrideUse)| if b.devices > a.devices { b } else { a };
        let uses = self.replayer.engines().map(Engine::overrides);
        uses.reduce(|a, b| a.into_iter().zip(b).map(wider).collect()).unwrap_or_default()
    }

    /// Whether the incident is resolved, and the minutes after it have been played.
    pub fn is_past(&self, id: &str) -> bool {
        let end = self
            .incidents
            .get(id)
            .filter(|incident| incident.state == State::Resolved)
            .and_then(|incident| incident.ended_at);
        end.zip(self.contents.span).is_some_and(|(end, (_, now))| now > end + INCIDENT_MARGIN)
    }

    /// The last state of each incident that touches the window, in order of detection.
    pub fn finish(&mut self) -> Vec<Incident> {
        // A collector never judges its last samples early, so a replay of its records must not either.
        if self.from_file {
            let changes = self.replayer.finish();
            self.remember(changes);
        }
        // An engine hands out only material changes, so an open incident's numbers may have moved on since.
        let known = self.replayer.engines().flat_map(Engine::incidents);
        self.remember(known.filter(|incident| incident.state == State::Open).cloned().collect::<Vec<_>>());
        let played = Window { from: self.contents.span.map(|span| span.0), to: self.window.to };
        let mut incidents: Vec<Incident> =
            self.incidents.values().filter(|incident| played.touches(incident)).cloned().collect();
        incidents.sort_by_key(|incident| incident.detected_at);
        self.name_jobs(&mut incidents);
        incidents
    }

    fn name_jobs(&self, incidents: &mut [Incident]) {
        let fabrics: BTreeSet<_> = incidents.iter().map(|incident| incident.fabric.clone()).collect();
        let since = incidents.iter().map(|incident| incident.started_at).min().unwrap_or_default();
        let (_, until) = self.contents.span.unwrap_or_default();
        for fabric in fabrics {
            self.jobs.place((since, until), || Some(Wiring::new(&self.engine(&fabric)?.links())));
            let own = incidents.iter_mut().filter(|incident| incident.fabric == fabric);
            own.for_each(|incident| self.jobs.name_in(incident));
        }
    }
}

/// A collector records an incident only when it changes materially. This gives those of the `raised` that are still
/// open the numbers that they have among the `replayed`.
pub(crate) fn bring_up_to_date(raised: &mut [Incident], replayed: &[Incident]) {
    for incident in raised.iter_mut().filter(|incident| incident.state == State::Open) {
        if let Some(current) = replayed.iter().find(|other| other.id == incident.id) {
            *incident = Incident { jobs: std::mem::take(&mut incident.jobs), ..current.clone() };
        }
    }
}

/// The incident with this id, or the only one whose id starts so.
pub fn find<'a>(incidents: &'a [Incident], id: &str) -> Result<&'a Incident> {
    let matches: Vec<&Incident> = incidents.iter().filter(|incident| incident.id.starts_with(id)).collect();
    if let Some(exact) = matches.iter().find(|incident| incident.id == id) {
        return Ok(exact);
    }
    if let [first, second, ..] = matches[..] {
        bail!(
            "the ids of {} incidents start with {id:?}, among them {} and {}",
            matches.len(),
            first.id,
            second.id
        );
    }
    matches
        .first()
        .copied()
        .ok_or_else(|| anyhow!("the input has no incident {id:?}; replay with no --incident lists them"))
}
