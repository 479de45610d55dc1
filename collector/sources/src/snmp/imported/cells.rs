//! The values that another collector has walked, as an agent that can be walked again.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use fabricscope_model::Time;
use hashbrown::HashSet;

use crate::snmp::agent::{Agent, Datum, Unanswered};

/// A value is gone when this many of its own intervals have passed without it.
const MISSED_ROUNDS: u32 = 3;
const SHORTEST_LIFE: Duration = Duration::from_secs(30);
/// For a value that has come only once.
const LONGEST_LIFE: Duration = Duration::from_secs(600);
/// The most values of one device.
const MOST_CELLS: usize = 1_000_000;

struct Cell {
    datum: Datum,
    heard_at: Time,
    life: Duration,
}

#[derive(Default)]
pub(super) struct Cells<'a> {
    cells: BTreeMap<Vec<u32>, Cell>,
    /// The entries that this round has brought values of.
    pub(super) news: HashSet<&'a [u32]>,
    /// Whether a row has come or gone, or a text has changed.
    pub(super) reshaped: bool,
}

impl Cells<'_> {
    /// Returns whether there was room.
    pub(super) fn put(&mut self, oid: Vec<u32>, datum: Datum, now: Time) -> bool {
        if let Some(cell) = self.cells.get_mut(&oid) {
            if now > cell.heard_at {
                cell.life = (now.since(cell.heard_at) * MISSED_ROUNDS).clamp(SHORTEST_LIFE, LONGEST_LIFE);
            }
            self.reshaped |= matches!(datum, Datum::Octets(_)) && cell.datum != datum;
            (cell.datum, cell.heard_at) = (datum, now);
            return true;
        }
        let has_room = self.cells.len() < MOST_CELLS;
        if has_room {
            self.cells.insert(oid, Cell { datum, heard_at: now, life: LONGEST_LIFE });
            self.reshaped = true;
        }
        has_room
    }

    pub(super) fn expire(&mut self, now: Time) {
        let before = self.cells.len();
        self.cells.retain(|_, cell| now.since(cell.heard_at) <= cell.life);
        self.reshaped |= self.cells.len() < before;
    }

    pub(super) fn value(&self, oid: &[u32]) -> Datum {
        self.cells.get(oid).map_or(Datum::Absent, |cell| cell.datum.clone())
    }

    pub(super) fn has_under(&self, prefix: &[u32]) -> bool {
        self.from(Bound::Included(prefix)).next().is_some_and(|(oid, _)| oid.starts_with(prefix))
    }

    fn from(&self, start: Bound<&[u32]>) -> std::collections::btree_map::Range<'_, Vec<u32>, Cell> {
        self.cells.range::<[u32], _>((start, Bound::Unbounded))
    }
}

impl Agent for Cells<'_> {
    async fn get(&self, oids: &[&[u32]]) -> Result<Vec<Datum>, Unanswered> {
        Ok(oids.iter().map(|oid| self.value(oid)).collect())
    }

    async fn get_bulk(
        &self,
        after: &[Vec<u32>],
        repetitions: usize,
        mut each: impl FnMut(&[u32], Datum) + Send,
    ) -> Result<(), Unanswered> {
        let mut columns: Vec<_> = after.iter().map(|oid| self.from(Bound::Excluded(oid))).collect();
        for _ in 0..repetitions {
            for column in &mut columns {
                match column.next() {
                    Some((oid, cell)) => each(oid, cell.datum.clone()),
                    None => each(&[], Datum::End),
                }
            }
        }
        Ok(())
    }

    fn has_news(&self, entry: &[u32]) -> bool {
        self.news.contains(entry)
    }
}
