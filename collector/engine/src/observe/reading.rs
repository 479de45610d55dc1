//! What one port's own series say at one judgement.

use std::ops::Index;
use std::sync::LazyLock;

use fabricscope_model::Signal;
use fabricscope_rates::PortSeries;
use serde::{Deserialize, Serialize};

use super::cadence::{Closing, Groups, News};
use super::series::{Content, Rate, Silence, Status, Track};
use crate::sparse::Blank;

/// The values of `ib_port_state`.
const IB_INITIALISING: [f32; 2] = [2.0, 3.0];
const IB_ACTIVE: f32 = 4.0;

/// A counter that detectors use, summed over its priorities or queues.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    RxBytes,
    TxBytes,
    RxPackets,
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
    RetriesExceeded,
    PcieStalls,
}

const COUNTS: usize = Count::PcieStalls as usize + 1;

impl Count {
    fn of(signal: Signal, index: Option<u8>, queues: Queues) -> Option<Self> {
        let lossless = index.is_some_and(|priority| priority < 8 && queues.lossless & (1 << priority) != 0);
        Some(match signal {
            Signal::RxBytes => Self::RxBytes,
            Signal::TxBytes => Self::TxBytes,
            Signal::RxPackets => Self::RxPackets,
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
            Signal::RdmaRetriesExceeded => Self::RetriesExceeded,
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

/// A port's deepest queue.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Depth {
    pub bytes: f32,
    pub queue: Option<u8>,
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
    /// A NIC that has vanished from its host, and so counts as down.
    pub missing: bool,
    pub speed_bps: Option<f32>,
    pub received: Pause,
    pub sent: Pause,
    pub wait_ticks: Option<Rate>,
    pub depth: Option<Depth>,
    /// Bytes from the queue of the priority that is paused most.
    pub paused_queue_bytes: Option<Rate>,
    /// The lossless priority that dropped most.
    pub dropping: Option<Worst>,
    pub pcie_bps: Option<f32>,
    pub pcie_max_bps: Option<f32>,
    /// Whether its module was read since the last judgement.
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

/// What a port's counters have gathered.
pub(super) fn news(series: &PortSeries<Track>) -> News {
    let mut news = News::default();
    for series in series.iter().filter(|series| series.sampled) {
        let Some(tally) = series.tally() else { continue };
        let is_bytes = matches!(series.signal, Signal::RxBytes | Signal::TxBytes);
        news.any_in_doubt |= tally.counter.is_in_doubt();
        news.bytes_in_doubt |= is_bytes && tally.counter.is_in_doubt();
        let Some(group) = series.group else { continue };
        news.waited[group as usize] = news.waited[group as usize].max(tally.waited);
        news.changed[group as usize] |= tally.amount > 0.0;
        if series.rises == 2 {
            news.unbroken_gap[group as usize] = Some(series.gap());
        }
        if is_bytes {
            news.bytes = news.bytes.max(tally.amount);
        } else if matches!(series.signal, Signal::PfcRxPauseSeconds | Signal::PfcTxPauseSeconds) {
            news.paused_seconds = news.paused_seconds.max(tally.amount);
        }
    }
    news
}

/// What reading a port needs to know beside its series.
pub(super) struct Moment {
    pub news: News,
    pub closings: Groups<Closing>,
    pub silence: Silence,
    pub queues: Queues,
}

/// What a series says at one judgement.
#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Rate(Rate),
    Level(Level),
    Saturated,
}

#[derive(Clone, Copy)]
pub(super) struct Level {
    value: f32,
    falls: u32,
    sampled: bool,
}

impl Moment {
    /// Ends a series' interval, if that is due.
    fn close(&self, track: &mut Track) -> Option<Outcome> {
        let sampled = std::mem::take(&mut track.sampled);
        match (track.status, &mut track.content) {
            (Status::Gone, _) => None,
            (Status::Saturated, _) => Some(Outcome::Saturated),
            (_, Content::Gauge(gauge)) => {
                let falls = std::mem::take(&mut gauge.falls);
                Some(Outcome::Level(Level { value: gauge.value?, falls, sampled }))
            }
            (_, Content::Tally(tally)) => {
                // A port whose byte counter lies is not believed about anything else.
                if self.news.bytes_in_doubt {
                    (tally.amount, tally.waited) = (0.0, 0.0);
                }
                let closing = track.group.map_or(Closing::AT_ONCE, |group| self.closings[group as usize]);
                track.rate(closing, self.silence).map(Outcome::Rate)
            }
        }
    }
}

impl Reading {
    /// The growth since the last judgement; zero if there is no news.
    pub fn grew(&self, count: Count) -> f32 {
        self[count].map_or(0.0, |rate| rate.count)
    }

    pub fn rate(&self, count: Count) -> Option<f32> {
        self[count].map(|rate| rate.per_second)
    }

    /// Reads `series` afresh, ending their intervals.
    pub(super) fn take(
        &mut self,
        series: &mut PortSeries<Track>,
        moment: &Moment,
        room: &mut Vec<Option<Outcome>>,
    ) {
        let (up, shut) = (self.up, self.shut);
        self.counts.clear();
        *self = Self { counts: std::mem::take(&mut self.counts), fresh: true, ..Self::default() };
        let mut queue_bytes = [None; 8];
        for (signal, index, outcome) in series.outcomes(room, |track| moment.close(track)) {
            match (outcome, index.filter(|_| signal == Signal::QueueTxBytes)) {
                (Outcome::Saturated, _) => self.saturated = self.saturated.into_iter().chain([signal]).min(),
                (Outcome::Level(level), _) => self.add_gauge(signal, index, level),
                (Outcome::Rate(rate), Some(queue @ 0..8)) => queue_bytes[usize::from(queue)] = Some(rate),
                (Outcome::Rate(rate), _) => self.add_counter(signal, index, rate, moment.queues),
            }
        }
        let paused = [self.received.seconds, self.received.frames].into_iter().flatten();
        let priority = paused.filter(|worst| worst.rate.per_second > 0.0).find_map(|worst| worst.index);
        self.paused_queue_bytes = priority.and_then(|priority| *queue_bytes.get(usize::from(priority))?);
        // A row of zeros takes the link's state with it.
        if moment.news.any_in_doubt && up == Some(true) {
            (self.up, self.shut, self.falls) = (up, shut, 0);
        }
        self.up = if self.missing { Some(false) } else { self.up };
    }

    fn add_counter(&mut self, signal: Signal, index: Option<u8>, rate: Rate, queues: Queues) {
        let moves = rate.per_second > 0.0;
        match signal {
            Signal::PfcRxPauseSeconds => keep_worst(&mut self.received.seconds, rate, index),
            Signal::PfcTxPauseSeconds => keep_worst(&mut self.sent.seconds, rate, index),
            Signal::PfcRxFrames => keep_worst(&mut self.received.frames, rate, index),
            Signal::PfcTxFrames => keep_worst(&mut self.sent.frames, rate, index),
            // Link-wide counters that stand still say nothing of PFC.
            Signal::PauseRxSeconds if moves => keep_worst(&mut self.received.seconds, rate, None),
            Signal::PauseTxSeconds if moves => keep_worst(&mut self.sent.seconds, rate, None),
            Signal::PauseRxFrames if moves => keep_worst(&mut self.received.frames, rate, None),
            Signal::PauseTxFrames if moves => keep_worst(&mut self.sent.frames, rate, None),
            Signal::IbXmitWaitTicks => self.wait_ticks = Some(rate),
            _ => {}
        }
        let Some(count) = Count::of(signal, index, queues) else { return };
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

    fn add_gauge(&mut self, signal: Signal, index: Option<u8>, Level { value, falls, sampled }: Level) {
        use Signal::*;
        let positive = (value > 0.0).then_some(value);
        match signal {
            LinkUp => (self.up, self.falls) = (Some(value != 0.0), falls),
            AdminUp => self.shut = value == 0.0,
            IbPortState => {
                self.initialising = IB_INITIALISING.contains(&value);
                self.up = self.up.or(Some(value == IB_ACTIVE));
            }
            NicMissing => self.missing = value != 0.0,
            SpeedBps => self.speed_bps = positive,
            PcieSpeedBps => self.pcie_bps = positive,
            PcieMaxSpeedBps => self.pcie_max_bps = positive,
            QueueDepthBytes
                if self.depth.is_none_or(|deepest| (value, deepest.queue) > (deepest.bytes, index)) =>
            {
                self.depth = Some(Depth { bytes: value, queue: index });
            }
            OpticRxPowerDbm
            | OpticTxPowerDbm
            | OpticBiasAmperes
            | OpticTemperatureCelsius
            | OpticVoltageVolts => self.new_optics |= sampled,
            _ => {}
        }
    }

    /// Keeps the rates through a judgement that brought no samples.
    pub(super) fn rest(&mut self) {
        let Self { received, sent, .. } = self;
        let worst = [&mut received.seconds, &mut received.frames, &mut sent.seconds, &mut sent.frames];
        let worst = worst.into_iter().flatten().map(|worst| &mut worst.rate);
        let others = self.wait_ticks.iter_mut().chain(&mut self.paused_queue_bytes);
        for rate in self.counts.iter_mut().flatten().chain(others).chain(worst) {
            (rate.span, rate.count) = (0.0, 0.0);
        }
        (self.fresh, self.falls, self.new_optics) = (false, 0, false);
    }
}
