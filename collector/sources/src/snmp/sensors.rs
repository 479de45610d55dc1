//! Optical sensors of ENTITY-SENSOR-MIB and its Cisco twin, with their limits.

use fabricscope_model::{FactKey, Signal};
use hashbrown::HashMap;

use super::agent::Agent;
use super::dialect::{LimitTable, SensorRules};
use super::entity::{self, Entities};
use super::facts::Facts;
use super::readings::Readings;
use super::walk::{Rows, Span, Walker};
use crate::Failure;
use crate::profile::{DARK_DBM, Output, watts_to_dbm};

const TYPE: u32 = 1;
const SCALE: u32 = 2;
const PRECISION: u32 = 3;
const VALUE: u32 = 4;
const STATUS: u32 = 5;
const STATUS_OK: i64 = 1;
const SCALE_UNITS: i64 = 9;
/// A value that is out of the sensor's range reads this, or its negative.
const OVERFLOW: i64 = 1_000_000_000;

const ARISTA_LIMIT_ENTRY: &[u32] = &[1, 3, 6, 1, 4, 1, 30065, 3, 12, 1, 1, 1];
/// In the order of [`LIMITS`].
const ARISTA_LIMIT_COLUMNS: [u32; 4] = [2, 1, 3, 4];
const CISCO_LIMIT_ENTRY: &[u32] = &[1, 3, 6, 1, 4, 1, 9, 9, 91, 1, 2, 1, 1];
const CISCO_SEVERITY: u32 = 2;
const CISCO_RELATION: u32 = 3;
const CISCO_VALUE: u32 = 4;

/// Each optical signal's low alarm, low warning, high warning and high alarm.
const LIMITS: [(Signal, [FactKey; 4]); 5] = {
    use FactKey::*;
    [
        (Signal::OpticRxPowerDbm, [RxPowerLowAlarm, RxPowerLowWarning, RxPowerHighWarning, RxPowerHighAlarm]),
        (Signal::OpticTxPowerDbm, [TxPowerLowAlarm, TxPowerLowWarning, TxPowerHighWarning, TxPowerHighAlarm]),
        (Signal::OpticBiasAmperes, [BiasLowAlarm, BiasLowWarning, BiasHighWarning, BiasHighAlarm]),
        (
            Signal::OpticTemperatureCelsius,
            [TemperatureLowAlarm, TemperatureLowWarning, TemperatureHighWarning, TemperatureHighAlarm],
        ),
        (
            Signal::OpticVoltageVolts,
            [VoltageLowAlarm, VoltageLowWarning, VoltageHighWarning, VoltageHighAlarm],
        ),
    ]
};

/// What a profile with these rules can give.
pub(super) fn outputs(rules: &SensorRules) -> impl Iterator<Item = Output> {
    let limits = LIMITS.into_iter().flat_map(|(_, keys)| keys).filter(|_| rules.limits.is_some());
    let facts = limits.chain(entity::FACTS).map(Output::Fact);
    LIMITS.into_iter().map(|(signal, _)| Output::Signal(signal)).chain(facts)
}

struct Sensor {
    entity: u32,
    signal: Signal,
    watts: bool,
    /// The value times ten to this is in the type's unit.
    exponent: i32,
    ports: Vec<u32>,
    lane: Option<u8>,
}

impl Sensor {
    /// The sensor, if it measures something of a module that has a port.
    fn new(entity: u32, rows: &Rows, entities: &Entities<'_>) -> Option<Self> {
        let description = entities.description(entity)?.to_lowercase();
        let says =
            |words: [&str; 2]| description.split(|c: char| !c.is_alphabetic()).any(|w| words.contains(&w));
        let (signal, watts) = match rows.integer(TYPE, entity)? {
            3 | 4 => (Signal::OpticVoltageVolts, false),
            5 => (Signal::OpticBiasAmperes, false),
            8 => (Signal::OpticTemperatureCelsius, false),
            kind @ (6 | 14) if says(["rx", "receive"]) => (Signal::OpticRxPowerDbm, kind == 6),
            kind @ (6 | 14) if says(["tx", "transmit"]) => (Signal::OpticTxPowerDbm, kind == 6),
            _ => return None,
        };
        let scale = rows.integer(SCALE, entity).filter(|scale| (1..=13).contains(scale))?;
        // A negative precision counts accurate digits, and does not move the point.
        let exponent = (3 * (scale - SCALE_UNITS) - rows.integer(PRECISION, entity)?.clamp(0, 9)) as i32;
        let place = entities.place(entity)?;
        let lane = signal.dimension().map(|_| place.lane.unwrap_or(1));
        Some(Self { entity, signal, watts, exponent, ports: place.ports, lane })
    }

    fn reading(&self, value: i64) -> Option<f64> {
        // Dividing keeps 229 tenths at exactly 22.9.
        let power = 10_f64.powi(self.exponent.abs());
        let number = if self.exponent < 0 { value as f64 / power } else { value as f64 * power };
        match value.abs() < OVERFLOW {
            true if self.watts => Some(watts_to_dbm(number.max(0.0))),
            true => Some(number),
            false => (value < 0 && self.watts).then_some(DARK_DBM),
        }
    }
}

