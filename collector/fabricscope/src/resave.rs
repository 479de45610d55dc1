//! Puts what people have entered back into a data folder that was deleted under the collector.

use std::sync::Arc;
use std::time::Duration;

use fabricscope_pipeline::{Notes, Silences};

const LOOK_EVERY: Duration = Duration::from_secs(2);

/// Looks until the process ends. It has a thread of its own, since a disk may hang.
pub fn start(silences: Arc<Silences>, notes: Arc<Notes>) -> std::io::Result<()> {
    let look = move || {
        loop {
            std::thread::sleep(LOOK_EVERY);
            // The recorder makes the folder again, and reports it if it cannot.
            if let Err(error) = silences.save_if_lost().and(notes.save_if_lost()) {
                tracing::debug!("not saved again yet: {error}");
            }
        }
    };
    std::thread::Builder::new().name("resave".into()).spawn(look).map(drop)
}
