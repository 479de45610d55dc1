//! Readings that lie, as devices and their agents deliver them.

use std::collections::HashMap;

use fabricscope_model::Signal::{self, *};
use fabricscope_model::{Batch, Name, Quality, Sample, Value};

use crate::random::Random;

/// The share of devices whose packet, frame and error counters have 32 bits.
const NARROW_DEVICE_SHARE: f64 = 0.25;
const NARROW_BITS: u32 = 32;
/// Far more than a port can count between two readings.
const IMPOSSIBLE_GROWTH: u64 = 1 << 56;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Counters read zero, and then go on from where they were.
    Zeros,
    /// The last reading is served again.
    Stale,
    /// Values that the part cannot reach.
    Impossible,
    /// Counters really start again from zero.
    Clear,
}

struct Glitch {
    kind: Kind,
    /// `None` for the whole device.
    port: Option<Name>,
    readings_left: usize,
}

#[derive(Clone, Copy, Default)]
struct SeriesState {
    delivered: Option<Value>,
    /// Added to the true count, modulo the counter's width.
    offset: u64,
    true_count: u64,
}

struct DeviceState {
    random: Random,
    narrow: bool,
    glitch: Option<Glitch>,
    series: Vec<SeriesState>,
    /// The true readings of the gauges that the last batch spoiled.
    corrections: Vec<Sample>,
}

/// Spoils batches with zeros, stale repeats, impossible values, clears and 32-bit wraps. A counter that falls
/// is marked as restarted, as by a source that cannot tell why it fell.
pub struct Glitches {
    seed: u64,
    chance: f64,
    devices: HashMap<Name, DeviceState>,
}

impl Glitches {
    /// Each reading of a device starts a glitch with this `chance`.
    pub fn new(seed: u64, chance: f64) -> Self {
        Self { seed, chance, devices: HashMap::new() }
    }

    /// Spoils a device's next reading. All of a device's batches must come from one writer.
    pub fn apply(&mut self, batch: &mut Batch) {
        let device = self.devices.entry(batch.device.clone()).or_insert_with(|| {
            let mut random = Random::new(self.seed, &format!("glitches of {}", batch.device));
            DeviceState {
                narrow: random.chance(NARROW_DEVICE_SHARE),
                random,
                glitch: None,
                series: Vec::new(),
                corrections: Vec::new(),
            }
        });
        let read_before = !device.series.is_empty();
        if device.glitch.is_none()
            && read_before
            && !batch.samples.is_empty()
            && device.random.chance(self.chance)
        {
            device.glitch = Some(draw(&mut device.random, batch));
        }
        device.spoil(batch);
        device.glitch.take_if(|glitch| {
            glitch.readings_left -= 1;
            glitch.readings_left == 0
        });
    }
}

fn draw(random: &mut Random, batch: &Batch) -> Glitch {
    let kind =
        random.pick(&[Kind::Zeros, Kind::Zeros, Kind::Stale, Kind::Stale, Kind::Impossible, Kind::Clear]);
    let port = batch.layout.series(random.pick(&batch.samples).series).port.clone();
    let readings_left = match kind {
        Kind::Zeros => 1 + random.below(2),
        Kind::Stale => 1 + random.below(3),
        Kind::Impossible | Kind::Clear => 1,
    };
    Glitch { kind, port: (kind == Kind::Impossible || random.chance(0.5)).then_some(port), readings_left }
}

impl DeviceState {
    fn spoil(&mut self, batch: &mut Batch) {
        self.series.resize(batch.layout.ids().len(), SeriesState::default());
        let mut corrections = Vec::new();
        for sample in &mut batch.samples {
            let (series, state) =
                (batch.layout.series(sample.series), &mut self.series[sample.series.position()]);
            let here = |glitch: &&Glitch| glitch.port.as_ref().is_none_or(|port| port == series.port);
            let kind = self.glitch.as_ref().filter(here).map(|glitch| glitch.kind);
            if series.signal.is_cumulative() {
                let narrow = self.narrow && may_be_narrow(series.signal);
                let count = state.count(sample.value.as_counter(), kind, narrow, &mut self.random);
                if state.delivered.is_some_and(|last| count < last.as_counter()) {
                    sample.quality = Quality::Restarted;
                }
                sample.value = Value::counter(count);
                state.delivered = Some(sample.value);
            } else if let Some(reading) =
                impossible_gauge(series.signal).filter(|_| kind == Some(Kind::Impossible))
            {
                corrections.push(*sample);
                sample.value = Value::gauge(reading);
            }
        }
        // A gauge that is sent only when it changes must still be put right by the next reading.
        let sent_again = |due: &Sample| batch.samples.iter().any(|new| new.series == due.series);
        let mut due = std::mem::replace(&mut self.corrections, corrections);
        due.retain(|due| !sent_again(due));
        batch.samples.append(&mut due);
    }
}

