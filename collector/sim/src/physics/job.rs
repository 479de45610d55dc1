//! Jobs: who sends to whom, in the rhythm of training, which computes and communicates by turns.

use std::ops::Range;

use crate::wiring::PortId;

/// Flows that each NIC of a collective keeps open.
pub(super) const QUEUE_PAIRS: usize = 4;
/// The most NICs that take part in a chance burst.
const BURST_SENDERS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// Each NIC sends to the next.
    Ring,
    /// Each NIC sends to one other, which changes every round.
    Permutation,
    /// Each NIC sends to several others, which change every round.
    AllToAll,
    /// All send to the first.
    Incast,
    /// A few send to one, all chosen anew every round.
    Bursts,
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub pattern: Pattern,
    /// The NICs that talk among themselves: one group a rail.
    pub groups: Vec<Vec<PortId>>,
    /// The share of its line rate that each sender offers while it communicates.
    pub load: f64,
    /// The mean length of a round, in seconds.
    pub period: f64,
    /// The share of a round that is spent communicating.
    pub duty: f64,
    /// When it runs, in seconds.
    pub span: Range<f64>,
    /// Whether it ends with requests outstanding.
    pub killed: bool,
}

#[derive(Debug)]
pub(super) struct Running {
    pub job: Job,
    pub flows: Range<usize>,
    pub next_round: f64,
    /// When this round's communication ends, while it lasts.
    pub sending_until: Option<f64>,
}

impl Job {
    pub(super) fn flows_in(&self, nics: usize) -> usize {
        match self.pattern {
            Pattern::Incast => nics - 1,
            Pattern::Bursts => BURST_SENDERS.min(nics - 1),
            _ => nics * QUEUE_PAIRS,
        }
    }
}
