//! Writes the recording that a collector would make of a fabric too large to serve.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::ensure;
use fabricscope_model::{BatchWriter, FactKey, Input, Origin, Protocol, Record, Signal, Time, Value};
use fabricscope_recording::{Recorder, Retention};

use crate::fabric::{Counter, Device, Fabric, Moment};

const START_SECONDS: i64 = 1_790_000_000;
const TICK_MILLIS: u64 = 250;
const TICKS_A_ROUND: usize = 40;
const PATIENCE: Duration = Duration::from_secs(600);

/// Each device is read every 10 s, at its own time. The storm fills the last third of the rounds.
pub fn write(folder: &Path, fabric: Fabric, devices: &[Device], rounds: usize) -> anyhow::Result<()> {
    let (recorder, _) = Recorder::open(folder, Retention { max_size: u64::MAX, ..Retention::default() })?;
    recorder.checkpoint(Vec::new());
    let epoch = Time::from_secs(START_SECONDS);
    let origin = Arc::new(Origin { fabric: "default".into(), collector: "load".into(), epoch });
    let mut writers: Vec<_> = devices.iter().map(|&device| (device, introduce(fabric, device))).collect();
    let calm_millis = (rounds - rounds / 3) as u64 * TICKS_A_ROUND as u64 * TICK_MILLIS;
    let mut sequences = 0..;
    for tick in 0..rounds * TICKS_A_ROUND {
        let millis = tick as u64 * TICK_MILLIS;
        let moment = Moment { millis, storm_millis: millis.saturating_sub(calm_millis) };
        let at = epoch + Duration::from_millis(millis);
        let due = writers.iter_mut().skip(tick % TICKS_A_ROUND).step_by(TICKS_A_ROUND);
        let batches = due.map(|(device, writer)| {
            read(fabric, *device, moment, writer);
            Input::Batch(writer.take(Some(at)))
        });
        for (input, sequence) in [Input::Tick].into_iter().chain(batches).zip(&mut sequences) {
            recorder.record(&Record { origin: origin.clone(), sequence, at, input });
        }
        ensure!(recorder.flush(PATIENCE), "the recording could not be written");
    }
    let counts = recorder.counts();
    recorder.close(PATIENCE);
    ensure!(counts.dropped_samples.load(Ordering::Relaxed) == 0, "the recording lacks samples");
    println!("wrote {} values", counts.samples.load(Ordering::Relaxed));
    Ok(())
}

fn introduce(fabric: Fabric, device: Device) -> BatchWriter {
    let is_host = matches!(device, Device::Host(_));
    let mut writer =
        BatchWriter::new(device.to_string(), if is_host { Protocol::Scrape } else { Protocol::Gnmi });
    writer.fact(None, FactKey::Role, None, if is_host { "host" } else { "switch" });
    for port in device.ports() {
        let (name, peer) = (port.to_string(), fabric.peer(port));
        writer.fact(Some(&name), FactKey::NeighborName, None, &peer.0.to_string());
        writer.fact(Some(&name), FactKey::NeighborPort, None, &peer.to_string());
        writer.sample(&name, Signal::LinkUp, None, Value::gauge(1.0));
        writer.sample(&name, Signal::SpeedBps, None, Value::gauge(400e9));
    }
    writer
}

fn read(fabric: Fabric, device: Device, at: Moment, writer: &mut BatchWriter) {
    for port in device.ports() {
        let (name, read) = (port.to_string(), fabric.read(port, at));
        for counter in Counter::all() {
            let (signal, index) = counter.signal();
            writer.sample(&name, signal, index, Value::counter(read(counter)));
        }
    }
}
