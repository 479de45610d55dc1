//! Turns the rows of a counter file into samples.

use std::path::Path;

use fabricscope_model::mesh::{PATHS, RTT_BOUNDS};
use fabricscope_model::{Dimension, Fact, FactKey, Quality, Signal, SignalKind, Time, Value};

use super::sort::Sorter;
use crate::table::{Numbers, Row, Table, is_unknown, shift};
use crate::{Error, Result};

/// The columns that every counter file has.
pub(super) const COLUMNS: [&str; 6] = ["time", "device", "port", "signal", "index", "value"];

const MAX_NOTES: usize = 50;

/// What was left out or assumed, each said once, with its first line and how many rows it concerns.
#[derive(Default)]
struct Notes(Vec<(String, u64, u64)>);

impl Notes {
    fn add(&mut self, row: &Row, topic: &str, detail: impl FnOnce() -> String) {
        let known = self.0.iter().any(|(text, ..)| text.starts_with(topic));
        let crowded = !known && self.0.len() >= MAX_NOTES;
        let topic = if crowded { "rows are left out for further reasons" } else { topic };
        match self.0.iter_mut().find(|(text, ..)| text.starts_with(topic)) {
            Some((_, _, rows)) => *rows += 1,
            None if crowded => self.0.push((topic.to_owned(), row.line(), 1)),
            None => self.0.push((format!("{topic}{}", detail()), row.line(), 1)),
        }
    }

    fn into_errors(self, path: &Path) -> Vec<Error> {
        let rows = |count| if count == 1 { "1 row".to_owned() } else { format!("{count} rows") };
        self.0
            .into_iter()
            .map(|(text, line, count)| Error::on_line(path, line, format!("{text} ({})", rows(count))))
            .collect()
    }
}

/// What a row is about.
enum Subject<'a> {
    Signal(Signal),
    /// One of the mesh's facts, with its text.
    Fact(FactKey, &'a str),
}

struct Parser {
    columns: [Option<usize>; 6],
    quality: Option<usize>,
    times: Numbers,
    values: Numbers,
    /// Rows come in stretches of one time, so the last is kept.
    last_time: (String, Option<Time>),
    notes: Notes,
    /// The first row of a probed path, and whether any row says where a path leads.
    first_path_line: Option<u64>,
    has_peers: bool,
}

/// Adds every sample of the table to `sorter`, and returns the notes.
pub(super) fn parse(path: &Path, mut table: Table, sorter: &mut Sorter) -> Result<Vec<Error>> {
    let mut parser = Parser {
        columns: COLUMNS.map(|name| table.column(name)),
        quality: table.column("quality"),
        times: table.numbers(),
        values: table.numbers(),
        last_time: (String::new(), None),
        notes: Notes::default(),
        first_path_line: None,
        has_peers: false,
    };
    while let Some(row) = table.next_row()? {
        parser.row(&row, sorter)?;
    }
    let mut notes = parser.notes.into_errors(path);
    let no_peers =
        "no mesh_peer row says where the probed paths lead, so their loss and delay cannot be located";
    notes.extend(
        parser.first_path_line.filter(|_| !parser.has_peers).map(|line| Error::on_line(path, line, no_peers)),
    );
    Ok(notes)
}

/// An index, which must be one that its dimension has.
fn index_number(row: &Row, dimension: Option<Dimension>, text: &str) -> Result<Option<u8>> {
    let number = text.parse::<u8>().ok().or_else(|| {
        let float = text.replace(',', ".").parse::<f64>().ok()?;
        (f64::from(float as u8) == float).then_some(float as u8)
    });
    let highest = match dimension {
        Some(Dimension::Priority) => 7,
        Some(Dimension::Path) => PATHS - 1,
        Some(Dimension::Bucket) => RTT_BOUNDS.len(),
        _ => usize::MAX,
    };
    match (number, dimension) {
        (None, _) if is_unknown(text) => Ok(None),
        (None, _) => Err(row.error(format_args!("index {text:?} is not a whole number from 0 to 255"))),
        (Some(number), Some(dimension)) if usize::from(number) > highest => {
            Err(row.error(format_args!("{dimension} {text} is not from 0 to {highest}")))
        }
        _ => Ok(number),
    }
}

fn fact_index(row: &Row, key: FactKey, text: &str) -> Result<Option<u8>> {
    let is_by_path = matches!(key, FactKey::MeshPeer | FactKey::MeshRoute);
    match index_number(row, Some(Dimension::Path), text)? {
        None if is_by_path => Err(row.error(format_args!("{key} needs its path as the index"))),
        Some(_) if !is_by_path => Err(row.error(format_args!("{key} takes no index"))),
        index => Ok(index),
    }
}

impl Parser {
    fn row(&mut self, row: &Row, sorter: &mut Sorter) -> Result<()> {
        let [time, device, port, signal, index, value] = self.columns.map(|column| row.get(column));
        if time != self.last_time.0 {
            self.last_time = (time.to_owned(), self.time(row, time)?);
        }
        let Some(subject) = self.subject(row, signal) else { return Ok(()) };
        let Some(at) = self.last_time.1 else {
            return Err(
                row.error(format_args!("{time:?} is not a time; write Unix seconds or 2026-09-21T14:13:52Z"))
            );
        };
        if device.is_empty() || port.is_empty() {
            return Err(row.error(if device.is_empty() { "device is empty" } else { "port is empty" }));
        }
        let signal = match subject {
            Subject::Signal(signal) => signal,
            Subject::Fact(key, text) => {
                let index = fact_index(row, key, index)?;
                self.has_peers |= key == FactKey::MeshPeer;
                return sorter.push_fact(
                    at,
                    device,
                    Fact { port: Some(port.into()), key, index, value: text.into() },
                );
            }
        };
        if signal.dimension() == Some(Dimension::Path) {
            self.first_path_line.get_or_insert(row.line());
        }
        let quality = match row.get(self.quality) {
            "" => Quality::Good,
            word => word.to_lowercase().parse().map_err(|error| row.error(error))?,
        };
        let Some(index) = self.index(row, signal, index)? else { return Ok(()) };
        let value =
            if quality == Quality::Gone { Some(Value::default()) } else { self.value(row, signal, value)? };
        let Some(value) = value else { return Ok(()) };
        let series = sorter.series(device, port, signal, index);
        sorter.push(at, series, value, quality)
    }

