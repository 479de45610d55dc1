//! The fabric's signals and facts.

use std::fmt;
use std::sync::Arc;

use fabricscope_model::{Signal, SignalKind};
use fabricscope_pipeline::{DeviceSnapshot, Fabric, Reading};
use parking_lot::Mutex;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::family::Family;
use super::filter::Filter;
use super::ports::Ports;

#[derive(Debug)]
pub(super) struct FabricMetrics {
    pub(super) fabric: Arc<Fabric>,
    pub(super) ports: Arc<Mutex<Ports>>,
    pub(super) filter: Filter,
}

type Row<'a> = (&'a DeviceSnapshot, Reading<'a>);

impl Collector for FabricMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let devices = self.fabric.table.snapshot();
        // The format wants each family's lines together, and the table is by device.
        let sorted: Vec<_> = devices.iter().map(|device| (device, device.by_signal())).collect();
        let mut stuck = Vec::new();
        for &signal in Signal::ALL {
            let mut rows = sorted
                .iter()
                .flat_map(|(device, sorted)| sorted.readings(signal).map(|reading| (*device, reading)))
                .filter(|(_, reading)| self.filter.shows_series(reading.series()))
                .inspect(|row| stuck.extend(row.1.saturated.then_some(*row)))
                .peekable();
            if rows.peek().is_some() {
                values(&mut encoder, signal, rows)?;
            }
        }
        saturated(&mut encoder, &stuck)?;
        facts(&mut encoder, &devices, &self.filter)?;
        let ports = self.ports.lock().clone();
        ports.encode(&mut encoder, &devices, &self.filter)?;

        let (name, help) = ("fabricscope_device_read_timestamp_seconds", "When the values shown were read.");
        let mut family = Family::start(&mut encoder, MetricType::Gauge, name, help)?;
        let mut read = devices.iter().filter_map(|device| Some((device, device.read_at()?)));
        read.try_for_each(|(device, at)| family.row(&[("device", Some(&device.name))], at.seconds()))
    }
}

fn values<'a>(
    encoder: &mut DescriptorEncoder<'_>,
    signal: Signal,
    rows: impl Iterator<Item = Row<'a>>,
) -> fmt::Result {
    let name = format!("fabric_{signal}");
    let kind = if signal.is_cumulative() { MetricType::Counter } else { MetricType::Gauge };
    let mut family = Family::start(encoder, kind, &name, signal.help())?;
    let dimension = signal.dimension().map_or("index", |dimension| dimension.name());
    let mut digits = itoa::Buffer::new();
    for (device, reading) in rows {
        let series = reading.series();
        let index = series.index.map(|index| digits.format(index));
        let labels = [("device", Some(&*device.name)), ("port", Some(&**series.port)), (dimension, index)];
        match signal.kind() {
            SignalKind::Counter => family.row(&labels, reading.value.as_counter())?,
            kind => family.row(&labels, reading.value.to_f64(kind))?,
        }
    }
    Ok(())
}

fn saturated(encoder: &mut DescriptorEncoder<'_>, rows: &[Row<'_>]) -> fmt::Result {
    let help = "A counter that is stuck at its maximum, and so blind until it is cleared.";
    let mut family = Family::start(encoder, MetricType::Info, "fabric_saturated", help)?;
    for (device, reading) in rows {
        let series = reading.series();
        family.info(&[
            ("device", Some(&device.name)),
            ("port", Some(series.port)),
            ("signal", Some(series.signal.name())),
            ("index", series.index.map(|index| index.to_string()).as_deref()),
        ])?;
    }
    Ok(())
}

fn facts(encoder: &mut DescriptorEncoder<'_>, devices: &[DeviceSnapshot], filter: &Filter) -> fmt::Result {
    let help = "A slow fact about a device or port: neighbour, description, module, firmware or setting.";
    let mut family = Family::start(encoder, MetricType::Info, "fabric_fact", help)?;
    for device in devices {
        for fact in device.facts().filter(|fact| filter.shows_fact(fact)) {
            family.info(&[
                ("device", Some(&device.name)),
                ("port", fact.port.as_deref()),
                ("fact", Some(fact.key.name())),
                ("index", fact.index.map(|index| index.to_string()).as_deref()),
                ("value", Some(&fact.value)),
            ])?;
        }
    }
    Ok(())
}
