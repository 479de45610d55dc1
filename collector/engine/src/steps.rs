//! The engine's four steps, and all that they remember.

use std::time::Duration;

use fabricscope_model::{Incident, Input, Name, Record, Time};
use serde::{Deserialize, Serialize};

use crate::detect::Detectors;
use crate::explain::Explainer;
use crate::incidents::Register;
use crate::observe::Fabric;
use crate::rules::Rules;
use crate::time::{duration, seconds};
use crate::tuning::clock::*;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub fabric: Fabric,
    pub detectors: Detectors,
    explainer: Explainer,
    pub register: Register,
    /// The time of the last tick.
    clock: Option<Time>,
    /// When the next judgement is due.
    due: Time,
    /// Whether any input has come since the last judgement.
    waiting: bool,
}

impl Steps {
    pub fn new(fabric: Name) -> Self {
        Self {
            fabric: Fabric::default(),
            detectors: Detectors::default(),
            explainer: Explainer::default(),
            register: Register::new(fabric),
            clock: None,
            due: Time::default(),
            waiting: false,
        }
    }

    pub fn apply(&mut self, record: &Record) -> Vec<Incident> {
        match &record.input {
            Input::Tick => return self.tick(record.at),
            Input::Batch(batch) => self.fabric.take_batch(record.at, batch),
            Input::Reach(reach) => self.fabric.take_reach(record.at, reach),
            Input::Cabling(plan) => self.fabric.take_plan(plan),
            Input::Rules(text) => {
                Rules::parse(text).into_iter().for_each(|rules| self.fabric.take_rules(rules))
            }
            Input::Silences(silences) => self.register.silences = silences.to_vec(),
        }
        self.waiting = true;
        Vec::new()
    }

    pub fn finish(&mut self) -> Vec<Incident> {
        let now = self.clock.filter(|&now| self.waiting && now > self.fabric.now);
        now.map(|now| self.judge(now)).unwrap_or_default()
    }

    fn tick(&mut self, now: Time) -> Vec<Incident> {
        let last = self.clock.replace(now);
        let stepped_back = last.is_some_and(|last| seconds(now, last) > CLOCK_STEP_SECONDS);
        // Devices were not silent while nobody listened, as when the collector was stopped.
        let resumed = |last: Time| {
            let gap = seconds(last, now);
            gap > MISSED_TICKS && gap > MISSED_TICKS * self.fabric.shortest_period().unwrap_or(0.0)
        };
        if stepped_back || last.is_none_or(resumed) {
            (self.fabric.watching_since, self.due) = (now, now);
        }
        if now < self.due { Vec::new() } else { self.judge(now) }
    }

    fn judge(&mut self, now: Time) -> Vec<Incident> {
        let changes = self.fabric.advance(now);
        changes.freed_ports.iter().for_each(|&port| self.detectors.forget(port));
        for departure in &changes.departures {
            let of_faults =
                self.register.release(departure).into_iter().filter_map(|port| self.fabric.find(&port));
            let ports = of_faults.chain(departure.ports.iter().copied()).filter(|_| departure.removed);
            ports.for_each(|port| self.detectors.forget(port));
        }
        let symptoms = self.detectors.judge(&self.fabric);
        let (findings, outlived) = self.explainer.explain(&self.fabric, symptoms);
        outlived.into_iter().for_each(|(kind, port)| self.detectors.start_afresh(kind, port));

        let step = self.fabric.shortest_period().map_or(1, |period| (period / JUDGEMENTS_A_SAMPLE) as u64);
        let (step, wait) = (Duration::from_secs(step.clamp(1, LONGEST_STEP_SECONDS)), duration(WAIT_SECONDS));
        (self.due, self.waiting) = ((now - wait).floor(step) + step + wait, false);
        self.register.update(&self.fabric, &findings)
    }
}
