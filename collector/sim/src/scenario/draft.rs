//! The means of writing a scenario: places to choose, traffic to add, parameters to change, and labels.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use fabricscope_model::Kind;

use super::settings::{DAY_SECONDS, DEFAULT_DURATION, Settings};
use crate::hardware::{Device, Hardware, Port};
use crate::physics::{Job, Pattern};
use crate::random::Random;
use crate::truth::Place;
use crate::wiring::{DeviceId, PortId, Tier, Wiring};

pub(crate) type Change = Arc<dyn Fn(&mut Hardware) + Send + Sync>;

/// Seconds from the start of the run.
pub(super) type Span = Range<f64>;

pub(super) const ALWAYS: Span = 0.0..f64::INFINITY;

#[derive(Clone)]
pub(super) struct Label {
    pub kind: Kind,
    pub other_kinds: Vec<Kind>,
    pub cause: Option<&'static str>,
    pub roots: Vec<Place>,
    pub span: Span,
}

impl Label {
    pub fn cause(&mut self, cause: &'static str) -> &mut Self {
        self.cause = Some(cause);
        self
    }

    pub fn or(&mut self, kind: Kind) -> &mut Self {
        self.other_kinds.push(kind);
        self
    }

    pub fn cycle(&self) -> Vec<Place> {
        if self.kind == Kind::PfcDeadlock { self.roots.clone() } else { Vec::new() }
    }
}

pub(super) struct Draft {
    pub random: Random,
    pub wiring: Arc<Wiring>,
    /// As at the start of the run.
    pub hardware: Hardware,
    /// Training first, then its chance bursts.
    pub jobs: Vec<Job>,
    pub events: Vec<(f64, Change)>,
    pub horizon: f64,
    pub labels: Vec<Label>,
    pub windows: Vec<(DeviceId, Span)>,
    /// When the fault starts and ends.
    pub start: f64,
    pub end: f64,
    /// Whether the user chose the fault's length.
    pub timed: bool,
    /// How many faults the user asked for.
    pub faults: Option<usize>,
    /// The share of loss that the user asked for, until a fault takes it.
    pub loss: Option<f64>,
    /// The ports that a fault may choose from, where others have faults of their own.
    pub scope: Option<BTreeSet<PortId>>,
}

impl Draft {
    /// A healthy fabric on which all hosts train together.
    pub fn new(wiring: Arc<Wiring>, settings: &Settings, mut random: Random) -> Self {
        let duration = settings.duration.unwrap_or(DEFAULT_DURATION).as_secs_f64();
        let start = (random.within(20.0..35.0) * (duration / 90.0).min(1.0) * 10.0).round() / 10.0;
        let start = settings.fault_start.map_or(start, |start| start.as_secs_f64());
        let length = if random.chance(0.5) { random.within(38.0..50.0).round() } else { f64::INFINITY };
        let mut draft = Self {
            hardware: Hardware::healthy(&wiring, &mut random),
            random,
            wiring,
            jobs: Vec::new(),
            events: Vec::new(),
            horizon: duration.max(DAY_SECONDS),
            labels: Vec::new(),
            windows: Vec::new(),
            start,
            end: start + settings.fault_length.map_or(length, |length| length.as_secs_f64()),
            timed: settings.fault_length.is_some(),
            faults: settings.faults,
            loss: settings.loss,
            scope: None,
        };
        draft.train(&draft.wiring.halves.concat());
        draft
    }

    pub fn span(&self) -> Span {
        self.start..self.end
    }

    /// Makes the fault outlast the run, unless the user chose its length.
    pub fn lasting(&mut self) {
        if !self.timed {
            self.end = f64::INFINITY;
        }
    }

    /// Episodes of length `on`, `off` apart, for as long as the fault lasts.
    pub fn episodes(&mut self, on: Range<f64>, off: Range<f64>) -> Vec<Span> {
        let (mut episodes, mut time) = (Vec::new(), self.start);
        while time < self.end.min(self.horizon) {
            let end = (time + self.random.within(on.clone())).min(self.end);
            episodes.push(time..end);
            time = end + self.random.within(off.clone());
        }
        if let Some(last) = episodes.last().filter(|_| self.end.is_finite()) {
            self.end = last.end;
        }
        episodes
    }

