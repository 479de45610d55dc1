//! Turns the rows of a counter file into samples.

use std::path::Path;

use fabricscope_model::{Dimension, Quality, Signal, SignalKind, Time, Value};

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

struct Parser {
    columns: [Option<usize>; 6],
    quality: Option<usize>,
    times: Numbers,
    values: Numbers,
    /// Rows come in stretches of one time, so the last is kept.
    last_time: (String, Option<Time>),
    notes: Notes,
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
    };
    while let Some(row) = table.next_row()? {
        parser.row(&row, sorter)?;
    }
    Ok(parser.notes.into_errors(path))
}

impl Parser {
    fn row(&mut self, row: &Row, sorter: &mut Sorter) -> Result<()> {
        let [time, device, port, signal, index, value] = self.columns.map(|column| row.get(column));
        if time != self.last_time.0 {
            self.last_time = (time.to_owned(), self.time(row, time)?);
        }
        let known = Signal::ALL.iter().copied().find(|known| known.name().eq_ignore_ascii_case(signal));
        let (at, signal) = match (self.last_time.1, known) {
            (Some(at), Some(signal)) => (at, signal),
            (None, Some(_)) => {
                return Err(row.error(format_args!(
                    "{time:?} is not a time; write Unix seconds or 2026-09-21T14:13:52Z"
                )));
            }
            (_, None) if !signal.is_empty() => {
                let topic = format!("unknown signal {signal:?}");
                let hint =
                    || signal.parse::<Signal>().err().map(|error| error.to_string()).unwrap_or_default();
                self.notes.add(row, &topic, || format!(" is left out{}", hint().trim_start_matches(&topic)));
                return Ok(());
            }
            _ => {
                self.notes.add(row, "a row with no signal is left out", String::new);
                return Ok(());
            }
        };
        if device.is_empty() || port.is_empty() {
            return Err(row.error(if device.is_empty() { "device is empty" } else { "port is empty" }));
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
        let number = text.parse::<u8>().ok().or_else(|| {
            let float = text.replace(',', ".").parse::<f64>().ok()?;
            (f64::from(float as u8) == float).then_some(float as u8)
        });
        match (number, signal.dimension()) {
            (None, _) if is_unknown(text) => Ok(Some(None)),
            (None, _) => Err(row.error(format_args!("index {text:?} is not a whole number from 0 to 255"))),
            (Some(8..), Some(Dimension::Priority)) => {
                Err(row.error(format_args!("priority {text} is not from 0 to 7")))
            }
            (Some(_), Some(_)) => Ok(Some(number)),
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
