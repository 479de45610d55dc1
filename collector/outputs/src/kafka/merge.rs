//! Puts several collectors' records into one order of time. The topic has them in order of arrival, which
//! after an outage may put one shard minutes ahead of another.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use fabricscope_model::{Name, Record, Time};
use fabricscope_pipeline::weight;

/// A collector sends something every two seconds. One that is silent this long is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(5);
/// Past this many waiting samples (64 MB), the earliest go on without waiting.
const MAX_WEIGHT: usize = 1 << 22;

#[derive(Default)]
pub(super) struct Merge {
    waiting: BTreeMap<(Time, u64), Record>,
    arrivals: u64,
    weight: usize,
    /// How far each collector has come, and when it last sent.
    progress: HashMap<Name, (Time, Instant)>,
}

impl Merge {
    pub(super) fn push(&mut self, record: Record, now: Instant) {
        let (reached, heard) =
            self.progress.entry(record.origin.collector.clone()).or_insert((record.at, now));
        // One collector's own order is kept, though its devices' times may be a little out of it.
        (*reached, *heard) = (record.at.max(*reached), now);
        self.weight += weight(&record.input);
        self.arrivals += 1;
        self.waiting.insert((*reached, self.arrivals), record);
    }

    /// The records that every live collector has passed.
    pub(super) fn ready(&mut self, now: Instant) -> impl Iterator<Item = Record> {
        self.progress.retain(|_, (_, heard)| now.duration_since(*heard) < PATIENCE);
        let passed = self.progress.values().map(|(reached, _)| *reached).min();
        std::iter::from_fn(move || {
            let first = self.waiting.first_entry()?;
            let ready = passed.is_none_or(|passed| first.key().0 <= passed) || self.weight > MAX_WEIGHT;
            ready.then(|| first.remove()).inspect(|record| self.weight -= weight(&record.input))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use fabricscope_model::{Input, Origin};

    use super::*;

    #[test]
    fn a_slow_shard_is_waited_for_and_a_dead_one_is_not() {
        let (mut merge, start) = (Merge::default(), Instant::now());
        let mut send = |collector: &str, second: i64, after: u64| {
            let origin = Arc::new(Origin {
                fabric: "pod1".into(),
                collector: collector.into(),
                epoch: Time::default(),
            });
            let now = start + Duration::from_secs(after);
            merge.push(Record { origin, sequence: 0, at: Time::from_secs(second), input: Input::Tick }, now);
            merge.ready(now).map(|record| record.at.seconds()).collect::<Vec<_>>()
        };
        assert_eq!(send("slow", 1, 0), [1.0]);
        assert_eq!(send("fast", 60, 0), [0.0; 0]);
        assert_eq!(send("slow", 2, 1), [2.0]);
        assert_eq!(send("fast", 61, 7), [60.0, 61.0]);
    }
}
