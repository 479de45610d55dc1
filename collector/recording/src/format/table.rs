//! A block's values as the rows of a Parquet table, and back.
//!
//! Rows go by device, signal and series, then by time, which is what makes them small. The rest of the block keeps
//! the order of arrival, and with it a reader puts every value back in its batch.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use fabricscope_model::{Quality, SignalKind, Value};
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::statistics::Statistics;
use parquet::file::writer::TrackedWrite;
use parquet::schema::types::{SchemaDescriptor, TypePtr};

use super::columns::{Chunk, Runs};
use super::encode::{Encoder, Stream};
use super::stream::{Batches, Word, read_series};
use super::wire::{Cursor, Put, compress, decompress};

const SCHEMA: &str = "message samples {
    required int64 time (TIMESTAMP(NANOS, true));
    required binary device (STRING);
    required binary port (STRING);
    required binary signal (STRING);
    optional int32 index;
    required double value;
    required int32 remainder;
    required binary quality (STRING);
}";
const VALUE_COLUMN: usize = 5;
const REMAINDER_COLUMN: usize = 6;

/// A page ends with the first device that takes it past this many rows.
const PAGE_ROWS: usize = 1 << 15;

pub(super) fn schema() -> io::Result<TypePtr> {
    Ok(Arc::new(parquet::schema::parser::parse_message_type(SCHEMA)?))
}

/// The count, or the nanoseconds, that a float in the published unit stands for.
fn nearest(kind: SignalKind, float: f64) -> u64 {
    match kind {
        // The largest counts round up to 2^64, which is 0 in wrapping arithmetic.
        SignalKind::Counter if float >= u64::MAX as f64 => 0,
        SignalKind::Counter => float as u64,
        SignalKind::Duration => (float * 1e9 + 0.5) as u64,
        SignalKind::Gauge => float.to_bits(),
    }
}

/// Each series' first row within its stream: series go by their signal's word, then by number.
pub(super) fn first_rows(signals: &[usize], counts: &[usize]) -> Vec<usize> {
    let (mut first, mut row) = (vec![0; counts.len()], 0);
    for number in row_order(signals) {
        first[number] = row;
        row += counts[number];
    }
    first
}

fn row_order(signals: &[usize]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..signals.len()).collect();
    order.sort_by_key(|&number| signals[number]);
    order
}

/// A `Rows` frame's payload, in its two parts, and what Parquet's footer must say of it.
pub(super) struct RowGroup {
    pub(super) block: Vec<u8>,
    pub(super) chunks: Bytes,
    /// Empty if the block has no samples.
    pub(super) columns: Vec<ColumnCloseResult>,
}

#[derive(Clone, Copy)]
struct Row {
    at: i64,
    value: Value,
    quality: Quality,
}

#[derive(Default)]
struct Columns {
    time: Chunk,
    value: Chunk,
    remainder: Chunk,
    device: Runs,
    port: Runs,
    signal: Runs,
    index: Runs,
    quality: Runs,
    /// The page being filled.
    times: Vec<u8>,
    values: Vec<f64>,
    remainders: Vec<u8>,
    pages: u64,
    rows: usize,
}