impl SeriesState {
    fn count(&mut self, true_count: u64, glitch: Option<Kind>, narrow: bool, random: &mut Random) -> u64 {
        if true_count < std::mem::replace(&mut self.true_count, true_count) {
            self.offset = 0;
        }
        if narrow && self.delivered.is_none() {
            // The room left is spread over every order of size, so that slow counters wrap too.
            let room = random.within(0.0..f64::from(NARROW_BITS)).exp2() as u64;
            self.offset = true_count.wrapping_add(room).wrapping_neg();
        }
        if glitch == Some(Kind::Clear) {
            self.offset = true_count.wrapping_neg();
        }
        let count = true_count.wrapping_add(self.offset);
        let count = if narrow { count % (1 << NARROW_BITS) } else { count };
        match glitch {
            Some(Kind::Zeros) => 0,
            Some(Kind::Stale) => self.delivered.map_or(count, Value::as_counter),
            Some(Kind::Impossible) if !narrow => count.saturating_add(IMPOSSIBLE_GROWTH),
            _ => count,
        }
    }
}

fn may_be_narrow(signal: Signal) -> bool {
    matches!(
        signal,
        RxPackets
            | TxPackets
            | PfcRxFrames
            | PfcTxFrames
            | EcnMarkedPackets
            | CrcErrors
            | CnpSent
            | CnpHandled
    )
}

/// What a register reads when all its bits are set.
fn impossible_gauge(signal: Signal) -> Option<f64> {
    match signal {
        OpticTemperatureCelsius => Some(255.0),
        OpticVoltageVolts => Some(6.5535),
        QueueDepthBytes => Some(u64::MAX as f64),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use fabricscope_model::{BatchWriter, Protocol};

    use super::*;

    const GROWTH: u64 = 50_000_000;

    /// What arrives of a counter that grows steadily.
    fn readings(seed: u64, signal: Signal, chance: f64) -> Vec<Sample> {
        let (mut writer, mut glitches) =
            (BatchWriter::new("leaf01", Protocol::File), Glitches::new(seed, chance));
        let read = |step| {
            writer.sample("Ethernet1", signal, None, Value::counter(step * GROWTH));
            let mut batch = writer.take(None);
            glitches.apply(&mut batch);
            batch.samples[0]
        };
        (1..2000).map(read).collect()
    }

    #[test]
    fn every_glitch_happens_and_each_fall_is_marked_as_a_restart() {
        let samples = readings(1, RxBytes, 0.1);
        for pair in samples.windows(2) {
            assert_eq!(
                pair[1].quality == Quality::Restarted,
                pair[1].value.as_counter() < pair[0].value.as_counter()
            );
        }
        let counts: Vec<u64> = samples.iter().map(|sample| sample.value.as_counter()).collect();
        let any = |shape: fn(&[u64]) -> bool| counts.windows(3).any(shape);
        assert!(any(|c| c[0] > 0 && c[1] == 0 && c[2] == c[0] + 2 * GROWTH), "a zero");
        assert!(any(|c| c[0] > 0 && c[1] == c[0] && c[2] == c[0] + 2 * GROWTH), "a stale repeat");
        assert!(any(|c| c[1] > IMPOSSIBLE_GROWTH && c[2] == c[0] + 2 * GROWTH), "an impossible value");
        assert!(any(|c| c[0] > GROWTH && c[1] == 0 && c[2] == GROWTH), "a clear");
    }

    #[test]
    fn a_narrow_counter_wraps_and_loses_no_count() {
        let mut wraps = 0;
        for seed in 0..20 {
            for pair in readings(seed, RxPackets, 0.0).windows(2) {
                let growth = pair[1].value.as_counter().wrapping_sub(pair[0].value.as_counter());
                assert_eq!(growth % (1 << NARROW_BITS), GROWTH);
                wraps += usize::from(pair[1].quality == Quality::Restarted);
            }
        }
        assert!(wraps > 0);
    }
}
