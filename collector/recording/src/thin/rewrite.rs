//! Writes a segment's thinned file. The segment is read once for each share of its devices, which bounds the memory.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Batch, Input, Name, Origin, Protocol, Record, Time};
use parking_lot::Mutex;

use super::device::Device;
use super::incidents::Focus;
use super::merge::{Head, VERSION};
use super::{Step, Thinned};
use crate::error::InFile;
use crate::folder::{self, Draft, Segment};
use crate::format::{Encoder, Extent, Kind, compress, write_frame};
use crate::{Entries, Entry, Result};

/// The devices of the first pass. Each later one takes as many as have about `SERIES_A_PASS`.
const FIRST_DEVICES: usize = 64;
const SERIES_A_PASS: usize = 400_000;
/// The devices that come next may be much larger, so a pass takes no more than this.
const MOST_DEVICES: usize = 256;

/// Deals out the devices to the passes, as they are met.
struct Deal {
    done: BTreeSet<String>,
    taken: BTreeSet<String>,
    room: usize,
    is_short: bool,
}

impl Deal {
    fn wants(&mut self, device: &str) -> bool {
        if !self.done.contains(device) && !self.taken.contains(device) {
            if self.taken.len() < self.room {
                self.taken.insert(device.to_owned());
            } else {
                self.is_short = true;
            }
        }
        self.taken.contains(device)
    }

    /// Ends a pass that had so many series, and says whether another is needed.
    fn deal_again(&mut self, series: usize) -> bool {
        self.room = (self.taken.len() * SERIES_A_PASS / series.max(1)).clamp(1, MOST_DEVICES);
        self.done.append(&mut self.taken);
        std::mem::take(&mut self.is_short)
    }
}

/// What one reading of the segment keeps.
struct Pass<'a> {
    /// The first pass also keeps the records that are of no device.
    is_first: bool,
    step: Step,
    focus: &'a BTreeMap<Name, Focus>,
    origin: Option<Arc<Origin>>,
    span: Option<(Time, Time)>,
    in_force: Encoder,
    changes: Encoder,
    devices: BTreeMap<(Name, Protocol), Device>,
    losses: Vec<String>,
}

impl<'a> Pass<'a> {
    fn new(is_first: bool, step: Step, focus: &'a BTreeMap<Name, Focus>) -> Self {
        let (origin, span, in_force, changes, devices, losses) = Default::default();
        Self { is_first, step, focus, origin, span, in_force, changes, devices, losses }
    }

    fn take(&mut self, entry: Entry) -> io::Result<()> {
        match entry {
            Entry::InForce(record) => {
                self.origin.get_or_insert_with(|| record.origin.clone());
                match &record.input {
                    Input::Batch(batch) => drop(self.device(batch).new_facts(batch)),
                    _ if !self.is_first => return Ok(()),
                    _ => {}
                }
                self.in_force.add(&record)?;
            }
            Entry::Record(record) | Entry::Kept(record) => self.record(record)?,
            Entry::Thinned(stretch, _) => self.span = Some((stretch.from, stretch.to)),
            Entry::Loss(loss) => self.losses.push(loss.cause().to_owned()),
            Entry::Checkpoint(_) => {}
        }
        Ok(())
    }

    fn record(&mut self, record: Record) -> io::Result<()> {
        self.origin.get_or_insert_with(|| record.origin.clone());
        let (first, last) = self.span.unwrap_or((record.at, record.at));
        self.span = Some((first.min(record.at), last.max(record.at)));
        match &record.input {
            Input::Batch(batch) => {
                let device = self.device(batch);
                device.take(record.at, batch);
                let facts = device.new_facts(batch);
                if facts.is_empty() {
                    return Ok(());
                }
                let input = Input::Batch(Batch { samples: Vec::new(), facts, ..batch.clone() });
                self.changes.add(&Record { input, ..record })
            }
            Input::Tick => Ok(()),
            _ if self.is_first => self.changes.add(&record),
            _ => Ok(()),
        }
    }

    fn device(&mut self, batch: &Batch) -> &mut Device {
        let new =
            || Device::new(batch, self.step, self.focus.get(&batch.device).cloned().unwrap_or_default());
        self.devices.entry((batch.device.clone(), batch.protocol)).or_insert_with(new)
    }

