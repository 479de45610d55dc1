//! Thins the batches of one device.

use std::io;
use std::sync::Arc;

use fabricscope_model::{Batch, Fact, FactKey, Layout, Name, SeriesId, Time};
use hashbrown::HashMap;

use super::Step;
use super::incidents::Focus;
use super::sieve::Sieve;
use crate::format::{KeptWriter, Moment, Reading};

/// A device's batches count as one if they came, and were stamped, less than this after the first of them.
const ONE_MOMENT_MILLIS: i64 = 10;
/// A sign of life is kept this often, so that readers can still tell when the device was silent.
const HEARTBEAT_MILLIS: i64 = 900;

struct Track {
    id: SeriesId,
    sieve: Sieve,
    /// Whether an incident names its port.
    is_in_focus: bool,
    is_listed: bool,
}

pub(super) struct Device {
    step: Step,
    focus: Focus,
    layout: Arc<Layout>,
    /// By position in the layout.
    tracks: Vec<Track>,
    /// The positions of the series, as the file lists them.
    listed: Vec<usize>,
    /// When this step's batches came.
    moments: Vec<Moment>,
    facts: HashMap<(Option<Name>, FactKey, Option<u8>), Name>,
    writer: KeptWriter,
}

fn is_one_moment(first: Moment, later: Moment) -> bool {
    let apart = later.millis - first.millis;
    let is_stamped_alike = match (first.skew_millis, later.skew_millis) {
        (Some(first), Some(later)) => (apart + later - first).abs() < ONE_MOMENT_MILLIS,
        (first, later) => first == later,
    };
    apart < ONE_MOMENT_MILLIS && is_stamped_alike
}

impl Device {
    pub(super) fn new(batch: &Batch, step: Step, focus: Focus) -> Self {
        Self {
            step,
            focus,
            layout: batch.layout.clone(),
            tracks: Vec::new(),
            listed: Vec::new(),
            moments: Vec::new(),
            facts: HashMap::new(),
            writer: KeptWriter::new(batch.device.clone(), batch.protocol),
        }
    }

    pub(super) fn series(&self) -> usize {
        self.tracks.len()
    }

    /// Those of a batch's facts that do not repeat what is known.
    pub(super) fn new_facts(&mut self, batch: &Batch) -> Vec<Fact> {
        let is_new = |fact: &&Fact| {
            let known = self.facts.insert((fact.port.clone(), fact.key, fact.index), fact.value.clone());
            known.as_ref() != Some(&fact.value)
        };
        batch.facts.iter().filter(is_new).cloned().collect()
    }

    /// Takes a batch's samples. All its batches must come from one writer.
    pub(super) fn take(&mut self, at: Time, batch: &Batch) {
        let last = self.moments.last().copied();
        // Readers go by time, so it must not run backwards within a device.
        let moment = Moment::new(last.map_or(at, |last| at.max(last.at())), batch.device_time);
        if last.is_some_and(|last| self.start_of_step(last) != self.start_of_step(moment)) {
            self.end_step();
        }
        if self.moments.last().is_none_or(|&last| !is_one_moment(last, moment)) {
            self.moments.push(moment);
        }
        self.learn(&batch.layout);
        let (position, is_watched) = (self.moments.len() as u32 - 1, self.focus.holds_time(at));
        for sample in &batch.samples {
            let track = &mut self.tracks[sample.series.position()];
            let reading = Reading { moment: position, quality: sample.quality, value: sample.value };
            track.sieve.take(reading, moment, is_watched && track.is_in_focus);
        }
    }

    fn start_of_step(&self, moment: Moment) -> Time {
        moment.at().floor(self.step.length())
    }

    fn learn(&mut self, layout: &Arc<Layout>) {
        if layout.ids().len() <= self.tracks.len() {
            return;
        }
        self.layout = layout.clone();
        let track = |id| {
            let series = layout.series(id);
            let is_in_focus = self.focus.holds_port(series.port);
            Track { id, sieve: Sieve::new(series.signal), is_in_focus, is_listed: false }
        };
        self.tracks.extend(layout.ids().skip(self.tracks.len()).map(track));
    }

    /// Like series lie together, since most of them stand still alike and so take next to no room.
    fn list_new_series(&mut self) {
        let mut new: Vec<_> =
            self.tracks.iter_mut().filter(|track| !track.is_listed && track.sieve.has_begun()).collect();
        new.sort_by_key(|track| {
            let series = self.layout.series(track.id);
            (series.signal, series.index)
        });
        for track in new {
            track.is_listed = true;
            self.writer.add_series(self.layout.series(track.id));
            self.listed.push(track.id.position());
        }
    }

    fn end_step(&mut self) {
        let Some(&first) = self.moments.first() else { return };
        self.list_new_series();
        let mut kept: Vec<_> = self.listed.iter().map(|&track| self.tracks[track].sieve.end_step()).collect();
        let mut is_used = vec![false; self.moments.len()];
        kept.iter().flatten().for_each(|reading| is_used[reading.moment as usize] = true);

        let (mut moments, mut positions) = (Vec::<Moment>::new(), Vec::new());
        for (moment, is_used) in self.moments.drain(..).zip(is_used) {
            positions.push(moments.len() as u32);
            if is_used || moments.last().is_none_or(|last| moment.millis - last.millis >= HEARTBEAT_MILLIS) {
                moments.push(moment);
            }
        }
        kept.iter_mut().flatten().for_each(|reading| reading.moment = positions[reading.moment as usize]);
        self.writer.add_step(self.start_of_step(first), &moments, &kept);
    }

    /// The payload of its `Kept` frame.
    pub(super) fn finish(mut self) -> io::Result<Vec<u8>> {
        self.end_step();
        self.writer.finish()
    }
}
