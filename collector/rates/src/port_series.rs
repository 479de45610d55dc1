//! One port's series, with what a consumer knows of each.
//!
//! Most counters stand still: seven priorities of eight, and nearly every count of errors. Those that are read together
//! then differ only in their totals, so they share one state, which is stored once and worked on once. A series that
//! comes to differ gets a state of its own again, so sharing changes no result.

use std::ops::Deref;

use fabricscope_model::{PortSlot, Quality, Sample, Signal, reserve_gently};
use serde::{Deserialize, Serialize};

/// A port has fewer series than signals times indices, which fits 16 bits.
type StateId = u16;

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[repr(Rust, packed)]
struct Entry {
    total: u64,
    signal: Signal,
    index: Option<u8>,
    state: StateId,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Shared<T> {
    state: T,
    /// The series that have this state. With none, its place is free.
    users: u16,
}

/// What a consumer knows of a series. It must hold all that its behaviour depends on, but for a counter's total.
pub trait SeriesState: Clone + PartialEq {
    /// Whether it is a counter's, and a repeated total would do the same to it whatever that total is.
    fn is_steady_counter(&self) -> bool;
}

/// Where repeated totals have led one port's states. It holds for one batch.
#[derive(Debug, Default)]
pub struct Leads {
    port: usize,
    steps: Vec<(StateId, StateId)>,
}

impl Leads {
    #[inline]
    fn at(&mut self, port: usize) -> &mut Vec<(StateId, StateId)> {
        if std::mem::replace(&mut self.port, port) != port {
            self.steps.clear();
        }
        &mut self.steps
    }
}

/// The series of one port, in the order in which they were added.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PortSeries<T> {
    entries: Vec<Entry>,
    states: Vec<Shared<T>>,
}

impl<T> Default for PortSeries<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), states: Vec::new() }
    }
}

/// One series. It reads as its state.
#[derive(Debug)]
pub struct Series<'a, T> {
    /// What is measured.
    pub signal: Signal,
    /// The priority, queue or lane.
    pub index: Option<u8>,
    /// A counter's last reading that was believed.
    pub total: u64,
    /// What else is known of it.
    pub state: &'a T,
}

impl<T> Deref for Series<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.state
    }
}