    fn write(self, out: &mut impl Write, extent: Extent) -> io::Result<()> {
        for (kind, block) in [(Kind::InForce, self.in_force), (Kind::Changes, self.changes)] {
            if block.extent().is_some() {
                write_frame(out, kind, extent, &compress(&block.into_bytes())?)?;
            }
        }
        self.devices
            .into_values()
            .try_for_each(|device| write_frame(out, Kind::Kept, extent, &device.finish()?))
    }
}

/// Writes the thinned file. Returns the time of its last record, or `None` if it was told to `stop`.
fn write(
    dir: &Path,
    segment: &Segment,
    step: Step,
    file: &File,
    stop: &dyn Fn() -> bool,
) -> io::Result<Option<Time>> {
    let focus =
        Focus::by_device(dir, segment.start, segment.end.unwrap_or(Time::LAST)).map_err(io::Error::other)?;
    let (done, taken) = Default::default();
    let deal = Arc::new(Mutex::new(Deal { done, taken, room: FIRST_DEVICES, is_short: false }));
    let (mut out, mut extent, mut losses) = (BufWriter::new(file), None, BTreeSet::new());
    loop {
        let (mut pass, dealer) = (Pass::new(extent.is_none(), step, &focus), deal.clone());
        for entry in Entries::for_thinning(segment).only_devices(move |device| dealer.lock().wants(device)) {
            if stop() {
                return Ok(None);
            }
            pass.take(entry.map_err(io::Error::other)?)?;
        }
        if extent.is_none() {
            extent = Some(write_head(&mut out, &pass, segment.start)?);
        }
        let (extent, series) = (extent.unwrap_or_default(), pass.devices.values().map(Device::series).sum());
        losses.extend(std::mem::take(&mut pass.losses));
        pass.write(&mut out, extent)?;
        if !deal.lock().deal_again(series) {
            for loss in losses {
                write_frame(
                    &mut out,
                    Kind::Loss,
                    extent,
                    format!("before it was thinned, {loss}").as_bytes(),
                )?;
            }
            write_frame(&mut out, Kind::End, extent, &[])?;
            return out.flush().map(|()| Some(extent.last));
        }
    }
}

fn write_head(out: &mut impl Write, first: &Pass<'_>, start: Time) -> io::Result<Extent> {
    let origin = first.origin.clone().ok_or_else(|| io::Error::other("it holds no record"))?;
    let (from, to) = first.span.unwrap_or((start, start));
    let head = Head { version: VERSION, stretch: Thinned { from, to, step: first.step }, origin };
    let extent = Extent { first: from, last: to, next_sequence: 0 };
    write_frame(out, Kind::Thinned, extent, &serde_json::to_vec(&head)?).map(|()| extent)
}

/// Replaces a finished segment's files with a thinned one, unless it is told to `stop`.
///
/// The new file is whole and on the disk before any other goes, and readers take the finest file of a segment.
pub(crate) fn thin_segment(dir: &Path, segment: &Segment, step: Step, stop: &dyn Fn() -> bool) -> Result<()> {
    let name = |times: &[Time]| folder::segment_path(dir, segment.number, times, step.suffix());
    let replace = || {
        let draft = Draft::create(&name(&[segment.start]))?;
        let Some(last) = write(dir, segment, step, &draft.file, stop)? else { return Ok(()) };
        let named_end = segment.end.filter(|_| segment.sealed).map(|end| end - Duration::from_secs(1));
        let path = name(&[segment.start, named_end.unwrap_or(last)]);
        draft.publish(&path)?;
        segment.files_with_own_last().filter(|file| **file != path).try_for_each(fs::remove_file)
    };
    replace().in_file(&segment.path)
}

/// Thins every segment of a data folder but the newest. It fails if a collector has the folder.
pub fn thin_folder(dir: &Path, step: Step) -> Result<()> {
    let _held = folder::lock(dir).in_file(dir)?;
    folder::check_format(dir)?;
    let segments = folder::segments(dir)?;
    let mut finer = segments.iter().rev().skip(1).filter(|segment| segment.thinned < Some(step));
    finer.try_for_each(|segment| thin_segment(dir, segment, step, &|| false))
}
