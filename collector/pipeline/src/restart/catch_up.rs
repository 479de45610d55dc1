//! The thread that reads what the last run left, and then judges what has been collected meanwhile.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input, Name, State, Time};
use fabricscope_recording::{Entries, Entry, Error, Past, Raised};

use super::backlog::{Backlog, Feed, MOST_HELD};
use super::handover::{Handover, Targets};
use crate::fabric::outdated;
use crate::inlet::Message;
use crate::memory::Earlier;
use crate::{Inlet, Replayer};

/// After a round of fewer samples than this, the next is too short to hold the pipeline's thread up.
const SHORT_ROUND: usize = 50_000;

/// The work that a restart leaves for later.
pub(crate) struct CatchUp {
    earlier: Earlier,
    inlet: Arc<Inlet>,
    /// `None` for a shard, which has no engine.
    backlog: Option<Backlog>,
}

impl CatchUp {
    /// It finds only the last run's targets, unless it is given a backlog.
    pub(crate) fn new(earlier: Earlier, inlet: Arc<Inlet>) -> Self {
        Self { earlier, inlet, backlog: None }
    }

    /// Makes it bring an engine as well, which will judge the records that the feed is given.
    pub(crate) fn open_backlog(&mut self) -> Feed {
        self.open_backlog_of(MOST_HELD)
    }

    pub(super) fn open_backlog_of(&mut self, most_held: usize) -> Feed {
        self.earlier.recorder.postpone_checkpoint();
        let (backlog, feed) = Backlog::new(self.earlier.recorder.clone(), most_held);
        self.backlog = Some(backlog);
        feed
    }

    pub(crate) fn run(self) {
        self.recall_targets();
        self.bring_engine();
    }

    /// This comes first, and decodes no batch, since ticks wait for it.
    pub(super) fn recall_targets(&self) {
        let mut targets = Targets::new();
        let entries = self.earlier.past.entries().map(|entries| entries.only_devices(|_| false));
        for entry in entries.into_iter().flatten().flatten() {
            let (Entry::Record(record) | Entry::InForce(record)) = entry else { continue };
            match record.input {
                Input::Reach(reach) if reach.removed => drop(targets.remove(&reach.target)),
                Input::Reach(reach) => drop(targets.insert(reach.target.clone(), reach)),
                _ => {}
            }
        }
        self.inlet.send(Message::Recalled(targets));
    }

    pub(super) fn bring_engine(self) {
        let Self { earlier: Earlier { past, recorder }, inlet, backlog: Some(backlog) } = self else {
            return;
        };
        let fabric = &inlet.fabric;
        let raised = past.raised().inspect_err(unreadable).unwrap_or_default();
        let outdated =
            outdated(raised.summaries().map(|one| (&*one.id, one.state, one.severity, one.ended_at)));
        // Alerts that rest on the metric of open incidents must not end meanwhile.
        raised.read(|one| one.state == State::Open).into_iter().for_each(|open| fabric.publish(open));

        let (engine, unjudged) = replay(&past, &fabric.name);
        let known: Vec<Incident> = engine.incidents().cloned().collect();
        let known_ids: HashSet<_> = known.iter().map(|incident| &incident.id).collect();
        let published = raised.read(|one| !outdated.contains(&*one.id) || known_ids.contains(&one.id));
        let (checkpoint, missed) = (engine.save(), missed(unjudged, &raised));
        let mut handover =
            Handover { engine, checkpoint, known, published, missed, changes: Vec::new(), recorder, backlog };

        // An engine that does not gain on its input is handed over too, or it would never page.
        let mut last_round = usize::MAX;
        loop {
            let round = handover.work_off(fabric);
            if round < SHORT_ROUND || round >= last_round {
                break;
            }
            last_round = round;
        }
        inlet.send(Message::Handover(Box::new(handover)));
    }
}

fn unreadable(error: &Error) {
    tracing::error!("going on without part of what the last run knew: {error}");
}

/// The engine where the last run stopped, and the changes of the incidents that no run may have raised.
fn replay(past: &Past, fabric: &Name) -> (Engine, Vec<Incident>) {
    let (mut replayer, mut unjudged, epochs) = (Replayer::default(), Vec::new(), past.unjudged_epochs());
    let entries: Option<Entries> = past.entries().inspect_err(unreadable).ok();
    let mut unjudged_since: Option<Time> = None;
    for entry in entries.into_iter().flatten().filter_map(|entry| entry.inspect_err(unreadable).ok()) {
        match &entry {
            Entry::Loss(why) => tracing::warn!("{why}"),
            Entry::Record(record) if epochs.contains(&record.origin.epoch) => {
                unjudged_since.get_or_insert(record.at);
            }
            _ => {}
        }
        let is_unjudged = |change: &Incident| unjudged_since.is_some_and(|since| change.detected_at >= since);
        unjudged.extend(replayer.play(&entry).changes.into_iter().filter(is_unjudged));
    }
    (replayer.into_engine(fabric), unjudged)
}

/// Keeps the changes of those incidents that have ended and were never raised.
fn missed(mut changes: Vec<Incident>, raised: &Raised) -> Vec<Incident> {
    let mut last_states: BTreeMap<_, _> =
        changes.iter().map(|change| (change.id.clone(), change.state)).collect();
    for summary in raised.summaries() {
        last_states.remove(&summary.id);
    }
    changes.retain(|change| last_states.get(&change.id) == Some(&State::Resolved));
    changes
}
