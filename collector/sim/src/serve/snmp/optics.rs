//! Optics over SNMP: entities with sensors, numbered and described in each platform's way, and Juniper's tables.

use fabricscope_model::FactKey::*;
use fabricscope_model::Signal::*;

use super::mib::{Table, index_of};
use crate::serve::device::{At, Each, RefreshSeconds};
use crate::serve::source::*;

const ENTITIES: &str = "1.3.6.1.2.1.47.1.1.1.1";
const SENSORS: &str = "1.3.6.1.2.1.99.1.1.1";
const ARISTA_REFRESH: RefreshSeconds = 6;

/// A sensor's type, scale and precision.
#[derive(Clone, Copy)]
struct Unit(u32, u32, u32);

const VOLTS: u32 = 4;
const AMPERES: u32 = 5;
const WATTS: u32 = 6;
const CELSIUS: u32 = 8;
const DBM: u32 = 14;
const MICRO: u32 = 7;
const MILLI: u32 = 8;
const UNITS: u32 = 9;

impl Unit {
    fn encode(self, source: Source) -> Source {
        let Self(kind, scale, precision) = self;
        let factor = 10f64.powi(3 * (UNITS - scale) as i32 + precision as i32);
        source.convert(move |real| factor * if kind == WATTS { 10f64.powf(real / 10.0) / 1e3 } else { real })
    }
}

/// An entity's number is its port's, plus an offset, plus a step for each lane after the first.
#[derive(Clone, Copy)]
struct Entity {
    port: fn(At<'_>) -> u32,
    offset: u32,
    lane_step: u32,
}

impl Entity {
    fn number(self, at: At<'_>) -> u32 {
        (self.port)(at) + self.offset + self.lane_step * index_of(at).saturating_sub(1)
    }

    fn table(self, entry: &str, each: Each) -> Table {
        Table::new(entry, each, move |at| [self.number(at)])
    }

    fn as_parent(self) -> Source {
        Source::new(move |at| Some(Datum::Number(self.number(at))))
    }

    fn module(self, description: &'static str, class: u32) -> Table {
        self.table(ENTITIES, Each::Module)
            .text(2, text(description))
            .integer(5, number(class))
            .text(11, fact(ModuleSerial))
            .text(12, fact(ModuleVendor))
            .text(13, fact(ModulePart))
    }
}

struct Sensor {
    measure: Measure,
    unit: Unit,
    entity: Entity,
    description: &'static str,
}

impl Sensor {
    fn each(&self) -> Each {
        if self.measure.signal.dimension().is_some() { Each::Lane } else { Each::Module }
    }

    fn tables(&self, values: &str, parent: Entity) -> [Table; 2] {
        const SENSOR_CLASS: u32 = 8;
        const OK: u32 = 1;
        let Unit(kind, scale, precision) = self.unit;
        [
            self.entity
                .table(ENTITIES, self.each())
                .text(2, text(self.description))
                .integer(4, parent.as_parent())
                .integer(5, number(SENSOR_CLASS)),
            self.entity
                .table(values, self.each())
                .integer(1, number(kind))
                .integer(2, number(scale))
                .integer(3, number(precision))
                .integer(4, self.unit.encode(gauge(self.measure.signal)))
                .integer(5, number(OK)),
        ]
    }

