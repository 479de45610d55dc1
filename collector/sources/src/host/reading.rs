//! What one reader found out about one port.

use std::sync::Arc;

use fabricscope_model::{FactKey, Signal};

use super::dialect::{Entry, Source};
use super::port::Watched;

/// A counter as the driver gave it.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) source: Source,
    pub(super) entry: Arc<Entry>,
    pub(super) raw: u64,
}

/// Whatever could not be read is left out.
#[derive(Debug, Default)]
pub(crate) struct Reading {
    pub(super) parts: Vec<Part>,
    pub(super) gauges: Vec<(Signal, Option<u8>, f64)>,
    pub(super) facts: Vec<(FactKey, String)>,
    pub(super) notes: Vec<String>,
    pub(super) bad_values: u64,
}

impl Reading {
    pub(crate) fn counter(&mut self, source: Source, entry: &Arc<Entry>, raw: u64) {
        self.parts.push(Part { source, entry: entry.clone(), raw });
    }

    /// Adds a counter if the port's profile knows its name.
    pub(super) fn named(&mut self, watched: &Watched, source: Source, name: &[u8], raw: u64) {
        if let Some(entry) = watched.table(source).get(name) {
            self.counter(source, entry, raw);
        }
    }

    pub(crate) fn gauge(&mut self, signal: Signal, index: Option<u8>, value: Option<f64>) {
        self.gauges.extend(value.filter(|value| value.is_finite()).map(|value| (signal, index, value)));
    }

    pub(super) fn flag(&mut self, signal: Signal, set: Option<bool>) {
        self.gauge(signal, None, set.map(f64::from));
    }

    pub(crate) fn fact(&mut self, key: FactKey, value: impl ToString) {
        self.facts.push((key, value.to_string()));
    }

    /// Whether the driver counts the port's traffic itself. The RDMA `counters` then add nothing on Ethernet.
    pub(crate) fn counts_traffic(&self, watched: &Watched) -> bool {
        let traffic = |part: &Part| part.source <= Source::Standard && part.entry.signal == Signal::RxBytes;
        watched.port.own_link().is_some() && self.parts.iter().any(traffic)
    }
}

/// The `pfc_priorities` fact, from one bit a priority.
pub(super) fn priorities(enabled: u8) -> String {
    let on: Vec<_> = (0..8).filter(|bit| enabled >> bit & 1 == 1).map(|bit| bit.to_string()).collect();
    if on.is_empty() { "none".to_owned() } else { on.join(",") }
}
