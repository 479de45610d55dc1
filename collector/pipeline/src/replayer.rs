//! Brings engines to where a recording leads: from a checkpoint where it can, else from what was in force there.
//! A restart, a replay and an export all go through here.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_engine::{Engine, Listing};
use fabricscope_model::{Incident, Input, Name, Record};
use fabricscope_recording::Entry;

/// One engine a fabric. It has no outlets, so it can page nobody.
#[derive(Default)]
pub struct Replayer {
    /// In place of the rules that the entries hold.
    rules: Option<Arc<str>>,
    /// In place of the labels that they hold.
    listings: Arc<[Listing]>,
    engines: BTreeMap<Name, Engine>,
    /// From a checkpoint; the next record that is applied says whose it is.
    restored: Option<Engine>,
}

/// What one entry did.
#[derive(Default)]
pub struct Played {
    /// The incidents of the checkpoint that took effect with it.
    pub inherited: Vec<Incident>,
    /// The incidents that it changed.
    pub changes: Vec<Incident>,
}

impl Replayer {
    /// With `rules`, those that the entries hold are ignored.
    pub fn new(rules: Option<Arc<str>>) -> Self {
        Self { rules, ..Self::default() }
    }

    /// The same, with these labels in place of those that the entries give the listed devices.
    pub fn with_listings(self, listings: Arc<[Listing]>) -> Self {
        Self { listings, ..self }
    }

    /// Takes the next entry.
    pub fn play(&mut self, entry: &Entry) -> Played {
        match entry {
            Entry::Checkpoint(saved) => {
                self.restored = restore(saved);
                // Verdicts that were reached under other labels are not inherited.
                self.restored.take_if(|engine| engine.relabel(self.listings.clone()));
            }
            Entry::InForce(_) if self.checkpoint_is_complete() => {}
            Entry::InForce(record) | Entry::Record(record) => return self.apply(record),
            Entry::Thinned(..) => self.engines.clear(),
            Entry::Loss(_) | Entry::Kept(_) => {}
        }
        Played::default()
    }

    /// Whether a checkpoint was just restored that holds all that its segment goes on to repeat.
    fn checkpoint_is_complete(&self) -> bool {
        self.restored.as_ref().is_some_and(Engine::resumed_exactly)
    }

    fn apply(&mut self, record: &Record) -> Played {
        let fabric = &record.origin.fabric;
        let own_rules = |rules: &Arc<str>| Record {
            input: Input::Rules(rules.clone()),
            origin: record.origin.clone(),
            ..*record
        };
        let mut inherited = Vec::new();
        if let Some(engine) = self.restored.take() {
            inherited.extend(engine.incidents().cloned());
            self.engines.insert(fabric.clone(), engine);
        }
        let engine = self.engines.entry(fabric.clone()).or_insert_with(|| {
            let mut engine = Engine::new(fabric.clone());
            engine.relabel(self.listings.clone());
            self.rules.iter().for_each(|rules| drop(engine.apply(&own_rules(rules))));
            engine
        });
        let changes = match (&record.input, &self.rules) {
            (Input::Rules(_), Some(rules)) => engine.apply(&own_rules(rules)),
            _ => engine.apply(record),
        };
        Played { inherited, changes }
    }

    /// A fabric's engine after the entries so far.
    pub fn engine(&self, fabric: &str) -> Option<&Engine> {
        self.restored.as_ref().or(self.engines.get(fabric))
    }

    /// Takes a fabric's engine away, so that the next record of it begins a new one.
    pub fn take_engine(&mut self, fabric: &str) -> Option<Engine> {
        self.engines.remove(fabric)
    }

    /// Every fabric's engine.
    pub fn engines(&self) -> impl Iterator<Item = &Engine> {
        self.engines.values()
    }

    /// A fabric's engine, to go on with; a new one if the entries held nothing of the fabric.
    pub fn into_engine(mut self, fabric: &Name) -> Engine {
        self.restored.or(self.engines.remove(fabric)).unwrap_or_else(|| Engine::new(fabric.clone()))
    }

    /// Judges the samples that still wait, at the end of a file, and returns the incidents that this changed.
    pub fn finish(&mut self) -> Vec<Incident> {
        self.engines.values_mut().flat_map(Engine::finish).collect()
    }
}

fn restore(saved: &[u8]) -> Option<Engine> {
    // A shard has no engine, and saves nothing.
    if saved.is_empty() {
        return None;
    }
    let warn = |error: &_| {
        tracing::warn!("the incidents may differ from those raised, as the engine starts afresh: {error}")
    };
    Engine::restore(saved).inspect_err(warn).ok()
}
