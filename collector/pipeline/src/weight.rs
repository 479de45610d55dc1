//! How much room an input takes in a queue, and how much a queue has.

use fabricscope_model::{Batch, Input};

/// The samples that a queue may always hold: 64 MB.
pub(crate) const LEAST_ROOM: usize = 4_000_000;
/// A large fabric gets room for about one reading of it, since saving the engine's state takes seconds there.
const ROOM_A_TARGET: usize = 1500;

/// The samples that may wait in a queue of a collector with so many targets.
pub(crate) fn room(targets: usize) -> usize {
    LEAST_ROOM.max(targets * ROOM_A_TARGET)
}

/// An input's share of a queue that is bounded in samples, so that empty batches and facts are bounded too.
pub fn weight(input: &Input) -> usize {
    if let Input::Batch(batch) = input { batch_weight(batch) } else { 8 }
}

pub(crate) fn batch_weight(batch: &Batch) -> usize {
    8 + batch.samples.len() + 4 * batch.facts.len()
}
