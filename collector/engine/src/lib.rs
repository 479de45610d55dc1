//! Counters to rates, rates to symptoms, symptoms to incidents. No I/O and no clock.
//!
//! `fabric` keeps the rates and the links, `detect` finds what is wrong with them at each judgement, and `cases`
//! keeps those findings together as incidents.

mod cases;
mod detect;
mod fabric;
mod rules;
mod sparse;
#[cfg(test)]
mod tests;
mod view;
mod visibility;

use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Input, Name, Record, Time};
use serde::{Deserialize, Serialize};

pub use rules::{Rules, RulesError};
pub use view::{LinkView, PortView};
pub use visibility::{Sight, Visibility, visibility};

/// Goes up with every change to the shape of the saved state.
const STATE_VERSION: u32 = 1;
/// How long after a point of the grid its samples are waited for. Any that come later count at the next.
const WAIT: Duration = Duration::from_millis(500);
/// A clock that steps back by more than this starts a new grid.
const CLOCK_STEP_SECONDS: f32 = 10.0;

/// Why saved state cannot be used. The caller rebuilds the state by replay.
#[derive(Debug, thiserror::Error)]
pub enum RestoreError {
    /// Another release saved it.
    #[error("the engine state has version {0}, and this release reads only version {STATE_VERSION}")]
    Version(u32),
    /// The bytes are not as they were saved.
    #[error("the saved engine state is damaged")]
    Damaged,
}

/// Diagnoses one fabric. The same records in the same order give the same incidents.
#[derive(Debug, Serialize, Deserialize)]
pub struct Engine {
    fabric: fabric::Fabric,
    detectors: detect::Detectors,
    cases: cases::Cases,
    /// The time of the last tick.
    clock: Option<Time>,
    /// When the next judgement is due.
    due: Time,
    /// Whether any input has come since the last judgement.
    waiting: bool,
}

impl Engine {
    /// An engine that knows nothing yet.
    pub fn new(fabric: Name) -> Self {
        Self {
            fabric: fabric::Fabric::default(),
            detectors: detect::Detectors::default(),
            cases: cases::Cases::new(fabric),
            clock: None,
            due: Time::default(),
            waiting: false,
        }
    }

    /// Takes one input, and returns the incidents that it changed materially. Only a tick changes any.
    ///
    /// Rules that do not parse leave the last ones in force: check them first with [`Rules::parse`].
    pub fn apply(&mut self, record: &Record) -> Vec<Incident> {
        match &record.input {
            Input::Tick => return self.tick(record.at),
            Input::Batch(batch) => self.fabric.take_batch(record.at, batch),
            Input::Reach(reach) => self.fabric.take_reach(record.at, reach),
            Input::Cabling(plan) => self.fabric.take_plan(plan),
            Input::Rules(text) => {
                Rules::parse(text).into_iter().for_each(|rules| self.fabric.take_rules(rules))
            }
            Input::Silences(silences) => self.cases.silences = silences.to_vec(),
        }
        self.waiting = true;
        Vec::new()
    }

    fn tick(&mut self, now: Time) -> Vec<Incident> {
        let last = self.clock.replace(now);
        let stepped_back = last.is_some_and(|last| seconds(now, last) > CLOCK_STEP_SECONDS);
        // Devices were not silent while nobody listened, as when the collector was stopped.
        let period = || self.fabric.shortest_period().unwrap_or(0.0);
        let resumed = |last: Time| seconds(last, now) > 3.0 && seconds(last, now) > 3.0 * period();
        if stepped_back || last.is_none_or(resumed) {
            (self.fabric.watching_since, self.due) = (now, now);
        }
        if now < self.due { Vec::new() } else { self.judge(now) }
    }

    fn judge(&mut self, now: Time) -> Vec<Incident> {
        let removed = self.fabric.advance(now);
        let findings = self.detectors.judge(&self.fabric, &removed);
        // Three judgements to a sample keep the delay small, and a slowly sampled fabric cheap.
        let step = Duration::from_secs(
            self.fabric.shortest_period().map_or(1, |period| (period / 3.0) as u64).clamp(1, 5),
        );
        (self.due, self.waiting) = ((now - WAIT).floor(step) + step + WAIT, false);
        self.cases.update(&self.fabric, findings)
    }

    /// Judges the samples that still wait, at the end of a file.
    pub fn finish(&mut self) -> Vec<Incident> {
        let now = self.clock.filter(|&now| self.waiting && now > self.fabric.now);
        now.map(|now| self.judge(now)).unwrap_or_default()
    }

    /// The open incidents and the latest resolved ones, oldest first.
    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.cases.incidents()
    }

    /// Every link once, and every monitored port whose peer is unknown.
    pub fn links(&self) -> Arc<[LinkView]> {
        view::links(&self.fabric)
    }

    /// The whole state: its version, its body and the body's CRC-32.
    pub fn save(&self) -> Vec<u8> {
        let mut saved = postcard::to_extend(self, STATE_VERSION.to_le_bytes().to_vec())
            .expect("every part of the state has a known length");
        saved.extend(crc32fast::hash(&saved[4..]).to_le_bytes());
        saved
    }

    /// An engine that continues exactly where the saved one stopped.
    pub fn restore(saved: &[u8]) -> Result<Self, RestoreError> {
        let (version, rest) = saved.split_first_chunk().ok_or(RestoreError::Damaged)?;
        if *version != STATE_VERSION.to_le_bytes() {
            return Err(RestoreError::Version(u32::from_le_bytes(*version)));
        }
        let intact =
            rest.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        let mut engine: Self =
            intact.and_then(|(body, _)| postcard::from_bytes(body).ok()).ok_or(RestoreError::Damaged)?;
        engine.fabric.load_settings();
        Ok(engine)
    }
}

/// The seconds from `from` to `to`; zero if `to` is earlier.
fn seconds(from: Time, to: Time) -> f32 {
    to.nanos().saturating_sub(from.nanos()).max(0) as f32 / 1e9
}

/// `seconds` to the nearest millisecond.
fn duration(seconds: f32) -> Duration {
    Duration::from_millis((seconds * 1e3).round() as u64)
}
