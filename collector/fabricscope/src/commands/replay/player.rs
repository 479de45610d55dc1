//! Runs the engine over an input's entries, and keeps each incident's last state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use fabricscope_engine::{Engine, Sight, visibility};
use fabricscope_model::{
    FactKey, Incident, Input, Kind, LayoutMap, Name, Protocol, Record, Role, Signal, State, Time,
};
use fabricscope_recording::Entry;
use hashbrown::HashSet;

use super::input::INCIDENT_MARGIN;
use super::window::Window;

/// What lay in the window.
#[derive(Default)]
pub struct Coverage {
    /// How many samples.
    pub samples: u64,
    /// The devices that sent them.
    pub devices: HashSet<Name>,
    /// The times of the first and the last record.
    pub span: Option<(Time, Time)>,
    /// How many stretches were lost or damaged, in the window or on the way to it.
    pub losses: u64,
    signals: BTreeSet<Signal>,
    known_series: LayoutMap<()>,
    /// Whether a cabling plan or a neighbour was seen.
    linked: bool,
}

impl Coverage {
    fn learn(&mut self, record: &Record) {
        match &record.input {
            Input::Batch(batch) => {
                self.known_series.resolve(&batch.layout, |series| self.signals.extend([series.signal]));
                self.linked |= batch.facts.iter().any(|fact| fact.key == FactKey::NeighborPort);
            }
            Input::Cabling(cables) => self.linked |= !cables.is_empty(),
            _ => {}
        }
    }

    /// The common faults that the input could not have shown, so that silence is not taken for health.
    pub fn blind_spots(&self) -> Vec<String> {
        let infiniband = self.signals.contains(&Signal::IbXmitWaitTicks);
        let stall = if infiniband { Kind::CreditStall } else { Kind::PauseStorm };
        let common = [stall, Kind::LinkFlap, Kind::LinkErrors, Kind::OpticDegraded];
        let blind = visibility(&self.signals, &BTreeSet::new(), Role::Switch).into_iter();
        let blind = blind.filter(|fault| fault.sight == Sight::None && common.contains(&fault.kind));
        let unlinked = (!self.linked && self.devices.len() > 1).then(|| {
            "No links are known, so no fault can be traced between devices; give --links.".to_owned()
        });
        blind.map(|fault| format!("{} cannot be seen: {}.", fault.kind, fault.why)).chain(unlinked).collect()
    }
}

/// One engine a fabric. It has no outputs, so it can page nobody.
#[derive(Default)]
pub struct Player {
    window: Window,
    /// In place of the rules that the input holds.
    rules: Option<Arc<str>>,
    engines: BTreeMap<Name, Engine>,
    /// From a checkpoint; the next record says whose it is.
    restored: Option<Engine>,
    incidents: BTreeMap<String, Incident>,
    /// The samples come from a file, whose end is the only sign that no more will come.
    from_file: bool,
    /// What has been played of the window so far.
    pub coverage: Coverage,
}

impl Player {
    /// A player that reports on `window`.
    pub fn new(window: Window, rules: Option<Arc<str>>) -> Self {
        Self { window, rules, ..Self::default() }
    }

    /// Takes one entry, and returns the incidents that it changed.
    pub fn play(&mut self, entry: &Entry) -> Vec<Incident> {
        if let Entry::Standing(record) | Entry::Record(record) = entry {
            self.coverage.learn(record);
        }
        match entry {
            Entry::Checkpoint(state) => {
                let warn = |error: &_| {
                    tracing::warn!(
                        "the incidents may differ from those raised, as the engine starts afresh: {error}"
                    )
                };
                self.restored = Engine::restore(state).inspect_err(warn).ok();
            }
            Entry::Standing(_) if self.restored.is_some() => {}
            Entry::Standing(record) => return self.apply(record),
            Entry::Record(record) => {
                self.count(record);
                return self.apply(record);
            }
            Entry::Loss(_) => self.coverage.losses += 1,
        }
        Vec::new()
    }

    fn count(&mut self, record: &Record) {
        let coverage = &mut self.coverage;
        if !self.window.has_begun(record.at) {
            return;
        }
        let (first, last) = coverage.span.unwrap_or((record.at, record.at));
        coverage.span = Some((first.min(record.at), last.max(record.at)));
        if let Input::Batch(batch) = &record.input {
            self.from_file = batch.protocol == Protocol::File;
            coverage.samples += batch.samples.len() as u64;
            coverage.devices.get_or_insert_with(&batch.device, Name::clone);
        }
    }

    fn apply(&mut self, record: &Record) -> Vec<Incident> {
        let fabric = &record.origin.fabric;
        let own_rules = |rules: &Arc<str>| Record {
            input: Input::Rules(rules.clone()),
            origin: record.origin.clone(),
            ..*record
        };
        if let Some(engine) = self.restored.take() {
            self.incidents.extend(engine.incidents().map(|incident| (incident.id.clone(), incident.clone())));
            self.engines.insert(fabric.clone(), engine);
        }
        let engine = self.engines.entry(fabric.clone()).or_insert_with(|| {
            let mut engine = Engine::new(fabric.clone());
            self.rules.iter().for_each(|rules| drop(engine.apply(&own_rules(rules))));
            engine
        });
        let changes = match (&record.input, &self.rules) {
            (Input::Rules(_), Some(rules)) => engine.apply(&own_rules(rules)),
            _ => engine.apply(record),
        };
        self.incidents.extend(changes.iter().map(|incident| (incident.id.clone(), incident.clone())));
        changes
    }

    /// A fabric's engine after the entries so far.
    pub fn engine(&self, fabric: &str) -> Option<&Engine> {
        self.restored.as_ref().or(self.engines.get(fabric))
    }

    /// Whether the incident is resolved, and the minutes after it have been played.
    pub fn is_past(&self, id: &str) -> bool {
        let end = self
            .incidents
            .get(id)
            .filter(|incident| incident.state == State::Resolved)
            .and_then(|incident| incident.ended_at);
        end.zip(self.coverage.span).is_some_and(|(end, (_, now))| now > end + INCIDENT_MARGIN)
    }

    /// The last state of each incident that touches the window, in order of detection.
    pub fn finish(&mut self) -> Vec<Incident> {
        // A collector never judges its last samples early, so a replay of its records must not either.
        if self.from_file {
            let changes = self.engines.values_mut().flat_map(Engine::finish);
            self.incidents.extend(changes.map(|incident| (incident.id.clone(), incident)));
        }
        let played = Window { from: self.coverage.span.map(|span| span.0), to: self.window.to };
        let mut incidents: Vec<Incident> =
            self.incidents.values().filter(|incident| played.touches(incident)).cloned().collect();
        incidents.sort_by_key(|incident| incident.detected_at);
        incidents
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
