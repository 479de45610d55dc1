//! One port of an ageing fabric: its module as built, and what it reads each hour.

use std::f64::consts::TAU;

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{BatchWriter, SeriesId, Value};

use super::ailment::Harm;
use crate::error_ratios::{after_fec, before_fec};
use crate::hardware::LANES;
use crate::random::Random;

pub(super) const SPEED_BPS: f64 = 400e9;
const HOUR_SECONDS: f64 = 3600.0;
const CODEWORD_BITS: f64 = 5440.0;
const BINS: usize = 16;
/// A link has this much light to spare. Each further decibel that it loses costs this many decades.
const SPARE_DB: f64 = 1.0;
const DECADES_A_DB: f64 = 0.8;
/// Heat past this costs a decade for so many degrees.
const WARM_CELSIUS: f64 = 62.0;
const CELSIUS_A_DECADE: f64 = 5.0;
/// FEC begins to lose codewords at the first ratio, the link to fall at the second, and none gets worse than the third.
const LOSING_DECADES: f64 = -3.9;
const FALLING_DECADES: f64 = -3.6;
const WORST_DECADES: f64 = -3.2;
const FAILING_FLAPS_A_DAY: f64 = 2.0;
const STRAYS_A_DAY: f64 = 1.0;

const COUNTERS: [Signal; 8] = [
    TxBytes,
    RxBytes,
    LinkDowns,
    CrcErrors,
    SymbolErrors,
    FecUncorrectedCodewords,
    FecBitCorrections,
    PfcRxFrames,
];

pub(super) struct Port {
    tx_dbm: [f64; LANES],
    rx_dbm: [f64; LANES],
    bias_amperes: [f64; LANES],
    celsius: f64,
    /// Logarithms of its error ratios when sound, and the share of codewords in each bin against the one before.
    decades: f64,
    decades_after_fec: f64,
    burstiness: f64,
    /// Sound links lose a little light too.
    drift_db_a_day: f64,
    /// Today's own deviation of its error ratio.
    mood: f64,
    /// By [`COUNTERS`], and then the histogram.
    totals: Vec<f64>,
    gauges: Vec<f64>,
    series: Vec<SeriesId>,
}

/// What one hour brings to a port from outside it.
#[derive(Clone, Copy)]
pub(super) struct Hour {
    pub day: f64,
    pub load: f64,
    pub harm: Harm,
}

fn lanes(random: &mut Random, level: f64, spread: f64) -> [f64; LANES] {
    std::array::from_fn(|_| level + random.within(-spread..spread))
}

impl Port {
    pub fn new(name: &str, writer: &mut BatchWriter, random: &mut Random) -> Self {
        let counters = COUNTERS.map(|signal| (signal, signal.dimension().map(|_| 3)));
        let bins = (0..BINS as u8).map(|bin| (FecHistogramCodewords, Some(bin)));
        let plain = [LinkUp, AdminUp, SpeedBps, OpticTemperatureCelsius, OpticSnrDb]
            .map(|signal| (signal, signal.dimension().map(|_| 1)));
        let by_lane = [OpticTxPowerDbm, OpticRxPowerDbm, OpticBiasAmperes];
        let by_lane =
            by_lane.into_iter().flat_map(|signal| (1..=LANES as u8).map(move |lane| (signal, Some(lane))));
        let all = counters.into_iter().chain(bins).chain(plain).chain(by_lane);
        // One link in ten runs through a patch panel.
        let patch_db = if random.chance(0.1) { random.within(0.4..1.2) } else { 0.0 };
        let levels = [0.5..1.8, -1.0..1.0, 0.045..0.06].map(|range| random.within(range));
        Self {
            tx_dbm: lanes(random, levels[0], 0.4),
            rx_dbm: lanes(random, levels[1] - patch_db, 0.5),
            bias_amperes: lanes(random, levels[2], 0.002),
            celsius: random.within(42.0..58.0),
            decades: before_fec(random.within(0.0..1.0)),
            decades_after_fec: after_fec(random.within(0.0..1.0)),
            burstiness: 10f64.powf(random.within(-3.0..-1.3)),
            drift_db_a_day: random.within(0.0..0.008),
            mood: 0.0,
            totals: vec![0.0; COUNTERS.len() + BINS],
            gauges: Vec::new(),
            series: all.map(|(signal, index)| writer.series(name, signal, index)).collect(),
        }
    }

    pub fn clear(&mut self) {
        self.totals.fill(0.0);
    }

    pub fn fall(&mut self, times: f64, random: &mut Random) {
        self.add(LinkDowns, times);
        self.add(CrcErrors, random.within(0.0..40.0).floor());
    }