/// The sensors that belong to ports, in order of entity.
#[derive(Default)]
pub(super) struct Sensors(Vec<Sensor>);

impl Sensors {
    /// Finds the sensors, and states their limits.
    pub(super) async fn find(
        walker: &mut Walker<'_, impl Agent>,
        rules: &SensorRules,
        entities: &Entities<'_>,
        facts: &mut Facts,
    ) -> Result<Self, Failure> {
        let rows = walker.rows("sensors", &rules.entry, &[TYPE, SCALE, PRECISION]).await?;
        let mut sensors =
            Self(rows.numbered(TYPE).filter_map(|(n, _)| Sensor::new(n, &rows, entities)).collect());
        sensors.share_lanes();
        walker.feed.count_unmapped((rows.numbered(TYPE).count() - sensors.0.len()) as u64);
        if let Some(table) = rules.limits.filter(|_| !sensors.0.is_empty()) {
            let limits = read_limits(walker, table).await?;
            for sensor in &sensors.0 {
                let keys =
                    LIMITS.iter().filter(|(signal, _)| *signal == sensor.signal).flat_map(|(_, keys)| keys);
                for (level, &key) in keys.enumerate() {
                    let value = limits.get(&(sensor.entity, level)).filter(|value| value.abs() < OVERFLOW);
                    let limit = value.and_then(|&value| sensor.reading(value)).map(|limit| limit.to_string());
                    sensor.ports.iter().for_each(|&port| facts.port(port, key, limit.clone()));
                }
            }
        }
        Ok(sensors)
    }

    /// Divides the lanes of a broken-out module evenly among its ports, and drops those that do not divide.
    fn share_lanes(&mut self) {
        let mut lanes = HashMap::new();
        for sensor in &self.0 {
            let most = lanes.entry(sensor.ports[0]).or_insert(0);
            *most = usize::from(sensor.lane.unwrap_or(0)).max(*most);
        }
        self.0.retain_mut(|sensor| {
            let (Some(lane @ 1..), ports @ 2..) = (sensor.lane, sensor.ports.len()) else {
                return sensor.lane != Some(0);
            };
            let lanes = lanes[&sensor.ports[0]];
            sensor.ports = vec![sensor.ports[(usize::from(lane) - 1) * ports / lanes]];
            lanes % ports == 0
        });
    }

    /// Adds each sensor's present value to `readings`.
    pub(super) async fn read(
        &self,
        walker: &mut Walker<'_, impl Agent>,
        rules: &SensorRules,
        readings: &mut Readings,
    ) -> Result<(), Failure> {
        let (Some(first), Some(last)) = (self.0.first(), self.0.last()) else { return Ok(()) };
        let after = first.entity.checked_sub(1).map(Into::into).unwrap_or_default();
        let spans = [VALUE, STATUS].map(|column| Span {
            column,
            after,
            until: Some((last.entity.into(), self.0.len())),
        });
        let rows = walker.spans("sensors", &rules.entry, &spans).await?;
        for sensor in &self.0 {
            let working = rows.integer(STATUS, sensor.entity).is_none_or(|status| status == STATUS_OK);
            let value = rows.integer(VALUE, sensor.entity).filter(|_| working);
            if let Some(reading) = value.and_then(|value| sensor.reading(value)) {
                for &port in &sensor.ports {
                    readings.add((port, sensor.signal, sensor.lane), reading, sensor.watts);
                }
            }
        }
        Ok(())
    }
}

/// The raw limits, by entity and position in [`LIMITS`].
async fn read_limits(
    walker: &mut Walker<'_, impl Agent>,
    table: LimitTable,
) -> Result<HashMap<(u32, usize), i64>, Failure> {
    let mut limits = HashMap::new();
    match table {
        LimitTable::Arista => {
            let rows = walker.rows("sensor limits", ARISTA_LIMIT_ENTRY, &ARISTA_LIMIT_COLUMNS).await?;
            for (level, column) in ARISTA_LIMIT_COLUMNS.into_iter().enumerate() {
                let values =
                    rows.numbered(column).filter_map(|(entity, value)| Some((entity, value.integer()?)));
                limits.extend(values.map(|(entity, value)| ((entity, level), value)));
            }
        }
        LimitTable::Cisco => {
            let columns = [CISCO_SEVERITY, CISCO_RELATION, CISCO_VALUE];
            let rows = walker.rows("sensor limits", CISCO_LIMIT_ENTRY, &columns).await?;
            for (row, value) in rows.column(CISCO_VALUE) {
                // Severity 10 is minor, 20 major and 30 critical; relations 1 and 2 are below, 3 and 4 above.
                let level = match (rows.integer(CISCO_SEVERITY, row), rows.integer(CISCO_RELATION, row)) {
                    (Some(20 | 30), Some(1 | 2)) => 0,
                    (Some(10), Some(1 | 2)) => 1,
                    (Some(10), Some(3 | 4)) => 2,
                    (Some(20 | 30), Some(3 | 4)) => 3,
                    _ => continue,
                };
                if let (Some(&entity), Some(value)) = (row.first(), value.integer()) {
                    limits.entry((entity, level)).or_insert(value);
                }
            }
        }
    }
    Ok(limits)
}
