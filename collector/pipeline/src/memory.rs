//! The flight recorder as an outlet, and what it holds of the last run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabricscope_model::{Incident, Name, Record, Time};
use fabricscope_recording::{Entry, Error, Lookback, Past, Recorder, RecorderCounts, Recording, Retention};
use parking_lot::RwLock;

use crate::{Outlet, OutletStatus};

/// How long the disk may take to write records that are to be read back.
const FLUSH: Duration = Duration::from_secs(30);

/// What a pipeline starts from.
pub struct Memory {
    pub(crate) fabric: Name,
    /// `None` if there was no earlier run.
    pub(crate) earlier: Option<Earlier>,
}

/// What earlier runs have recorded, and the recorder that goes on from there.
pub(crate) struct Earlier {
    pub(crate) past: Past,
    pub(crate) recorder: Arc<RecorderOutlet>,
}

impl Memory {
    /// Nothing known.
    pub fn blank(fabric: Name) -> Self {
        Self { fabric, earlier: None }
    }

    /// Takes a data folder. What it holds is read once the pipeline runs.
    pub fn open(
        folder: &Path,
        retention: Retention,
        fabric: &Name,
    ) -> Result<(Self, Arc<dyn Outlet>), Error> {
        let (recorder, past) = Recorder::open(folder, retention)?;
        if let Some(theirs) = past.fabric()?.filter(|theirs| theirs != fabric) {
            return Err(Error::new(folder, format!("it holds fabric {theirs:?}; choose another --data-dir")));
        }
        let (counts, folder) = (recorder.counts(), folder.to_owned());
        let recorder = Arc::new(RecorderOutlet { recorder: RwLock::new(Some(recorder)), counts, folder });
        let earlier = (!past.is_empty()).then(|| Earlier { past, recorder: recorder.clone() });
        Ok((Self { fabric: fabric.clone(), earlier }, recorder))
    }
}

pub(crate) struct RecorderOutlet {
    recorder: RwLock<Option<Recorder>>,
    counts: Arc<RecorderCounts>,
    folder: PathBuf,
}

impl RecorderOutlet {
    pub(crate) fn postpone_checkpoint(&self) {
        self.recorder.read().iter().for_each(Recorder::postpone_checkpoint);
    }

    pub(crate) fn supply_checkpoint(&self, engine_state: Vec<u8>) {
        if let Some(recorder) = &*self.recorder.read() {
            recorder.supply_checkpoint(engine_state);
        }
    }

    /// This run's records so far, from this one on. Those that cannot be read are left out.
    pub(crate) fn read_back(&self, epoch: Time, sequence: u64) -> impl Iterator<Item = Record> + use<> {
        if let Some(recorder) = &*self.recorder.read() {
            recorder.flush(FLUSH);
        }
        let entries = Recording::in_folder(&self.folder).and_then(|all| all.entries_from(epoch, sequence));
        entries.into_iter().flatten().filter_map(move |entry| match entry {
            Ok(Entry::Record(record)) if record.origin.epoch == epoch => Some(record),
            _ => None,
        })
    }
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

    fn set_room(&self, samples: usize) {
        self.recorder.read().iter().for_each(|recorder| recorder.set_room(samples));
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

    fn lookback(&self) -> Option<Lookback> {
        Some(self.counts.lookback())
    }

    fn close(&self, deadline: Instant) {
        if let Some(recorder) = self.recorder.write().take() {
            recorder.close(deadline.saturating_duration_since(Instant::now()));
        }
    }
}