    /// What a row's `signal` names, or `None` if the row is left out.
    fn subject<'a>(&mut self, row: &Row, text: &'a str) -> Option<Subject<'a>> {
        if let Some(&signal) = Signal::ALL.iter().find(|known| known.name().eq_ignore_ascii_case(text)) {
            return Some(Subject::Signal(signal));
        }
        let (key, fact) = text.split_once('=').unzip();
        let is_named = |known: &&FactKey| known.name().eq_ignore_ascii_case(key.unwrap_or(text).trim());
        match (FactKey::ALL.iter().filter(|key| key.is_of_mesh()).find(is_named), fact) {
            (Some(&key), Some(fact)) => return Some(Subject::Fact(key, fact.trim())),
            (Some(key), None) => self.notes.add(
                row,
                &format!("{key} is left out; write the signal as {key}=TEXT"),
                String::new,
            ),
            _ if text.is_empty() => self.notes.add(row, "a row with no signal is left out", String::new),
            _ => {
                let topic = format!("unknown signal {text:?}");
                let hint = || text.parse::<Signal>().err().map(|error| error.to_string()).unwrap_or_default();
                self.notes.add(row, &topic, || format!(" is left out{}", hint().trim_start_matches(&topic)));
            }
        }
        None
    }

    fn time(&mut self, row: &Row, text: &str) -> Result<Option<Time>> {
        if let Some(number) = self.times.plain(text, false, row.line()).map_err(|cause| row.error(cause))? {
            self.note_rounding(row, text, 9);
            let (int, fraction) = number.split_once('.').unwrap_or((&number, ""));
            // Twelve digits of seconds would be past the year 5000, so the length gives the unit.
            let places = match int.len() {
                ..12 => 0,
                12..15 => -3,
                15..18 => -6,
                _ => -9,
            };
            return Ok(shift(int, fraction, places).parse().ok());
        }
        let spelled =
            text.strip_suffix("UTC").map_or(text.to_owned(), |rest| format!("{}Z", rest.trim_end()));
        if let Ok(time) = spelled.parse() {
            return Ok(Some(time));
        }
        let time = format!("{text}Z").parse().ok();
        if time.is_some() {
            self.notes.add(row, "times with no zone are read as UTC", String::new);
        }
        Ok(time)
    }

    /// The row's index, or `None` if the row is left out.
    fn index(&mut self, row: &Row, signal: Signal, text: &str) -> Result<Option<Option<u8>>> {
        match (index_number(row, signal.dimension(), text)?, signal.dimension()) {
            (number @ None, _) | (number, Some(_)) => Ok(Some(number)),
            (Some(_), None) => {
                self.notes.add(
                    row,
                    &format!("{signal} takes no index, so it is left out where it has one"),
                    String::new,
                );
                Ok(None)
            }
        }
    }

    /// The row's value, or `None` if it is unknown.
    fn value(&mut self, row: &Row, signal: Signal, text: &str) -> Result<Option<Value>> {
        let kind = signal.kind();
        let number = self
            .values
            .plain(text, kind == SignalKind::Counter, row.line())
            .map_err(|cause| row.error(cause))?;
        let Some(number) = number else {
            return match (signal, text.to_lowercase().as_str()) {
                (Signal::LinkUp | Signal::AdminUp, "true" | "up") => Ok(Some(Value::gauge(1.0))),
                (Signal::LinkUp | Signal::AdminUp, "false" | "down") => Ok(Some(Value::gauge(0.0))),
                _ if is_unknown(text) => {
                    self.notes.add(row, "a sample with no value is left out", || format!(": {text:?}"));
                    Ok(None)
                }
                _ => Err(row.error(format_args!("the value {text:?} of {signal} is not a number"))),
            };
        };
        if signal.is_cumulative() {
            self.note_rounding(row, text, 11);
        }
        let whole = number.split_once('.').filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'));
        Value::parse(kind, whole.map_or(&number, |(int, _)| int)).map(Some).ok_or_else(|| {
            let wanted = match kind {
                SignalKind::Counter => "a whole number from 0 to 2^64",
                SignalKind::Duration => "a number of seconds from 0 up",
                SignalKind::Gauge => "a finite number",
            };
            row.error(format_args!("the value {text:?} of {signal} is not {wanted}"))
        })
    }

    /// A spreadsheet saves a long number as it shows it, to six digits, which ruins the differences between rows.
    fn note_rounding(&mut self, row: &Row, text: &str, from_exponent: u8) {
        if let [_, b'.' | b',', _, _, _, _, _, b'E', b'+', _, _] = text.as_bytes()
            && text[9..].parse().is_ok_and(|exponent: u8| exponent >= from_exponent)
        {
            self.notes.add(row, "a spreadsheet seems to have rounded numbers", || {
                format!(" such as {text}, so rates may be wrong; save it again with the column's format set to Number")
            });
        }
    }
}
