//! What one reader found out about one port.

use std::sync::Arc;

use fabricscope_model::{FactKey, Signal};

use super::dialect::{Entry, Source};
use super::port::{LinkState, Port, RdmaState};
use super::watched::Watched;

/// A counter as the driver gave it.
#[derive(Debug)]
pub(super) struct Part {
    pub(super) source: Source,
    pub(super) entry: Arc<Entry>,
    pub(super) raw: u64,
    /// Whether it is the total of the port's virtual functions, which is 64 bits wide.
    pub(super) of_functions: bool,
}

impl Part {
    /// Tells the parts of one source apart.
    pub(super) fn id(&self) -> (usize, bool) {
        (self.entry.id, self.of_functions)
    }

    /// Lower for the parts to prefer.
    pub(super) fn rank(&self) -> Rank {
        (self.source, self.entry.rank())
    }
}

pub(super) type Rank = (Source, (bool, u8));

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
        self.parts.push(Part { source, entry: entry.clone(), raw, of_functions: false });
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

impl LinkState {
    pub(crate) fn record(&self, watched: &Watched, reading: &mut Reading) {
        reading.flag(Signal::AdminUp, self.admin_up);
        reading.flag(Signal::LinkUp, self.link_up());
        for (name, count) in &self.counters {
            reading.named(watched, Source::Netdev, name.as_bytes(), *count);
        }
    }
}

impl RdmaState {
    pub(crate) fn record(&self, port: &Port, reading: &mut Reading) {
        const INIT: u64 = 2;
        const ACTIVE: u64 = 4;
        const DISABLED: u64 = 3;
        const LINK_UP: u64 = 5;
        // A port in INIT has a link, and waits only for a subnet manager.
        let trained = self.physical.map(|physical| physical == LINK_UP);
        let up = self.logical.map(|logical| logical >= INIT).max(trained);
        reading.flag(Signal::LinkUp, up);
        reading.flag(Signal::AdminUp, self.physical.map(|physical| physical != DISABLED));
        // A port keeps showing a rate while it is down.
        reading.gauge(Signal::SpeedBps, None, self.rate_bps.filter(|&rate| rate > 0.0 && up != Some(false)));
        let state = self.logical.filter(|&logical| logical > 0 && port.infiniband() != Some(false));
        reading.gauge(Signal::IbPortState, None, state.map(|logical| logical.min(ACTIVE) as f64));
    }
}
