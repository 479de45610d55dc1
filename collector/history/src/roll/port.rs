//! One port's samples, added up into its rollup.

use std::time::Duration;

use fabricscope_model::{Name, PortRef, PortSlot, Quality, Sample, Signal, Time, Work};
use fabricscope_rates::{Belief, Leads, PortSeries, SeriesState, Stamp, is_possible_reading};

use super::mean::{Mean, to_places, to_two_digits};
use crate::rollup::{Event, FecBin, Levels, Rollup, Span};
use crate::tuning::roll::*;
use crate::tuning::{HOUR, MINUTE};

/// More lanes than any module has.
const MOST_LANES: u8 = 16;

/// Whether rollups have a use for this signal.
pub(super) fn is_kept(signal: Signal) -> bool {
    use Signal::*;
    let of_traffic = matches!(signal, RxBytes | TxBytes | PfcRxPauseSeconds | PfcRxFrames);
    let of_errors = matches!(signal, CrcErrors | SymbolErrors | FecUncorrectedCodewords);
    let of_fec = matches!(signal, FecBitCorrections | FecCorrectedCodewords | FecHistogramCodewords);
    let of_state = matches!(signal, LinkDowns | LinkUp | AdminUp | SpeedBps);
    let of_light = matches!(signal, OpticRxPowerDbm | OpticTxPowerDbm | OpticBiasAmperes);
    let of_module = matches!(signal, OpticTemperatureCelsius | OpticBer | OpticHostBer | OpticSnrDb);
    of_traffic || of_errors || of_fec || of_state || of_light || of_module
}

#[derive(Debug, Clone, PartialEq)]
enum Content {
    /// With its growth since the last beat, and that in the rollup so far, which is `None` until some is known.
    Counter {
        counter: Belief,
        lately: f32,
        total: Option<f64>,
        /// Whether it grows while a sound link trains.
        is_noisy: bool,
    },
    Gauge {
        signal: Signal,
        value: Option<f32>,
        mean: Mean,
    },
}

impl SeriesState for Content {
    fn is_steady_counter(&self) -> bool {
        matches!(self, Self::Counter { counter, .. } if counter.is_steady())
    }
}

/// The fields of a [`Rollup`] that the beats add to. The rest are worked out from the series.
#[derive(Debug, Clone, Default)]
pub(super) struct Row {
    pub device: Name,
    pub port: Name,
    from: Time,
    to: Time,
    pub peer: Option<PortRef>,
    pub part: Option<Name>,
    pub serial: Option<Name>,
    after_work: Option<Work>,
    speed_gbps: Option<f32>,
    downs: Option<u64>,
    down_events: Vec<Event>,
    excused: Vec<Span>,
    errors: Option<u64>,
    error_events: Vec<Event>,
    peak_celsius: Option<f32>,
    pub incidents: u32,
    pub jobs_hurt: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Port {
    pub row: Row,
    series: PortSeries<Content>,
    /// The device's time of the last beat.
    settled_at: Time,
    /// Downs since the last beat: by the link's state, and when either that or the counter first showed one.
    falls: u64,
    fell_at: Option<Time>,
    was_down: bool,
    /// Whether it has been shut at any time since the last beat.
    was_shut: bool,
    /// Seconds observed, under load, down and up.
    seconds: [f64; 4],
    /// The highest load sent and received in this window, and in the one before.
    peaks_bps: [Option<[f32; 2]>; 2],
    window_from: Time,
}

impl Port {
    pub fn new(PortRef { device, port }: PortRef, at: Time) -> Self {
        Self {
            row: Row { device, port, from: at, ..Row::default() },
            series: PortSeries::default(),
            settled_at: at,
            falls: 0,
            fell_at: None,
            was_down: false,
            was_shut: false,
            seconds: [0.0; 4],
            peaks_bps: [None; 2],
            window_from: at,
        }
    }

    /// The position of a series, which is made if it is new.
    pub fn position(&mut self, signal: Signal, index: Option<u8>) -> usize {
        use Signal::*;
        self.series.position(signal, index).unwrap_or_else(|| {
            let is_noisy = matches!(signal, SymbolErrors | FecUncorrectedCodewords | FecHistogramCodewords);
            let content = match signal.is_cumulative() {
                true => Content::Counter { counter: Belief::default(), lately: 0.0, total: None, is_noisy },
                false => Content::Gauge { signal, value: None, mean: Mean::default() },
            };
            self.series.push(signal, index, content)
        })
    }

