//! Puts a verdict together.

use std::collections::HashSet;
use std::time::Duration;

use fabricscope_jobs::{Footprint, Seat, Touch};
use fabricscope_model::{Name, Severity, Time, natural_order};

use super::amounts::amount;
use super::felt::Counters;
use super::nics::Nics;
use super::outsiders::Outsiders;
use super::summary::{advice, reason, summary};
use super::timeline::timeline;
use super::weigh::{Scales, Weighed};
use super::{Answer, Cause, Figures, Noted, Sight, Subject, Tally, Touched, Unseen, Verdict, Weight, pair};
use crate::Observed;
use crate::nccl::Failure;
use crate::window::date_time;

/// The most harmless incidents, and the most suffering NICs, that a verdict lists.
const MOST_LISTED: usize = 10;
/// A device that is read more slowly than this widens the window no further.
const SLOWEST_PACE: Duration = Duration::from_secs(120);

/// The counters of some devices over at least the end of a window, or why they could not be read.
pub type Counted = Result<Tally, String>;

impl Observed<'_> {
    /// Judges a window. `count` is asked for the counters of the devices that matter. Gives the footprint too.
    pub fn why(
        &self,
        mut subject: Subject,
        (from, to): (Time, Time),
        count: impl FnOnce(&[Name]) -> Counted,
    ) -> Result<(Verdict, Footprint), String> {
        if from > to {
            return Err(format!("from: {from} is after the end of the window, {to}"));
        }
        let seats = match &mut subject.failure {
            Some(failure) => pair::seats(self, failure, subject.hosts.as_ref(), &mut subject.notes)?,
            None => subject.hosts.iter().flat_map(Seat::all).collect(),
        };
        let footprint = Footprint::new(self.wiring.clone(), seats);
        let mut verdict = blank(&subject, from, to);
        if let Some(why) = self.abstention {
            verdict.unobserved = unseen(&footprint, |_| true, why);
            verdict.summary = format!("Cannot tell. {why}.");
        } else {
            let outsiders = Outsiders::new(&footprint, &self.fabric.table.snapshot());
            let counted = count(&[footprint.devices(), outsiders.sample()].concat());
            let causes = self.examine(&subject, &footprint, outsiders, counted, &mut verdict);
            conclude(&subject, &footprint, causes, &mut verdict);
        }
        Ok((verdict, footprint))
    }

    /// Fills in what was seen and what was not, and gives the incidents that bear on the footprint.
    fn examine(
        &self,
        subject: &Subject,
        footprint: &Footprint,
        mut outsiders: Outsiders<'_>,
        counted: Counted,
        verdict: &mut Verdict,
    ) -> Vec<Weighed> {
        let (window, tally) = ((verdict.from, verdict.to), counted.as_ref().ok());
        // An incident that is open at the end of a replay says nothing of the time after it.
        let incidents = if window.0 > self.now { Vec::new() } else { self.fabric.incidents() };
        if tally.is_some_and(|tally| tally.soundings.iter().next().is_some()) {
            outsiders.excuse(&incidents, window);
        }
        let nics = tally.and_then(|tally| Nics::new(footprint, tally, &outsiders));
        let counters = tally.zip(nics.as_ref());
        let paces = footprint.devices().into_iter().filter_map(|device| self.coverage.pace(&device));
        let pace = paces.max().unwrap_or_default().min(SLOWEST_PACE);

        let mut sight = Sight::new(self, footprint, window);
        if let Some((tally, nics)) = counters {
            sight = sight.with_recording(&tally.heard, nics.see_loss(footprint.hosts.len()));
            verdict.suffering = nics.pains.iter().take(MOST_LISTED).map(|pain| pain.told.clone()).collect();
            let figures = Figures::new(footprint, tally, nics, &outsiders);
            verdict.notes.extend(limits(&figures, window.0 + pace));
            verdict.figures = Some(figures);
        }
        verdict.unobserved = sight.unobserved();
        verdict.unobserved.extend(tally.into_iter().flat_map(|tally| unanswered(footprint, tally)));
        if let Some(thinned) = tally.and_then(|tally| tally.thinned) {
            add_unseen(footprint, verdict, "only thinned readings are left, which cannot clear it");
            verdict.notes.push(format!("The totals are right and the timing is coarse: {thinned}."));
        }
        if let Err(why) = &counted {
            add_unseen(footprint, verdict, &format!("the counters could not be read: {why}"));
        }

        for incident in incidents.iter().filter(|incident| incident.severity > Severity::Info) {
            let is_during =
                incident.started_at <= window.1 && incident.ended_at.unwrap_or(self.now) >= window.0;
            if let Some(list) = Touch::cut_list(incident).filter(|_| is_during) {
                add_unseen(
                    footprint,
                    verdict,
                    &format!("incident {} has more {list} than it lists", incident.id),
                );
            }
        }
        let log_shows_loss = subject.failure.as_ref().is_some_and(Failure::is_loss);
        let counters =
            counters.map(|(tally, nics)| Counters { footprint, tally, nics, window_start: window.0, pace });
        Scales { footprint, counters, window, pace, death: subject.death(), log_shows_loss }.weigh(incidents)
    }
}

