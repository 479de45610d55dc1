//! The engine's four steps, and all that they remember.

use std::time::Duration;

use fabricscope_model::{Incident, Input, Name, Note, Record, Time, Work};
use serde::{Deserialize, Serialize};

use crate::detect::Detectors;
use crate::explain::{Explainer, Finding, Recurrences};
use crate::incidents::{Register, Repair};
use crate::observe::{Fabric, PortId};
use crate::rules::Rules;
use crate::time::{duration, seconds};
use crate::tuning::clock::*;
use crate::tuning::repair::OLDER_THAN_THE_MODULE_SECONDS;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Steps {
    pub fabric: Fabric,
    pub detectors: Detectors,
    explainer: Explainer,
    pub recurrences: Recurrences,
    pub register: Register,
    /// The time of the last note. Notes are given again after a restart, in case the recording lost them.
    pub noted_at: Time,
    /// Repairs whose links have not come up since.
    unfinished: Vec<Repair>,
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
            recurrences: Recurrences::default(),
            register: Register::new(fabric),
            noted_at: Time::default(),
            unfinished: Vec::new(),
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
            Input::Note(note) => self.take_note(note),
        }
        self.waiting = true;
        Vec::new()
    }

    pub fn finish(&mut self) -> Vec<Incident> {
        let now = self.clock.filter(|&now| self.waiting && now > self.fabric.now);
        now.map(|now| self.judge(now)).unwrap_or_default()
    }

    fn take_note(&mut self, note: &Note) {
        if note.at <= self.noted_at {
            return;
        }
        self.noted_at = note.at;
        self.register.take_note(note).iter().for_each(|port| self.recurrences.forget(port));
        if let Some((work, port)) = note.work.zip(note.ports.first().and_then(|port| self.fabric.find(port)))
        {
            self.repair(port, work, note.at);
        }
    }

    fn repair(&mut self, port: PortId, work: Work, at: Time) {
        let name = self.fabric.name(port);
        let is_older = |began: Time| seconds(began, at) > OLDER_THAN_THE_MODULE_SECONDS;
        self.fabric[port].swapped_for_a_fault = self.register.troubled_since(&name).is_some_and(is_older);
        self.unfinished.retain(|earlier| earlier.port != name);
        self.unfinished.push(Repair { at, port: name, work });
    }

    /// A repair is done when its link is up. What the link did before says nothing of it after.
    fn finish_repairs(&mut self, now: Time) {
        for repair in std::mem::take(&mut self.unfinished) {
            let Some(port) = self.fabric.find(&repair.port) else { continue };
            if self.fabric.link_up(port) == Some(false) {
                self.unfinished.push(repair);
                continue;
            }
            let was_troubled = self.register.troubled_since(&repair.port).is_some();
            self.register.repair(&Repair { at: now, ..repair });
            for end in self.fabric.ends(port) {
                self.recurrences.repaired(&self.fabric.name(end), now);
                if was_troubled {
                    self.detectors.after_repair(end, now);
                }
            }
        }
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
            for port in ports {
                self.detectors.forget(port);
                self.recurrences.forget(&self.fabric.name(port));
            }
        }
        for name in std::mem::take(&mut self.fabric.swapped) {
            self.fabric.find(&name).into_iter().for_each(|port| self.repair(port, Work::SwapModule, now));
        }
        self.finish_repairs(now);
        let symptoms = self.detectors.judge(&self.fabric);
        let (mut findings, outlived) = self.explainer.explain(&self.fabric, symptoms);
        outlived.into_iter().for_each(|(kind, port)| self.detectors.start_afresh(kind, port));
        let is_expected =
            |finding: &Finding| self.register.is_silenced(&self.fabric, &finding.root(&self.fabric));
        self.recurrences.fold(&self.fabric, &mut findings, is_expected);

        let step = self.fabric.shortest_period().map_or(1, |period| (period / JUDGEMENTS_A_SAMPLE) as u64);
        let (step, wait) = (Duration::from_secs(step.clamp(1, LONGEST_STEP_SECONDS)), duration(WAIT_SECONDS));
        (self.due, self.waiting) = ((now - wait).floor(step) + step + wait, false);
        self.register.update(&self.fabric, &findings)
    }
}
