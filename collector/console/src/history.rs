//! Where the charts come from. The collector keeps no second copy of the samples in memory.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use fabricscope_model::{Name, Record, Time};
use fabricscope_recording::{Entry, Recording};

/// Past samples, for the charts.
pub trait History: Send + Sync {
    /// The time of the oldest sample, if that can be told.
    fn begins(&self) -> Option<Time>;

    /// Visits, in order, at least the batches of `devices` that arrived from `from` to `to`, until
    /// `visit` breaks.
    fn read(
        &self,
        from: Time,
        to: Time,
        devices: &[Name],
        visit: &mut dyn FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<(), String>;
}

/// The recording at a path. It is opened for each reading, so it may still be growing.
pub struct Recorded(pub PathBuf);

impl History for Recorded {
    fn begins(&self) -> Option<Time> {
        Some(Recording::open(&self.0).ok()?.span().ok()??.0)
    }

    /// Reads on past damage, and then reports it.
    fn read(
        &self,
        from: Time,
        to: Time,
        devices: &[Name],
        visit: &mut dyn FnMut(&Record) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let recording = Recording::open(&self.0).map_err(|error| error.to_string())?;
        let devices: HashSet<_> = devices.iter().cloned().collect();
        let wanted = move |name: &str| devices.contains(name);
        let mut outcome = Ok(());
        for entry in recording.entries(Some(from), Some(to)).only_devices(wanted) {
            match entry.map_err(|error| error.to_string())? {
                // Batches may be a little out of order.
                Entry::Record(record) if record.at.since(to).as_secs() > 10 => break,
                Entry::Record(record) | Entry::InForce(record) => {
                    if visit(&record).is_break() {
                        break;
                    }
                }
                Entry::Loss(loss) => outcome = Err(loss.to_string()),
                Entry::Checkpoint(_) => {}
            }
        }
        outcome
    }
}
