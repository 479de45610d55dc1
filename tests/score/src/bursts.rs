//! Squeezes steady traffic into part of each second, as training does.

use std::collections::BTreeMap;

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{Batch, Name, Time, Value};

use crate::chance::chance;
use crate::growth::{Growth, PortGrowth};

/// The share of each second that has traffic.
const BUSY_SHARE: f64 = 0.3;
/// A link that is held for this share of an interval is shut, and stays so while the senders rest.
const SHUT_SHARE: f64 = 0.98;
/// A lasting pause is renewed after half of 65,535 quanta of 512 bit times.
const RENEWAL_BITS: f64 = 65_535.0 * 512.0 / 2.0;

#[derive(Clone, Copy)]
struct Count {
    steady: u64,
    /// How far the bursty counter is behind the steady one.
    behind: f64,
}

pub struct Bursts {
    seed: u64,
    growth: Growth,
    counts: BTreeMap<Name, Vec<Option<Count>>>,
}

impl Bursts {
    pub fn new(seed: u64) -> Self {
        Self { seed, growth: Growth::default(), counts: BTreeMap::new() }
    }

    pub fn apply(&mut self, at: Time, batch: &mut Batch) {
        let ports = self.growth.take(at, batch);
        let counts = self.counts.entry(batch.device.clone()).or_default();
        counts.resize(batch.layout.ids().len(), None);
        for sample in &mut batch.samples {
            let series = batch.layout.series(sample.series);
            let rests = ports.get(series.port).is_none_or(|port| rests(series.signal, port));
            if series.signal.is_cumulative() {
                let (steady, slot) = (sample.value.as_counter(), &mut counts[sample.series.position()]);
                let idle_share = if rests { 1.0 - BUSY_SHARE } else { 0.0 };
                let last = slot.filter(|last| last.steady <= steady);
                let behind =
                    last.map_or(0.0, |last| last.behind + idle_share * (steady - last.steady) as f64);
                *slot = Some(Count { steady, behind });
                sample.value = Value::counter(steady.saturating_sub(behind as u64));
            } else if series.signal == QueueDepthBytes && rests {
                let queue = format!("{} {}", batch.device, series.port);
                if chance(self.seed, &queue, at.nanos()) >= BUSY_SHARE {
                    sample.value = Value::gauge(0.0);
                }
            }
        }
    }
}

/// Whether the signal stops when the senders do.
fn rests(signal: Signal, port: &PortGrowth) -> bool {
    let is_held = || port.held_share() >= SHUT_SHARE;
    // A queue whose watchdog has fired counts the frames of a lasting pause, and no time.
    let ignores_lasting_pause = || {
        let renewals = port.seconds * port.speed_bps / RENEWAL_BITS;
        port.held_share() == 0.0 && port.of(PfcRxFrames) >= SHUT_SHARE * renewals
    };
    match signal {
        PfcRxFrames => !is_held() && !ignores_lasting_pause(),
        PfcRxPauseSeconds | IbXmitWaitTicks | TxDiscards | QueueDepthBytes => !is_held(),
        PfcTxFrames | PfcTxPauseSeconds => port.of(PfcTxPauseSeconds) < SHUT_SHARE * port.seconds,
        LinkDowns | IbLinkRecoveries | PfcWatchdogTrips | RdmaAckTimeouts | RdmaRetriesExceeded => false,
        SymbolErrors | FecBitCorrections | FecCorrectedCodewords | FecUncorrectedCodewords => false,
        _ => !signal.is_of_mesh(),
    }
}
