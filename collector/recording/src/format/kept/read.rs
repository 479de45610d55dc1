//! Bytes to kept readings. Every function gives `None` for malformed bytes.

use bytes::Bytes;
use fabricscope_model::{Batch, Name, Protocol, Quality, Sample, SeriesId, Time, Value};

use super::bits::BitReader;
use super::{Columns, FIRST_KNOWN, LastWidths, Moment, NEW, THOUSANDS, UNCHANGED, last_width};
use crate::format::wire::{Cursor, decompress};
use crate::format::{DeviceFilter, Names};

struct Listed {
    /// `None` for a signal that only a later release knows.
    id: Option<SeriesId>,
    is_counter: bool,
    last: u64,
}

pub(crate) struct KeptReader {
    /// The device, protocol and layout of every batch.
    empty: Batch,
    columns: Columns<Cursor>,
    bits: BitReader,
    series: Vec<Listed>,
    /// How many of the literals have been met.
    known: usize,
    next_start: Option<i64>,
    last_widths: LastWidths,
    last_millis: i64,
    last_skew: i64,
}

impl KeptReader {
    /// `Some(None)` for a device that is not `wanted`.
    pub(crate) fn open(
        payload: Bytes,
        names: &mut Names,
        wanted: Option<&DeviceFilter>,
    ) -> Option<Option<Self>> {
        let mut payload = Cursor::new(payload);
        let device = Name::from(payload.text()?);
        if wanted.is_some_and(|wanted| !wanted(&device)) {
            return Some(None);
        }
        let protocol = names.word(payload.text()?).protocol.unwrap_or(Protocol::File);
        let mut next = || decompress(&payload.section()?.rest()).map(Cursor::new);
        let mut columns = Columns {
            series: next()?,
            steps: next()?,
            shapes: next()?,
            widths: next()?,
            gauges: next()?,
            literals: next()?,
        };
        let (mut listed, mut like) = (Vec::new(), None);
        while !columns.series.is_empty() {
            if let Some(code) = columns.series.count()?.checked_sub(1) {
                let index = (code >> 1).checked_sub(1).map(u8::try_from).transpose().ok()?;
                like = Some((names.word(columns.series.text()?).signal, index, code & 1 == 1));
            }
            listed.push((like?, columns.series.section()?.rest()));
        }
        let (writer, mut series) = (names.writer(device, protocol), Vec::new());
        for ((signal, index, is_counter), port) in listed {
            let port = str::from_utf8(&port).ok()?;
            series.push(Listed {
                id: signal.map(|signal| writer.series(port, signal, index)),
                is_counter,
                last: 0,
            });
        }
        columns.series = Cursor::default();
        let next_start = columns.steps.step(&mut 0);
        let (empty, bits) = (writer.take(None), BitReader::new(payload.rest()));
        Some(Some(Self {
            empty,
            columns,
            bits,
            series,
            known: 0,
            next_start,
            last_widths: [0; 3],
            last_millis: 0,
            last_skew: 0,
        }))
    }

    pub(crate) fn name(&self) -> &Name {
        &self.empty.device
    }

    /// When its next step begins. `None` after the last, and after a malformed one.
    pub(crate) fn next_start(&self) -> Option<Time> {
        self.next_start.map(Time::from_nanos)
    }

    /// The batches of that step. One with no samples is a sign of life.
    pub(crate) fn next_step(&mut self) -> Option<Vec<(Time, Batch)>> {
        let mut start = self.next_start.take()?;
        let column = &mut self.columns.steps;
        let (series, mut batches) = (column.count()?, Vec::new());
        for _ in 0..column.count()? {
            let millis = column.step(&mut self.last_millis)?;
            let skew_millis =
                if column.count()? == 0 { None } else { Some(column.step(&mut self.last_skew)?) };
            let moment = Moment { millis, skew_millis };
            batches.push((moment.at(), Batch { device_time: moment.device_time(), ..self.empty.clone() }));
        }
        let mut shape = Vec::new();
        for series in 0..series {
            self.read_shape(&mut shape, batches.len())?;
            let id = self.series.get(series)?.id;
            for (after, (moment, quality)) in shape.drain(..).enumerate().rev() {
                let value =
                    if quality == Quality::Gone { Value::default() } else { self.read_value(series, after)? };
                batches.get_mut(moment)?.1.samples.extend(id.map(|series| Sample { series, quality, value }));
            }
        }
        self.next_start = self.columns.steps.step(&mut start);
        Some(batches)
    }

    /// The moment and quality of a series' readings, the last first.
    fn read_shape(&mut self, shape: &mut Vec<(usize, Quality)>, mut moment: usize) -> Option<()> {
        let column = &mut self.columns.shapes;
        let code = column.count()?;
        for _ in 0..code >> 1 {
            moment = moment.checked_sub(column.count()?)?;
            shape.push((moment, if code & 1 == 0 { Quality::Good } else { column.text()?.parse().ok()? }));
        }
        Some(())
    }

    fn read_value(&mut self, series: usize, readings_after: usize) -> Option<Value> {
        let Listed { is_counter, last, .. } = self.series[series];
        let value = if is_counter {
            last.wrapping_add(self.read_growth(readings_after)?)
        } else {
            self.read_gauge(last)?
        };
        self.series[series].last = value;
        Some(Value::counter(value))
    }

    fn read_growth(&mut self, readings_after: usize) -> Option<u64> {
        let last = last_width(&mut self.last_widths, readings_after);
        *last = last.wrapping_add(self.columns.widths.byte()?);
        let width = u64::from(*last);
        match width.checked_sub(THOUSANDS) {
            Some(width) => self.bits.take(width)?.checked_mul(1000),
            None => self.bits.take(width),
        }
    }

    fn read_gauge(&mut self, last: u64) -> Option<u64> {
        let number = match self.columns.gauges.count()? {
            UNCHANGED => return Some(last),
            NEW => {
                self.known += 1;
                self.known - 1
            }
            code => code - FIRST_KNOWN,
        };
        self.columns.literals.rest().as_chunks().0.get(number).copied().map(u64::from_le_bytes)
    }
}
