//! Kept readings to bytes.

use std::io;

use fabricscope_model::{Name, Protocol, Quality, Series, Signal, SignalKind, Time};
use hashbrown::HashMap;

use super::bits::BitWriter;
use super::{Columns, FIRST_KNOWN, LastWidths, Moment, NEW, Reading, THOUSANDS, UNCHANGED, last_width};
use crate::format::wire::{Put, compress};

pub(crate) struct KeptWriter {
    device: Name,
    protocol: Protocol,
    columns: Columns<Vec<u8>>,
    bits: BitWriter,
    /// Each series' kind and last value.
    series: Vec<(SignalKind, u64)>,
    /// The number of each value that a gauge has had.
    known: HashMap<u64, usize>,
    last_listed: Option<(Signal, Option<u8>)>,
    last_widths: LastWidths,
    last_start: i64,
    last_millis: i64,
    last_skew: i64,
}

impl KeptWriter {
    pub(crate) fn new(device: Name, protocol: Protocol) -> Self {
        let (columns, bits, series, known, last_listed, last_widths) = Default::default();
        Self {
            device,
            protocol,
            columns,
            bits,
            series,
            known,
            last_listed,
            last_widths,
            last_start: 0,
            last_millis: 0,
            last_skew: 0,
        }
    }

    pub(crate) fn add_series(&mut self, Series { port, signal, index }: Series<'_>) {
        let column = &mut self.columns.series;
        if self.last_listed.replace((signal, index)) == Some((signal, index)) {
            column.number(0);
        } else {
            let index = index.map_or(0, |index| u64::from(index) + 1);
            column.number((index << 1 | u64::from(signal.is_cumulative())) + 1);
            column.bytes(signal.name().as_bytes());
        }
        column.bytes(port.as_bytes());
        self.series.push((signal.kind(), 0));
    }

    /// Adds a step, with the readings of each series that has been added so far.
    pub(crate) fn add_step(&mut self, start: Time, moments: &[Moment], kept: &[Vec<Reading>]) {
        let column = &mut self.columns.steps;
        column.step(&mut self.last_start, start.nanos());
        column.number(kept.len() as u64);
        column.number(moments.len() as u64);
        for moment in moments {
            column.step(&mut self.last_millis, moment.millis);
            column.number(moment.skew_millis.is_some().into());
            moment.skew_millis.into_iter().for_each(|skew| column.step(&mut self.last_skew, skew));
        }
        for (series, readings) in kept.iter().enumerate() {
            self.add_shape(readings, moments.len() as u32);
            for (reading, after) in readings.iter().zip((0..readings.len()).rev()) {
                if reading.quality != Quality::Gone {
                    self.add_value(series, reading.value.as_counter(), after);
                }
            }
        }
    }

    /// Moments go backwards from the step's end, where most series have their only reading.
    fn add_shape(&mut self, readings: &[Reading], mut later: u32) {
        let column = &mut self.columns.shapes;
        let has_qualities = readings.iter().any(|reading| reading.quality != Quality::Good);
        column.number((readings.len() as u64) << 1 | u64::from(has_qualities));
        for reading in readings.iter().rev() {
            column.number((std::mem::replace(&mut later, reading.moment) - reading.moment).into());
            if has_qualities {
                column.bytes(reading.quality.name().as_bytes());
            }
        }
    }

    fn add_value(&mut self, series: usize, value: u64, readings_after: usize) {
        let (kind, last) = &mut self.series[series];
        let growth = value.wrapping_sub(std::mem::replace(last, value));
        let width = match kind {
            SignalKind::Gauge if growth == 0 => return self.columns.gauges.number(UNCHANGED as u64),
            SignalKind::Gauge => return self.add_gauge(value),
            SignalKind::Duration if growth > 0 && growth.is_multiple_of(1000) => {
                THOUSANDS + self.bits.put(growth / 1000)
            }
            SignalKind::Duration | SignalKind::Counter => self.bits.put(growth),
        } as u8;
        let last = std::mem::replace(last_width(&mut self.last_widths, readings_after), width);
        self.columns.widths.push(width.wrapping_sub(last));
    }

    fn add_gauge(&mut self, value: u64) {
        let code = self.known.get(&value).map_or(NEW, |number| FIRST_KNOWN + number);
        if code == NEW {
            self.known.insert(value, self.known.len());
            self.columns.literals.extend(value.to_le_bytes());
        }
        self.columns.gauges.number(code as u64);
    }

    pub(crate) fn finish(self) -> io::Result<Vec<u8>> {
        let Columns { series, steps, shapes, widths, gauges, literals } = self.columns;
        let mut payload = Vec::new();
        payload.bytes(self.device.as_bytes());
        payload.bytes(self.protocol.name().as_bytes());
        for column in [series, steps, shapes, widths, gauges, literals] {
            payload.bytes(&compress(&column)?);
        }
        payload.extend(self.bits.finish());
        Ok(payload)
    }
}
