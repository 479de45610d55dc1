//! What one port's own series say at one judgement.

use std::ops::Index;
use std::sync::LazyLock;

use fabricscope_model::{Signal, Time};
use serde::{Deserialize, Serialize};

use super::cadence::{Closing, Group};
use super::series::{Rate, Series, Standing};
use crate::sparse::Blank;

/// A counter that detectors use, summed over its priorities or queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    RxBytes,
    TxBytes,
    TxPackets,
    TxDiscards,
    Downs,
    Crc,
    Symbol,
    Uncorrected,
    Recoveries,
    FecBits,
    FecCodewords,
    LinkPauseSent,
    Trips,
    /// On lossless priorities only.
    IngressDrops,
    /// On lossless priorities only.
    QueueDrops,
    /// From the queue that carries CNPs.
    CnpDrops,
    Marks,
    MarksReceived,
    CnpSent,
    CnpHandled,
    CnpIgnored,
    OutOfSequence,
    SequenceErrors,
    Retransmits,
    AckTimeouts,
    PcieStalls,
}

const COUNTS: usize = Count::PcieStalls as usize + 1;

impl Count {
    fn of(signal: Signal, index: Option<u8>, queues: Queues) -> Option<Self> {
        let lossless = index.is_some_and(|priority| priority < 8 && queues.lossless & (1 << priority) != 0);
        Some(match signal {
            Signal::RxBytes => Self::RxBytes,
            Signal::TxBytes => Self::TxBytes,
            Signal::TxPackets => Self::TxPackets,
            Signal::TxDiscards => Self::TxDiscards,
            Signal::LinkDowns => Self::Downs,
            Signal::CrcErrors => Self::Crc,
            Signal::SymbolErrors => Self::Symbol,
            Signal::FecUncorrectedCodewords => Self::Uncorrected,
            Signal::IbLinkRecoveries => Self::Recoveries,
            Signal::FecBitCorrections => Self::FecBits,
            Signal::FecCorrectedCodewords => Self::FecCodewords,
            Signal::PauseTxFrames => Self::LinkPauseSent,
            Signal::PfcWatchdogTrips => Self::Trips,
            Signal::IngressDrops if lossless => Self::IngressDrops,
            Signal::QueueDrops if lossless => Self::QueueDrops,
            Signal::QueueDrops if index == Some(queues.cnp) => Self::CnpDrops,
            Signal::EcnMarkedPackets => Self::Marks,
            Signal::EcnReceivedPackets => Self::MarksReceived,
            Signal::CnpSent => Self::CnpSent,
            Signal::CnpHandled => Self::CnpHandled,
            Signal::CnpIgnored => Self::CnpIgnored,
            Signal::RdmaOutOfSequence => Self::OutOfSequence,
            Signal::RdmaSequenceErrors => Self::SequenceErrors,
            Signal::RdmaRetransmits => Self::Retransmits,
            Signal::RdmaAckTimeouts => Self::AckTimeouts,
            Signal::PcieStallEvents => Self::PcieStalls,
            _ => return None,
        })
    }
}

/// The highest rate among a signal's priorities or queues.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Worst {
    pub rate: Rate,
    pub index: Option<u8>,
}

fn keep_worst(worst: &mut Option<Worst>, rate: Rate, index: Option<u8>) {
    // A port total says less than the priority behind it, so it wins only where no priority moves.
    let rank = |rate: Rate, index: Option<u8>| {
        (index.is_some() && rate.per_second > 0.0, rate.per_second, std::cmp::Reverse(index))
    };
    if worst.is_none_or(|old| rank(rate, index) > rank(old.rate, old.index)) {
        *worst = Some(Worst { rate, index });
    }
}

/// Pause in one direction.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Pause {
    pub seconds: Option<Worst>,
    pub frames: Option<Worst>,
}

/// Everything is `None` that the port does not report, and while its device is silent.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Reading {
    /// The counts that the port has, which are a third of all or fewer.
    counts: Vec<Option<Rate>>,
    /// Where each count is in `counts`, from 1; 0 if it is not there.
    places: [u8; COUNTS],
    /// Whether the device was heard since the last judgement.
    pub fresh: bool,
    pub up: Option<bool>,
    /// Falls of `link_up` since the last judgement.
    pub falls: u32,
    pub shut: bool,
    /// An InfiniBand port whose link is up, but which no subnet manager has made active.
    pub initialising: bool,
    pub speed_bps: Option<f32>,
    pub received: Pause,
    pub sent: Pause,
    pub wait_ticks: Option<Rate>,
    /// The deepest queue, with its bytes as the rate.
    pub depth: Option<Worst>,
    /// Bytes a second from each of the first eight queues.
    pub queue_bytes: [Option<f32>; 8],
    /// The lossless priority that dropped most.
    pub dropping: Option<Worst>,
    pub pcie_bps: Option<f32>,
    pub pcie_max_bps: Option<f32>,
    pub new_optics: bool,
    pub saturated: Option<Signal>,
}

impl Index<Count> for Reading {
    type Output = Option<Rate>;

    fn index(&self, count: Count) -> &Option<Rate> {
        self.counts.get(usize::from(self.places[count as usize]).wrapping_sub(1)).unwrap_or(&None)
    }
}

impl Blank for Reading {
    fn blank() -> &'static Self {
        static BLANK: LazyLock<Reading> = LazyLock::new(Reading::default);
        &BLANK
    }
}

/// What a port's queues are for.
#[derive(Clone, Copy)]
pub(super) struct Queues {
    /// A bit for each lossless priority.
    pub lossless: u8,
    pub cnp: u8,
}

