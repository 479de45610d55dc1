//! A port's counters and gauges, and which of them each kind of port reports.

use std::ops::{Index, IndexMut};

use fabricscope_model::Signal::{self, *};
use fabricscope_model::Value;

use crate::hardware::LANES;
use crate::random::Random;
use crate::wiring::{Tier, Transport};

/// The priority, and the queue, that carries RoCE.
pub(crate) const LOSSLESS: u8 = 3;
pub(crate) const BEST_EFFORT: u8 = 0;
pub(crate) const CNP_QUEUE: u8 = 6;

const PER_LANE: [Signal; 3] = [OpticRxPowerDbm, OpticTxPowerDbm, OpticBiasAmperes];
const OTHER_QUEUES: [(Signal, u8); 3] =
    [(QueueTxBytes, BEST_EFFORT), (QueueDrops, BEST_EFFORT), (QueueDrops, CNP_QUEUE)];
const FIRST_LANE: usize = Signal::ALL.len() + OTHER_QUEUES.len();

/// A series of a port, with its place in [`Meters`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct Series {
    pub signal: Signal,
    pub index: Option<u8>,
    slot: usize,
}

/// Indexed by a signal alone for the port's or the lossless priority's, or with a lane or another queue.
/// Counters keep their fractions, so that slow rates add up; durations are in nanoseconds.
#[derive(Debug, Clone)]
pub(crate) struct Meters([f64; FIRST_LANE + PER_LANE.len() * LANES]);

fn slot(signal: Signal, index: u8) -> usize {
    match PER_LANE.iter().position(|&other| other == signal) {
        Some(row) => FIRST_LANE + row * LANES + usize::from(index) - 1,
        None => OTHER_QUEUES
            .iter()
            .position(|&other| other == (signal, index))
            .map_or(signal as usize, |row| Signal::ALL.len() + row),
    }
}

/// What a port of this kind reports.
pub(crate) fn reported(transport: Transport, tier: Tier) -> Vec<Series> {
    let (host, ethernet) = (tier == Tier::Host, transport != Transport::Infiniband);
    let groups: [(bool, &[Signal]); 9] = [
        (true, &[LinkUp, AdminUp, SpeedBps, LinkDowns, RxBytes, TxBytes, RxPackets, TxPackets, TxDiscards]),
        (true, &[CrcErrors, FecBitCorrections, FecCorrectedCodewords, FecUncorrectedCodewords]),
        (true, &[OpticTemperatureCelsius, OpticVoltageVolts]),
        (ethernet, &[RxDiscards, PauseRxFrames, PauseTxFrames, IngressDrops, PfcWatchdogTrips]),
        (ethernet, &[PfcRxFrames, PfcTxFrames, PfcRxPauseSeconds, PfcTxPauseSeconds]),
        (ethernet && !host, &[EcnMarkedPackets, QueueDrops, QueueTxBytes, QueueDepthBytes]),
        (ethernet && host, &[CnpSent, CnpHandled, CnpIgnored, EcnReceivedPackets]),
        (!ethernet, &[IbPortState, IbXmitWaitTicks, IbLinkRecoveries, SymbolErrors]),
        (
            host,
            &[
                RdmaOutOfSequence,
                RdmaSequenceErrors,
                RdmaAckTimeouts,
                RdmaRetransmits,
                RdmaRetriesExceeded,
                PcieStallEvents,
                PcieSpeedBps,
                PcieMaxSpeedBps,
            ],
        ),
    ];
    let plain = groups.into_iter().filter(|group| group.0).flat_map(|group| group.1).map(|&signal| Series {
        signal,
        index: signal.dimension().map(|_| LOSSLESS),
        slot: signal as usize,
    });
    let queues = OTHER_QUEUES.into_iter().filter(|_| ethernet && !host);
    let lanes = PER_LANE.into_iter().flat_map(|signal| (1..=LANES as u8).map(move |lane| (signal, lane)));
    let indexed = |(signal, index)| Series { signal, index: Some(index), slot: slot(signal, index) };
    plain.chain(queues.chain(lanes).map(indexed)).collect()
}

impl Series {
    /// Whether the module measures it, and so refreshes it only now and then.
    pub fn is_optical(self) -> bool {
        self.slot >= FIRST_LANE || matches!(self.signal, OpticTemperatureCelsius | OpticVoltageVolts)
    }
}

impl Meters {
    /// Counters with a past: only their growth means anything.
    pub fn aged(series: &[Series], random: &mut Random) -> Self {
        let mut meters = Self([0.0; _]);
        for series in series.iter().filter(|series| series.signal.is_cumulative()) {
            let most = match series.signal {
                RxBytes | TxBytes | QueueTxBytes | IbXmitWaitTicks => 4e12,
                PfcRxPauseSeconds | PfcTxPauseSeconds => 1e11,
                RxPackets | TxPackets | FecBitCorrections | FecCorrectedCodewords => 1e9,
                PfcRxFrames | PfcTxFrames | EcnMarkedPackets | EcnReceivedPackets | CnpSent | CnpHandled => {
                    1e7
                }
                LinkDowns | PfcWatchdogTrips | IbLinkRecoveries | RdmaRetriesExceeded => 8.0,
                _ => 500.0,
            };
            meters.0[series.slot] = random.within(0.0..most).floor();
        }
        meters
    }

    pub fn clear(&mut self, series: &[Series]) {
        series
            .iter()
            .filter(|series| series.signal.is_cumulative())
            .for_each(|series| self.0[series.slot] = 0.0);
    }

    pub fn read(&self, series: Series) -> Value {
        let value = self.0[series.slot];
        if series.signal.is_cumulative() { Value::counter(value as u64) } else { Value::gauge(value) }
    }
}

impl Index<Signal> for Meters {
    type Output = f64;

    fn index(&self, signal: Signal) -> &f64 {
        &self.0[signal as usize]
    }
}

impl IndexMut<Signal> for Meters {
    fn index_mut(&mut self, signal: Signal) -> &mut f64 {
        &mut self.0[signal as usize]
    }
}

impl Index<(Signal, u8)> for Meters {
    type Output = f64;

    fn index(&self, (signal, index): (Signal, u8)) -> &f64 {
        &self.0[slot(signal, index)]
    }
}

impl IndexMut<(Signal, u8)> for Meters {
    fn index_mut(&mut self, (signal, index): (Signal, u8)) -> &mut f64 {
        &mut self.0[slot(signal, index)]
    }
}
