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

use crate::{Outlet, OutletStatus, Replayer};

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
        let (mut replayer, mut targets) = (Replayer::default(), BTreeMap::new());
        for entry in past.entries {
            let entry = entry?;
            match &entry {
                Entry::Record(record) | Entry::InForce(record) if record.origin.fabric != *fabric => {
                    let theirs = &record.origin.fabric;
                    let why = format!("it holds fabric {theirs:?}; choose another --data-dir");
                    return Err(Error::new(folder, why));
                }
                Entry::Record(record) | Entry::InForce(record) => follow_target(&mut targets, record),
                Entry::Loss(why) => tracing::warn!("{why}"),
                Entry::Checkpoint(_) => {}
            }
            replayer.play(&entry);
        }
        let memory = Self { engine: replayer.into_engine(fabric), incidents: past.incidents, targets };
        let counts = recorder.counts();
        Ok((memory, Arc::new(RecorderOutlet { recorder: RwLock::new(Some(recorder)), counts })))
    }
}

fn follow_target(targets: &mut BTreeMap<Name, Reach>, record: &Record) {
    match &record.input {
        Input::Reach(reach) if reach.removed => drop(targets.remove(&reach.target)),
        Input::Reach(reach) => drop(targets.insert(reach.target.clone(), reach.clone())),
        _ => {}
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
            error: self.counts.trouble().map(Into::into),
        }]
    }

    fn close(&self, deadline: Instant) {
        if let Some(recorder) = self.recorder.write().take() {
            recorder.close(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
