//! The modules' readings, from sensors or a vendor's tables.

use std::collections::BTreeSet;

use fabricscope_model::{SeriesId, Value};

use super::agent::Agent;
use super::dialect::Dialect;
use super::links::IF_OPER_STATUS;
use super::outbox::Outbox;
use super::ports::{IF_ENTRY, Ports};
use super::readings::Readings;
use super::sensors::Sensors;
use super::table;
use super::walk::Walker;
use crate::Failure;
use crate::profile::Converted;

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