    fn limits(&self) -> [Source; 4] {
        self.measure.limits.map(|key| self.unit.encode(setting(key)))
    }
}

/// Rows of measure, unit, entity offset and description.
fn sensors<const N: usize>(
    module: Entity,
    lane_step: u32,
    rows: [(Measure, Unit, u32, &'static str); N],
) -> [Sensor; N] {
    rows.map(|(measure, unit, offset, description)| Sensor {
        measure,
        unit,
        entity: Entity { offset, lane_step, ..module },
        description,
    })
}

const MODULE_CLASS: u32 = 9;
const PORT_CLASS: u32 = 10;
const MILLIWATTS: Unit = Unit(WATTS, MILLI, 4);

pub(super) fn arista() -> Vec<Table> {
    const CONTAINER_CLASS: u32 = 5;
    let module = Entity { port: |at| 100_301_000 + 1000 * at.port as u32, offset: 100, lane_step: 0 };
    let lane = Entity { offset: 210, lane_step: 10, ..module };
    let mut tables = vec![
        module.module("Xcvr for {port}", CONTAINER_CLASS),
        lane.table(ENTITIES, Each::Lane)
            .text(2, text("Lane {i-1} for Xcvr for {port}"))
            .integer(4, module.as_parent())
            .integer(5, number(MODULE_CLASS)),
    ];
    let rows = [
        (Measure::TEMPERATURE, Unit(CELSIUS, UNITS, 1), 201, "DOM Temperature Sensor for {port}"),
        (Measure::VOLTAGE, Unit(VOLTS, UNITS, 2), 202, "DOM Voltage Sensor for {port}"),
        (Measure::BIAS, Unit(AMPERES, MILLI, 2), 211, "DOM TX Bias Sensor for {port}/{i}"),
        (Measure::TX, MILLIWATTS, 212, "DOM TX Power Sensor for {port}/{i}"),
        (Measure::RX, MILLIWATTS, 213, "DOM RX Power Sensor for {port}/{i}"),
    ];
    for sensor in sensors(module, lane.lane_step, rows) {
        let parent = if sensor.each() == Each::Lane { lane } else { module };
        tables.extend(sensor.tables(SENSORS, parent).map(|table| table.refreshed(ARISTA_REFRESH)));
        let limits = sensor.entity.table("ent.30065.3.12.1.1.1", sensor.each());
        let columns = [4, 3, 2, 1].into_iter().zip(sensor.limits());
        tables.push(columns.fold(limits, |table, (column, limit)| table.integer(column, limit)));
    }
    tables
}

pub(super) fn nxos() -> Vec<Table> {
    const MINOR: u32 = 10;
    const MAJOR: u32 = 20;
    const BELOW: u32 = 1;
    const ABOVE: u32 = 3;
    let module = Entity { port: |at| 300_000_000 + 1000 * at.port as u32, offset: 0, lane_step: 0 };
    let mut tables = vec![module.module("{port} Transceiver", PORT_CLASS)];
    let rows = [
        (Measure::VOLTAGE, Unit(VOLTS, MILLI, 0), 3, "{port} Lane 1 Transceiver Voltage Sensor"),
        (Measure::BIAS, Unit(AMPERES, MICRO, 0), 4, "{port} Lane {i} Transceiver Bias Current Sensor"),
        (Measure::TEMPERATURE, Unit(CELSIUS, MILLI, 0), 7, "{port} Lane 1 Transceiver Temperature Sensor"),
        (Measure::RX, Unit(DBM, MILLI, 0), 13, "{port} Lane {i} Transceiver Receive Power Sensor"),
        (Measure::TX, Unit(DBM, MILLI, 0), 14, "{port} Lane {i} Transceiver Transmit Power Sensor"),
    ];
    for sensor in sensors(module, 20, rows) {
        tables.extend(sensor.tables("ent.9.9.91.1.1.1.1", module));
        let levels = [(1, MAJOR, ABOVE), (2, MINOR, ABOVE), (3, MAJOR, BELOW), (4, MINOR, BELOW)];
        tables.extend(levels.into_iter().zip(sensor.limits()).map(|((row, severity, relation), limit)| {
            let entity = sensor.entity;
            Table::new("ent.9.9.91.1.2.1.1", sensor.each(), move |at| [entity.number(at), row])
                .integer(2, number(severity))
                .integer(3, number(relation))
                .integer(4, limit)
        }));
    }
    tables
}

fn without_limits(module: Table, parent: Entity, sensors: &[Sensor]) -> Vec<Table> {
    sensors.iter().flat_map(|sensor| sensor.tables(SENSORS, parent)).chain([module]).collect()
}

pub(super) fn sonic() -> Vec<Table> {
    let module = Entity { port: |at| 1_000_000_000 + 100 * at.if_index(), offset: 0, lane_step: 0 };
    let rows = [
        (Measure::TEMPERATURE, Unit(CELSIUS, UNITS, 6), 10, "DOM Temperature Sensor for {ifname}"),
        (Measure::TX, MILLIWATTS, 21, "DOM TX Power Sensor for {ifname}/{i}"),
        (Measure::RX, MILLIWATTS, 31, "DOM RX Power Sensor for {ifname}/{i}"),
        (Measure::BIAS, Unit(AMPERES, MILLI, 3), 41, "DOM TX Bias Sensor for {ifname}/{i}"),
        (Measure::VOLTAGE, Unit(VOLTS, UNITS, 4), 50, "DOM Voltage Sensor for {ifname}"),
    ];
    without_limits(module.module("QSFP28 for {ifname}", PORT_CLASS), module, &sensors(module, 1, rows))
}

pub(super) fn onyx() -> Vec<Table> {
    let module = Entity { port: |at| 900_000_000 + 1000 * at.if_index(), offset: 0, lane_step: 0 };
    let rows = [
        (Measure::TX, MILLIWATTS, 1, "{port} Port Module Sensor, Tx Power, Channel {i}"),
        (Measure::RX, MILLIWATTS, 101, "{port} Port Module Sensor, Rx Power, Channel {i}"),
    ];
    without_limits(
        module.module("{port} Optical cable/ module", MODULE_CLASS),
        module,
        &sensors(module, 1, rows),
    )
}

/// A module of several lanes holds zero in its own power and bias columns.
pub(super) fn junos() -> [Table; 2] {
    let hundredths = |source: Source| source.convert(|dbm| dbm * 100.0);
    let lanes = Source::new(|at| Some(Datum::Number(at.lanes())));
    let module = Table::new("ent.2636.3.60.1.1.1.1", Each::Module, |at| [at.if_index()])
        .integer(5, number(0))
        .integer(6, number(0))
        .integer(7, number(0))
        .integer(8, gauge(OpticTemperatureCelsius))
        .integer(25, gauge(OpticVoltageVolts).milli())
        .integer(30, lanes);
    let limits = [9, 11, 10, 12].into_iter().zip(Measure::RX.limits());
    [
        limits.fold(module, |table, (column, limit)| table.integer(column, hundredths(limit))),
        Table::new("ent.2636.3.60.1.2.1.1", Each::Lane, |at| [at.if_index(), index_of(at).saturating_sub(1)])
            .integer(6, hundredths(gauge(OpticRxPowerDbm)))
            .integer(7, gauge(OpticBiasAmperes).convert(|amperes| amperes * 1e6))
            .integer(8, hundredths(gauge(OpticTxPowerDbm))),
    ]
}
