//! What the judgement of a link needs of each port's rollups.

use std::time::Duration;

use fabricscope_model::{Name, Note, PortRef, Time, Work};
use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use crate::rollup::{Event, Levels, Rollup, Span};
use crate::tuning::digest::*;
use crate::tuning::events::{BURST_DOWNS, LEAST_ERRORS_ALONE};
use crate::tuning::{MONTH, WEEK};

/// The time that one module spent in one port.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    /// The port.
    pub port: PortRef,
    /// The module's serial number.
    pub serial: Name,
    /// Its part number.
    pub part: Option<Name>,
    /// When it was first and last seen there.
    pub span: Span,
    /// Whether the link fell again and again, corrupted frames or had a ticket in the last days of that time.
    pub ended_in_trouble: bool,
}

/// One port's past.
#[derive(Debug, Clone, Default)]
pub struct Digest {
    /// The latest readings.
    pub levels: Levels,
    /// The best that each has been since a part was last replaced.
    pub(crate) best: Levels,
    pub(crate) part: Option<Name>,
    pub(crate) speed_gbps: Option<f32>,
    /// Its modules, the present one last.
    pub(crate) stays: Vec<Stay>,
    troubled_at: Option<Time>,
    pub(crate) counts_downs: bool,
    pub(crate) counts_errors: bool,
    /// These go back a month.
    pub(crate) downs: Vec<Event>,
    pub(crate) down_seconds: u64,
    pub(crate) excused: Vec<Span>,
    pub(crate) errors: Vec<Event>,
    /// CRC errors that came while FEC was at work and lost nothing, so that a switch may have passed them on.
    pub(crate) unflagged_errors: Vec<Event>,
    pub(crate) incidents: u32,
    pub(crate) jobs_hurt: u32,
    /// These go back a week, and to the last work.
    pub(crate) uncorrected: Option<f64>,
    pub(crate) tail_codewords: Option<f64>,
    /// The last work on its link, and from then on the end of each rollup with its time under load.
    pub(crate) worked_at: Option<Time>,
    pub(crate) loaded: Vec<(Time, Duration)>,
}

impl Digest {
    /// The CRC and symbol errors of the last month.
    pub fn error_count(&self) -> u64 {
        self.errors.iter().chain(&self.unflagged_errors).map(|event| event.count).sum()
    }

    pub(crate) fn serial(&self) -> Option<&Name> {
        self.stays.last().map(|stay| &stay.serial)
    }

    fn add(&mut self, row: &Rollup, now: Time, marked: Option<(Time, Work)>) {
        let is_new_module = self.follow_module(row);
        let swapped = is_new_module.then_some(Work::SwapModule);
        let own = swapped.or(row.after_work).map(|work| (row.from, work));
        // A crash may have kept a marked repair from cutting its rollup.
        let missed = marked
            .filter(|&(at, _)| at <= row.from && Some(at.floor(Duration::from_secs(1))) > self.worked_at);
        if let Some((at, work)) = own.or(missed) {
            self.start_afresh(at, work, is_new_module);
        }
        if self.worked_at.is_some() {
            self.loaded.push((row.to, Duration::from_secs(row.loaded_seconds.into())));
        }
        self.follow_levels(row);
        self.speed_gbps = row.speed_gbps.or(self.speed_gbps);
        self.part = row.part.clone().or(self.part.take());
        if row.to >= now - MONTH {
            self.add_events(row, row.to >= now - WEEK);
        }
    }

    /// Returns whether the rollup is of another module than the last.
    fn follow_module(&mut self, row: &Rollup) -> bool {
        let Some(serial) = &row.serial else { return false };
        let is_new = self.serial().is_some_and(|known| known != serial);
        if self.serial() != Some(serial) {
            let span = Span { from: row.from, to: row.to };
            let (port, serial) = (row.name(), serial.clone());
            self.stays.push(Stay { port, serial, part: None, span, ended_in_trouble: false });
            self.troubled_at = None;
        }
        let has_errors = row.errors.is_some_and(|errors| errors as f64 >= LEAST_ERRORS_ALONE);
        if row.incidents > 0 || has_errors || (row.downs >= Some(BURST_DOWNS) && row.excused.is_empty()) {
            self.troubled_at = Some(row.to);
        }
        if let Some(stay) = self.stays.last_mut() {
            (stay.span.to, stay.part) = (row.to, row.part.clone());
            stay.ended_in_trouble = self.troubled_at.is_some_and(|at| row.to.since(at) < WEEK);
        }
        is_new
    }