/// What reading a port needs to know of its device.
pub(super) struct Moment {
    pub now: Time,
    pub period: f32,
    /// How long a rate holds without a new sample.
    pub patience: f32,
    pub closings: [Closing; 4],
}

impl Reading {
    pub(super) fn of_speed(speed_bps: Option<f32>) -> Self {
        Self { speed_bps, ..Self::default() }
    }

    /// The growth since the last judgement; zero if there is no news.
    pub fn grew(&self, count: Count) -> f32 {
        self[count].map_or(0.0, |rate| rate.count)
    }

    pub fn rate(&self, count: Count) -> Option<f32> {
        self[count].map(|rate| rate.per_second)
    }

    /// Reads `series` afresh, closing their intervals.
    pub(super) fn take(&mut self, series: &mut [Series], moment: &Moment, queues: Queues) {
        self.counts.clear();
        *self = Self { counts: std::mem::take(&mut self.counts), fresh: true, ..Self::default() };
        for series in series {
            let sampled = std::mem::take(&mut series.sampled);
            match series.standing {
                Standing::Gone => {}
                Standing::Saturated => {
                    self.saturated = self.saturated.into_iter().chain([series.signal]).min();
                }
                _ if series.signal.is_cumulative() => {
                    let closing = moment.closings[Group::of(series.signal) as usize];
                    let closed = if closing.closes { series.close(closing.covers) } else { None };
                    let rate = closed.or_else(|| series.held(moment.now, moment.patience, moment.period));
                    if let Some(rate) = rate {
                        let span = rate.span.min(moment.patience.max(1.5 * series.gap.min(60.0)));
                        self.add_counter(series, Rate { span, ..rate }, queues);
                    }
                }
                _ => self.add_gauge(series, sampled),
            }
        }
    }

    fn add_counter(&mut self, series: &Series, rate: Rate, queues: Queues) {
        let index = series.index;
        // No port is paused for longer than the time that passed; a counter that says so has jumped.
        let possible = rate.count <= 2.0 * rate.span + 65.0;
        match series.signal {
            Signal::PfcRxPauseSeconds if possible => keep_worst(&mut self.received.seconds, rate, index),
            Signal::PfcTxPauseSeconds if possible => keep_worst(&mut self.sent.seconds, rate, index),
            Signal::PauseRxSeconds if possible && rate.per_second > 0.0 => {
                keep_worst(&mut self.received.seconds, rate, None);
            }
            Signal::PauseTxSeconds if possible && rate.per_second > 0.0 => {
                keep_worst(&mut self.sent.seconds, rate, None);
            }
            Signal::PfcRxFrames => keep_worst(&mut self.received.frames, rate, index),
            Signal::PfcTxFrames => keep_worst(&mut self.sent.frames, rate, index),
            Signal::PauseRxFrames if rate.per_second > 0.0 => {
                keep_worst(&mut self.received.frames, rate, None)
            }
            Signal::PauseTxFrames if rate.per_second > 0.0 => keep_worst(&mut self.sent.frames, rate, None),
            Signal::IbXmitWaitTicks => self.wait_ticks = Some(rate),
            Signal::QueueTxBytes => {
                if let Some(slot) = index.and_then(|queue| self.queue_bytes.get_mut(usize::from(queue))) {
                    *slot = Some(rate.per_second);
                }
            }
            _ => {}
        }
        let Some(count) = Count::of(series.signal, index, queues) else { return };
        if matches!(count, Count::IngressDrops | Count::QueueDrops) {
            keep_worst(&mut self.dropping, rate, index);
        }
        let place = &mut self.places[count as usize];
        if *place == 0 {
            self.counts.reserve_exact(1);
            self.counts.push(None);
            *place = self.counts.len() as u8;
        }
        let sum = self.counts[usize::from(*place) - 1].get_or_insert_default();
        sum.per_second += rate.per_second;
        sum.count += rate.count;
        sum.span = sum.span.max(rate.span);
    }

    fn add_gauge(&mut self, series: &mut Series, sampled: bool) {
        let value = series.gauge();
        let positive = (value > 0.0).then_some(value);
        match series.signal {
            Signal::LinkUp => (self.up, self.falls) = (Some(value != 0.0), series.take_falls()),
            Signal::AdminUp => self.shut = value == 0.0,
            Signal::IbPortState => {
                self.initialising = value == 2.0 || value == 3.0;
                self.up = self.up.or(Some(value == 4.0));
            }
            Signal::SpeedBps => self.speed_bps = positive,
            Signal::PcieSpeedBps => self.pcie_bps = positive,
            Signal::PcieMaxSpeedBps => self.pcie_max_bps = positive,
            Signal::QueueDepthBytes => {
                let span = if sampled { series.gap } else { 0.0 };
                keep_worst(&mut self.depth, Rate { per_second: value, span, count: 0.0 }, series.index);
            }
            Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm | Signal::OpticBiasAmperes if sampled => {
                series.learn_baseline();
                self.new_optics = true;
            }
            Signal::OpticTemperatureCelsius | Signal::OpticVoltageVolts => self.new_optics |= sampled,
            _ => {}
        }
    }

    /// Keeps the rates through a judgement that brought no samples.
    pub(super) fn rest(&mut self) {
        let Self { received, sent, depth, .. } = self;
        let worst = [&mut received.seconds, &mut received.frames, &mut sent.seconds, &mut sent.frames, depth];
        let worst = worst.into_iter().flatten().map(|worst| &mut worst.rate);
        for rate in self.counts.iter_mut().flatten().chain(&mut self.wait_ticks).chain(worst) {
            (rate.span, rate.count) = (0.0, 0.0);
        }
        (self.fresh, self.falls, self.new_optics) = (false, 0, false);
    }
}
