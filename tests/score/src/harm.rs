//! What each fault did, by the undegraded input: how urgent it was, and which ports it held up.

use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::{Input, Kind, Name, PortRef, Severity, Signal, Time};
use fabricscope_sim::Truth;

use crate::case::Labels;
use crate::growth::{Growth, PortGrowth};

/// A link is shut while it is held for this share of the time and carries less than that share of its speed.
const SHUT_HELD_SHARE: f64 = 0.9;
const SHUT_CARRIED_SHARE: f64 = 0.03;
/// A link that is shut, or drops that go on, for this long deserve a page.
const SHUT_PAGE_SECONDS: f64 = 3.0;
const DROPS_PAGE_SECONDS: f64 = 10.0;
/// A victim is held for at least this share of the fault, and this many times its share before.
const VICTIM_HELD_SHARE: f64 = 0.1;
const VICTIM_RISE: f64 = 3.0;

pub struct Harm {
    /// The least severity at which the fault counts as told.
    pub due: Severity,
    /// For a storm or a deadlock, each port that it held up, with that port's peer.
    pub victims: Option<Vec<(PortRef, PortRef)>>,
    /// The ports whose pause rose while a fault of any kind lasted.
    pub held_up: Vec<PortRef>,
}

#[derive(Default, Clone, Copy)]
struct Held {
    seconds: f64,
    of_seconds: f64,
}

impl Held {
    fn share(self) -> f64 {
        if self.of_seconds > 0.0 { self.seconds / self.of_seconds } else { 0.0 }
    }
}

struct Fault {
    truth: Truth,
    /// The ports that the root can pause.
    facing_root: BTreeSet<PortRef>,
    /// Each port before the fault, and during it.
    held: BTreeMap<PortRef, [Held; 2]>,
    shut_seconds: f64,
    tripped: bool,
    /// The first and the last reading with drops at the root.
    drops: Option<(Time, Time)>,
}

pub struct HarmMeter {
    growth: Growth,
    faults: Vec<Fault>,
}

fn spreads_pause(kind: Kind) -> bool {
    matches!(kind, Kind::PauseStorm | Kind::CreditStall | Kind::PfcDeadlock)
}

fn is_root(truth: &Truth, port: &PortRef) -> bool {
    truth.accepts(truth.kind, &port.device, Some(&port.port))
}

impl HarmMeter {
    pub fn new(labels: &Labels) -> Self {
        let fault = |truth: &Truth| Fault {
            truth: truth.clone(),
            facing_root: labels
                .directions()
                .filter(|(end, _)| is_root(truth, end))
                .map(|(_, peer)| peer.clone())
                .collect(),
            held: BTreeMap::new(),
            shut_seconds: 0.0,
            tripped: false,
            drops: None,
        };
        Self { growth: Growth::default(), faults: labels.truths.iter().map(fault).collect() }
    }

    pub fn take(&mut self, at: Time, input: &Input) {
        let Input::Batch(batch) = input else { return };
        if self.faults.is_empty() {
            return;
        }
        for (port, growth) in self.growth.take(at, batch) {
            let port = PortRef::new(batch.device.clone(), port);
            self.faults.iter_mut().for_each(|fault| fault.take(at, &port, &growth));
        }
    }

    /// In the order of the labels' faults.
    pub fn finish(self, labels: &Labels) -> Vec<Harm> {
        let harm = |fault: &Fault| Harm {
            due: if fault.deserves_page(labels) { Severity::Critical } else { Severity::Warning },
            victims: spreads_pause(fault.truth.kind).then(|| fault.victims(labels)),
            held_up: fault.held.keys().filter(|port| fault.pause_rose(port)).cloned().collect(),
        };
        self.faults.iter().map(harm).collect()
    }
}

impl Fault {
    fn take(&mut self, at: Time, port: &PortRef, growth: &PortGrowth) {
        let (kind, started) = (self.truth.kind, at > self.truth.started_at);
        if self.truth.ended_at.is_some_and(|end| at > end) {
            return;
        }
        let held = &mut self.held.entry(port.clone()).or_default()[usize::from(started)];
        held.seconds += growth.held_share() * growth.seconds;
        held.of_seconds += growth.seconds;
        if spreads_pause(kind) {
            if started && self.facing_root.contains(port) {
                let carried = growth.of(Signal::TxBytes) * 8.0 / growth.seconds / growth.speed_bps;
                let shut = growth.held_share() >= SHUT_HELD_SHARE && carried < SHUT_CARRIED_SHARE;
                self.shut_seconds += if shut { growth.seconds } else { 0.0 };
                self.tripped |= growth.of(Signal::PfcWatchdogTrips) > 0.0;
            }
        } else if kind == Kind::LosslessDrops && started && is_root(&self.truth, port) {
            let dropped = growth.of(Signal::IngressDrops) + growth.of(Signal::QueueDrops) > 0.0;
            if dropped {
                self.drops.get_or_insert((at, at)).1 = at;
            }
        }
    }

    fn deserves_page(&self, labels: &Labels) -> bool {
        match self.truth.kind {
            Kind::PauseStorm | Kind::CreditStall => match self.truth.cause {
                Some(cause) => cause != "slow_receiver",
                None => self.tripped || self.shut_seconds >= SHUT_PAGE_SECONDS,
            },
            Kind::PfcDeadlock | Kind::LinkFlap => true,
            Kind::DeviceDown => labels.is_leaf(&self.truth.root.device),
            Kind::LosslessDrops => {
                self.drops.is_some_and(|(first, last)| last.since(first).as_secs_f64() >= DROPS_PAGE_SECONDS)
            }
            _ => false,
        }
    }

    fn pause_rose(&self, port: &PortRef) -> bool {
        let rose = |[before, during]: &[Held; 2]| {
            during.share() >= VICTIM_HELD_SHARE.max(VICTIM_RISE * before.share())
        };
        self.held.get(port).is_some_and(rose)
    }

    /// The ports whose pause rose, as far as such ports lead back to the root: the rest are another fault's.
    fn victims(&self, labels: &Labels) -> Vec<(PortRef, PortRef)> {
        let mut others: Vec<_> = labels.directions().filter(|(port, _)| self.pause_rose(port)).collect();
        let mut victims: Vec<_> =
            others.extract_if(.., |(port, _)| self.facing_root.contains(*port)).collect();
        let mut reached: Vec<&Name> = victims.iter().map(|(port, _)| &port.device).collect();
        while let Some(device) = reached.pop() {
            for victim in others.extract_if(.., |(_, peer)| peer.device == *device) {
                reached.push(&victim.0.device);
                victims.push(victim);
            }
        }
        victims.into_iter().map(|(port, peer)| (port.clone(), peer.clone())).collect()
    }
}
