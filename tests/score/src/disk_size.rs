//! The size of ten minutes of busy switches: in full, and thinned to each step.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fabricscope_engine::Engine;
use fabricscope_model::{
    BatchWriter, FactKey, Input, Origin, Protocol, Record, SeriesId, Signal, Time, Value,
};
use fabricscope_recording::{Recorder, Retention, Step, thin_folder};

use crate::chance::chance;

const PORTS: usize = 64;
const LOSSLESS: u8 = 3;
const LINE_BYTES_A_SECOND: f64 = 50e9;
/// The second segment is measured, since the first has no state to begin with. It starts within a minute.
const START: Time = Time::from_secs(1_790_000_020);
const MEASURED: &str = "00000002_";
const PATIENCE: Duration = Duration::from_secs(600);

/// The command's flags.
#[derive(clap::Args)]
pub struct Args {
    /// A new data folder
    folder: PathBuf,
    /// How many switches of 64 ports
    #[arg(long, default_value_t = 8)]
    switches: usize,
    /// The seconds between readings
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=60))]
    interval: u32,
    /// Besides 40 counters, give each port its state, a queue, FEC and four lanes of optics
    #[arg(long)]
    optics: bool,
}

/// How a series moves.
#[derive(Clone, Copy)]
enum Motion {
    Still,
    /// By the second, anything up to so much, in units of so much.
    Grows(f64, u64),
    /// By up to so much, in one second of a thousand.
    Bursts(f64),
    /// A level, give or take up to so many of its register's units.
    Wavers {
        level: f64,
        units: f64,
        unit: f64,
    },
}

/// Traffic is anything from nothing to the line's rate each second, and the lossless priority is always being paused.
fn series_of_a_port(optics: bool) -> Vec<(Signal, Option<u8>, Motion)> {
    use Motion::*;
    use Signal::*;
    let (bytes, packets) = (Grows(LINE_BYTES_A_SECOND, 1), Grows(LINE_BYTES_A_SECOND / 4096.0, 1));
    let mut all = vec![(RxBytes, None, bytes), (TxBytes, None, bytes), (RxPackets, None, packets)];
    all.extend([(TxPackets, None, packets), (RxDiscards, None, Still), (TxDiscards, None, Bursts(5000.0))]);
    all.extend([(CrcErrors, None, Bursts(3.0)), (SymbolErrors, None, Still)]);
    for priority in 0..8 {
        let (frames, micros) = (Grows(500.0, 1), Grows(20_000.0, 1000));
        let moving = [
            (PfcRxFrames, frames),
            (PfcTxFrames, frames),
            (PfcRxPauseSeconds, micros),
            (IngressDrops, Still),
        ];
        let of_priority =
            |(signal, motion)| (signal, Some(priority), if priority == LOSSLESS { motion } else { Still });
        all.extend(moving.map(of_priority));
    }
    if optics {
        let wavers = |level, units, unit| Wavers { level, units, unit };
        all.extend([(LinkUp, None, wavers(1.0, 0.0, 1.0)), (SpeedBps, None, wavers(400e9, 0.0, 1.0))]);
        all.extend([
            (QueueTxBytes, Some(LOSSLESS), bytes),
            (EcnMarkedPackets, Some(LOSSLESS), Grows(50_000.0, 1)),
        ]);
        all.push((QueueDepthBytes, Some(LOSSLESS), wavers(256_000.0, 500.0, 256.0)));
        all.push((FecCorrectedCodewords, None, Grows(20_000.0, 1)));
        all.push((OpticTemperatureCelsius, None, wavers(55.0, 20.0, 1.0 / 256.0)));
        all.push((OpticVoltageVolts, None, wavers(3.3, 10.0, 1e-4)));
        for lane in 1..=4 {
            all.extend(
                [OpticRxPowerDbm, OpticTxPowerDbm].map(|light| (light, Some(lane), wavers(1.5, 3.0, 0.01))),
            );
            all.push((OpticBiasAmperes, Some(lane), wavers(0.07, 5.0, 2e-6)));
        }
    }
    all
}

struct Source {
    id: SeriesId,
    seed: u64,
    motion: Motion,
    total: u64,
}

impl Source {
    fn new(id: SeriesId, seed: u64, motion: Motion) -> Self {
        let (most, unit) =
            if let Motion::Grows(most, unit) = motion { (most * 1e6, unit) } else { (100.0, 1) };
        Self { id, seed, motion, total: (most * chance(seed, "start", 0)) as u64 * unit }
    }

