//! The pieces of one data folder. A file is replaced whole or not at all, and old ones go by being deleted.
//!
//! A piece is JSON lines in zstd frames, so other tools read it as one compressed file. A frame that they skip comes
//! first, and says in which of the others each port is.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use fabricscope_model::{PortRef, Time};
use fabricscope_recording::{Draft, Error, Result};
use serde::{Deserialize, Serialize};

use crate::rollup::{Piece, Rollup, Span};

const VERSION: u32 = 1;
const SUFFIX: &str = ".jsonl.zst";
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;
/// Enough rows to compress well, and few enough to read one port quickly.
const FRAME_ROWS: usize = 256;
const COMPRESSION_LEVEL: i32 = 6;
/// Far more than the index of a million ports, so a larger length is damage.
const MOST_INDEX_BYTES: u32 = 1 << 24;

/// The first frame.
#[derive(Serialize, Deserialize)]
struct Index {
    version: u32,
    span: Span,
    /// For each later frame, the device and port of its first row, and its length.
    frames: Vec<(String, String, u64)>,
}

/// A piece on the disk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stored {
    /// The time that it covers.
    pub span: Span,
    path: PathBuf,
}

/// The history in one data folder.
#[derive(Debug, Clone)]
pub struct Store(PathBuf);

impl Store {
    /// The store in `dir`, which need not have one yet.
    pub fn in_folder(dir: &Path) -> Self {
        Self(dir.join("history"))
    }

    /// The pieces, oldest first. A file that cannot be read is logged and passed over; one of a later version is
    /// an error.
    pub fn list(&self) -> Result<Vec<Stored>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| Error::new(&self.0, error))?,
        };
        let paths = entries
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| path.to_string_lossy().ends_with(SUFFIX));
        let mut pieces = Vec::new();
        for path in paths {
            match File::open(&path).and_then(|file| read_index(&file)) {
                Ok((index, _)) => pieces.push(Stored { span: index.span, path }),
                Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                    return Err(Error::new(&path, error));
                }
                Err(error) => {
                    tracing::warn!("{}: {error}; that part of the history is left out", path.display())
                }
            }
        }
        pieces.sort_by_key(|piece| piece.span);
        Ok(pieces)
    }

    /// Writes a piece, in place of any that starts at the same time.
    pub fn write(&self, piece: &Piece) -> Result<Stored> {
        let start = jiff::Timestamp::from_nanosecond(piece.span.from.nanos().into()).unwrap_or_default();
        let path = self.0.join(format!("{}{SUFFIX}", start.strftime("%Y%m%dT%H%M%S%.3fZ")));
        let write = || {
            fs::create_dir_all(&self.0)?;
            let mut draft = Draft::create(&path)?;
            draft.file.write_all(&encode(piece)?)?;
            draft.publish(&path)
        };
        write().map_err(|error| Error::new(&path, error))?;
        Ok(Stored { span: piece.span, path })
    }

    /// Removes what a crash left half written. Only the collector that owns the folder may call it, as it starts.
    pub fn remove_drafts(&self) {
        let paths = fs::read_dir(&self.0).into_iter().flatten().flatten().map(|entry| entry.path());
        paths
            .filter(|path| path.extension().is_some_and(|end| end == "tmp"))
            .for_each(|path| drop(fs::remove_file(path)));
    }

    /// Removes the pieces that ended before `cutoff`.
    pub fn remove_before(&self, cutoff: Time) -> Result<()> {
        let mut old = self.list()?.into_iter().filter(|piece| piece.span.to < cutoff);
        old.try_for_each(|piece| fs::remove_file(&piece.path).map_err(|error| Error::new(&piece.path, error)))
    }
}

fn encode(piece: &Piece) -> io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let (mut frames, mut body) = (Vec::new(), Vec::new());
    for rows in piece.rollups.chunks(FRAME_ROWS) {
        let mut lines = Vec::new();
        for row in rows {
            serde_json::to_writer(&mut lines, row)?;
            lines.push(b'\n');
        }
        let frame = compressor.compress(&lines)?;
        frames.push((rows[0].device.to_string(), rows[0].port.to_string(), frame.len() as u64));
        body.extend(frame);
    }
    let index = serde_json::to_vec(&Index { version: VERSION, span: piece.span, frames })?;
    Ok([&SKIPPABLE_FRAME.to_le_bytes()[..], &(index.len() as u32).to_le_bytes(), &index, &body].concat())
}

/// Also returns where the first frame of rows starts.
fn read_index(mut file: &File) -> io::Result<(Index, u64)> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let mut head = [[0; 4]; 2];
    file.read_exact(head.as_flattened_mut())?;
    let [magic, length] = head.map(u32::from_le_bytes);
    if magic != SKIPPABLE_FRAME || length > MOST_INDEX_BYTES {
        return Err(io::Error::other("it is damaged, or fabricscope did not write it"));
    }
    let mut json = vec![0; length as usize];
    file.read_exact(&mut json)?;
    match serde_json::from_slice(&json)? {
        Versioned { version: ..=VERSION } => Ok((serde_json::from_slice(&json)?, 8 + u64::from(length))),
        Versioned { version } => Err(io::Error::new(
            io::ErrorKind::Unsupported,
            format!("history of version {version} needs a later fabricscope"),
        )),
    }
}

impl Stored {
    /// Gives each rollup to `take`, in order. Damage is logged, and costs only the rows near it.
    pub fn read(&self, mut take: impl FnMut(Rollup)) {
        self.read_lines(
            |_, _| true,
            |line| {
                take(serde_json::from_str(line)?);
                Ok(())
            },
        );
    }

    /// The same for the rollups of some ports only.
    pub fn read_ports(&self, ports: &[PortRef], mut take: impl FnMut(Rollup)) {
        let names = || ports.iter().map(|port| (&*port.device, &*port.port));
        // A row begins with its names, so the others need not be parsed.
        let start = |(device, port)| {
            serde_json::json!({ "device": device, "port": port }).to_string().trim_end_matches('}').to_owned()
        };
        let starts: Vec<_> = names().map(start).collect();
        let may_hold = |first: (&str, &str), next: Option<(&str, &str)>| {
            names().any(|name| first <= name && next.is_none_or(|next| name <= next))
        };
        self.read_lines(may_hold, |line| {
            if starts.iter().any(|start| line.starts_with(start)) {
                take(serde_json::from_str(line)?);
            }
            Ok(())
        });
    }

    /// Reads the frames that are `wanted`, by their first row's names and the next frame's.
    fn read_lines(
        &self,
        wanted: impl Fn((&str, &str), Option<(&str, &str)>) -> bool,
        mut take: impl FnMut(&str) -> io::Result<()>,
    ) {
        let warn =
            |error: io::Error| tracing::warn!("{}: {error}; some history is left out", self.path.display());
        let opened =
            File::open(&self.path).and_then(|file| Ok((read_index(&file)?, file.metadata()?.len(), file)));
        let Ok(((index, mut offset), size, file)) = opened.map_err(warn) else { return };
        for (position, (device, port, length)) in index.frames.iter().enumerate() {
            let next = index.frames.get(position + 1).map(|(device, port, _)| (&**device, &**port));
            let mut read = || {
                let mut frame = vec![0; size.min(*length) as usize];
                file.read_exact_at(&mut frame, offset)?;
                io::read_to_string(zstd::Decoder::with_buffer(&frame[..])?)?.lines().try_for_each(&mut take)
            };
            if wanted((device, port), next) {
                read().unwrap_or_else(warn);
            }
            offset = offset.saturating_add(*length);
        }
    }
}
