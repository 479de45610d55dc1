//! Keeps many queries in flight, and matches replies to them.

use std::io;

use hashbrown::{HashMap, HashSet};

use super::mad::{self, Address, Mad, Query};
use crate::{Failure, FailureKind, Feed};

/// Directed routes travel without flow control, and a switch drops what it cannot queue.
const DIRECTED_IN_FLIGHT: usize = 8;

/// A reply, or a request that the kernel hands back as `lost`.
pub(super) struct Received {
    pub(super) mad: Mad,
    pub(super) lost: bool,
}

/// A local port.
pub(super) trait Wire {
    fn send(&mut self, to: Address<'_>, request: &Mad) -> io::Result<()>;

    /// From the agents of the kind that was last sent to. `None` if nothing came in time.
    fn receive(&mut self) -> io::Result<Option<Received>>;
}

pub(super) struct Bus<'a, W> {
    wire: W,
    pub(super) feed: &'a Feed,
    transaction: u32,
    m_key: u64,
}

impl<'a, W: Wire> Bus<'a, W> {
    pub(super) fn new(wire: W, feed: &'a Feed) -> Self {
        Self { wire, feed, transaction: 0, m_key: 0 }
    }

    pub(super) fn with_m_key(self, m_key: u64) -> Self {
        Self { m_key, ..self }
    }

    /// Hands `each` the tag and the attribute of every query that is answered, in any order. All go to one kind of agent.
    /// An agent that leaves one unanswered is asked no more, so that it costs one timeout; those are returned.
    pub(super) fn ask<'q, T>(
        &mut self,
        queries: impl IntoIterator<Item = (T, Query<'q>)>,
        mut each: impl FnMut(T, &[u8]),
    ) -> Result<HashSet<Address<'q>>, Failure> {
        let broken =
            |error| Failure::new(FailureKind::Unreachable, format!("the local port failed: {error}"));
        let (mut queries, mut in_flight, mut silent) =
            (queries.into_iter().peekable(), HashMap::new(), HashSet::new());
        let window = |to| match to {
            Address::Route(_) => DIRECTED_IN_FLIGHT,
            Address::Lid(_) => self.feed.target().infiniband.in_flight.get().into(),
        };
        loop {
            while let Some((tag, query)) = queries.next_if(|(_, query)| in_flight.len() < window(query.to)) {
                if !silent.contains(&query.to) {
                    self.transaction = self.transaction.wrapping_add(1);
                    self.wire.send(query.to, &query.encode(self.transaction, self.m_key)).map_err(broken)?;
                    in_flight.insert(self.transaction, (tag, query.to));
                }
            }
            if in_flight.is_empty() {
                self.feed.count_bad(silent.len() as u64);
                return Ok(silent);
            }
            let Some(Received { mad, lost }) = self.wire.receive().map_err(broken)? else {
                silent.extend(in_flight.drain().map(|(_, (_, to))| to));
                continue;
            };
            match (in_flight.remove(&mad::transaction(&mad)), mad::attribute(&mad)) {
                (Some((_, to)), _) if lost => drop(silent.insert(to)),
                (Some((tag, _)), Some(attribute)) => each(tag, attribute),
                (Some(_), None) => self.feed.count_bad(1),
                (None, _) => {}
            }
        }
    }
}
