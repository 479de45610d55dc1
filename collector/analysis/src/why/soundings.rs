//! What each NIC's probes showed in a window, and just before it.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use fabricscope_model::{Batch, FactKey, LayoutMap, Name, PortRef, Quality, Sample, Signal, Time, port_key};
use fabricscope_rates::{Stamp, is_possible_reading, median};

use super::spells::{Delay, Level, Spell, Spells};
use crate::Meter;
use crate::probes::Fates;
use crate::window::Window;

/// How much of the time before a window it is set against.
const BEFORE: Duration = Duration::from_secs(120);
const PATH_DELAY: Delay = Delay { by_seconds: 500e-6, lasting: Duration::from_secs(10) };
/// One hiccup of a host keeps the percentile up for the 15 s that it covers.
const TAIL_DELAY: Delay = Delay { by_seconds: 2e-3, lasting: Duration::from_secs(30) };
/// A NIC that has had no answer for this long may be in a black hole.
const LONGEST_SILENCE: Duration = Duration::from_secs(10);

/// A NIC's probes over some time.
#[derive(Debug, Default)]
pub(super) struct Totals {
    pub fates: Fates,
    /// The sum of its medians, and their number.
    medians: (f64, f64),
    pub highest_p99_seconds: Option<f64>,
}

impl Totals {
    pub fn mean_p50_seconds(&self) -> Option<f64> {
        (self.medians.1 > 0.0).then(|| self.medians.0 / self.medians.1)
    }
}

#[derive(Default)]
struct Path {
    peer: Option<Name>,
    rtt: Level,
    losses: Spells,
}

/// One NIC's probes.
#[derive(Default)]
pub(super) struct Sounding {
    pub during: Totals,
    pub before: Totals,
    meters: BTreeMap<(Signal, Option<u8>), Meter>,
    /// Under `None` are all its paths together, for an input that has no results by path.
    paths: BTreeMap<Option<u8>, Path>,
    tail: Level,
    /// The time since its last answer, in which it has sent probes.
    unanswered: Option<Spell>,
    /// The first such time that was too long.
    pub silence: Option<Spell>,
    /// What the batch in hand shows: since when probes were sent, and whether any was answered.
    sent_since: Option<Time>,
    was_answered: Option<bool>,
}

/// The round trips of a healthy path, and the tail of a healthy NIC.
#[derive(Clone, Copy)]
pub(super) struct Usual {
    path_seconds: Option<f64>,
    tail_seconds: Option<f64>,
}

impl Sounding {
    fn take(&mut self, (signal, index): (Signal, Option<u8>), sample: Sample, stamp: Stamp, window: Window) {
        if !signal.is_cumulative() {
            let is_known =
                |&seconds: &f64| sample.quality != Quality::Gone && is_possible_reading(signal, seconds);
            let level = match signal {
                Signal::MeshRttP99Seconds => &mut self.tail,
                _ => &mut self.paths.entry(index).or_default().rtt,
            };
            level.seconds = Some(sample.value.as_gauge()).filter(is_known);
            return;
        }
        let Some(step) = self.meters.entry((signal, index)).or_default().read(signal, sample, stamp) else {
            return;
        };
        if !window.overlaps(step.since, stamp.at()) {
            if is_just_before(window, stamp.at()) {
                self.before.fates.add(signal, step.amount);
            }
            return;
        }
        self.during.fates.add(signal, step.amount);
        match signal {
            Signal::MeshPathAnswered => *self.was_answered.get_or_insert(false) |= step.amount > 0.0,
            _ if step.amount == 0.0 => {}
            Signal::MeshSent => self.sent_since = Some(step.since),
            _ => {
                let Path { losses, peer, .. } = self.paths.entry(index).or_default();
                let spell =
                    Spell { from: step.since, to: stamp.at(), amount: step.amount, peer: peer.clone() };
                losses.add(spell, |one, other| one + other);
            }
        }
    }

    /// Looks at all that a batch has left in force.
    fn settle(&mut self, at: Time, window: Window) {
        if window.is_over(at) {
            return;
        }
        let is_inside = window.has_begun(at);
        for path in self.paths.values_mut() {
            path.rtt.look(at, is_inside, path.peer.as_ref(), PATH_DELAY);
        }
        self.tail.look(at, is_inside, None, TAIL_DELAY);
        if is_inside || is_just_before(window, at) {
            let totals = if is_inside { &mut self.during } else { &mut self.before };
            if let Some(seconds) = self.paths.get(&None).and_then(|all| all.rtt.seconds) {
                totals.medians = (totals.medians.0 + seconds, totals.medians.1 + 1.0);
            }
            totals.highest_p99_seconds =
                totals.highest_p99_seconds.into_iter().chain(self.tail.seconds).reduce(f64::max);
        }
        self.follow_silence(at);
    }

