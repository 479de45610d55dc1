//! Reads a recording: a data folder, which may be live, or one file.

mod past;

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Job, Record, Time};
use serde::de::DeserializeOwned;

pub use self::past::Past;
use crate::error::InFile;
use crate::folder::{self, Segment};
use crate::format::{Block, DeviceFilter, Found, Frames, Header, Kind, Names, Position, decompress};
use crate::jobs::Stored;
use crate::thin::{Head, Merge, incidents};
use crate::{Error, JobJournal, Result, Step, Thinned, journal};

/// An incident may still be open this long after its fault has ended.
const LONGEST_HOLD: Duration = Duration::from_secs(86_400);

/// What a reader meets, in order.
#[derive(Debug)]
pub enum Entry {
    /// The engine's saved state. It comes only where the records before do not lead here: at the start of the
    /// reading, after a restart and after a loss.
    Checkpoint(Vec<u8>),
    /// In the same places: part of what still held, for a reader that cannot use the checkpoint.
    InForce(Record),
    /// A record as it was stamped.
    Record(Record),
    /// Something is missing here. Show it to the user.
    Loss(Error),
    /// A thinned segment begins, and what was in force there follows. No engine can go on through it, so it comes
    /// with the last state of the incidents that the collector raised in it, among others.
    Thinned(Thinned, Arc<[Incident]>),
    /// What such a segment has kept, for a reader that [asks](Entries::with_kept). Never give it to an engine.
    Kept(Record),
}

/// The segments that a recording had when it was opened.
#[derive(Debug, Clone)]
pub struct Recording {
    /// `None` for a single file.
    dir: Option<PathBuf>,
    segments: Vec<Segment>,
}

impl Recording {
    /// Whether `path` is a folder, a log or a Parquet file, and so is not a counter file.
    pub fn is_at(path: &Path) -> bool {
        // The name counts too, since the first bytes may be the damaged ones.
        let named = path.extension().is_some_and(|end| end == "parquet");
        path.is_dir()
            || path.is_file() && (named || File::open(path).is_ok_and(|file| Frames::recognises(&file)))
    }

