//! All the pieces that one look at the history can use, on the disk and in memory.

use std::sync::Arc;

use fabricscope_model::{Note, PortRef, Time};

use crate::digest::Digests;
use crate::rollup::{Piece, Rollup, Span};
use crate::store::Stored;
use crate::tuning::digest::SAMPLED_DAYS;
use crate::tuning::roll::{LEAST_HOLE, LONGEST_GAP};
use crate::tuning::{DAY, MONTH};

/// Pieces that do not overlap.
#[derive(Debug, Clone, Default)]
pub struct Archive {
    /// Those on the disk.
    pub stored: Vec<Stored>,
    /// Those in memory.
    pub held: Vec<Arc<Piece>>,
}

enum Either<'a> {
    Stored(&'a Stored),
    Held(&'a Piece),
}

impl Archive {
    fn in_order(&self) -> Vec<(Span, Either<'_>)> {
        let stored = self.stored.iter().map(|piece| (piece.span, Either::Stored(piece)));
        let mut all: Vec<_> =
            stored.chain(self.held.iter().map(|piece| (piece.span, Either::Held(piece)))).collect();
        all.sort_by_key(|(span, _)| *span);
        all
    }

    /// When the oldest piece starts.
    pub fn begins(&self) -> Option<Time> {
        self.in_order().first().map(|(span, _)| span.from)
    }

    /// The times that it covers, in order.
    pub fn spans(&self) -> Vec<Span> {
        self.in_order().into_iter().map(|(span, _)| span).collect()
    }

    /// The parts of some stretches of time, which are in order, that it does not cover.
    pub fn holes(&self, stretches: impl Iterator<Item = Span>) -> Vec<Span> {
        let (known, mut holes) = (self.spans(), Vec::<Span>::new());
        // Sparse samples make short stretches, between which counters still have to be followed.
        let is_one_hole = |end: Time, start: Time| {
            start.since(end) <= LONGEST_GAP && !known.iter().any(|span| span.from < start && span.to > end)
        };
        for Span { mut from, to } in stretches {
            let ends = known.iter().copied().filter(|span| span.from < to).chain([Span { from: to, to }]);
            for span in ends {
                match holes.last_mut() {
                    _ if span.from <= from => {}
                    Some(last) if is_one_hole(last.to, from) => last.to = span.from,
                    _ => holes.push(Span { from, to: span.from }),
                }
                from = from.max(span.to);
            }
        }
        holes.retain(|hole| hole.to.since(hole.from) >= LEAST_HOLE);
        holes
    }

    /// The rollups of some ports that end after `from`, each port's in order of time.
    pub fn rollups(&self, ports: &[PortRef], from: Time) -> Vec<Rollup> {
        let mut rollups = Vec::new();
        for (_, piece) in self.in_order().into_iter().filter(|(span, _)| span.to >= from) {
            match piece {
                Either::Stored(piece) => piece.read_ports(ports, |rollup| rollups.push(rollup)),
                Either::Held(piece) => {
                    let own =
                        piece.rollups.iter().filter(|rollup| ports.iter().any(|port| rollup.is_of(port)));
                    rollups.extend(own.cloned());
                }
            }
        }
        rollups
    }

    /// Condenses the last month in full, and before that a day now and then.
    pub fn digest(&self, now: Time, notes: &[Note]) -> Digests {
        let day = |time: Time| time.floor(DAY).nanos() / DAY.as_nanos() as i64;
        let first_day = day(self.begins().unwrap_or(now));
        let is_sampled = |span: Span| day(span.from) <= first_day + 1 || day(span.from) % SAMPLED_DAYS == 0;
        let mut digests = Digests::default();
        digests.prepare(now, notes);
        for (_, piece) in
            self.in_order().into_iter().filter(|&(span, _)| span.to >= now - MONTH || is_sampled(span))
        {
            match piece {
                Either::Stored(piece) => piece.read(|rollup| digests.add(&rollup)),
                Either::Held(piece) => piece.rollups.iter().for_each(|rollup| digests.add(rollup)),
            }
        }
        digests
    }
}