    fn follow_silence(&mut self, at: Time) {
        match (self.sent_since.take(), self.was_answered.take()) {
            (_, Some(true)) => self.unanswered = None,
            (Some(from), Some(false)) => {
                let spell = self.unanswered.get_or_insert(Spell { from, to: at, amount: 0.0, peer: None });
                spell.to = at;
                let is_first = self.silence.as_ref().is_none_or(|first| first.from == spell.from);
                if is_first && spell.length() >= LONGEST_SILENCE {
                    self.silence = Some(spell.clone());
                }
            }
            _ => {}
        }
    }

    /// Its paths, or all of them as one if it `has` no results by path.
    fn paths_that(&self, has: impl Fn(&Path) -> bool) -> impl Iterator<Item = &Path> {
        let is_by_path = self.paths.iter().any(|(index, path)| index.is_some() && has(path));
        self.paths.iter().filter(move |(index, _)| index.is_some() == is_by_path).map(|(_, path)| path)
    }

    fn timed_paths(&self) -> impl Iterator<Item = &Path> {
        self.paths_that(|path| path.rtt.lowest().is_some())
    }

    pub fn losses(&self) -> impl Iterator<Item = &Spell> {
        self.paths_that(|path| path.losses.iter().next().is_some()).flat_map(|path| path.losses.iter())
    }

    /// The delays of its paths, or else those of its tail, which names no peer.
    pub fn delays(&self, usual: Usual) -> Vec<&Spell> {
        let of_paths: Vec<_> =
            self.timed_paths().flat_map(|path| path.rtt.delays(usual.path_seconds, PATH_DELAY)).collect();
        if of_paths.is_empty() {
            self.tail.delays(usual.tail_seconds, TAIL_DELAY).collect()
        } else {
            of_paths
        }
    }
}

fn is_just_before(window: Window, at: Time) -> bool {
    window.from.is_some_and(|from| (from - BEFORE..=from).contains(&at))
}

/// Every NIC that probes.
#[derive(Default)]
pub(super) struct Soundings {
    slots: LayoutMap<Option<usize>>,
    /// By device and port key.
    positions: HashMap<(Name, String), usize>,
    all: Vec<(Name, Sounding)>,
}

impl Soundings {
    pub fn take(&mut self, at: Time, batch: &Batch, window: Window) {
        let Self { slots, positions, all } = self;
        let mut position = |port: &str, all: &mut Vec<_>| {
            *positions.entry((batch.device.clone(), port_key(port))).or_insert_with(|| {
                all.push((batch.device.clone(), Sounding::default()));
                all.len() - 1
            })
        };
        for fact in batch.facts.iter().filter(|fact| fact.key == FactKey::MeshPeer && fact.index.is_some()) {
            let Some(nic) = fact.port.as_ref().map(|port| position(port, all)) else { continue };
            all[nic].1.paths.entry(fact.index).or_default().peer =
                Some(fact.value.clone()).filter(|peer| !peer.is_empty());
        }
        let slots = slots.resolve(&batch.layout, |series| {
            let is_histogram = matches!(series.signal, Signal::MeshRttProbes | Signal::MeshRttSumSeconds);
            let lacks_its_path = series.signal.dimension().is_some() && series.index.is_none();
            (series.signal.is_of_mesh() && !is_histogram && !lacks_its_path)
                .then(|| position(series.port, all))
        });
        let mut heard = Vec::new();
        for sample in &batch.samples {
            let Some(nic) = slots[sample.series.position()] else { continue };
            let series = batch.layout.series(sample.series);
            all[nic].1.take(
                (series.signal, series.index),
                *sample,
                Stamp::new(at, batch.device_time),
                window,
            );
            if !heard.contains(&nic) {
                heard.push(nic);
            }
        }
        heard.into_iter().for_each(|nic| all[nic].1.settle(at, window));
    }

    pub fn of(&self, nic: &PortRef) -> Option<&Sounding> {
        Some(&self.all[*self.positions.get(&(nic.device.clone(), port_key(&nic.port)))?].1)
    }

    /// Each NIC, with its device.
    pub fn iter(&self) -> impl Iterator<Item = &(Name, Sounding)> {
        self.all.iter()
    }

    pub fn usual(&self) -> Usual {
        let nics = || self.all.iter().map(|(_, nic)| nic);
        Usual {
            path_seconds: median(nics().flat_map(Sounding::timed_paths).filter_map(|path| path.rtt.lowest())),
            tail_seconds: median(nics().filter_map(|nic| nic.tail.lowest())),
        }
    }
}