    pub fn ports(&self, tier: Tier, upward: bool) -> Vec<PortId> {
        let ports = self.wiring.ports.iter().enumerate();
        let matching =
            ports.filter(|(_, port)| (port.tier, port.upward) == (tier, upward) && port.peer.is_some());
        matching
            .map(|(id, _)| id)
            .filter(|id| self.scope.as_ref().is_none_or(|scope| scope.contains(id)))
            .collect()
    }

    pub fn nic(&mut self) -> PortId {
        self.random.pick(&self.ports(Tier::Host, true))
    }

    pub fn nics_of(&self, hosts: &[DeviceId]) -> Vec<PortId> {
        hosts.iter().flat_map(|&host| self.wiring.devices[host].ports.clone()).collect()
    }

    /// A leaf's port that faces a spine.
    pub fn uplink(&mut self) -> PortId {
        self.random.pick(&self.ports(Tier::Leaf, true))
    }

    /// Either end of a host's link or of an uplink.
    pub fn any_port(&mut self) -> PortId {
        let at_host = self.random.chance(0.5) || self.ports(Tier::Leaf, true).is_empty();
        let port = if at_host { self.nic() } else { self.uplink() };
        if self.random.chance(0.5) { port } else { self.peer(port) }
    }

    pub fn peer(&self, port: PortId) -> PortId {
        self.wiring.ports[port].peer.unwrap_or(port)
    }

    pub fn ends(&self, port: PortId) -> [PortId; 2] {
        [port, self.peer(port)]
    }

    pub fn device(&self, port: PortId) -> DeviceId {
        self.wiring.ports[port].device
    }

    /// The ports of the same device, this one included.
    pub fn siblings(&self, port: PortId) -> Vec<PortId> {
        self.wiring.devices[self.device(port)].ports.clone()
    }

    /// Adds a training job on these hosts, and the short incasts that come with one.
    pub fn train(&mut self, hosts: &[DeviceId]) {
        let (mut hosts, random) = (hosts.to_vec(), &mut self.random);
        random.shuffle(&mut hosts);
        let rail = |rail| hosts.iter().map(|&host| self.wiring.devices[host].ports[rail]).collect();
        let job = Job {
            pattern: random.pick(&[Pattern::Ring, Pattern::Permutation, Pattern::AllToAll]),
            groups: (0..self.wiring.shape.rails).map(rail).collect(),
            load: random.within(0.55..0.9),
            period: random.within(2.0..5.0),
            duty: random.within(0.5..0.85),
            span: ALWAYS,
            killed: false,
        };
        let (period, groups) = (random.within(4.0..10.0), vec![job.groups[0].clone()]);
        let (duty, span) = (random.within(0.2..0.7) / period, random.within(0.0..period)..f64::INFINITY);
        self.jobs.extend([
            job,
            Job { pattern: Pattern::Bursts, groups, load: 1.0, period, duty, span, killed: false },
        ]);
    }

    /// Replaces the training job with one on each half of the fabric, and returns each half's NICs.
    pub fn split(&mut self) -> [Vec<PortId>; 2] {
        self.jobs.clear();
        self.wiring.halves.clone().map(|hosts| {
            self.train(&hosts);
            self.nics_of(&hosts)
        })
    }

    /// Keeps the fabric busy enough for a loss of capacity to be felt.
    pub fn busy(&mut self) {
        (self.jobs[0].load, self.jobs[0].duty) =
            (self.random.within(0.8..0.95), self.random.within(0.85..0.95));
    }

