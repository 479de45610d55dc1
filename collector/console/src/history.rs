//! Where the charts come from. The collector keeps no second copy of the samples in memory.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use fabricscope_model::{Name, Time};
use fabricscope_recording::{Entry, Recording};

/// Batches may be this far out of order.
const DISORDER: Duration = Duration::from_secs(10);

/// Past samples, for the charts.
pub trait History: Send + Sync {
    /// The time of the oldest sample, if that can be told.
    fn begins(&self) -> Option<Time>;

    /// Visits, in order, at least the batches of `devices` that arrived from `from` to `to`, until
    /// `visit` breaks. It is also shown each thinned stretch as that begins.
    fn read(
        &self,
        from: Time,
        to: Time,
        devices: &[Name],
        visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>,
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
        visit: &mut dyn FnMut(&Entry) -> ControlFlow<()>,
    ) -> Result<(), String> {
        let recording = Recording::open(&self.0).map_err(|error| error.to_string())?;
        let devices: HashSet<_> = devices.iter().cloned().collect();
        let wanted = move |name: &str| devices.contains(name);
        let (mut outcome, mut step) = (Ok(()), Duration::ZERO);
        for entry in recording.entries(Some(from), Some(to)).with_kept().only_devices(wanted) {
            let entry = entry.map_err(|error| error.to_string())?;
            match &entry {
                Entry::Record(record) if record.at > to + DISORDER => break,
                // A step's totals come at its end.
                Entry::Kept(record) if record.at > to + step => break,
                Entry::Thinned(stretch, _) => step = stretch.step.length(),
                Entry::Loss(loss) => outcome = Err(loss.to_string()),
                _ => {}
            }
            if visit(&entry).is_break() {
                break;
            }
        }
        outcome
    }
}