    pub fn take(&mut self, slot: PortSlot, sample: Sample, stamp: Stamp, leads: &mut Leads) {
        let has_fallen = self.series.take(slot, sample, leads, |content, believed, signal| match content {
            Content::Counter { counter, lately, total, .. } => {
                let Some(increment) = counter.read(believed, signal, sample, stamp) else { return false };
                *lately += increment.amount as f32;
                total.get_or_insert_default();
                signal == Signal::LinkDowns && increment.amount > 0.0
            }
            Content::Gauge { value, .. } => {
                let reading = sample.value.as_gauge();
                let is_known = sample.quality != Quality::Gone && is_possible_reading(signal, reading);
                let before = std::mem::replace(value, is_known.then_some(reading as f32));
                let has_fallen = signal == Signal::LinkUp && (before, *value) == (Some(1.0), Some(0.0));
                self.falls += u64::from(has_fallen);
                self.was_shut |= signal == Signal::AdminUp && *value == Some(0.0);
                has_fallen
            }
        });
        self.fell_at = self.fell_at.or(has_fallen.then_some(stamp.at()));
    }

    fn gauge(&self, signal: Signal) -> Option<f32> {
        self.series.iter().filter(|series| series.signal == signal).find_map(|series| match *series.state {
            Content::Gauge { value, .. } => value,
            Content::Counter { .. } => None,
        })
    }

    /// The growth of a signal's counters that have been measured: since the last beat, and in the whole rollup.
    fn growth(&self, signal: Signal) -> Option<(f64, f64)> {
        let own = self.series.iter().filter(|series| series.signal == signal);
        let measured = own.filter_map(|series| match *series.state {
            Content::Counter { lately, total, .. } => Some((f64::from(lately), total?)),
            Content::Gauge { .. } => None,
        });
        measured.reduce(|sum, one| (sum.0 + one.0, sum.1 + one.1))
    }

    fn lately(&self, signal: Signal) -> Option<f64> {
        self.growth(signal).map(|(lately, _)| lately)
    }

    fn total(&self, signal: Signal) -> Option<f64> {
        self.growth(signal).map(|(_, total)| total)
    }

    pub fn excuse(&mut self, span: Span) {
        match self.row.excused.last_mut().filter(|last| last.to >= span.from) {
            Some(last) => last.to = last.to.max(span.to),
            None => self.row.excused.push(span),
        }
    }

    /// Adds what has come since the last beat, up to `now`, when its device was last heard. `gap` is the time
    /// between the device's samples.
    pub fn beat(&mut self, now: Time, gap: Duration, is_silenced: impl Fn(&Name) -> bool) {
        let since = std::mem::replace(&mut self.settled_at, now);
        if now <= since {
            self.settled_at = since;
            return;
        }
        let seconds =
            Some(now.since(since)).filter(|&span| span <= LONGEST_GAP).unwrap_or_default().as_secs_f64();
        let (is_down, is_shut) =
            (self.gauge(Signal::LinkUp) == Some(0.0), self.gauge(Signal::AdminUp) == Some(0.0));
        let downs = self.count_downs(now);
        // A link that was still down at the last beat has trained in this one.
        let is_training = std::mem::replace(&mut self.was_down, is_down) || is_down || downs > 0;
        let errors = self.count_errors(now, is_training);
        let was_shut = std::mem::replace(&mut self.was_shut, is_shut);
        let is_shutting = was_shut && (downs > 0 || !is_shut);
        if is_shutting || (downs + errors > 0 && is_silenced(&self.row.port)) {
            self.excuse(Span { from: since - gap - BOUNCE, to: now + gap + BOUNCE });
        }
        let is_loaded = self.measure_traffic(now, seconds) && !is_down;
        for (sum, holds) in self.seconds.iter_mut().zip([true, is_loaded, is_down && !is_shut, !is_down]) {
            *sum += if holds { seconds } else { 0.0 };
        }
        self.add_series(if is_down { 0.0 } else { seconds }, is_training);
        self.row.to = now;
    }

    /// A counter sees what lies between two samples, and is not fooled by a false state.
    fn count_downs(&mut self, now: Time) -> u64 {
        let (falls, at) = (std::mem::take(&mut self.falls), self.fell_at.take().unwrap_or(now));
        let counted = self.lately(Signal::LinkDowns).map(|downs| downs as u64);
        let Some(count) = counted.or(self.gauge(Signal::LinkUp).map(|_| falls)) else { return 0 };
        *self.row.downs.get_or_insert_default() += count;
        add_event(&mut self.row.down_events, Event { at, count }, MINUTE);
        count
    }

