//! Copies a window of an input to an output.

use std::path::Path;

use anyhow::anyhow;
use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input};
use fabricscope_recording::Entry;

use super::filter::Filter;
use super::output::{Format, Output};
use crate::input::Opened;
use crate::replay::{Player, find};
use crate::window::{Bounds, Window};
use crate::{BadInput, Error};

/// What to export, and where to.
pub struct Export<'a> {
    /// The window.
    pub bounds: Bounds,
    /// The start of the id of an incident, around which the ends that `bounds` lacks are set.
    pub incident: Option<&'a str>,
    /// The series.
    pub filter: Filter,
    /// The format.
    pub format: Format,
    /// `None` for standard output.
    pub path: Option<&'a Path>,
    /// Whether CSV gets a column for each sample's quality.
    pub with_quality: bool,
}

impl Export<'_> {
    /// Writes the export of the input that `open` gives, and returns the number of its samples.
    pub fn run(mut self, open: impl Fn() -> Result<Opened, Error>) -> Result<u64, Error> {
        let (mut opened, chosen) = self.find_incident(open)?;
        let (raised, mut jobs) = (opened.raised.take(), std::mem::take(&mut opened.jobs));
        let window = opened.window(self.bounds.around(chosen.as_ref()))?;
        let stop_after = chosen.filter(|_| self.bounds.to.is_none());
        let mut output = Output::create(self.format, self.path, self.with_quality).bad_input()?;

        // The engine's state and verdicts rest on every series, so they would not fit a part of them.
        let whole = output.replays() && self.filter.keeps_all();
        let mut player =
            (whole || stop_after.is_some()).then(|| Player::new(window, None).with_jobs(jobs.clone()));
        let (mut reading, mut samples, mut begun) = (opened.read(window, true)?, 0, false);
        while let Some(entry) = reading.next_entry()? {
            if let Entry::InForce(record) | Entry::Record(record) = &entry {
                let mut record = record.clone();
                // Once a replayable file has begun it takes every record, or it would not give the same verdicts.
                let inside =
                    matches!(entry, Entry::Record(_)) && (window.has_begun(record.at) || begun && whole);
                match (self.filter.narrow(&mut record), inside) {
                    (true, true) => {
                        let engine = player
                            .as_ref()
                            .filter(|_| whole)
                            .and_then(|player| player.engine(&record.origin.fabric));
                        output.record(&record, || engine.map(Engine::save))?;
                        samples += if let Input::Batch(batch) = &record.input {
                            batch.samples.len() as u64
                        } else {
                            0
                        };
                        begun = true;
                    }
                    (true, false) if !begun && output.replays() => output.in_force.observe(&record),
                    _ => {}
                }
            }
            let Some(player) = &mut player else { continue };
            player.play(&entry);
            if stop_after.as_ref().is_some_and(|incident| player.is_past(&incident.id)) {
                break;
            }
        }
        drop(reading);
        if samples == 0 {
            return Err(anyhow!("no sample matches the window and the filters, so nothing is exported"))
                .bad_input();
        }
        let player = player.filter(|_| whole);
        let span = player.as_ref().and_then(|player| player.contents.span);
        jobs.retain(|job| span.is_some_and(|(from, to)| job.overlaps(from, to)));
        output.finish(&player.map(|player| incidents(player, raised)).unwrap_or_default(), &jobs)?;
        Ok(samples)
    }

    /// Opens the input, and finds the incident that was asked for.
    fn find_incident(
        &self,
        open: impl Fn() -> Result<Opened, Error>,
    ) -> Result<(Opened, Option<Incident>), Error> {
        let mut opened = open()?;
        let Some(id) = self.incident else { return Ok((opened, None)) };
        let known = match opened.raised.clone() {
            Some(raised) => raised,
            // Only a replay can say when the incident was, so the input is read twice.
            None => {
                let window = opened.window(self.bounds)?;
                let (mut player, mut reading) = (Player::new(window, None), opened.read(window, true)?);
                while let Some(entry) = reading.next_entry()? {
                    player.play(&entry);
                }
                opened = open()?;
                player.finish()
            }
        };
        Ok((opened, Some(find(&known, id).bad_input()?.clone())))
    }
}

/// The incidents of what was exported: as the collector raised them, or else as the replay did.
fn incidents(mut player: Player, raised: Option<Vec<Incident>>) -> Vec<Incident> {
    let (from, to) = player.contents.span.unzip();
    let exported = |incident: &Incident| Window { from, to }.touches(incident);
    raised.map_or_else(|| player.finish(), |raised| raised.into_iter().filter(exported).collect())
}
