//! Tells probes from counters. A host whose probes still come may have counters that are no longer read.

use fabricscope_model::{Batch, Protocol};

/// Whether all that a batch says comes from the probe mesh. A scrape or a file may hold probes beside counters.
pub fn is_only_probes(batch: &Batch) -> bool {
    let has_only_theirs = || {
        batch.named().all(|(series, _)| series.signal.is_of_mesh())
            && batch.facts.iter().all(|fact| fact.key.is_of_mesh())
    };
    batch.protocol == Protocol::Mesh || (!batch.is_empty() && has_only_theirs())
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Signal, Value};

    use super::*;

    #[test]
    fn one_counter_or_a_bare_sign_of_life_is_more_than_probes() {
        let judge = |signals: &[Signal]| {
            let mut writer = BatchWriter::new("gpu1", Protocol::Scrape);
            signals.iter().for_each(|&signal| writer.sample("eth0", signal, None, Value::counter(1)));
            is_only_probes(&writer.take(None))
        };
        assert!(judge(&[Signal::MeshSent, Signal::MeshLost]));
        assert!(!judge(&[Signal::MeshSent, Signal::RxBytes]) && !judge(&[]));
    }
}
