//! Frames: the unit of writing, of checking and of loss.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use fabricscope_model::Time;

/// The version that this build writes, and the newest that it reads.
pub(crate) const VERSION: u8 = 1;

const MAGIC: [u8; 4] = *b"\x89FSR";
const HEADER_BYTES: usize = 42;
const SEARCH_BYTES: usize = 64 * 1024;
/// How long a writer beside us may take to finish the frame that it has begun.
const WRITER_GRACE: Duration = Duration::from_millis(200);

/// What a frame holds. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Start = 1,
    Checkpoint = 2,
    InForce = 3,
    Records = 4,
    Rows = 5,
    Loss = 6,
    Incident = 7,
    End = 8,
    Job = 9,
    Thinned = 10,
    Changes = 11,
    Kept = 12,
}

impl Kind {
    pub(crate) fn from_number(number: u8) -> Option<Self> {
        use Kind::*;
        [Start, Checkpoint, InForce, Records, Rows, Loss, Incident, End, Job, Thinned, Changes, Kept]
            .into_iter()
            .find(|&kind| kind as u8 == number)
    }
}

/// The stretch of the stream that a frame covers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Extent {
    pub(crate) first: Time,
    pub(crate) last: Time,
    /// The sequence number after the frame's last record.
    pub(crate) next_sequence: u64,
}

impl Extent {
    pub(crate) fn then(self, later: Self) -> Self {
        Self { first: self.first.min(later.first), last: self.last.max(later.last), ..later }
    }
}

/// The header of a frame whose payload is `parts`, end to end.
pub(super) fn header(kind: Kind, extent: Extent, parts: &[&[u8]]) -> io::Result<Vec<u8>> {
    let mut checksum = crc32fast::Hasher::new();
    parts.iter().for_each(|part| checksum.update(part));
    let length =
        u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>()).map_err(io::Error::other)?;
    let mut bytes = MAGIC.to_vec();
    bytes.extend([VERSION, kind as u8]);
    bytes.put_u32_le(length);
    bytes.put_i64_le(extent.first.nanos());
    bytes.put_i64_le(extent.last.nanos());
    bytes.put_u64_le(extent.next_sequence);
    bytes.put_u32_le(checksum.finalize());
    bytes.put_u32_le(crc32fast::hash(&bytes));
    Ok(bytes)
}

pub(crate) fn write_frame(
    out: &mut impl Write,
    kind: Kind,
    extent: Extent,
    payload: &[u8],
) -> io::Result<()> {
    out.write_all(&header(kind, extent, &[payload])?)?;
    out.write_all(payload)
}

/// A frame whose header is sound.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// `None` for a kind that a later release added, which is safe to pass over.
    pub(crate) kind: Option<Kind>,
    pub(crate) extent: Extent,
    offset: u64,
    length: u32,
    checksum: u32,
}

impl Header {
    fn parse(bytes: &[u8], offset: u64) -> io::Result<Option<Self>> {
        let Some((body, mut checksum)) = bytes.get(..HEADER_BYTES).map(|all| all.split_at(HEADER_BYTES - 4))
        else {
            return Ok(None);
        };
        let Some(mut fields) =
            body.strip_prefix(&MAGIC).filter(|_| crc32fast::hash(body) == checksum.get_u32_le())
        else {
            return Ok(None);
        };
        let version = fields.get_u8();
        if version > VERSION {
            return Err(io::Error::other(too_new(version)));
        }
        let (kind, length) = (Kind::from_number(fields.get_u8()), fields.get_u32_le());
        let (first, last) = (Time::from_nanos(fields.get_i64_le()), Time::from_nanos(fields.get_i64_le()));
        let extent = Extent { first, last, next_sequence: fields.get_u64_le() };
        Ok(Some(Self { kind, extent, offset, length, checksum: fields.get_u32_le() }))
    }

    fn end(&self) -> u64 {
        self.offset + HEADER_BYTES as u64 + u64::from(self.length)
    }

