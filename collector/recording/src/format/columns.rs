//! Parquet column chunks, built a run at a time.
//!
//! The parquet crate's column writers take one value a row and hash each. Here a name repeats for a whole series,
//! so the pages are written directly and a name costs one step a series.

use std::io;
use std::ops::Range;

use hashbrown::HashMap;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::wire::{Put, compress};

/// The finished pages of one column.
#[derive(Default)]
pub(super) struct Chunk {
    pages: Vec<CompressedPage>,
    pub(super) statistics: Option<Statistics>,
}

impl Chunk {
    pub(super) fn add_page(&mut self, bytes: &[u8], rows: usize, encoding: Encoding) -> io::Result<()> {
        let page = Page::DataPage {
            buf: compress(bytes)?.into(),
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, bytes.len()));
        Ok(())
    }

    /// Appends the chunk to `out`. Returns its description, and where each page's compressed bytes lie.
    pub(super) fn write(
        self,
        column: ColumnDescPtr,
        rows: usize,
        out: &mut TrackedWrite<Vec<u8>>,
    ) -> io::Result<(ColumnCloseResult, Vec<Range<u64>>)> {
        let start = out.bytes_written() as u64;
        let mut metadata = ColumnChunkMetaData::builder(column).set_data_page_offset(start as i64);
        let (mut encodings, mut unpacked, mut places) = (vec![Encoding::RLE], 0, Vec::new());
        for page in self.pages {
            let (length, is_dictionary) =
                (page.data().len() as u64, page.compressed_page().is_dictionary_page());
            encodings.push(page.encoding());
            let written = SerializedPageWriter::new(out).write_page(page)?;
            let end = out.bytes_written() as u64;
            if is_dictionary {
                metadata =
                    metadata.set_dictionary_page_offset(Some(start as i64)).set_data_page_offset(end as i64);
            }
            unpacked += written.uncompressed_size;
            places.push(end - length..end);
        }
        if let Some(statistics) = self.statistics {
            metadata = metadata.set_statistics(statistics);
        }
        let bytes_written = out.bytes_written() as u64 - start;
        let metadata = metadata
            .set_encodings(encodings)
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_num_values(rows as i64)
            .set_total_compressed_size(bytes_written as i64)
            .set_total_uncompressed_size(unpacked as i64)
            .build()?;
        let rows_written = rows as u64;
        let (bloom_filter, column_index, offset_index) = (None, None, None);
        Ok((
            ColumnCloseResult {
                bytes_written,
                rows_written,
                metadata,
                bloom_filter,
                column_index,
                offset_index,
            },
            places,
        ))
    }
}

/// A dictionary-encoded column whose values come in runs.
#[derive(Default)]
pub(super) struct Runs {
    /// Each value's number, by its plain encoding.
    numbers: HashMap<Vec<u8>, u32>,
    dictionary: Vec<u8>,
    /// This page's values and how many rows each fills; `None` is null.
    runs: Vec<(Option<u32>, usize)>,
    chunk: Chunk,
    nullable: bool,
}

impl Runs {
    pub(super) fn nullable() -> Self {
        Self { nullable: true, ..Self::default() }
    }

    /// The dictionary number of a text.
    pub(super) fn text(&mut self, text: &str) -> u32 {
        self.number(&[&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat())
    }

    /// The dictionary number of a value in Parquet's plain encoding.
    pub(super) fn number(&mut self, plain: &[u8]) -> u32 {
        let next = self.numbers.len() as u32;
        *self.numbers.entry_ref(plain).or_insert_with(|| {
            self.dictionary.extend_from_slice(plain);
            next
        })
    }

    pub(super) fn push(&mut self, value: Option<u32>, rows: usize) {
        match self.runs.last_mut() {
            Some((last, length)) if *last == value => *length += rows,
            _ if rows == 0 => {}
            _ => self.runs.push((value, rows)),
        }
    }

    pub(super) fn end_page(&mut self) -> io::Result<()> {
        let (mut levels, mut values, mut rows) = (Vec::new(), Vec::new(), 0);
        let bits = (self.numbers.len().max(1).ilog2() + 1) as u8;
        values.push(bits);
        for (value, length) in self.runs.drain(..) {
            rows += length;
            levels.number((length as u64) << 1);
            levels.push(u8::from(value.is_some()));
            if let Some(number) = value {
                values.number((length as u64) << 1);
                values.extend(&number.to_le_bytes()[..usize::from(bits.div_ceil(8))]);
            }
        }
        if self.nullable {
            values = [&(levels.len() as u32).to_le_bytes()[..], &levels, &values].concat();
        }
        self.chunk.add_page(&values, rows, Encoding::RLE_DICTIONARY)
    }

    pub(super) fn into_chunk(mut self) -> io::Result<Chunk> {
        let (buf, num_values) = (compress(&self.dictionary)?.into(), self.numbers.len() as u32);
        let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.chunk.pages.insert(0, CompressedPage::new(page, self.dictionary.len()));
        Ok(self.chunk)
    }
}
