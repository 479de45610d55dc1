//! Rolls up what the recording has and the history lacks: all of it after an upgrade, and minutes after a crash.

use std::path::Path;
use std::time::Duration;

use fabricscope_history::{Options, Roller, Span};
use fabricscope_model::{Input, Time};
use fabricscope_recording::{Entry, Error, Raised, Recording};

use super::shelf::Shelf;
use crate::Fabric;

/// Counters need a reading from before a hole.
const LEAD: Duration = Duration::from_secs(120);
const POLL: Duration = Duration::from_millis(100);

pub(super) fn backfill(fabric: &Fabric, shelf: &Shelf, folder: &Path, options: Options, on_piece: impl Fn()) {
    // Verdicts come first, and only the engine knows the links.
    while fabric.counts().catching_up {
        std::thread::sleep(POLL);
    }
    let fill_all = || {
        let (recording, until) = (Recording::in_folder(folder)?, fabric.clock.started_at());
        let earlier = recording.stretches().into_iter().filter(|&(from, _)| from < until);
        let archive = shelf.archive(None, until, options.max_age);
        let holes = archive.holes(earlier.map(|(from, to)| Span { from, to: to.min(until) }));
        if holes.is_empty() {
            return Ok(());
        }
        let (incidents, _) = recording.raised()?;
        let filler = Filler { fabric, shelf, recording, incidents, options };
        holes.into_iter().try_for_each(|hole| filler.fill(hole, &on_piece))
    };
    if let Err(error) = fill_all() {
        tracing::warn!("the history was not filled from the recording: {error}");
    }
}

struct Filler<'a> {
    fabric: &'a Fabric,
    shelf: &'a Shelf,
    recording: Recording,
    incidents: Raised,
    options: Options,
}

impl Filler<'_> {
    fn fill(&self, hole: Span, on_piece: &impl Fn()) -> Result<(), Error> {
        let mut roller =
            Roller::new(self.options.beat(), vec![Span { from: Time::default(), to: hole.from }]);
        let mut incidents = self.incidents.each(|incident| hole.contains(incident.detected_at)).peekable();
        let learn_links =
            |roller: &mut Roller| self.fabric.links().iter().for_each(|links| roller.set_links(links));
        let write = |piece| {
            self.shelf.write(&piece);
            on_piece();
        };
        for entry in self.recording.entries(Some(hole.from - LEAD), Some(hole.to)) {
            let (Entry::Record(record) | Entry::InForce(record)) = entry? else { continue };
            if record.at >= hole.to && matches!(record.input, Input::Tick) {
                break;
            }
            if roller.wants_links(&record) {
                learn_links(&mut roller);
            }
            roller.take(&record);
            while let Some(incident) = incidents.next_if(|incident| incident.detected_at < record.at) {
                roller.count(&incident);
            }
            roller.take_finished().into_iter().for_each(write);
        }
        learn_links(&mut roller);
        roller.settle();
        roller.current().into_iter().for_each(write);
        tracing::info!("filled the history from {} to {} from the recording", hole.from, hole.to);
        Ok(())
    }
}
