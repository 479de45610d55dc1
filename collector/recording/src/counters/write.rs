//! Writes a counter file.

use std::io::{self, BufWriter, Write};

use fabricscope_model::{Batch, Fact, LayoutMap, Quality, Time};

use crate::table::cell;

/// Writes batches as rows. Values are exact, and names stay text in a spreadsheet.
pub struct Writer<W: Write> {
    out: BufWriter<W>,
    with_quality: bool,
    /// Each series' `port,signal,index,`.
    names: LayoutMap<String>,
}

impl<W: Write> Writer<W> {
    /// Writes the header of the six standard columns. A series that is gone gets no row.
    pub fn new(out: W) -> io::Result<Self> {
        Self::start(out, false)
    }

    /// Adds the column `quality`, which keeps restarts, saturation and vanished series.
    pub fn with_quality(out: W) -> io::Result<Self> {
        Self::start(out, true)
    }

    fn start(out: W, with_quality: bool) -> io::Result<Self> {
        let mut out = BufWriter::with_capacity(64 * 1024, out);
        writeln!(out, "{}{}", super::read::COLUMNS.join(","), if with_quality { ",quality" } else { "" })?;
        Ok(Self { out, with_quality, names: LayoutMap::default() })
    }

    /// Writes the mesh's facts of a batch, without which its paths lead nowhere. The text goes beside the key, so
    /// that `value` holds only numbers.
    pub fn write_facts(&mut self, at: Time, batch: &Batch) -> io::Result<()> {
        for Fact { port, key, index, value } in batch.facts.iter().filter(|fact| fact.key.is_of_mesh()) {
            let Some(port) = port else { continue };
            let (fact, index) =
                (format!("{key}={value}"), index.map(|index| index.to_string()).unwrap_or_default());
            let [device, port, fact] = [&*batch.device, port, &fact].map(cell);
            let quality = if self.with_quality { ",good" } else { "" };
            writeln!(self.out, "{},{device},{port},{fact},{index},1{quality}", at.unix())?;
        }
        Ok(())
    }

    /// Writes those facts and the samples of a batch that arrived at `at`.
    pub fn write(&mut self, at: Time, batch: &Batch) -> io::Result<()> {
        self.write_facts(at, batch)?;
        let start = format!("{},{},", at.unix(), cell(&batch.device));
        let names = self.names.resolve(&batch.layout, |series| {
            let index = series.index.map(|index| index.to_string()).unwrap_or_default();
            format!("{},{},{index},", cell(series.port), series.signal)
        });
        for (series, sample) in batch.named() {
            let (name, value) =
                (&names[sample.series.position()], sample.value.display(series.signal.kind()));
            match (self.with_quality, sample.quality) {
                (false, Quality::Gone) => {}
                (false, _) => writeln!(self.out, "{start}{name}{value}")?,
                (true, Quality::Gone) => writeln!(self.out, "{start}{name},{}", Quality::Gone)?,
                (true, quality) => writeln!(self.out, "{start}{name}{value},{quality}")?,
            }
        }
        Ok(())
    }

    /// Flushes the rows and gives the output back.
    pub fn finish(mut self) -> io::Result<W> {
        self.out.flush()?;
        self.out.into_inner().map_err(io::IntoInnerError::into_error)
    }
}