impl<T: SeriesState> PortSeries<T> {
    /// Whether it has no series.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Every series.
    pub fn iter(&self) -> impl Iterator<Item = Series<'_, T>> + Clone {
        self.entries.iter().map(|&Entry { total, signal, index, state }| Series {
            signal,
            index,
            total,
            state: &self.states[usize::from(state)].state,
        })
    }

    /// Each state once, however many series share it.
    pub fn states(&self) -> impl Iterator<Item = &T> + Clone {
        self.states.iter().filter(|shared| shared.users > 0).map(|shared| &shared.state)
    }

    /// The same, to be changed.
    pub fn states_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.states.iter_mut().filter(|shared| shared.users > 0).map(|shared| &mut shared.state)
    }

    /// Does `work` on each state once, and gives each series with the outcome of its state, if there is one.
    pub fn outcomes<'a, R: Copy>(
        &'a mut self,
        room: &'a mut Vec<Option<R>>,
        mut work: impl FnMut(&mut T) -> Option<R>,
    ) -> impl Iterator<Item = (Signal, Option<u8>, R)> + 'a {
        room.clear();
        room.extend(
            self.states.iter_mut().map(|shared| (shared.users > 0).then(|| work(&mut shared.state))?),
        );
        self.entries
            .iter()
            .filter_map(|entry| Some((entry.signal, entry.index, room[usize::from(entry.state)]?)))
    }

    /// Where a series is.
    pub fn position(&self, signal: Signal, index: Option<u8>) -> Option<usize> {
        self.iter().position(|series| series.signal == signal && series.index == index)
    }

    /// Adds a series, and returns where it is.
    pub fn push(&mut self, signal: Signal, index: Option<u8>, state: T) -> usize {
        let state = self.share(state, true);
        reserve_gently(&mut self.entries, 1);
        self.entries.push(Entry { total: 0, signal, index, state });
        self.entries.len() - 1
    }

    /// Lets `change` bring one series' state and total up to date with `sample`. If it only repeats its total, and
    /// another series has just shown what that does to their state, it follows that one and the result is the default.
    #[inline]
    pub fn take<R: Default>(
        &mut self,
        slot: PortSlot,
        sample: Sample,
        leads: &mut Leads,
        change: impl FnOnce(&mut T, &mut u64, Signal) -> R,
    ) -> R {
        let (entry, leads) = (&mut self.entries[slot.series()], leads.at(slot.port()));
        let Entry { mut total, signal, state: id, .. } = *entry;
        let is_unchanged = total == sample.value.as_counter();
        let is_repeat = is_unchanged && sample.quality == Quality::Good;
        if let Some(lead) = leads.iter().position(|&(from, _)| is_repeat && from == id) {
            entry.state = leads[lead].1;
            self.states[usize::from(entry.state)].users += 1;
            self.states[usize::from(id)].users -= 1;
            if self.states[usize::from(id)].users == 0 {
                leads.retain(|&(from, to)| from != id && to != id);
            }
            return R::default();
        }
        // A first reading shows no growth either.
        let may_be_still = signal.is_cumulative() && (is_unchanged || total == 0);
        let shared = &mut self.states[usize::from(id)];
        let is_alone = shared.users == 1;
        if is_alone {
            leads.retain(|&(from, to)| from != id && to != id);
        }
        if is_alone && !may_be_still {
            let result = change(&mut shared.state, &mut total, signal);
            entry.total = total;
            return result;
        }
        let may_lead = is_repeat && !is_alone && shared.state.is_steady_counter();
        let mut state = shared.state.clone();
        shared.users -= 1;
        let result = change(&mut state, &mut total, signal);
        let next = self.share(state, may_be_still);
        leads.extend(may_lead.then_some((id, next)));
        let entry = &mut self.entries[slot.series()];
        (entry.total, entry.state) = (total, next);
        result
    }

    /// Removes the series whose state fails `keep`, which moves the later ones. Returns whether there were any.
    pub fn retain(&mut self, keep: impl Fn(&T) -> bool) -> bool {
        let before = self.entries.len();
        self.states.iter_mut().filter(|shared| !keep(&shared.state)).for_each(|shared| shared.users = 0);
        self.entries.retain(|entry| self.states[usize::from(entry.state)].users > 0);
        self.entries.shrink_to_fit();
        self.entries.len() < before
    }

    #[inline]
    fn share(&mut self, state: T, may_be_known: bool) -> StateId {
        let is_equal = |shared: &Shared<T>| shared.users > 0 && shared.state == state;
        if let Some(id) = may_be_known.then(|| self.states.iter().position(is_equal)).flatten() {
            self.states[id].users += 1;
            return id as StateId;
        }
        let own = Shared { state, users: 1 };
        let Some(free) = self.states.iter().position(|shared| shared.users == 0) else {
            self.states.reserve_exact(1 + self.states.len() / 16);
            self.states.push(own);
            return (self.states.len() - 1) as StateId;
        };
        self.states[free] = own;
        free as StateId
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol, Time, Value};
    use proptest::prelude::*;

    use super::*;
    use crate::{Belief, Stamp};

    impl SeriesState for Belief {
        fn is_steady_counter(&self) -> bool {
            self.is_steady()
        }
    }

    fn priorities() -> PortSeries<Belief> {
        let mut port = PortSeries::default();
        (0..8).for_each(|index| _ = port.push(Signal::PfcRxFrames, Some(index), Belief::default()));
        port
    }

    fn reading(second: usize, total: u64, quality: Quality) -> (Sample, Stamp) {
        let series = BatchWriter::new("leaf", Protocol::File).series("e0", Signal::PfcRxFrames, None);
        let sample = Sample { series, quality, value: Value::counter(total) };
        (sample, Stamp::new(Time::from_secs(second as i64), None))
    }

    fn read(
        port: &mut PortSeries<Belief>,
        priority: usize,
        leads: &mut Leads,
        (sample, stamp): (Sample, Stamp),
    ) {
        port.take(PortSlot::new(0, priority), sample, leads, |belief, total, signal| {
            belief.read(total, signal, sample, stamp)
        });
    }

    #[test]
    fn counters_that_stand_still_share_a_state_whatever_their_totals() {
        let mut port = priorities();
        for (second, busy) in [(0, 50), (1, 60), (2, 70)] {
            let mut leads = Leads::default();
            for priority in 0..8 {
                let total = if priority == 3 { busy } else { priority as u64 };
                read(&mut port, priority, &mut leads, reading(second, total, Quality::Good));
            }
        }
        assert_eq!(port.iter().map(|series| series.total).collect::<Vec<_>>(), [0, 1, 2, 70, 4, 5, 6, 7]);
        assert!(port.states().count() <= 2 && port.states.len() <= 3);
    }

    fn any_reading() -> impl Strategy<Value = (usize, u64, Quality)> {
        let total = prop_oneof![6 => Just(2), 1 => 0..4u64];
        let quality = prop_oneof![8 => Just(Quality::Good), 1 => prop::sample::select(Quality::ALL)];
        (0..8usize, total, quality)
    }

    proptest! {
        #[test]
        fn sharing_changes_nothing_that_is_known_of_a_series(
            batches in prop::collection::vec(prop::collection::vec(any_reading(), 0..30), 0..20)
        ) {
            let (mut port, mut alone) = (priorities(), [(0, Belief::default()); 8]);
            for (second, batch) in batches.into_iter().enumerate() {
                let mut leads = Leads::default();
                for (priority, total, quality) in batch {
                    let (sample, stamp) = reading(second, total, quality);
                    let (believed, belief) = &mut alone[priority];
                    belief.read(believed, Signal::PfcRxFrames, sample, stamp);
                    read(&mut port, priority, &mut leads, (sample, stamp));
                    prop_assert!(port.iter().map(|series| (series.total, *series.state)).eq(alone));
                }
            }
        }
    }
}
