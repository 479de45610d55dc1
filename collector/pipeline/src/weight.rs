//! How much room an input takes in a queue.

use fabricscope_model::{Batch, Input};

/// An input's share of a queue that is bounded in samples, so that empty batches and facts are bounded too.
pub fn weight(input: &Input) -> usize {
    if let Input::Batch(batch) = input { batch_weight(batch) } else { 8 }
}

pub(crate) fn batch_weight(batch: &Batch) -> usize {
    8 + batch.samples.len() + 4 * batch.facts.len()
}
