//! The files of a data folder, and their names.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fabricscope_model::Time;

use crate::error::InFile;
use crate::format::{VERSION, too_new};
use crate::{Error, Result, Step};

const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "fabricscope recording ";
const SEGMENTS: &str = "segments";
const STAMP: &str = "%Y%m%dT%H%M%SZ";
const UNFINISHED: &str = "tmp";

/// A stretch of the recording that can be replayed alone.
#[derive(Debug, Clone)]
pub(crate) struct Segment {
    /// Gives the order, which a clock that steps back cannot upset.
    pub(crate) number: u64,
    /// The sealed file if there is one, else the log, else the least thinned file.
    pub(crate) path: PathBuf,
    /// Whether that is anything but a log.
    pub(crate) sealed: bool,
    pub(crate) thinned: Option<Step>,
    /// No record is much earlier than this.
    pub(crate) start: Time,
    /// No record is this late. For a log it is the next segment's start, if there is one.
    pub(crate) end: Option<Time>,
    /// Every file with the segment's number, and their size.
    pub(crate) files: Vec<PathBuf>,
    pub(crate) bytes: u64,
}

impl Segment {
    /// Its files in the order in which to remove them, so that a crash leaves nothing that is not listed.
    pub(crate) fn files_with_own_last(&self) -> impl Iterator<Item = &PathBuf> {
        self.files.iter().filter(|file| **file != self.path).chain([&self.path])
    }

    /// Whether a file that holds its records would be a better `path`.
    fn prefers(&self, thinned: Option<Step>, sealed: bool) -> bool {
        self.path.file_name().is_none() || (thinned, !sealed) < (self.thinned, !self.sealed)
    }

    #[cfg(test)]
    pub(crate) fn sealed(number: u32, start: Time, end: Time, bytes: u64) -> Self {
        let (path, files) = Default::default();
        Self { number: number.into(), path, sealed: true, thinned: None, start, end: Some(end), files, bytes }
    }
}

/// The name of a segment's file: its number, one or two times, and what it holds.
pub(crate) fn segment_path(dir: &Path, number: u64, times: &[Time], suffix: &str) -> PathBuf {
    let stamp = |time: &Time| {
        jiff::Timestamp::from_nanosecond(time.nanos().into()).unwrap_or_default().strftime(STAMP)
    };
    let stamps: String = times.iter().map(|time| format!("_{}", stamp(time))).collect();
    dir.join(SEGMENTS).join(format!("{number:08}{stamps}.{suffix}"))
}

/// The segments, oldest first.
pub(crate) fn segments(dir: &Path) -> Result<Vec<Segment>> {
    let mut found = BTreeMap::<u64, Segment>::new();
    for (path, bytes) in files(dir).in_file(&dir.join(SEGMENTS))? {
        let Some((number, times, suffix)) = parse_name(&path) else { continue };
        let (start, end) = (times[0], times.get(1).map(|&last| last + Duration::from_secs(1)));
        let blank = Segment {
            number,
            path: PathBuf::new(),
            sealed: false,
            thinned: None,
            start,
            end: None,
            files: Vec::new(),
            bytes: 0,
        };
        let segment = found.entry(number).or_insert(blank);
        let (thinned, sealed) = (Step::of_suffix(suffix), suffix != "log");
        if (thinned.is_some() || matches!(suffix, "parquet" | "log")) && segment.prefers(thinned, sealed) {
            (segment.thinned, segment.sealed, segment.start, segment.end) = (thinned, sealed, start, end);
            segment.path.clone_from(&path);
        }
        segment.bytes += bytes;
        segment.files.push(path);
    }
    let mut segments: Vec<Segment> =
        found.into_values().filter(|segment| segment.path.file_name().is_some()).collect();
    for later in 1..segments.len() {
        let next_start = segments[later].start + Duration::from_secs(1);
        segments[later - 1].end.get_or_insert(next_start);
    }
    Ok(segments)
}

