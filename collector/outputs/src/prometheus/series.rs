//! The fabric's signals and facts.

use std::fmt;
use std::sync::Arc;

use fabricscope_model::{Fact, Series, Signal, SignalKind};
use fabricscope_pipeline::{BySignal, DeviceSnapshot, Devices, Fabric};
use parking_lot::Mutex;

use super::compact::{self, Folds};
use super::family::{Encoder, Family, MetricType};
use super::filter::Filter;
use super::histogram;
use super::ports::Ports;
use super::row::{Index, Row};

#[derive(Debug)]
pub(super) struct FabricMetrics {
    pub(super) fabric: Arc<Fabric>,
    pub(super) ports: Mutex<Ports>,
    pub(super) filter: Filter,
    pub(super) folds: Mutex<Folds>,
}

impl FabricMetrics {
    pub(super) fn encode(&self, encoder: &mut Encoder<'_>, chosen: &Devices, compact: bool) -> fmt::Result {
        let devices = self.fabric.table.snapshot_of(chosen);
        self.signals(encoder, &devices, compact)?;
        facts(encoder, &devices, |fact| {
            self.filter.shows_fact(fact) && (!compact || compact::has_fact(fact.key))
        })?;
        let ports = self.ports.lock().clone();
        ports.encode(encoder, chosen, &devices, &self.filter)?;

        let (name, help) = ("fabricscope_device_read_timestamp_seconds", "When the values shown were read.");
        let mut family = Family::start(encoder, MetricType::Gauge, name, help)?;
        let mut read = devices.iter().filter_map(|device| Some((device, device.read_at()?)));
        read.try_for_each(|(device, at)| family.row(&[("device", Some(&device.name))], at.seconds()))
    }

    fn signals(&self, encoder: &mut Encoder<'_>, devices: &[DeviceSnapshot], compact: bool) -> fmt::Result {
        // The format wants each family's lines together, and the table is by device.
        let sorted: Vec<BySignal<'_>> = devices.iter().map(DeviceSnapshot::by_signal).collect();
        let (mut rows, mut stuck) = (Vec::new(), Vec::new());
        let is_in_set = |signal| !compact || compact::has_signal(signal);
        let has_own_family = |signal: &&Signal| is_in_set(**signal) && !histogram::SIGNALS.contains(signal);
        for &signal in Signal::ALL.iter().filter(has_own_family) {
            let kind = if signal.is_cumulative() { MetricType::Counter } else { MetricType::Gauge };
            let mut family = Family::unless_empty(encoder, kind, &format!("fabric_{signal}"), signal.help());
            for (device, sorted) in devices.iter().zip(&sorted) {
                rows.clear();
                sorted.readings(signal).for_each(|reading| {
                    let series = reading.series();
                    if self.filter.shows_series(series) {
                        stuck.extend(reading.saturated.then_some((device, series)));
                        let index = series.index.map_or(Index::None, Index::One);
                        rows.push(Row {
                            port: series.port,
                            index,
                            value: reading.value,
                            saturated: reading.saturated,
                        });
                    }
                });
                if compact {
                    self.folds.lock().fold(device, signal, &mut rows);
                }
                values(&mut family, &device.name, signal, &rows)?;
            }
        }
        if histogram::SIGNALS.into_iter().all(is_in_set) {
            histogram::encode(encoder, devices.iter().map(|device| &device.name).zip(&sorted), &self.filter)?;
        }
        saturated(encoder, &stuck)
    }
}

fn values(family: &mut Family<'_, '_>, device: &str, signal: Signal, rows: &[Row<'_>]) -> fmt::Result {
    let dimension = signal.dimension().map_or("index", |dimension| dimension.name());
    let (kind, mut digits) = (signal.kind(), itoa::Buffer::new());
    for of_port in rows.chunk_by(|row, next| Arc::ptr_eq(row.port, next.port)) {
        family.share_labels([("device", device), ("port", of_port[0].port)]);
        for row in of_port {
            let index = row.index.label(&mut digits).map(|index| (dimension, index));
            match kind {
                SignalKind::Counter => family.sharing_row(index, row.value.as_counter())?,
                kind => family.sharing_row(index, row.value.to_f64(kind))?,
            }
        }
    }
    Ok(())
}

fn saturated(encoder: &mut Encoder<'_>, stuck: &[(&DeviceSnapshot, Series<'_>)]) -> fmt::Result {
    let help = "A counter that is stuck at its maximum, and so blind until it is cleared.";
    let mut family = Family::start(encoder, MetricType::Info, "fabric_saturated", help)?;
    for (device, series) in stuck {
        family.info(&[
            ("device", Some(&device.name)),
            ("port", Some(series.port)),
            ("signal", Some(series.signal.name())),
            ("index", series.index.map(|index| index.to_string()).as_deref()),
        ])?;
    }
    Ok(())
}

fn facts(
    encoder: &mut Encoder<'_>,
    devices: &[DeviceSnapshot],
    is_shown: impl Fn(&Fact) -> bool,
) -> fmt::Result {
    let help = "A slow fact about a device or port: neighbour, description, module, firmware or setting.";
    let mut family = Family::start(encoder, MetricType::Info, "fabric_fact", help)?;
    for device in devices {
        for fact in device.facts().filter(&is_shown) {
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
