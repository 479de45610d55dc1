//! The flight recorder as an outlet, and the resumption from what it holds.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input, Name, Reach, Record};
use fabricscope_recording::{Entry, Error, Recorder, RecorderCounts, Retention};
use parking_lot::RwLock;

use crate::{Outlet, OutletStatus};

/// What a pipeline starts from.
pub struct Memory {
    pub(crate) engine: Engine,
    /// The last recorded state of each incident.
    pub(crate) incidents: Vec<Incident>,
    /// The targets that the engine expects to hear from.
    pub(crate) targets: BTreeMap<Name, Reach>,
}

impl Memory {
    /// Nothing known.
    pub fn blank(fabric: Name) -> Self {
        Self { engine: Engine::new(fabric), incidents: Vec::new(), targets: BTreeMap::new() }
    }

    /// Takes a data folder, and brings an engine to where the last collector in it stopped.
    pub fn open(
        folder: &Path,
        retention: Retention,
        fabric: &Name,
    ) -> Result<(Self, Arc<dyn Outlet>), Error> {
        let (recorder, past) = Recorder::open(folder, retention)?;
        let mut memory = Self { incidents: past.incidents, ..Self::blank(fabric.clone()) };
        let mut restored = false;
        for entry in past.entries {
            let (record, needed) = match entry? {
                Entry::Record(record) => (record, true),
                Entry::Standing(record) => (record, !restored),
                Entry::Checkpoint(saved) => {
                    restored = memory.restore(&saved);
                    continue;
                }
                Entry::Loss(why) => {
                    tracing::warn!("{why}");
                    continue;
                }
            };
            if record.origin.fabric != *fabric {
                let theirs = &record.origin.fabric;
                return Err(Error::new(
                    folder,
                    format!("it holds fabric {theirs:?}; choose another --data-dir"),
                ));
            }
            memory.recall(&record, needed);
        }
        let counts = recorder.counts();
        Ok((memory, Arc::new(RecorderOutlet { recorder: RwLock::new(Some(recorder)), counts })))
    }

    fn restore(&mut self, saved: &[u8]) -> bool {
        // A shard has no engine, and saves nothing.
        if saved.is_empty() {
            return false;
        }
        let engine = Engine::restore(saved).inspect_err(|error| tracing::info!("{error}; replaying instead"));
        engine.map(|engine| self.engine = engine).is_ok()
    }

    fn recall(&mut self, record: &Record, apply: bool) {
        match &record.input {
            Input::Reach(reach) if reach.removed => drop(self.targets.remove(&reach.target)),
            Input::Reach(reach) => drop(self.targets.insert(reach.target.clone(), reach.clone())),
            _ => {}
        }
        if apply {
            self.engine.apply(record);
        }
    }
}

struct RecorderOutlet {
    recorder: RwLock<Option<Recorder>>,
    counts: Arc<RecorderCounts>,
}

impl Outlet for RecorderOutlet {
    fn between_records(&self, save_engine: &dyn Fn() -> Vec<u8>) {
        if let Some(recorder) = self.recorder.read().as_ref().filter(|recorder| recorder.wants_checkpoint()) {
            recorder.checkpoint(save_engine());
        }
    }

    fn new_engine(&self, save_engine: &dyn Fn() -> Vec<u8>) {
        self.recorder.read().iter().for_each(|recorder| recorder.checkpoint(save_engine()));
    }

    fn record(&self, record: &Record) {
        self.recorder.read().iter().for_each(|recorder| recorder.record(record));
    }

    fn incident(&self, incident: &Incident) {
        self.recorder.read().iter().for_each(|recorder| recorder.incident(incident));
    }

    fn status(&self) -> Vec<OutletStatus> {
        vec![OutletStatus {
            name: "recorder".into(),
            sent: self.counts.samples.load(Relaxed),
            dropped: self.counts.dropped_samples.load(Relaxed),
            error: self
                .counts
                .stopped
                .load(Relaxed)
                .then(|| "recording has stopped; the log says why".into()),
        }]
    }

    fn close(&self, deadline: Instant) {
        if let Some(recorder) = self.recorder.write().take() {
            recorder.close(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