fn files(dir: &Path) -> io::Result<Vec<(PathBuf, u64)>> {
    let dir = dir.join(SEGMENTS);
    if !dir.is_dir() {
        return Ok(Vec::new());
    }
    // A file that has gone since it was listed stays in the list: whoever opens it then looks again.
    let describe = |entry: fs::DirEntry| (entry.path(), entry.metadata().map_or(0, |file| file.len()));
    fs::read_dir(dir)?.map(|entry| entry.map(describe)).collect()
}

fn parse_name(path: &Path) -> Option<(u64, Vec<Time>, &str)> {
    let (stem, suffix) = path.file_name()?.to_str()?.split_once('.')?;
    let (number, stamps) = stem.split_once('_')?;
    let time = |stamp: &str| stamp.parse::<Time>().ok();
    Some((number.parse().ok()?, stamps.split('_').map(time).collect::<Option<_>>()?, suffix))
}

/// Whether the folder is a recording. One of a newer format is an error.
pub(crate) fn check_format(dir: &Path) -> Result<bool> {
    let text = fs::read_to_string(dir.join(FORMAT_FILE)).unwrap_or_default();
    match text.strip_prefix(FORMAT_PREFIX).and_then(|version| version.trim().parse::<u64>().ok()) {
        Some(version) if version > VERSION.into() => Err(Error::new(dir, too_new(version))),
        Some(_) => Ok(true),
        // Each frame states its version too, so a lost marker loses nothing.
        None => Ok(dir.join(SEGMENTS).is_dir()),
    }
}

/// Takes the folder, which is created if need be, for as long as the result is open.
pub(crate) fn lock(dir: &Path) -> io::Result<File> {
    let lock = fs::create_dir_all(dir).and_then(|()| File::open(dir))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(io::Error::other(
            "another fabricscope is using this data folder; stop it, or choose another --data-dir",
        )),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Whether an open file or folder was deleted from `path`, or moved away. Writing to it would still succeed.
pub(crate) fn has_left(open: &File, path: &Path) -> bool {
    match (open.metadata(), path.metadata()) {
        (Ok(ours), Ok(there)) => (ours.dev(), ours.ino()) != (there.dev(), there.ino()),
        (_, Err(error)) => matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory),
        (Err(error), Ok(_)) => error.kind() == io::ErrorKind::StaleNetworkFileHandle,
    }
}

/// The number after that of the last segment.
pub(crate) fn next_number(dir: &Path) -> Result<u64> {
    Ok(segments(dir)?.last().map_or(0, |segment| segment.number) + 1)
}

/// Makes the folder ready for a segment.
pub(crate) fn prepare(dir: &Path) -> io::Result<()> {
    fs::create_dir_all(dir.join(SEGMENTS))?;
    let (path, marker) = (dir.join(FORMAT_FILE), format!("{FORMAT_PREFIX}{VERSION}\n"));
    if fs::read_to_string(&path).is_ok_and(|text| text == marker) {
        return Ok(());
    }
    let mut draft = Draft::create(&path)?;
    draft.file.write_all(marker.as_bytes())?;
    draft.publish(&path)
}

/// Removes what a crash left half written.
pub(crate) fn remove_drafts(dir: &Path) -> io::Result<()> {
    let mut drafts =
        files(dir)?.into_iter().filter(|(path, _)| path.extension().is_some_and(|end| end == UNFINISHED));
    drafts.try_for_each(|(path, _)| fs::remove_file(path))
}

/// A file that readers see whole or not at all.
pub struct Draft {
    /// Write here. It is removed if the draft is dropped unpublished.
    pub file: File,
    path: PathBuf,
}

impl Draft {
    /// Where the draft of a file is written: its name with `.tmp` added.
    pub fn path_beside(file: &Path) -> PathBuf {
        format!("{}.{UNFINISHED}", file.display()).into()
    }

    /// An empty draft of the file `beside`.
    pub fn create(beside: &Path) -> io::Result<Self> {
        let path = Self::path_beside(beside);
        Ok(Self { file: File::create(&path)?, path })
    }

    /// Syncs the file and gives it its name.
    pub fn publish(&self, path: &Path) -> io::Result<()> {
        self.file.sync_data()?;
        fs::rename(&self.path, path)?;
        File::open(Path::new(".").join(path).parent().unwrap_or(path))?.sync_all()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _gone_if_published = fs::remove_file(&self.path);
    }
}