impl Columns {
    /// Moves a stream's values into the table, and leaves in their place where to find them.
    fn add(&mut self, stream: &mut Stream, names: &[&str], words: &[Word]) -> Option<()> {
        let (mut labels, mut signals) = (Vec::new(), Vec::new());
        let mut last_port = (String::new(), None);
        read_series(Cursor::new(stream.series.clone()), |port, word, index| {
            if last_port.1.is_none() || last_port.0 != port {
                last_port = (port.to_owned(), Some(self.port.text(port)));
            }
            labels.push((last_port.1, index.map(|index| self.index.number(&[index, 0, 0, 0]))));
            signals.push(word);
            Some(())
        })?;
        let batches = Cursor::new(stream.batches.clone());
        let mut counts = vec![0; signals.len()];
        each_row(batches.clone(), words, |_, number, _| counts.get_mut(number).map(|count| *count += 1))?;

        let first = first_rows(&signals, &counts);
        let (mut next, mut last) = (first.clone(), vec![0; counts.len()]);
        let mut steps = Cursor::new(std::mem::take(&mut stream.values));
        let mut rows =
            vec![Row { at: 0, value: Value::default(), quality: Quality::Good }; counts.iter().sum()];
        each_row(batches, words, |at, number, quality| {
            rows[next[number]] =
                Row { at, value: Value::counter(steps.step(&mut last[number])? as u64), quality };
            next[number] += 1;
            Some(())
        })?;
        let place = [self.pages, self.values.len() as u64]
            .into_iter()
            .chain(counts.iter().map(|&count| count as u64));
        place.for_each(|number| stream.values.number(number));

        let device = self.device.text(&stream.device);
        self.device.push(Some(device), rows.len());
        let qualities: Vec<u32> =
            Quality::ALL.iter().map(|quality| self.quality.text(quality.name())).collect();
        for same in rows.chunk_by(|a, b| a.quality == b.quality) {
            self.quality.push(Some(qualities[same[0].quality as usize]), same.len());
        }
        for same in row_order(&signals).chunk_by(|&a, &b| signals[a] == signals[b]) {
            let word = signals[same[0]];
            let (signal, kind) = (self.signal.text(names[word]), words[word].signal?.kind());
            for &number in same {
                self.signal.push(Some(signal), counts[number]);
                self.port.push(labels[number].0, counts[number]);
                self.index.push(labels[number].1, counts[number]);
                for row in &rows[first[number]..next[number]] {
                    let float = row.value.to_f64(kind);
                    self.times.extend(row.at.to_le_bytes());
                    self.values.push(float);
                    self.remainders.extend(
                        (row.value.as_counter().wrapping_sub(nearest(kind, float)) as i32).to_le_bytes(),
                    );
                }
            }
        }
        Some(())
    }

    fn end_page(&mut self) -> io::Result<()> {
        let rows = self.values.len();
        if rows == 0 {
            return Ok(());
        }
        // Neighbouring values share their high bytes, so each byte position is compressed as its own stream.
        let mut split = Vec::with_capacity(8 * rows);
        for byte in 0..8 {
            split.extend(self.values.iter().map(|value| (value.to_bits() >> (8 * byte)) as u8));
        }
        self.value.add_page(&split, rows, Encoding::BYTE_STREAM_SPLIT)?;
        self.time.add_page(&self.times, rows, Encoding::PLAIN)?;
        self.remainder.add_page(&self.remainders, rows, Encoding::PLAIN)?;
        for runs in [&mut self.device, &mut self.port, &mut self.signal, &mut self.index, &mut self.quality] {
            runs.end_page()?;
        }
        self.times.clear();
        self.values.clear();
        self.remainders.clear();
        (self.pages, self.rows) = (self.pages + 1, self.rows + rows);
        Ok(())
    }
}

/// Calls `each` with the time, series and quality of every sample that has a value, in order of arrival.
fn each_row(
    bytes: Cursor,
    words: &[Word],
    mut each: impl FnMut(i64, usize, Quality) -> Option<()>,
) -> Option<()> {
    let mut batches = Batches::new(bytes);
    while !batches.bytes.is_empty() {
        let at = batches.head(words)?.0.nanos();
        loop {
            match batches.run(words)? {
                (run, _) if run.is_empty() => break,
                (_, Quality::Gone) => {}
                (mut run, quality) => run.try_for_each(|number| each(at, number, quality))?,
            }
        }
    }
    Some(())
}

