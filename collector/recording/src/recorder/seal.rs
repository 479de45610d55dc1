//! Turns a finished log into a Parquet file, and its facts into JSON lines beside it.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use fabricscope_model::{Fact, Input, Name, Record, Time};
use flate2::write::GzEncoder;
use serde::Serialize;

use crate::ParquetWriter;
use crate::folder::{Draft, Segment, segment_path};
use crate::format::{Block, Extent, Found, Frames, Header, Kind, Names};

const FACTS: &str = "facts.jsonl.gz";

#[derive(Serialize)]
struct FactLine<'a> {
    time: Time,
    device: &'a Name,
    #[serde(flatten)]
    fact: &'a Fact,
}

struct Sealer<'a> {
    table: ParquetWriter<&'a File>,
    facts: BufWriter<GzEncoder<&'a File>>,
    has_facts: bool,
    names: Names,
    extent: Option<Extent>,
}

impl Sealer<'_> {
    /// Copies a frame, and says whether it was sound.
    fn copy(&mut self, frames: &Frames, header: &Header) -> io::Result<bool> {
        let Some(kind) = header.kind else { return Ok(true) };
        let Some(payload) = frames.payload(header) else { return Ok(false) };
        self.extent = Some(self.extent.map_or(header.extent, |extent| extent.then(header.extent)));
        if kind != Kind::Records {
            self.table.frame(kind, header.extent, &payload)?;
        }
        if !matches!(kind, Kind::Records | Kind::InForce) {
            return Ok(true);
        }
        let Some(mut block) = Block::open(kind, payload, &mut self.names, None) else { return Ok(false) };
        if let Some(word) = self.names.unknown.first() {
            return Err(io::Error::other(format!(
                "a later fabricscope recorded {word:?} in it, which would be lost"
            )));
        }
        while let Some(next) = block.next_record() {
            let Some(record) = next else { return Ok(true) };
            self.list_facts(&record)?;
            if kind == Kind::Records {
                self.table.record(&record)?;
            }
        }
        Ok(false)
    }

    fn list_facts(&mut self, record: &Record) -> io::Result<()> {
        let Input::Batch(batch) = &record.input else { return Ok(()) };
        for fact in &batch.facts {
            serde_json::to_writer(
                &mut self.facts,
                &FactLine { time: record.at, device: &batch.device, fact },
            )?;
            self.facts.write_all(b"\n")?;
            self.has_facts = true;
        }
        Ok(())
    }
}

/// Returns whether the log can now be removed; it cannot if `out_of_time` stopped the work.
pub(super) fn seal(dir: &Path, log: &Segment, out_of_time: impl Fn() -> bool) -> io::Result<bool> {
    let mut frames = Frames::new(File::open(&log.path)?)?;
    let draft = |suffix| Draft::create(&segment_path(dir, log.number, &[log.start], suffix));
    let (table, facts) = (draft("parquet")?, draft(FACTS)?);
    let mut sealer = Sealer {
        table: ParquetWriter::new(&table.file)?,
        facts: BufWriter::new(GzEncoder::new(&facts.file, flate2::Compression::new(2))),
        has_facts: false,
        names: Names::default(),
        extent: None,
    };
    while let Some(found) = frames.next()? {
        if out_of_time() {
            return Ok(false);
        }
        let damage = match found {
            Found::Frame(header) if sealer.copy(&frames, &header)? => continue,
            Found::Frame(header) => header.damaged(),
            Found::Damage(cause) => cause,
        };
        tracing::warn!("{}: {damage}", log.path.display());
        let note = format!("in the log that it was sealed from, {damage}");
        sealer.table.frame(Kind::Loss, sealer.extent.unwrap_or_default(), note.as_bytes())?;
    }
    let Sealer { table: rows, facts: lines, has_facts, extent, .. } = sealer;
    rows.finish()?;
    lines.into_inner()?.finish()?;
    let times = extent.map_or([log.start; 2], |extent| [extent.first, extent.last]);
    if has_facts {
        facts.publish(&segment_path(dir, log.number, &times, FACTS))?;
    }
    table.publish(&segment_path(dir, log.number, &times, "parquet"))?;
    Ok(true)
}