    fn start_afresh(&mut self, at: Time, work: Work, is_new_module: bool) {
        let Levels { tx_dbm, bias_ma, host_ber, .. } = self.best.clone();
        match (is_new_module, work.replaces_a_part()) {
            (true, _) => self.best = Levels::default(),
            (false, true) => self.best = Levels { tx_dbm, bias_ma, host_ber, ..Levels::default() },
            (false, false) => {}
        }
        (self.worked_at, self.loaded, self.levels) = (Some(at), Vec::new(), Levels::default());
        (self.uncorrected, self.tail_codewords) = (None, None);
    }

    fn follow_levels(&mut self, row: &Rollup) {
        let (levels, up) =
            (&row.levels, Duration::from_secs(row.observed_seconds.saturating_sub(row.down_seconds).into()));
        if up >= CURRENT_TIME || self.levels == Levels::default() {
            self.levels = levels.clone();
        }
        if up < BASELINE_TIME {
            return;
        }
        let best = &mut self.best;
        keep_lanes(&mut best.rx_dbm, &levels.rx_dbm, f32::max);
        keep_lanes(&mut best.tx_dbm, &levels.tx_dbm, f32::max);
        keep_lanes(&mut best.bias_ma, &levels.bias_ma, f32::min);
        keep(&mut best.snr_db, levels.snr_db, f32::max);
        // A ratio of zero may only mean that the counter is not kept.
        let measured = |ber: Option<f32>| ber.filter(|&ber| ber > 0.0);
        keep(&mut best.ber, measured(levels.ber), f32::min);
        keep(&mut best.module_ber, measured(levels.module_ber), f32::min);
        keep(&mut best.host_ber, measured(levels.host_ber), f32::min);
    }

    fn add_events(&mut self, row: &Rollup, is_this_week: bool) {
        self.counts_downs |= row.downs.is_some();
        self.counts_errors |= row.errors.or(row.uncorrected).is_some();
        self.downs.extend(&row.down_events);
        self.down_seconds += u64::from(row.down_seconds);
        self.excused.extend(&row.excused);
        let fec_is_clean =
            row.levels.ber > Some(0.0) && row.uncorrected == Some(0) && row.symbol_errors <= Some(0);
        if fec_is_clean { &mut self.unflagged_errors } else { &mut self.errors }.extend(&row.error_events);
        self.incidents += row.incidents;
        self.jobs_hurt += row.jobs_hurt;
        if !is_this_week {
            return;
        }
        row.uncorrected.iter().for_each(|&count| *self.uncorrected.get_or_insert_default() += count as f64);
        if !row.fec_bins.is_empty() {
            let tail =
                row.fec_bins.iter().filter(|bin| bin.low >= TAIL_SYMBOLS).map(|bin| f64::from(bin.count));
            *self.tail_codewords.get_or_insert_default() += tail.sum::<f64>();
        }
    }
}

fn keep(best: &mut Option<f32>, reading: Option<f32>, better: fn(f32, f32) -> f32) {
    *best = best.iter().copied().chain(reading).reduce(better);
}

fn keep_lanes(best: &mut Vec<Option<f32>>, lanes: &[Option<f32>], better: fn(f32, f32) -> f32) {
    best.resize(best.len().max(lanes.len()), None);
    best.iter_mut().zip(lanes).for_each(|(best, &reading)| keep(best, reading, better));
}

/// The past of every port.
#[derive(Debug, Clone, Default)]
pub struct Digests {
    /// Boxed, since a table has room for up to twice as many.
    ports: HashMap<PortRef, Box<Digest>>,
    now: Time,
    /// The last repair that somebody marked on each port's link.
    marked: HashMap<PortRef, (Time, Work)>,
}

impl Digests {
    /// Sets the time and the notes that the next rollups are read against.
    pub fn prepare(&mut self, now: Time, notes: &[Note]) {
        let ends = |note: &Note| {
            let mark = note.work.map(|work| (note.at, work));
            note.ports.iter().filter_map(|port| Some((port.clone(), mark?))).collect::<Vec<_>>()
        };
        (self.now, self.marked) = (now, notes.iter().flat_map(ends).collect());
    }

    /// Adds a rollup that is later than its port's others.
    pub fn add(&mut self, rollup: &Rollup) {
        let name = rollup.name();
        let marked = self.marked.get(&name).copied();
        self.ports.entry(name).or_default().add(rollup, self.now, marked);
    }

    /// One port's past.
    pub fn get(&self, port: &PortRef) -> Option<&Digest> {
        self.ports.get(port).map(Box::as_ref)
    }

    /// Every stay of every module.
    pub fn stays(&self) -> impl Iterator<Item = &Stay> {
        self.ports.values().flat_map(|digest| &digest.stays)
    }
}