    fn count_errors(&mut self, now: Time, is_training: bool) -> u64 {
        let kinds = [Signal::CrcErrors, Signal::SymbolErrors].map(|signal| self.lately(signal));
        let Some(grown) = kinds.into_iter().flatten().reduce(|sum, one| sum + one) else { return 0 };
        let count = if is_training { 0 } else { grown as u64 };
        *self.row.errors.get_or_insert_default() += count;
        add_event(&mut self.row.error_events, Event { at: now, count }, HOUR);
        count
    }

    /// Returns whether the link was under load.
    fn measure_traffic(&mut self, now: Time, seconds: f64) -> bool {
        let speed_bps = self.gauge(Signal::SpeedBps).filter(|&bps| bps > 0.0);
        self.row.speed_gbps = speed_bps.map(|bps| to_places(f64::from(bps) / 1e9, 1)).or(self.row.speed_gbps);
        let bytes = self.lately(Signal::TxBytes).zip(self.lately(Signal::RxBytes));
        let Some((sent, received)) = bytes.filter(|_| seconds > 0.0) else { return false };
        let bps = [sent, received].map(|bytes| (8.0 * bytes / seconds) as f32);
        if now.since(self.window_from) >= TRAFFIC_WINDOW {
            (self.peaks_bps, self.window_from) = ([None, self.peaks_bps[0]], now);
        }
        self.peaks_bps[0] = Some(self.peaks_bps[0].map_or(bps, |peak| higher(peak, bps)));
        let least_bps = LOADED_RATIO * f64::from(self.row.speed_gbps.unwrap_or(100.0)) * 1e9;
        f64::from(bps[0].max(bps[1])) >= least_bps
    }

    fn add_series(&mut self, up_seconds: f64, is_training: bool) {
        use Signal::*;
        for content in self.series.states_mut() {
            match content {
                Content::Counter { lately, total, is_noisy, .. } => {
                    let is_noise = is_training && *is_noisy;
                    let grown = f64::from(std::mem::take(lately));
                    total.iter_mut().for_each(|total| *total += if is_noise { 0.0 } else { grown });
                }
                Content::Gauge { signal, value: Some(value), mean } => {
                    let is_dark = matches!(signal, OpticRxPowerDbm | OpticTxPowerDbm) && *value <= DARK_DBM;
                    let is_off = *signal == OpticBiasAmperes && *value <= 0.0;
                    mean.add(*value, if is_dark || is_off { 0.0 } else { up_seconds });
                    if *signal == OpticTemperatureCelsius {
                        self.row.peak_celsius =
                            Some(self.row.peak_celsius.unwrap_or(f32::MIN).max(value.round()));
                    }
                }
                Content::Gauge { value: None, .. } => {}
            }
        }
    }

    /// The highest load of the last minutes, sent and received, if the port was read in them.
    pub fn recent_bps(&self, now: Time, gap: Duration) -> Option<[f32; 2]> {
        let is_current = now.since(self.settled_at) <= TRAFFIC_WINDOW.max(2 * gap);
        self.peaks_bps.into_iter().flatten().reduce(higher).filter(|_| is_current)
    }

    fn means(&self, signal: Signal) -> impl Iterator<Item = (Option<u8>, f64)> {
        self.series.iter().filter(move |series| series.signal == signal).filter_map(|series| {
            match *series.state {
                Content::Gauge { mean, .. } => Some((series.index, mean.get()?)),
                Content::Counter { .. } => None,
            }
        })
    }

    fn lanes(&self, signal: Signal, scale: f64, places: i32) -> Vec<Option<f32>> {
        let mut lanes = Vec::new();
        for (lane, mean) in self.means(signal).filter(|(lane, _)| *lane <= Some(MOST_LANES)) {
            let position = usize::from(lane.unwrap_or(1).max(1)) - 1;
            lanes.resize(lanes.len().max(position + 1), None);
            lanes[position] = Some(to_places(mean * scale, places));
        }
        lanes
    }

    fn levels(&self) -> Levels {
        let all = |signal| self.means(signal).map(|(_, mean)| mean);
        // Where only codewords are counted, each stands for one bit, which makes the ratio a lower bound.
        let repairs = self.total(Signal::FecBitCorrections).or(self.total(Signal::FecCorrectedCodewords));
        let line_bits =
            self.row.speed_gbps.map(|gbps| f64::from(gbps) * 1e9 * LINE_OVERHEAD * self.seconds[3]);
        let ber = repairs.zip(line_bits.filter(|&bits| bits > 0.0)).map(|(repairs, bits)| repairs / bits);
        Levels {
            rx_dbm: self.lanes(Signal::OpticRxPowerDbm, 1.0, 1),
            tx_dbm: self.lanes(Signal::OpticTxPowerDbm, 1.0, 1),
            bias_ma: self.lanes(Signal::OpticBiasAmperes, 1e3, 1),
            celsius: all(Signal::OpticTemperatureCelsius).next().map(|mean| to_places(mean, 0)),
            ber: ber.map(to_two_digits),
            module_ber: all(Signal::OpticBer).reduce(f64::max).map(to_two_digits),
            host_ber: all(Signal::OpticHostBer).reduce(f64::max).map(to_two_digits),
            snr_db: all(Signal::OpticSnrDb).reduce(f64::min).map(|mean| to_places(mean, 1)),
        }
    }