    fn read(&mut self, seconds: std::ops::Range<i64>) -> Value {
        let seed = self.seed;
        let draws = seconds.clone().map(|second| chance(seed, "", second));
        self.total += match self.motion {
            Motion::Still => 0,
            Motion::Grows(most, unit) => (most * draws.sum::<f64>()) as u64 * unit,
            Motion::Bursts(most) => (most * 1000.0 * draws.filter(|&draw| draw < 0.001).sum::<f64>()) as u64,
            Motion::Wavers { level, units, unit } => {
                let own = (20.0 * units * chance(seed, "level", 0)).round();
                let noise = (units * (2.0 * chance(seed, "", seconds.end) - 1.0)).round();
                return Value::gauge(level + (own + noise) * unit);
            }
        };
        Value::counter(self.total)
    }
}

fn switch(number: usize, optics: bool) -> (BatchWriter, Vec<Vec<Source>>) {
    let mut writer = BatchWriter::new(format!("leaf{number}"), Protocol::Gnmi);
    let port = |port: usize| {
        let (name, seed) = (format!("Ethernet{}", port + 1), (number * PORTS + port) as u64);
        let serial = format!("XK{:010.0}", 1e10 * chance(seed, "serial", 0));
        writer.fact(Some(&name), FactKey::ModuleSerial, None, &serial);
        writer.fact(Some(&name), FactKey::NeighborName, None, &format!("spine{port}"));
        writer.fact(Some(&name), FactKey::NeighborPort, None, &format!("Ethernet{}", number + 1));
        let source = |(place, (signal, index, motion))| {
            Source::new(writer.series(&name, signal, index), seed << 8 | place, motion)
        };
        (0..).zip(series_of_a_port(optics)).map(source).collect()
    };
    let ports = (0..PORTS).map(port).collect();
    (writer, ports)
}

/// Records as a collector does. Each port comes in a stamped batch of its own, up to 20 ms late.
fn record(Args { folder, switches, interval, optics }: &Args) -> Result<()> {
    let (retention, mut engine) = (Retention::default(), Engine::new("bench".into()));
    let (recorder, _) = Recorder::open(folder, retention)?;
    let origin = Arc::new(Origin { fabric: "bench".into(), collector: "bench".into(), epoch: START });
    let mut sequence = 0;
    let mut send = |at, input| {
        let record = Record { origin: origin.clone(), sequence, at, input };
        if recorder.wants_checkpoint() {
            recorder.checkpoint(engine.save());
        }
        recorder.record(&record);
        engine.apply(&record);
        sequence += 1;
    };
    let mut switches: Vec<_> = (0..*switches).map(|number| switch(number, *optics)).collect();
    let (interval, last) = (i64::from(*interval), 2 * retention.segment.as_secs() as i64 + 60);
    for second in (0..=last).step_by(interval as usize) {
        let round = START + Duration::from_secs(second as u64);
        send(round, Input::Tick);
        for (number, (writer, ports)) in (0..).zip(&mut switches) {
            let delay = Duration::from_secs_f64(0.02 * chance(number, "delay", second));
            let mut stamp = round;
            for sources in ports {
                sources
                    .iter_mut()
                    .for_each(|source| writer.push(source.id, source.read(second - interval..second)));
                stamp = stamp + Duration::from_secs_f64(1e-4 * chance(sources[0].seed, "stamp", second));
                send(stamp + delay, Input::Batch(writer.take(Some(stamp))));
            }
        }
        ensure!(recorder.flush(PATIENCE), "the disk is too slow");
    }
    let counts = recorder.counts();
    recorder.close(PATIENCE);
    ensure!(
        counts.errors.load(Relaxed) + counts.dropped_samples.load(Relaxed) == 0,
        "the recording is incomplete"
    );
    Ok(())
}

fn measured_bytes(folder: &Path) -> Result<u64> {
    let mut bytes = 0;
    for file in fs::read_dir(folder.join("segments"))? {
        let file = file?;
        if file.file_name().to_string_lossy().starts_with(MEASURED) {
            bytes += file.metadata()?.len();
        }
    }
    Ok(bytes)
}

/// Runs the command. It prints the ports, the series, the bytes at each resolution, and the seconds that thinning
/// ten minutes to a step of one took.
pub fn run(args: &Args) -> Result<()> {
    record(args)?;
    let (full, began) = (measured_bytes(&args.folder)?, Instant::now());
    thin_folder(&args.folder, Step::Minute)?;
    let (seconds, minute) = (began.elapsed().as_secs_f64() / 2.0, measured_bytes(&args.folder)?);
    thin_folder(&args.folder, Step::TenMinutes)?;
    let (ports, ten_minutes) = (args.switches * PORTS, measured_bytes(&args.folder)?);
    println!(
        "{ports} {} {full} {minute} {ten_minutes} {seconds}",
        ports * series_of_a_port(args.optics).len()
    );
    Ok(())
}
