//! The formats that `export` writes, behind one interface.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fabricscope_model::{Incident, Input, Job, Record};
use fabricscope_recording::{
    Draft, InForce, JobJournal, OpenMetricsWriter, ParquetWriter, Recorder, Retention, counters,
};
use flate2::write::GzEncoder;

/// Long enough for any disk, since an export drops nothing.
const PATIENCE: Duration = Duration::from_secs(86_400);
/// How many samples may wait in the recorder's queue.
const SAMPLES_A_FLUSH: usize = 1 << 16;

/// What an export is written as.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// The counter file.
    Csv,
    /// One file that DuckDB and pandas read, and that replays on any machine.
    Parquet,
    /// Text for promtool tsdb create-blocks-from openmetrics.
    Openmetrics,
    /// A new data folder, as a collector would have written it.
    Recording,
}

impl Format {
    /// The format that a file's name suggests.
    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_lowercase();
        match name.trim_end_matches(".gz").rsplit_once('.')?.1 {
            "csv" => Some(Self::Csv),
            "parquet" => Some(Self::Parquet),
            "om" | "openmetrics" | "prom" => Some(Self::Openmetrics),
            _ => None,
        }
    }
}

/// Where bytes go. A file appears only when it is whole, so a failed export spoils no earlier one.
enum Sink {
    /// Standard output, a pipe or a device.
    Stream(Box<dyn Write + Send>),
    File(File, Draft, PathBuf),
    Gzip(Box<GzEncoder<File>>, Draft, PathBuf),
}

impl Sink {
    fn create(path: Option<&Path>, may_gzip: bool) -> io::Result<Self> {
        let Some(path) = path else { return Ok(Self::Stream(Box::new(io::stdout()))) };
        if path.symlink_metadata().is_ok_and(|existing| !existing.is_file()) {
            return Ok(Self::Stream(Box::new(File::create(path)?)));
        }
        let draft = Draft::create(path)?;
        let file = draft.file.try_clone()?;
        Ok(if may_gzip && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz")) {
            Self::Gzip(Box::new(GzEncoder::new(file, flate2::Compression::new(3))), draft, path.to_owned())
        } else {
            Self::File(file, draft, path.to_owned())
        })
    }

    fn out(&mut self) -> &mut dyn Write {
        match self {
            Self::Stream(out) => out,
            Self::File(out, ..) => out,
            Self::Gzip(out, ..) => out,
        }
    }

    fn finish(self) -> io::Result<()> {
        match self {
            Self::Stream(mut out) => out.flush(),
            Self::File(_, draft, path) => draft.publish(&path),
            Self::Gzip(out, draft, path) => out.finish().and_then(|_| draft.publish(&path)),
        }
    }
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out().flush()
    }
}

enum Writer {
    Csv(counters::Writer<Sink>),
    OpenMetrics(OpenMetricsWriter, Sink),
    Parquet(Box<ParquetWriter<Sink>>),
    /// With the samples queued since the last flush.
    Recording(Recorder, usize, JobJournal),
}

pub(super) struct Output {
    writer: Writer,
    started: bool,
    /// What held before the first record.
    in_force: InForce,
}

impl Output {
    pub(super) fn create(format: Format, path: Option<&Path>, with_quality: bool) -> Result<Self> {
        let sink = |may_gzip| {
            Sink::create(path, may_gzip).with_context(|| path.unwrap_or(Path::new("-")).display().to_string())
        };
        let writer = match (format, path) {
            (Format::Csv, _) if with_quality => Writer::Csv(counters::Writer::with_quality(sink(true)?)?),
            (Format::Csv, _) => Writer::Csv(counters::Writer::new(sink(true)?)?),
            (Format::Openmetrics, _) => Writer::OpenMetrics(OpenMetricsWriter::default(), sink(true)?),
            (Format::Parquet, Some(_)) => Writer::Parquet(Box::new(ParquetWriter::new(sink(false)?)?)),
            (Format::Recording, Some(dir)) => {
                let empty = dir.read_dir().map_or(!dir.exists(), |mut entries| entries.next().is_none());
                ensure!(empty, "{} exists; give a new or empty folder", dir.display());
                let keep_all =
                    Retention { max_age: Duration::MAX, max_size: u64::MAX, ..Retention::default() };
                Writer::Recording(Recorder::open(dir, keep_all)?.0, 0, JobJournal::in_folder(dir))
            }
            (_, None) => bail!("this format is not text, so it needs --output"),
        };
        Ok(Self { writer, started: false, in_force: InForce::default() })
    }

    /// Whether the format holds checkpoints and incidents, for which the engine must run.
    pub(super) fn replays(&self) -> bool {
        matches!(self.writer, Writer::Parquet(_) | Writer::Recording(..))
    }

    /// Takes a record from before the first that is written.
    pub(super) fn precede(&mut self, record: &Record) {
        let has_facts = matches!(&record.input, Input::Batch(batch) if !batch.facts.is_empty());
        if self.replays() || has_facts {
            self.in_force.observe(record);
        }
    }

    /// `checkpoint` gives the engine's state before this record, if that state belongs in the output.
    pub(super) fn record(
        &mut self,
        record: &Record,
        checkpoint: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<()> {
        let first = !std::mem::replace(&mut self.started, true);
        if let (true, Writer::Csv(writer)) = (first, &mut self.writer) {
            for input in self.in_force.inputs() {
                if let Input::Batch(batch) = input {
                    writer.write_facts(record.at, &batch)?;
                }
            }
        }
        match (&mut self.writer, &record.input) {
            (Writer::Csv(writer), Input::Batch(batch)) => writer.write(record.at, batch)?,
            (Writer::OpenMetrics(writer, _), Input::Batch(batch)) => writer.add(record.at, batch)?,
            (Writer::Csv(_) | Writer::OpenMetrics(..), _) => {}
            (Writer::Parquet(writer), _) => {
                if first {
                    writer.start(record, checkpoint().as_deref(), &self.in_force)?;
                }
                writer.record(record)?;
            }
            (Writer::Recording(recorder, queued, _), input) => {
                if first {
                    recorder.inherit(std::mem::take(&mut self.in_force));
                }
                if recorder.wants_checkpoint() {
                    recorder.checkpoint(checkpoint().unwrap_or_default());
                }
                recorder.record(record);
                *queued += 8 + if let Input::Batch(batch) = input {
                    batch.samples.len() + batch.facts.len()
                } else {
                    0
                };
                if *queued >= SAMPLES_A_FLUSH && recorder.flush(PATIENCE) {
                    *queued = 0;
                }
            }
        }
        Ok(())
    }

    pub(super) fn finish(self, incidents: &[Incident], jobs: &[Job]) -> Result<()> {
        let sink = match self.writer {
            Writer::Csv(writer) => writer.finish()?,
            Writer::OpenMetrics(writer, mut sink) => writer.finish(&mut sink).map(|()| sink)?,
            Writer::Parquet(mut writer) => {
                incidents.iter().try_for_each(|incident| writer.incident(incident))?;
                jobs.iter().try_for_each(|job| writer.job(job))?;
                writer.finish()?
            }
            Writer::Recording(recorder, _, journal) => {
                if !jobs.is_empty() {
                    journal.append(jobs)?;
                }
                incidents.iter().for_each(|incident| recorder.incident(incident));
                let counts = recorder.counts();
                recorder.close(PATIENCE);
                ensure!(
                    counts.errors.load(Relaxed) + counts.dropped_samples.load(Relaxed) == 0,
                    "the recording is incomplete"
                );
                return Ok(());
            }
        };
        Ok(sink.finish()?)
    }
}