    /// Says that this frame is lost.
    pub(crate) fn damaged(&self) -> String {
        let Extent { first, last, .. } = self.extent;
        let loss = match self.kind {
            Some(Kind::Records | Kind::Rows | Kind::Thinned) => {
                format!("its records from {first} to {last} are lost")
            }
            Some(Kind::Kept) => format!("one device's thinned readings from {first} to {last} are lost"),
            _ => "it held no samples".to_owned(),
        };
        format!("the block at byte {} is damaged; {loss}", self.offset)
    }
}

pub(crate) enum Found {
    Frame(Header),
    /// Bytes that hold no whole frame, in words.
    Damage(String),
}

/// Walks the frames that a file held when it was opened.
pub(crate) struct Frames {
    file: File,
    length: u64,
    offset: u64,
    /// A sealed or thinned file whose `End` frame is still to come.
    expects_end: bool,
    last_time: Option<Time>,
}

impl Frames {
    pub(crate) fn new(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        let mut frames = Self { file, length, offset: 0, expects_end: false, last_time: None };
        if frames.read(0, 4)? == b"PAR1" {
            (frames.offset, frames.expects_end) = (4, true);
        }
        Ok(frames)
    }

    /// Whether a file starts as a log or a Parquet file does.
    pub(crate) fn recognises(file: &File) -> bool {
        let mut start = [0; 4];
        file.read_exact_at(&mut start, 0).is_ok() && [MAGIC, *b"PAR1"].contains(&start)
    }

    pub(crate) fn bytes_left(&self) -> u64 {
        self.length - self.offset
    }

    fn read(&self, offset: u64, most: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.length.saturating_sub(offset).min(most as u64) as usize];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    /// The frame's payload; `None` if it fails its checksum or the disk cannot give it.
    pub(crate) fn payload(&self, header: &Header) -> Option<Bytes> {
        let bytes = self.read(header.offset + HEADER_BYTES as u64, header.length as usize).ok()?;
        (crc32fast::hash(&bytes) == header.checksum).then(|| bytes.into())
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Found>> {
        let start = self.offset;
        if start >= self.length && !self.expects_end {
            return Ok(None);
        }
        let header = Header::parse(&self.read(start, HEADER_BYTES)?, start)?;
        if let Some(header) = header.filter(|header| header.end() <= self.length) {
            (self.offset, self.last_time) = (header.end(), Some(header.extent.last));
            self.expects_end |= header.kind == Some(Kind::Thinned);
            if header.kind == Some(Kind::End) {
                (self.offset, self.expects_end) = (self.length, false);
            }
            return Ok(Some(Found::Frame(header)));
        }
        let after = self.last_time.map(|time| format!(" after {time}")).unwrap_or_default();
        if let Some(next) = self.search(start + 1)? {
            self.offset = next.offset;
            let (end, resumes) = (next.offset, next.extent.first);
            return Ok(Some(Found::Damage(format!(
                "bytes {start} to {end} are damaged; what they held{after} and before {resumes} is lost"
            ))));
        }
        self.offset = self.length;
        if !std::mem::take(&mut self.expects_end) {
            std::thread::sleep(WRITER_GRACE);
            if self.file.metadata()?.len() > self.length {
                return Ok(None);
            }
        }
        Ok(Some(Found::Damage(format!(
            "the file is torn or damaged from byte {start}; what it held{after} is lost"
        ))))
    }

    fn search(&self, from: u64) -> io::Result<Option<Header>> {
        for offset in (from..self.length).step_by(SEARCH_BYTES) {
            let bytes = self.read(offset, SEARCH_BYTES + HEADER_BYTES)?;
            for at in (0..bytes.len()).filter(|&at| bytes[at] == MAGIC[0]) {
                if let Some(header) = Header::parse(&bytes[at..], offset + at as u64)? {
                    return Ok(Some(header));
                }
            }
        }
        Ok(None)
    }
}

/// Why a newer version is refused.
pub(crate) fn too_new(version: impl std::fmt::Display) -> String {
    format!(
        "this is recording format {version}, and this fabricscope reads formats up to {VERSION}; upgrade fabricscope"
    )
}
