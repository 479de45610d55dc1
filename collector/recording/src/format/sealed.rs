//! Writes a sealed segment: a Parquet file that also replays.

use std::io::{self, Write};
use std::sync::Arc;

use fabricscope_model::{Incident, Job, Record};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::frame::header;
use super::{Encoder, Extent, Kind, table, write_frame, write_head};
use crate::InForce;
use crate::jobs::Stored;

/// Writes records as one Parquet file, which other tools read as a table of samples and `replay` as a recording.
pub struct ParquetWriter<W: Write + Send> {
    file: SerializedFileWriter<W>,
    block: Encoder,
    extent: Option<Extent>,
}

impl<W: Write + Send> ParquetWriter<W> {
    /// Begins a file.
    pub fn new(out: W) -> io::Result<Self> {
        let created_by = concat!("fabricscope version ", env!("CARGO_PKG_VERSION"));
        let properties = WriterProperties::builder().set_created_by(created_by.to_owned()).build();
        let file = SerializedFileWriter::new(out, table::schema()?, Arc::new(properties))?;
        Ok(Self { file, block: Encoder::default(), extent: None })
    }

    /// Writes the state in which the `first` record found the engine. Call it before any record.
    pub fn start(&mut self, first: &Record, checkpoint: Option<&[u8]>, in_force: &InForce) -> io::Result<()> {
        let mut head = Vec::new();
        write_head(&mut head, first, checkpoint, in_force)?;
        self.file.write_all(&head)
    }

    /// Adds a record.
    pub fn record(&mut self, record: &Record) -> io::Result<()> {
        self.block.add(record)?;
        // The more samples of a series a block has, the smaller they are; the price is memory, and what one damaged
        // block loses.
        let series = self.block.series();
        let limit = (128 * series).clamp(1 << 18, 1 << 21).max(6 * series);
        if self.block.weight() >= limit { self.end_block() } else { Ok(()) }
    }

    /// Adds an incident as it was raised, for a file that travels without its folder.
    pub fn incident(&mut self, incident: &Incident) -> io::Result<()> {
        self.frame(Kind::Incident, self.extent.unwrap_or_default(), &serde_json::to_vec(incident)?)
    }

    /// Adds a job, for the same reason.
    pub fn job(&mut self, job: &Job) -> io::Result<()> {
        self.frame(Kind::Job, self.extent.unwrap_or_default(), &serde_json::to_vec(&Stored::new(job))?)
    }

    pub(crate) fn frame(&mut self, kind: Kind, extent: Extent, payload: &[u8]) -> io::Result<()> {
        let mut bytes = Vec::new();
        write_frame(&mut bytes, kind, extent, payload)?;
        self.file.write_all(&bytes)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let Some(extent) = self.block.extent() else { return Ok(()) };
        self.extent = Some(self.extent.map_or(extent, |earlier| earlier.then(extent)));
        let group = table::row_group(std::mem::take(&mut self.block), self.file.schema_descr())?;
        self.file.write_all(&header(Kind::Rows, extent, &[&group.block, &group.chunks])?)?;
        self.file.write_all(&group.block)?;
        if !group.columns.is_empty() {
            // This copies the chunks unchanged and end to end, which completes the frame.
            let mut writer = self.file.next_row_group()?;
            group.columns.into_iter().try_for_each(|column| writer.append_column(&group.chunks, column))?;
            writer.close()?;
        }
        Ok(())
    }

    /// Writes the footer and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        self.end_block()?;
        self.frame(Kind::End, self.extent.unwrap_or_default(), &[])?;
        Ok(self.file.into_inner()?)
    }
}
