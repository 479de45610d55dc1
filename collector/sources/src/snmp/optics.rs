//! The modules' readings, from sensors or a vendor's tables, without the zeros that only look like readings.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::{SeriesId, Signal, Value};

use super::Dialect;
use super::agent::Agent;
use super::links::{IF_OPER_STATUS, UP};
use super::outbox::Outbox;
use super::ports::{IF_ENTRY, Ports};
use super::sensors::Sensors;
use super::table;
use super::walk::{Rows, Walker};
use crate::Failure;
use crate::profile::{Converted, DARK_DBM};

/// An ifIndex, a signal and a lane.
type Key = (u32, Signal, Option<u8>);

#[derive(Default)]
pub(super) struct Readings {
    values: BTreeMap<Key, f64>,
    /// Powers that the device gave as exactly 0 dBm, which is also how it says "dark" or "absent".
    doubtful: Vec<Key>,
    /// Ports with any reading other than zero. An empty cage reads zero throughout.
    with_module: BTreeSet<u32>,
}

impl Readings {
    /// Adds a reading in the published unit, which the device gave in `watts` or in that unit.
    pub(super) fn add(&mut self, key @ (port, signal, _): Key, mut reading: f64, watts: bool) {
        if watts || reading != 0.0 {
            self.with_module.insert(port);
        }
        if matches!(signal, Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm) {
            self.doubtful.extend((!watts && reading == 0.0).then_some(key));
            reading = reading.max(DARK_DBM);
        }
        self.values.insert(key, reading);
    }

    fn drop_false_zeros(&mut self, status: &Rows) {
        for &key @ (port, _, lane) in &self.doubtful {
            let laser_off = self.values.get(&(port, Signal::OpticBiasAmperes, lane)) == Some(&0.0);
            if laser_off || status.integer(IF_OPER_STATUS, port) != Some(UP) {
                self.values.remove(&key);
            }
        }
        self.values.retain(|(port, ..), _| self.with_module.contains(port));
    }
}

/// The optical series that have a value.
#[derive(Default)]
pub(super) struct Optics(BTreeSet<SeriesId>);

impl Optics {
    pub(super) async fn poll(
        &mut self,
        walker: &mut Walker<'_, impl Agent>,
        dialect: &Dialect,
        ports: &Ports,
        sensors: &Sensors,
        outbox: &Outbox<'_>,
    ) -> Result<(), Failure> {
        let mut readings = Readings::default();
        if let Some(rules) = &dialect.sensors {
            sensors.read(walker, rules, &mut readings).await?;
        }
        for found in
            table::read(walker, dialect, ports, table::is_optical).await?.iter().flat_map(|t| &t.found)
        {
            if let ((port, _, lane), &Converted::Sample(signal, value)) = (found.key, &found.converted) {
                readings.add((port, signal, lane), value.as_gauge(), found.mapping.watts);
            }
        }
        let status: &[u32] = if readings.doubtful.is_empty() { &[] } else { &[IF_OPER_STATUS] };
        readings.drop_false_zeros(&walker.rows("ifTable", IF_ENTRY, status).await?);
        outbox.write(|writer| {
            let before = std::mem::take(&mut self.0);
            for ((port, signal, lane), reading) in readings.values {
                if let Some(name) = ports.name(port) {
                    let series = writer.series(name, signal, lane);
                    writer.push(series, Value::gauge(reading));
                    self.0.insert(series);
                }
            }
            before.difference(&self.0).for_each(|&series| writer.retire(series));
        })
    }
}
