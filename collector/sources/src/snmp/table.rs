//! Reads a profile's tables and decides which rows make up which series.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::Signal;

use super::agent::{Agent, Datum};
use super::dialect::{Dialect, Extras, Part, Table};
use super::ports::Ports;
use super::walk::{Index, Rows, Walker};
use crate::Failure;
use crate::profile::{Converted, Mapping, Output, Raw};

/// A series or a fact: its port's ifIndex, what it is, and its priority, queue or lane.
pub(super) type Key = (u32, Output, Option<u8>);

/// One value that a profile maps.
pub(super) struct Found<'p> {
    pub(super) key: Key,
    pub(super) column: u32,
    pub(super) row: Index,
    pub(super) mapping: &'p Mapping<Extras>,
    pub(super) converted: Converted,
}

/// One table, as read.
pub(super) struct Reading<'p> {
    pub(super) name: &'p str,
    pub(super) table: &'p Table,
    pub(super) rows: Rows,
    /// In order of column and then kind.
    pub(super) found: Vec<Found<'p>>,
}

/// Whether `output` is read with the modules' sensors, and not at every interval.
pub(super) fn is_optical(output: Output) -> bool {
    use Signal::*;
    matches!(
        output,
        Output::Signal(
            OpticRxPowerDbm
                | OpticTxPowerDbm
                | OpticBiasAmperes
                | OpticTemperatureCelsius
                | OpticVoltageVolts
        )
    )
}

pub(super) fn convert(mapping: &Mapping<Extras>, datum: &Datum) -> Option<Converted> {
    match *datum {
        Datum::Counter64(count) => mapping.convert(Raw::Unsigned(count)),
        Datum::Counter32(count) => mapping.convert(Raw::Unsigned(count.into())),
        Datum::Integer(number) => mapping.convert(Raw::Float(number as f64)),
        Datum::Octets(_) => mapping.convert(Raw::Text(&datum.text().unwrap_or_default())),
        _ => None,
    }
}

/// Reads the columns whose output is `wanted`. Each series is left with the values of one table, and a port's
/// total is left out where its priorities, queues or lanes are given.
pub(super) async fn read<'p>(
    walker: &mut Walker<'_, impl Agent>,
    dialect: &'p Dialect,
    ports: &Ports,
    wanted: fn(Output) -> bool,
) -> Result<Vec<Reading<'p>>, Failure> {
    let mut tables: Vec<_> = dialect.tables.iter().collect();
    tables.sort_by_key(|(_, table)| table.fallback);
    let (mut readings, mut given) = (Vec::new(), BTreeSet::new());
    for (name, table) in tables {
        let mut columns = BTreeSet::new();
        for (column, mapping) in table.columns.iter().filter(|(_, mapping)| wanted(mapping.to)) {
            columns.insert(column.number);
            columns.extend(mapping.extras.only_if.as_ref().map(|condition| condition.column));
        }
        if columns.is_empty() {
            continue;
        }
        let rows = walker.rows(name, &table.entry, &Vec::from_iter(columns)).await?;
        let (mut found, bad) = resolve(table, &rows, ports, wanted);
        walker.feed.count_bad(bad);
        found.retain(|found| !given.contains(&found.key));
        given.extend(found.iter().map(|found| found.key));
        readings.push(Reading { name, table, rows, found });
    }
    let detailed = |(port, output, _): Key| {
        given.range((port, output, Some(0))..=(port, output, Some(u8::MAX))).next().is_some()
    };
    for reading in &mut readings {
        reading.found.retain(|found| found.key.2.is_some() || !detailed(found.key));
    }
    Ok(readings)
}

/// The values of `rows` that belong to a port, and how many of them were unusable.
fn resolve<'p>(
    table: &'p Table,
    rows: &Rows,
    ports: &Ports,
    wanted: fn(Output) -> bool,
) -> (Vec<Found<'p>>, u64) {
    let (mut found, mut bad, mut offsets) = (Vec::new(), 0, BTreeMap::new());
    for (column, mapping) in table.columns.iter().filter(|(_, mapping)| wanted(mapping.to)) {
        let offset =
            *offsets.entry(column.number).or_insert_with(|| guess_offset(table, rows, column.number));
        for (row, datum) in rows.column(column.number) {
            let Some((port, index)) = place(&table.index, &row, column.kind, offset) else { continue };
            let excluded = mapping.extras.only_if.as_ref().is_some_and(|condition| {
                rows.integer(condition.column, row).is_some_and(|value| value != condition.is)
            });
            if excluded || ports.name(port).is_none() {
                continue;
            }
            let key = (port, mapping.to, mapping.extras.index.or(index));
            match convert(mapping, datum) {
                Some(converted) => found.push(Found { key, column: column.number, row, mapping, converted }),
                None => bad += 1,
            }
        }
    }
    (found, bad)
}

/// 1 if a column whose MIB does not say where its eight priorities or queues start counts them from 1.
fn guess_offset(table: &Table, rows: &Rows, column: u32) -> i64 {
    let Some(position) = table.index.iter().position(|part| *part == Part::Index(None)) else { return 0 };
    let has = |number| rows.column(column).any(|(row, _)| row.get(position) == Some(&number));
    i64::from(has(8) && !has(0))
}

/// The ifIndex and the index of a row, if it is one that `parts` and `kind` select.
fn place(parts: &[Part], row: &[u32], kind: Option<u32>, guessed_offset: i64) -> Option<(u32, Option<u8>)> {
    let (mut port, mut index) = (None, None);
    for (part, &number) in parts.iter().zip(row) {
        match *part {
            Part::Port => port = Some(number),
            Part::Index(offset) => {
                index = Some(u8::try_from(i64::from(number) - offset.unwrap_or(guessed_offset)).ok()?);
            }
            Part::Kind if kind != Some(number) => return None,
            Part::Only(only) if only != number => return None,
            Part::Kind | Part::Only(_) | Part::Any => {}
        }
    }
    Some((port.filter(|_| parts.len() == row.len())?, index))
}