    /// Has the NIC `first`, and several more of `others`, send to `target` without rest.
    pub fn incast(
        &mut self,
        target: PortId,
        first: Option<PortId>,
        others: &[PortId],
        span: Span,
    ) -> &mut Job {
        let mut others: Vec<_> =
            others.iter().copied().filter(|&nic| nic != target && Some(nic) != first).collect();
        self.random.shuffle(&mut others);
        others.truncate(5 + self.random.below(8));
        let groups = vec![[target].into_iter().chain(first).chain(others).collect()];
        let index = self.jobs.len();
        self.jobs.push(Job {
            pattern: Pattern::Incast,
            groups,
            load: 1.0,
            period: 4.0,
            duty: 1.0,
            span,
            killed: false,
        });
        &mut self.jobs[index]
    }

    /// Short incasts on `target` while the fault lasts, so that what only shows under pressure shows.
    pub fn press(&mut self, target: PortId, sender: Option<PortId>) {
        let period = self.random.within(2.5..5.0);
        let job = self.incast(target, sender, &self.ports(Tier::Host, true), self.span());
        (job.period, job.duty) = (period, 0.8 / period);
    }

    /// Short incasts in which the NIC `sender` takes part.
    pub fn press_from(&mut self, sender: PortId) {
        let mut targets = self.nics_beside(sender);
        targets.retain(|&nic| nic != sender);
        let target = self.random.pick(&targets);
        self.press(target, Some(sender));
    }

    /// The NICs on the same leaf, this one included.
    pub fn nics_beside(&self, nic: PortId) -> Vec<PortId> {
        let peers = self.siblings(self.peer(nic)).into_iter().map(|port| self.peer(port));
        peers.filter(|&peer| self.wiring.ports[peer].tier == Tier::Host).collect()
    }

    pub fn at(&mut self, time: f64, change: impl Fn(&mut Hardware) + Send + Sync + 'static) {
        self.events.push((time, Arc::new(change)));
    }

    /// Gives one parameter another value for a while.
    pub fn change<T: Clone + Send + Sync + 'static>(
        &mut self,
        span: Span,
        parameter: impl Fn(&mut Hardware) -> &mut T + Copy + Send + Sync + 'static,
        value: T,
    ) {
        let sound = parameter(&mut self.hardware).clone();
        for (time, value) in [(span.start, value), (span.end, sound)] {
            self.at(time, move |hardware| *parameter(hardware) = value.clone());
        }
    }

    pub fn set_during<T: Clone + Send + Sync + 'static>(
        &mut self,
        span: Span,
        port: PortId,
        parameter: fn(&mut Port) -> &mut T,
        value: T,
    ) {
        self.change(span, move |hardware| parameter(&mut hardware.ports[port]), value);
    }

    /// Gives a port's parameter another value while the fault lasts.
    pub fn set<T: Clone + Send + Sync + 'static>(
        &mut self,
        port: PortId,
        parameter: fn(&mut Port) -> &mut T,
        value: T,
    ) {
        self.set_during(self.span(), port, parameter, value);
    }

    /// Turns something of a device off for a while.
    pub fn turn_off(&mut self, span: Span, device: DeviceId, parameter: fn(&mut Device) -> &mut bool) {
        self.change(span, move |hardware| parameter(&mut hardware.devices[device]), false);
    }

    /// The host neither reports nor probes for a while.
    pub fn stop_agent(&mut self, span: Span, host: DeviceId) {
        self.turn_off(span.clone(), host, |device| &mut device.managed);
        self.turn_off(span, host, |device| &mut device.agent_runs);
    }

    /// Labels the fault. The first of `roots` is the best answer.
    pub fn label(&mut self, kind: Kind, roots: &[PortId]) -> &mut Label {
        let place = |&port: &PortId| {
            let port = self.wiring.port_ref(port);
            Place { device: port.device, port: Some(port.port) }
        };
        self.label_places(kind, roots.iter().map(place).collect())
    }

    pub fn label_device(&mut self, kind: Kind, device: DeviceId) -> &mut Label {
        self.label_places(kind, vec![Place { device: self.wiring.devices[device].name.clone(), port: None }])
    }

    fn label_places(&mut self, kind: Kind, roots: Vec<Place>) -> &mut Label {
        let index = self.labels.len();
        self.labels.push(Label { kind, other_kinds: Vec::new(), cause: None, roots, span: self.span() });
        &mut self.labels[index]
    }
}
