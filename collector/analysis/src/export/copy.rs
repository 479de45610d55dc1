//! Copies a window of an input to an output.

use std::path::Path;
use std::time::Duration;

use anyhow::anyhow;
use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input, Root, printable};
use fabricscope_recording::{Entry, Raised};

use super::anonymise::{Anonymiser, Census};
use super::filter::Filter;
use super::output::{Format, Output};
use crate::input::{Opened, Reading};
use crate::replay::{Player, bring_up_to_date, find};
use crate::window::{Bounds, Window};
use crate::{BadInput, Error};

/// The saved state of an engine holds names, so an anonymised export works out its own from this far before.
const ANONYMOUS_WARM_UP: Duration = Duration::from_secs(3600);
const NOT_REPLAYABLE: &str = "thinned readings do not replay, so only --format csv and openmetrics take them";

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
    /// Whether names, addresses, serials, descriptions and jobs are replaced.
    pub anonymise: bool,
}

impl Export<'_> {
    /// Writes the export of the input that `open` gives, and returns the number of its samples.
    pub fn run(mut self, open: impl Fn() -> Result<Opened, Error>) -> Result<u64, Error> {
        let (mut opened, chosen) = self.find_incident(&open)?;
        let (raised, mut jobs) = (opened.raised.take(), std::mem::take(&mut opened.jobs));
        let window = opened.window(self.bounds.around(chosen.as_ref()))?;
        let mut anonymiser = self.anonymise.then(|| anonymiser(open()?, window)).transpose()?;
        if let Some(anonymiser) = &mut anonymiser {
            jobs = jobs
                .iter()
                .map(|job| anonymiser.job(job))
                .collect::<Result<_, _>>()
                .map_err(anyhow::Error::msg)?;
        }
        let raised = raised.filter(|_| !self.anonymise);
        let stop_after = chosen.as_ref().filter(|_| self.bounds.to.is_none() && !self.anonymise);
        let mut output = Output::create(self.format, self.path, self.with_quality).bad_input()?;

        // The engine's state and verdicts rest on every series, so they would not fit a part of them.
        let whole = output.replays() && self.filter.keeps_all();
        let mut player =
            (whole || stop_after.is_some()).then(|| Player::new(window, None).with_jobs(jobs.clone()));
        let mut reading =
            if self.anonymise { read_anew(opened, window)? } else { opened.read(window, true)? };
        let (mut samples, mut begun, mut has_thinned) = (0, false, false);
        while let Some(mut entry) = reading.next_entry()? {
            match &entry {
                Entry::Thinned(stretch, _) => {
                    has_thinned |= window.has_thinned(stretch);
                    // Its incidents hold names.
                    if self.anonymise {
                        continue;
                    }
                }
                // An engine would take them for all that there was.
                Entry::Kept(_) if output.replays() => continue,
                _ => {}
            }
            let is_new = matches!(entry, Entry::Record(_) | Entry::Kept(_));
            if let Entry::InForce(original) | Entry::Record(original) | Entry::Kept(original) = &mut entry {
                let mut record = original.clone();
                let is_wanted = self.filter.narrow(&mut record);
                if let Some(anonymiser) = &mut anonymiser {
                    anonymiser.record(&mut record);
                    original.clone_from(&record);
                }
                // Once a replayable file has begun it takes every record, or it would not give the same verdicts.
                let inside = is_new && (window.has_begun(record.at) || begun && whole);
                match (is_wanted, inside) {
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
                    (true, false) if !begun => output.precede(&record),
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
        match (has_thinned, output.replays()) {
            (true, true) if samples == 0 => return Err(anyhow!(NOT_REPLAYABLE)).bad_input(),
            (true, true) => tracing::warn!("{NOT_REPLAYABLE}; the rest is exported"),
            (true, false) => {
                tracing::warn!("the export holds thinned readings, so a replay of it would miss faults")
            }
            (false, _) => {}
        }
        if samples == 0 {
            return Err(anyhow!("no sample matches the window and the filters, so nothing is exported"))
                .bad_input();
        }
        let player = player.filter(|_| whole);
        let span = player.as_ref().and_then(|player| player.contents.span);
        jobs.retain(|job| span.is_some_and(|(from, to)| job.overlaps(from, to)));
        let incidents = player.map(|player| incidents(player, raised));
        output.finish(incidents.as_deref().unwrap_or_default(), &jobs)?;
        if let Some(((anonymiser, chosen), exported)) = anonymiser.as_mut().zip(chosen).zip(incidents) {
            compare_verdicts(&chosen, &exported, anonymiser);
        }
        Ok(samples)
    }

    /// Opens the input, and finds the incident that was asked for.
    fn find_incident(
        &self,
        open: impl Fn() -> Result<Opened, Error>,
    ) -> Result<(Opened, Option<Incident>), Error> {
        let mut opened = open()?;
        let Some(id) = self.incident else { return Ok((opened, None)) };
        let known = match &opened.raised {
            Some(raised) => raised.named(id),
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

fn read_anew(opened: Opened, window: Window) -> Result<Reading, Error> {
    opened.read(Window { from: window.from.map(|from| from - ANONYMOUS_WARM_UP), ..window }, false)
}

/// Reads the input once, to number its devices in their order.
fn anonymiser(opened: Opened, window: Window) -> Result<Anonymiser, Error> {
    let mut census = Census::default();
    census.count_jobs(&opened.jobs);
    let mut reading = read_anew(opened, window)?;
    while let Some(entry) = reading.next_entry()? {
        if let Entry::InForce(record) | Entry::Record(record) | Entry::Kept(record) = &entry {
            census.count(record);
        }
    }
    Ok(Anonymiser::new(census))
}

/// Says what the chosen incident is called in the export, or that the export does not show it.
fn compare_verdicts(chosen: &Incident, exported: &[Incident], anonymiser: &mut Anonymiser) {
    let Root { device, port, .. } = &chosen.root;
    let (alias, port_alias) = (anonymiser.device(device), port.as_ref().map(|port| anonymiser.port(port)));
    let is_same = |incident: &&Incident| {
        incident.kind == chosen.kind && (&incident.root.device, &incident.root.port) == (&alias, &port_alias)
    };
    match exported.iter().find(is_same) {
        Some(same) => {
            tracing::info!("in the export, {} is {alias} and the incident is {}", printable(device), same.id)
        }
        None => tracing::warn!(
            "the export does not replay to the same verdict, which may rest on more than its last hour; start it \
             earlier with --from. In it, {} is {alias}",
            printable(device)
        ),
    }
}

/// The incidents of what was exported: as the collector raised them, or else as the replay did.
fn incidents(mut player: Player, raised: Option<Raised>) -> Vec<Incident> {
    let (from, to) = player.contents.span.unzip();
    let replayed = player.finish();
    let Some(mut raised) = raised.map(|raised| raised.during(from, to)) else { return replayed };
    bring_up_to_date(&mut raised, &replayed);
    raised
}
