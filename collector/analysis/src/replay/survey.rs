//! Works out which port is cabled to which in a thinned segment. It sees no rate, and its verdicts are thrown away.

use std::time::Duration;

use fabricscope_engine::Engine;
use fabricscope_model::{Batch, Input, Name, Record, Time};
use fabricscope_rates::is_only_probes;
use hashbrown::HashSet;

/// An engine draws its links only at a tick, which is dear.
const TICK_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Survey {
    pub(super) engine: Engine,
    /// The devices of which it has had one batch of samples, which shows their ports and roles. Probes count apart.
    sampled: HashSet<(Name, bool)>,
    has_news: bool,
    ticked_at: Option<Time>,
}

impl Survey {
    /// `engine` knows what was in force at the segment's start.
    pub(super) fn new(engine: Engine) -> Self {
        Self { engine, sampled: HashSet::new(), has_news: true, ticked_at: None }
    }

    /// Takes a record that the segment has kept.
    pub(super) fn take(&mut self, record: &Record) {
        let is_news = match &record.input {
            Input::Batch(Batch { samples, facts, .. }) if samples.is_empty() => !facts.is_empty(),
            Input::Batch(batch) => self.sampled.insert((batch.device.clone(), is_only_probes(batch))),
            _ => true,
        };
        if is_news {
            self.engine.apply(record);
            self.has_news = true;
        }
        if self.has_news && self.ticked_at.is_none_or(|last| record.at.since(last) >= TICK_EVERY) {
            self.engine.apply(&Record { input: Input::Tick, origin: record.origin.clone(), ..*record });
            (self.has_news, self.ticked_at) = (false, Some(record.at));
        }
    }
}