pub(super) fn row_group(mut block: Encoder, schema: &SchemaDescriptor) -> io::Result<RowGroup> {
    let words: Vec<Word> = block.words.list.iter().map(|word| Word::new(word)).collect();
    let mut table = Columns { index: Runs::nullable(), ..Columns::default() };
    // Some readers refuse an empty dictionary, which a block with no index would have.
    table.index.number(&[0; 4]);
    for stream in &mut block.streams {
        table
            .add(stream, &block.words.list, &words)
            .ok_or_else(|| io::Error::other("a block does not read back"))?;
        if table.values.len() >= PAGE_ROWS {
            table.end_page()?;
        }
    }
    table.end_page()?;
    let Columns { mut time, device, port, signal, index, value, remainder, quality, rows, .. } = table;
    let (first, last) = block.extent().map(|extent| (extent.first.nanos(), extent.last.nanos())).unzip();
    time.statistics = Some(Statistics::int64(first, last, None, Some(0), false));
    let [device, port, signal, index, quality] = [device, port, signal, index, quality].map(Runs::into_chunk);
    let chunks = [time, device?, port?, signal?, index?, value, remainder, quality?];

    let (mut out, mut columns, mut places) = (TrackedWrite::new(Vec::new()), Vec::new(), Vec::new());
    for (position, chunk) in chunks.into_iter().enumerate().filter(|_| rows > 0) {
        let (column, pages) = chunk.write(schema.column(position), rows, &mut out)?;
        columns.push(column);
        places.push(pages);
    }
    let mut pages = Vec::new();
    if rows > 0 {
        for (values, remainders) in places[VALUE_COLUMN].iter().zip(&places[REMAINDER_COLUMN]) {
            [values.start, values.end, remainders.start, remainders.end]
                .into_iter()
                .for_each(|at| pages.number(at));
        }
    }
    let mut head = Vec::new();
    head.bytes(&compress(&block.into_bytes())?);
    head.bytes(&pages);
    Ok(RowGroup { block: head, chunks: out.into_inner()?.into(), columns })
}

/// The `value` and `remainder` pages of a `Rows` frame.
pub(super) struct Pages {
    chunks: Bytes,
    places: Vec<[Range<usize>; 2]>,
    /// The last page asked for: its number, values and remainders.
    unpacked: Option<(usize, Vec<u8>, Vec<u8>)>,
}

impl Pages {
    /// Splits a payload into its block and its pages.
    pub(super) fn open(payload: Bytes) -> Option<(Cursor, Self)> {
        let mut payload = Cursor::new(payload);
        let block = Cursor::new(decompress(&payload.section()?.rest())?);
        let (mut list, mut places) = (payload.section()?, Vec::new());
        while !list.is_empty() {
            places.push([list.count()?..list.count()?, list.count()?..list.count()?]);
        }
        Some((block, Self { chunks: payload.rest(), places, unpacked: None }))
    }

    /// The exact values of some `rows` of a page. `series` says which of them, from 0, are of which kind.
    pub(super) fn values(
        &mut self,
        page: usize,
        rows: Range<usize>,
        series: impl Iterator<Item = (SignalKind, Range<usize>)>,
    ) -> Option<Vec<Value>> {
        if rows.is_empty() {
            return Some(Vec::new());
        }
        if self.unpacked.as_ref().is_none_or(|unpacked| unpacked.0 != page) {
            let [values, remainders] =
                self.places.get(page)?.clone().map(|place| decompress(self.chunks.get(place)?));
            self.unpacked = Some((page, values?, remainders?));
        }
        let (_, split, remainders) = self.unpacked.as_ref()?;
        let page_rows = split.len() / 8;
        let remainders = remainders.as_chunks().0.get(rows.clone()).filter(|_| rows.end <= page_rows)?;
        let mut bits = vec![0_u64; rows.len()];
        for (byte, stream) in split.chunks_exact(page_rows).take(8).enumerate() {
            bits.iter_mut()
                .zip(&stream[rows.clone()])
                .for_each(|(bits, &part)| *bits |= u64::from(part) << (8 * byte));
        }
        for (kind, own) in series {
            for (bits, &remainder) in bits[own.clone()].iter_mut().zip(&remainders[own]) {
                *bits = nearest(kind, f64::from_bits(*bits))
                    .wrapping_add_signed(i32::from_le_bytes(remainder).into());
            }
        }
        Some(bits.into_iter().map(Value::counter).collect())
    }
}