    fn add(&mut self, signal: Signal, amount: f64) {
        COUNTERS
            .iter()
            .zip(&mut self.totals)
            .filter(|(own, _)| **own == signal)
            .for_each(|(_, total)| *total += amount);
    }

    /// Lives through an hour, and returns whether its faults made the link fall.
    pub fn pass(&mut self, Hour { day, load, harm }: Hour, is_infiniband: bool, random: &mut Random) -> bool {
        if day.fract() == 0.0 {
            self.mood = 0.6 * self.mood + random.within(-0.35..0.35);
        }
        let swing = (TAU * day).sin();
        let celsius = self.celsius + 2.0 * swing + 4.0 * load + harm.hotter_celsius;
        let lost_db = harm.lost_db.into_iter().fold(0.0, f64::max) + self.drift_db_a_day * day;
        let strain = DECADES_A_DB * (lost_db - SPARE_DB).max(0.0)
            + (celsius - WARM_CELSIUS).max(0.0) / CELSIUS_A_DECADE;
        let harmed = strain + harm.error_decades;
        let decades = (self.decades + self.mood + 0.1 * swing + harmed).min(WORST_DECADES);

        let bits = SPEED_BPS * 1.0625 * HOUR_SECONDS;
        let ratio = 10f64.powf(decades);
        let is_failing = |limit: f64| harmed > 0.5 && decades > limit;
        let lost = if is_failing(LOSING_DECADES) {
            random.events(10f64.powf(6.0 * (decades - LOSING_DECADES)))
        } else {
            0.0
        };
        let bursts = random.events(harm.bursts_a_day / 24.0) * 10f64.powf(random.within(1.0..3.3)).floor();
        let strays = random.events(STRAYS_A_DAY / 24.0) * random.within(1.0..4.0).floor();
        let usual_loss = random.events(bits * 10f64.powf(self.decades_after_fec + self.mood));
        self.add(FecBitCorrections, bits * ratio);
        self.add(FecUncorrectedCodewords, lost + bursts + usual_loss);
        self.add(if is_infiniband { SymbolErrors } else { CrcErrors }, lost + bursts);
        self.add(CrcErrors, strays);
        for signal in [TxBytes, RxBytes] {
            self.add(signal, load * random.within(0.9..1.0) * SPEED_BPS / 8.0 * HOUR_SECONDS);
        }
        self.add(PfcRxFrames, load * random.within(0.0..1e5));
        self.fill_bins(bits / CODEWORD_BITS, ratio, random);

        let mut wobble = |level: f64| level + 0.1 * swing + random.within(-0.08..0.08);
        let snr_db = wobble(13.0 - 0.9 * decades);
        self.gauges = vec![1.0, 1.0, SPEED_BPS, celsius, snr_db];
        let drift_db = self.drift_db_a_day * day;
        self.gauges.extend((0..LANES).map(|lane| wobble(self.tx_dbm[lane] - harm.sent_less_db[lane])));
        self.gauges.extend((0..LANES).map(|lane| wobble(self.rx_dbm[lane] - harm.lost_db[lane] - drift_db)));
        let bias_factor =
            |lane: usize| 1.0 + 0.05 * harm.sent_less_db[lane] + 0.003 * (celsius - self.celsius);
        self.gauges.extend((0..LANES).map(|lane| self.bias_amperes[lane] * bias_factor(lane)));

        let flaps_a_day =
            harm.flaps_a_day + if is_failing(FALLING_DECADES) { FAILING_FLAPS_A_DAY } else { 0.0 };
        random.chance(flaps_a_day / 24.0)
    }

    /// Symbol errors come singly by chance, and in bursts that make a longer tail.
    fn fill_bins(&mut self, codewords: f64, ratio: f64, random: &mut Random) {
        let mean = ratio * CODEWORD_BITS;
        let mut expected = codewords * (-mean).exp();
        for (bin, total) in self.totals[COUNTERS.len()..].iter_mut().enumerate() {
            *total += if expected > 1e-4 { random.events(expected) } else { 0.0 };
            expected *= (mean / (bin + 1) as f64).max(if bin == 0 { 0.0 } else { self.burstiness });
        }
    }

    /// With `is_blank`, every counter reads zero, as some devices' do for a moment.
    pub fn write(&self, writer: &mut BatchWriter, is_blank: bool) {
        let totals = self.totals.iter().map(|&total| Value::counter(if is_blank { 0 } else { total as u64 }));
        let values = totals.chain(self.gauges.iter().map(|&reading| Value::gauge(reading)));
        self.series.iter().zip(values).for_each(|(&series, value)| writer.push(series, value));
    }
}
