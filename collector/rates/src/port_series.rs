//! One port's series, with what a consumer knows of each.
//!
//! Most counters stand still: seven priorities of eight, and nearly every count of errors. Those that are read together
//! then differ only in their totals, so they share one state, which is stored once and worked on once. A series that
//! comes to differ gets a state of its own again, so sharing changes no result.

use std::ops::Deref;

use fabricscope_model::{Sample, Signal, reserve_gently};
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

/// The series of one port, in the order in which they were added. `T` must hold all that its behaviour depends on.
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

impl<T: Clone + PartialEq> PortSeries<T> {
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

    /// Lets `change` bring one series' state and total up to date with `sample`.
    #[inline]
    pub fn take<R>(
        &mut self,
        position: usize,
        sample: Sample,
        change: impl FnOnce(&mut T, &mut u64, Signal) -> R,
    ) -> R {
        let Entry { mut total, signal, state: id, .. } = self.entries[position];
        // A first reading shows no growth either.
        let may_be_still = signal.is_cumulative() && (total == sample.value.as_counter() || total == 0);
        let shared = &mut self.states[usize::from(id)];
        let result = if shared.users == 1 && !may_be_still {
            change(&mut shared.state, &mut total, signal)
        } else {
            let mut state = shared.state.clone();
            shared.users -= 1;
            let result = change(&mut state, &mut total, signal);
            self.entries[position].state = self.share(state, may_be_still);
            result
        };
        self.entries[position].total = total;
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
    use fabricscope_model::{BatchWriter, Protocol, Quality, Time, Value};
    use proptest::prelude::*;

    use super::*;
    use crate::{Belief, Counter, Increment, Stamp};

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
        (sample, stamp): (Sample, Stamp),
    ) -> Option<Increment> {
        port.take(priority, sample, |belief, total, signal| belief.read(total, signal, sample, stamp))
    }

    #[test]
    fn counters_that_stand_still_share_a_state_whatever_their_totals() {
        let mut port = priorities();
        for (second, busy) in [(0, 50), (1, 60), (2, 70)] {
            for priority in 0..8 {
                let total = if priority == 3 { busy } else { priority as u64 };
                read(&mut port, priority, reading(second, total, Quality::Good));
            }
        }
        assert_eq!(port.iter().map(|series| series.total).collect::<Vec<_>>(), [0, 1, 2, 70, 4, 5, 6, 7]);
        assert!(port.states().count() <= 2 && port.states.len() <= 3);
    }

    proptest! {
        #[test]
        fn sharing_changes_no_increment(
            readings in prop::collection::vec((0..8usize, 0..4u64, prop::sample::select(Quality::ALL), 0..8), 0..300)
        ) {
            let (mut port, mut alone) = (priorities(), [Counter::default(); 8]);
            for (turn, (priority, total, odd, chance)) in readings.into_iter().enumerate() {
                let (sample, stamp) = reading(turn / 12, total, if chance == 0 { odd } else { Quality::Good });
                let expected = alone[priority].read(Signal::PfcRxFrames, sample, stamp);
                prop_assert_eq!(read(&mut port, priority, (sample, stamp)), expected);
            }
        }
    }
}