    /// Opens a data folder, or one segment, export or bundle. It takes no lock.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() {
            if !folder::check_format(path)? {
                return Err(Error::new(
                    path,
                    "this folder holds no recording; give the --data-dir of a collector, the folder of one demo, or a file",
                ));
            }
            return Self::in_folder(path);
        }
        let bytes = path.metadata().in_file(path)?.len();
        let (start, files) = (Time::from_nanos(i64::MIN), Vec::new());
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let thinned = name.split_once('.').and_then(|(_, suffix)| Step::of_suffix(suffix));
        let segment = Segment {
            number: 0,
            path: path.to_owned(),
            sealed: true,
            thinned,
            start,
            end: None,
            files,
            bytes,
        };
        let recording = Self { dir: None, segments: vec![segment] };
        if recording.headers(&recording.segments[0], |_, _| true)? {
            return Ok(recording);
        }
        Err(Error::new(
            path,
            "fabricscope did not write this file, or it was saved again; give its samples as a counter file",
        ))
    }

    /// Opens a data folder, in which nothing need have been recorded yet.
    pub fn in_folder(dir: &Path) -> Result<Self> {
        Ok(Self { dir: Some(dir.to_owned()), segments: folder::segments(dir)? })
    }

    /// Opens a segment, which may have been sealed or thinned since it was listed. `None` if retention has removed it.
    fn open_segment(&self, segment: &Segment) -> Result<Option<(PathBuf, Frames)>> {
        let (path, file) = match (File::open(&segment.path), &self.dir) {
            (Err(error), Some(dir)) if error.kind() == io::ErrorKind::NotFound => {
                let now = folder::segments(dir)?.into_iter().find(|now| now.number == segment.number);
                let Some(Segment { path, .. }) = now else { return Ok(None) };
                (path.clone(), File::open(path))
            }
            (file, _) => (segment.path.clone(), file),
        };
        let frames = file.and_then(Frames::new).in_file(&path)?;
        Ok(Some((path, frames)))
    }

    /// Shows each sound header of a segment to `done` until that returns true, and says whether it did.
    fn headers(&self, segment: &Segment, mut done: impl FnMut(&Frames, &Header) -> bool) -> Result<bool> {
        let Some((path, mut frames)) = self.open_segment(segment)? else { return Ok(false) };
        while let Some(found) = frames.next().in_file(&path)? {
            if matches!(found, Found::Frame(header) if done(&frames, &header)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The times of the first and the last record, give or take a second; `None` if there is none.
    pub fn span(&self) -> Result<Option<(Time, Time)>> {
        let mut span: Option<(Time, Time)> = None;
        let mut widen = |from: Time, to: Time| {
            span = Some(span.map_or((from, to), |(first, last)| (first.min(from), last.max(to))))
        };
        for segment in &self.segments {
            // A name that gives both ends spares opening the file.
            if let Some(end) = segment.end {
                widen(segment.start, end - Duration::from_nanos(1));
                continue;
            }
            self.headers(segment, |_, Header { kind, extent, .. }| {
                if matches!(kind, Some(Kind::Records | Kind::Rows | Kind::Thinned)) {
                    widen(extent.first, extent.last);
                }
                false
            })?;
        }
        Ok(span)
    }

    /// Whether the last segment that begins by this time is thinned.
    pub fn is_thinned_at(&self, time: Time) -> bool {
        self.segments.iter().rfind(|segment| segment.start <= time).is_some_and(|last| last.thinned.is_some())
    }

    /// The time that each full segment of a data folder may cover. That of the one being written has no end.
    pub fn stretches(&self) -> Vec<(Time, Time)> {
        let full = self.segments.iter().filter(|segment| segment.thinned.is_none());
        full.map(|segment| (segment.start, segment.end.unwrap_or(Time::LAST))).collect()
    }

    /// The last recorded state of each incident, in order of detection, and any damage among them.
    pub fn incidents(&self) -> Result<(Vec<Incident>, Vec<Error>)> {
        if let Some(dir) = &self.dir {
            return journal::read(dir);
        }
        self.json_frames(Kind::Incident)
    }

    /// The last recorded state of each job's run, and any damage among them.
    pub fn jobs(&self) -> Result<(Vec<Job>, Vec<Error>)> {
        if let Some(dir) = &self.dir {
            return JobJournal::in_folder(dir).read();
        }
        let (stored, damage) = self.json_frames::<Stored<_>>(Kind::Job)?;
        let jobs = stored.into_iter().map(|stored| stored.into_job(&self.segments[0].path));
        Ok((jobs.collect::<Result<_>>()?, damage))
    }

    /// What the frames of one kind hold in a single file, and which of them are damaged.
    fn json_frames<T: DeserializeOwned>(&self, kind: Kind) -> Result<(Vec<T>, Vec<Error>)> {
        let (mut items, mut damage, segment) = (Vec::new(), Vec::new(), &self.segments[0]);
        self.headers(segment, |frames, header| {
            if header.kind == Some(kind) {
                match frames.payload(header).and_then(|json| serde_json::from_slice(&json).ok()) {
                    Some(item) => items.push(item),
                    None => damage.push(Error::new(&segment.path, header.damaged())),
                }
            }
            false
        })?;
        Ok((items, damage))
    }

    /// Reads the segments that overlap a window, and no other file. They are read whole, so that the first
    /// entries give the state from which the window begins.
    pub fn entries(&self, from: Option<Time>, to: Option<Time>) -> Entries {
        let overlaps = |segment: &&Segment| {
            from.zip(segment.end).is_none_or(|(from, end)| end > from)
                && to.is_none_or(|to| segment.start <= to)
        };
        Entries::new(self, self.lead_in(overlaps).iter().chain(self.segments.iter().filter(overlaps)))
    }

    /// Reads from the record with this epoch and sequence number, or from the oldest later one that is kept.
    /// It gives only records and losses.
    pub fn entries_from(&self, epoch: Time, sequence: u64) -> Result<Entries> {
        let wanted = Position { epoch, sequence };
        let mut first = 0;
        for (n, segment) in self.segments.iter().enumerate().rev() {
            let mut start = None;
            self.headers(segment, |frames, header| {
                start = position(frames, header);
                true
            })?;
            if start.is_some_and(|start| start <= wanted) {
                first = n;
                break;
            }
        }
        Ok(Entries { skip_to: Some(wanted), ..Entries::new(self, &self.segments[first..]) })
    }

    /// Reads from the newest sound checkpoint. An older one than the last but one would take too long.
    pub(crate) fn latest_entries(&self) -> Result<Entries> {
        let mut first = self.segments.len().saturating_sub(1);
        for (n, segment) in self.segments.iter().enumerate().rev().take(2) {
            let sound = |frames: &Frames, header: &Header| {
                header.kind == Some(Kind::Checkpoint) && frames.payload(header).is_some()
            };
            if self.headers(segment, sound)? {
                first = n;
                break;
            }
        }
        Ok(Entries::new(self, &self.segments[first..]))
    }
}

fn position(frames: &Frames, header: &Header) -> Option<Position> {
    serde_json::from_slice(&frames.payload(header).filter(|_| header.kind == Some(Kind::Start))?).ok()
}

/// The entries of some segments. It holds one block in memory.
pub struct Entries {
    /// Its `segments` are empty; it finds a segment that has moved.
    recording: Recording,
    waiting: VecDeque<Segment>,
    path: PathBuf,
    frames: Option<Frames>,
    block: Option<(Header, Block)>,
    names: Names,
    devices: Option<Box<DeviceFilter>>,
    /// The epoch of the segment being read.
    epoch: Option<Time>,
    /// Where the records so far lead, and the time of the last.
    reached: Option<(Position, Time)>,
    /// Nothing has been lost since the last checkpoint was given.
    unbroken: bool,
    /// The segment being read carries straight on from the last, so its head is passed over.
    follows: bool,
    skip_to: Option<Position>,
    total_bytes: u64,
    gives_checkpoints: bool,
    gives_kept: bool,
    /// The thinned segment being read.
    merge: Option<Merge>,
    /// The incidents of the thinned segments, once one has been met.
    raised: Option<Arc<[Incident]>>,
    /// The segment that was opened last.
    opened: Option<Segment>,
}

impl Entries {
    fn new<'a>(recording: &Recording, segments: impl IntoIterator<Item = &'a Segment>) -> Self {
        let waiting: VecDeque<Segment> = segments.into_iter().cloned().collect();
        Self {
            recording: Recording { dir: recording.dir.clone(), segments: Vec::new() },
            total_bytes: waiting.iter().map(|segment| segment.bytes).sum(),
            waiting,
            path: PathBuf::new(),
            frames: None,
            block: None,
            names: Names::default(),
            devices: None,
            epoch: None,
            reached: None,
            unbroken: false,
            follows: false,
            skip_to: None,
            gives_checkpoints: true,
            gives_kept: false,
            merge: None,
            raised: None,
            opened: None,
        }
    }

    /// All that thinning takes from a segment.
    pub(crate) fn for_thinning(segment: &Segment) -> Self {
        let alone = Recording { dir: None, segments: Vec::new() };
        Self { gives_checkpoints: false, ..Self::new(&alone, [segment]).with_kept() }
    }

    /// Also gives what thinned segments have kept.
    pub fn with_kept(self) -> Self {
        Self { gives_kept: true, ..self }
    }

    /// Leaves out, without decoding them, the batches of all other devices.
    pub fn only_devices(self, wanted: impl Fn(&str) -> bool + Send + 'static) -> Self {
        Self { devices: Some(Box::new(wanted)), ..self }
    }

    /// The share that has been read, from 0 to 1.
    pub fn progress(&self) -> f64 {
        let waiting: u64 = self.waiting.iter().map(|segment| segment.bytes).sum();
        let unread = waiting + self.frames.as_ref().map_or(0, Frames::bytes_left);
        1.0 - (unread as f64 / self.total_bytes.max(1) as f64).min(1.0)
    }

    fn loss(&mut self, cause: impl std::fmt::Display) -> Option<Entry> {
        self.unbroken = false;
        Some(Entry::Loss(Error::new(&self.path, cause)))
    }

    fn begin_segment(&mut self, start: Position, at: Time) -> Option<Entry> {
        self.epoch = Some(start.epoch);
        self.follows = self.unbroken && self.reached.is_some_and(|(reached, _)| reached == start);
        let (reached, last) = self.reached.filter(|(reached, _)| reached.epoch == start.epoch).unzip();
        let hole = reached.is_some_and(|reached| reached != start) && self.unbroken;
        self.unbroken = true;
        let cause = last.filter(|_| hole).map(|last| format!("nothing is kept from {last} to {at}"));
        cause.map(|cause| Entry::Loss(Error::new(self.recording.dir.as_ref().unwrap_or(&self.path), cause)))
    }

    fn begin_thinned(&mut self, payload: &[u8]) -> Option<Entry> {
        (self.unbroken, self.reached) = (false, None);
        let head = Head::parse(payload);
        if !self.gives_kept || head.is_err() {
            self.frames = None;
        }
        let head = match head {
            Ok(_) if self.skip_to.is_some() => return None,
            Ok(head) => head,
            Err(cause) => return self.loss(cause),
        };
        let stretch = head.stretch;
        self.merge = self.gives_kept.then(|| Merge::new(head));
        Some(Entry::Thinned(stretch, self.raised_from(stretch)))
    }

    /// The incidents of this thinned stretch and of those that are still to be read.
    fn raised_from(&mut self, stretch: Thinned) -> Arc<[Incident]> {
        let read = || {
            let last = self.waiting.back().map_or(stretch.to, |segment| segment.end.unwrap_or(Time::LAST));
            let raised = self
                .recording
                .dir
                .as_ref()
                .map(|dir| incidents::during(dir, stretch.from - LONGEST_HOLD, last));
            raised
                .transpose()
                .inspect_err(|error| tracing::warn!("{error}"))
                .ok()
                .flatten()
                .unwrap_or_default()
                .into()
        };
        self.raised.get_or_insert_with(read).clone()
    }

    /// Thinned segments have no sequence numbers, so beside one a hole shows only in the segments' own.
    fn hole_before(&mut self, next: &Segment) -> Option<Entry> {
        let last = self.opened.replace(next.clone()).filter(|last| last.number + 1 != next.number)?;
        let (dir, from) = self.recording.dir.as_ref().zip(last.end)?;
        let cause =
            last.thinned.or(next.thinned).map(|_| format!("nothing is kept from {from} to {}", next.start));
        cause.map(|cause| Entry::Loss(Error::new(dir, cause)))
    }

    /// Takes in one frame, and gives its entry if it is one.
    fn enter(&mut self, header: Header) -> Option<Entry> {
        let kind = header.kind?;
        let reached = self.epoch.map(|epoch| Position { epoch, sequence: header.extent.next_sequence });
        let passed = match kind {
            Kind::Checkpoint if !self.gives_checkpoints => true,
            Kind::Checkpoint | Kind::InForce => self.follows || self.skip_to.is_some(),
            Kind::Records | Kind::Rows => {
                self.reached = reached.map(|position| (position, header.extent.last));
                reached.zip(self.skip_to).is_some_and(|(reached, wanted)| reached <= wanted)
            }
            Kind::Start | Kind::Loss | Kind::Thinned => false,
            Kind::Changes | Kind::Kept => self.merge.is_none(),
            Kind::Incident | Kind::Job | Kind::End => true,
        };
        let frames = self.frames.as_ref().filter(|_| !passed)?;
        let read = frames.payload(&header).and_then(|payload| match kind {
            Kind::Start => serde_json::from_slice(&payload)
                .ok()
                .map(|start| self.begin_segment(start, header.extent.first)),
            Kind::Checkpoint => decompress(&payload).map(|state| Some(Entry::Checkpoint(state))),
            Kind::Loss => Some(self.loss(String::from_utf8_lossy(&payload))),
            Kind::Thinned => Some(self.begin_thinned(&payload)),
            Kind::Changes | Kind::Kept => self
                .merge
                .as_mut()?
                .add(kind, payload, &mut self.names, self.devices.as_deref())
                .map(|()| None),
            _ => {
                self.block =
                    Some((header, Block::open(kind, payload, &mut self.names, self.devices.as_deref())?));
                Some(None)
            }
        });
        read.unwrap_or_else(|| self.loss(header.damaged()))
    }

    /// Does one step of reading, which may give an entry.
    fn step(&mut self) -> Result<Option<Entry>> {
        if let Some(word) = self.names.unknown.pop() {
            let cause =
                format!("a later fabricscope recorded {word:?}, which this one does not know and leaves out");
            return Ok(Some(Entry::Loss(Error::new(&self.path, cause))));
        }
        if let Some((header, block)) = &mut self.block {
            let header = *header;
            return Ok(match block.next_record() {
                Some(Some(record)) if header.kind == Some(Kind::InForce) => Some(Entry::InForce(record)),
                Some(Some(record)) => {
                    let position = Position { epoch: record.origin.epoch, sequence: record.sequence };
                    self.skip_to.is_none_or(|wanted| position >= wanted).then_some(Entry::Record(record))
                }
                ended => {
                    self.block = None;
                    ended.map_or_else(|| self.loss(header.damaged()), |_| None)
                }
            });
        }
        if let Some(mut frames) = self.frames.take() {
            let Some(found) = frames.next().in_file(&self.path)? else { return Ok(None) };
            self.frames = Some(frames);
            return Ok(match found {
                Found::Frame(header) => self.enter(header),
                Found::Damage(cause) => self.loss(cause),
            });
        }
        if let Some(merge) = &mut self.merge {
            match merge.next() {
                Ok(Some(record)) => return Ok(Some(Entry::Kept(record))),
                Ok(None) => self.merge = None,
                Err(cause) => return Ok(self.loss(cause)),
            }
        }
        if let Some(segment) = self.waiting.pop_front() {
            (self.follows, self.epoch) = (false, None);
            if let Some((path, frames)) = self.recording.open_segment(&segment)? {
                (self.path, self.frames) = (path, Some(frames));
                return Ok(self.hole_before(&segment));
            }
        }
        Ok(None)
    }
}

impl Iterator for Entries {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        while self.frames.is_some() || self.merge.is_some() || !self.waiting.is_empty() {
            if let Some(entry) = self.step().transpose() {
                return Some(entry);
            }
        }
        None
    }
}