    fn fec_bins(&self) -> Vec<FecBin> {
        let histogram = self.series.iter().filter(|series| series.signal == Signal::FecHistogramCodewords);
        let mut totals: Vec<_> = histogram
            .filter_map(|series| match *series.state {
                Content::Counter { total, .. } => Some((series.index?, total.unwrap_or(0.0))),
                Content::Gauge { .. } => None,
            })
            .collect();
        totals.sort_by_key(|&(high, _)| high);
        let lows = [0].into_iter().chain(totals.iter().map(|(high, _)| high.saturating_add(1)));
        let bins =
            lows.zip(&totals).map(|(low, &(high, count))| FecBin { low, high, count: to_two_digits(count) });
        bins.filter(|bin| bin.high > 0 && bin.count > 0.0).collect()
    }

    /// The rollup so far; `None` if it says nothing.
    pub fn rollup(&self) -> Option<Rollup> {
        let [observed, loaded, down, _] = self.seconds;
        let has_news = !(self.row.down_events.is_empty() && self.row.excused.is_empty())
            || self.row.after_work.is_some();
        let capacity = self
            .row
            .speed_gbps
            .map(|gbps| f64::from(gbps) * 1e9 / 8.0 * observed)
            .filter(|&bytes| bytes > 0.0);
        let load = |signal| Some(to_places(self.total(signal)? / capacity?, 2));
        let row = (observed > 0.0 || has_news).then(|| self.row.clone())?;
        Some(Rollup {
            device: row.device,
            port: row.port,
            from: row.from,
            to: row.to.max(row.from),
            peer: row.peer,
            part: row.part,
            serial: row.serial,
            after_work: row.after_work,
            speed_gbps: row.speed_gbps,
            downs: row.downs,
            down_events: row.down_events,
            excused: row.excused,
            errors: row.errors,
            error_events: row.error_events,
            peak_celsius: row.peak_celsius,
            incidents: row.incidents,
            jobs_hurt: row.jobs_hurt,
            observed_seconds: observed.round() as u32,
            loaded_seconds: loaded.round() as u32,
            down_seconds: down.round() as u32,
            symbol_errors: self.total(Signal::SymbolErrors).map(|count| count as u64),
            uncorrected: self.total(Signal::FecUncorrectedCodewords).map(|count| count as u64),
            fec_bins: self.fec_bins(),
            levels: self.levels(),
            paused_seconds: self.total(Signal::PfcRxPauseSeconds).map(to_two_digits),
            pause_frames: self.total(Signal::PfcRxFrames).map(to_two_digits),
            tx_load: load(Signal::TxBytes),
            rx_load: load(Signal::RxBytes),
        })
    }

    /// Ends the rollup, and starts the next at `at`.
    pub fn cut(&mut self, at: Time, after_work: Option<Work>) -> Option<Rollup> {
        let ended = self.rollup();
        let Row { device, port, peer, part, serial, speed_gbps, .. } = std::mem::take(&mut self.row);
        self.row =
            Row { device, port, peer, part, serial, speed_gbps, after_work, from: at, ..Row::default() };
        self.seconds = [0.0; 4];
        for content in self.series.states_mut() {
            match content {
                Content::Counter { lately, total, .. } => *total = (*lately > 0.0).then_some(0.0),
                Content::Gauge { mean, .. } => *mean = Mean::default(),
            }
        }
        ended
    }
}

fn higher(one: [f32; 2], other: [f32; 2]) -> [f32; 2] {
    [one[0].max(other[0]), one[1].max(other[1])]
}

/// Adds an event, to the last one if that is within `step` of it.
fn add_event(events: &mut Vec<Event>, event: Event, step: Duration) {
    let is_full = events.len() >= MOST_EVENTS;
    match events.last_mut() {
        _ if event.count == 0 => {}
        Some(last) if is_full => *last = Event { count: last.count + event.count, ..event },
        Some(last) if event.at.since(last.at) < step => last.count += event.count,
        _ => events.push(Event { at: event.at.floor(Duration::from_secs(1)), ..event }),
    }
}