fn blank(subject: &Subject, from: Time, to: Time) -> Verdict {
    Verdict {
        answer: Answer::CannotTell,
        summary: String::new(),
        from,
        to,
        job: subject.job.clone(),
        failure: subject.failure.clone(),
        incidents: Vec::new(),
        causes: Vec::new(),
        touched: Vec::new(),
        harmless: Vec::new(),
        suffering: Vec::new(),
        unobserved: Vec::new(),
        figures: None,
        timeline: Vec::new(),
        notes: subject.notes.clone(),
    }
}

fn unseen(footprint: &Footprint, wanted: impl Fn(&str) -> bool, text: &str) -> Vec<Unseen> {
    let hosts = footprint.hosts.iter().map(|host| &host.seat.host).filter(|host| wanted(host));
    hosts.map(|host| Unseen { host: host.clone(), text: text.into() }).collect()
}

/// The NICs that had no probe answered for a while. From there, a black hole looks like peers that have all stopped.
fn unanswered(footprint: &Footprint, tally: &Tally) -> impl Iterator<Item = Unseen> {
    footprint.nics().filter_map(|nic| {
        let silence = tally.soundings.of(&nic.port)?.silence.as_ref()?;
        let (from, to) = (date_time(silence.from), date_time(silence.to));
        let text = format!("no probe of {} was answered from {from} to {to} UTC", nic.port.port);
        Some(Unseen { host: footprint.hosts[nic.host].seat.host.clone(), text })
    })
}

/// Gives this reason to each host that has none yet.
fn add_unseen(footprint: &Footprint, verdict: &mut Verdict, text: &str) {
    let listed: HashSet<_> = verdict.unobserved.iter().map(|one| one.host.as_str()).collect();
    let rest = unseen(footprint, |host| !listed.contains(host), text);
    verdict.unobserved.extend(rest);
}

/// What the figures leave out. They are due from `first_reading`.
fn limits(figures: &Figures, first_reading: Time) -> Vec<String> {
    let (mut notes, silent) = (Vec::new(), figures.nics - figures.nics_reporting);
    if figures.from > first_reading {
        notes.push(format!(
            "Counters were read from {} UTC. Before that, only incidents were weighed.",
            date_time(figures.from)
        ));
    }
    if silent > 0 {
        notes.push(format!(
            "No retransmission counters were read from {}, so loss that no switch counts would not show there.",
            amount(silent as f64, "NIC")
        ));
    }
    notes
}

/// Lists the incidents, and answers.
fn conclude(subject: &Subject, footprint: &Footprint, mut causes: Vec<Weighed>, verdict: &mut Verdict) {
    let mut harmless = causes.split_off(causes.partition_point(|one| one.weight > Weight::Harmless));
    harmless.sort_by_key(|one| std::cmp::Reverse(one.incident.severity));
    let noted =
        |one: &Weighed| Noted { incident: one.incident.id.clone(), title: one.incident.title.clone() };
    verdict.harmless = harmless.iter().take(MOST_LISTED).map(noted).collect();
    for one in &causes {
        let (id, root) = (&one.incident.id, &one.touch.root);
        verdict.incidents.push(one.incident.clone());
        verdict.causes.push(Cause {
            incident: id.clone(),
            weight: one.weight,
            way: one.touch.way,
            device: root.device.clone(),
            port: root.port.clone(),
            text: reason(one, verdict.to),
        });
        let touched = |(&host, &part): (&usize, _)| Touched {
            host: footprint.hosts[host].seat.host.clone(),
            part,
            incident: id.clone(),
        };
        verdict.touched.extend(one.touch.hosts.iter().map(touched));
    }
    verdict.touched.sort_by_cached_key(|touch| (touch.part, natural_order(&touch.host)));

    let is_hurt = causes.first().is_some_and(|first| first.weight == Weight::Hurt);
    let log_shows_loss = subject.failure.as_ref().is_some_and(Failure::is_loss);
    let is_clean = causes.is_empty() && verdict.suffering.is_empty() && !log_shows_loss;
    verdict.answer = match (is_hurt, is_clean && verdict.unobserved.is_empty()) {
        (true, _) => Answer::Yes,
        (false, true) => Answer::No,
        (false, false) => Answer::CannotTell,
    };
    if !is_hurt {
        let suffering: HashSet<_> = verdict.suffering.iter().map(|one| one.host.as_str()).collect();
        let why =
            "why its NIC suffered: the cause may be traffic with other hosts, or loss that no port counts";
        verdict.unobserved.extend(unseen(footprint, |host| suffering.contains(host), why));
        verdict.notes.extend(subject.failure.as_ref().and_then(advice).map(str::to_owned));
    }
    verdict.timeline = timeline(subject, verdict, &causes);
    verdict.summary = summary(subject, verdict, causes.first());
}
