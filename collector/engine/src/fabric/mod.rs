//! The fabric as last seen: devices, ports and links, with the rates of each port.
//!
//! Ids depend on the order in which names were first met, so nothing may be decided by comparing them.
//! [`Fabric::devices`] and [`Fabric::ports`] go by name.

mod cadence;
mod flow;
mod ingest;
mod reading;
mod roles;
mod series;
mod topology;

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use fabricscope_model::{Cable, FactKey, Labels, LayoutMap, Name, PortRef, Reach, Role, Signal, Time};
use serde::{Deserialize, Serialize};

use crate::rules::{Rules, Settings};
use crate::seconds;
use crate::sparse::Sparse;
use cadence::Cadence;
use flow::Ends;
pub(crate) use flow::{Flow, Hold};
pub(crate) use reading::{Count, Reading, Worst};
use reading::{Moment, Queues};
pub(crate) use series::{DARK_DBM, Series, Standing};
use topology::Neighbor;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct DeviceId(u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PortId(u32);

impl PortId {
    pub fn position(self) -> usize {
        self.0 as usize
    }
}

/// The facts of a device or port, in order of key and index.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Facts(Vec<((FactKey, Option<u8>), Name)>);

impl Facts {
    pub fn at(&self, key: FactKey, index: Option<u8>) -> Option<&Name> {
        self.0.binary_search_by_key(&(key, index), |fact| fact.0).ok().map(|position| &self.0[position].1)
    }

    pub fn get(&self, key: FactKey) -> Option<&Name> {
        self.at(key, None)
    }

    pub fn number(&self, key: FactKey) -> Option<f32> {
        self.get(key)?.parse().ok().filter(|number: &f32| number.is_finite())
    }

    /// Sets or withdraws a fact. Returns `None` if that changes nothing, else the old value, if there was one.
    fn set(&mut self, key: FactKey, index: Option<u8>, value: &Name) -> Option<Option<Name>> {
        match self.0.binary_search_by_key(&(key, index), |fact| fact.0) {
            Ok(position) if value.is_empty() => Some(Some(self.0.remove(position).1)),
            Ok(position) if self.0[position].1 == *value => None,
            Ok(position) => Some(Some(std::mem::replace(&mut self.0[position].1, value.clone()))),
            Err(_) if value.is_empty() => None,
            Err(position) => {
                self.0.insert(position, ((key, index), value.clone()));
                Some(None)
            }
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Device {
    pub name: Name,
    pub facts: Facts,
    pub labels: Labels,
    /// In order of name.
    pub ports: Vec<PortId>,
    pub is_host: bool,
    /// Links between it and the nearest host; 1 for a switch that leads to none.
    pub tier: u8,
    /// When a batch last came. A device that is only named, by a neighbour or the plan, has none.
    pub heard_at: Option<Time>,
    /// Whether its readings are current.
    pub live: bool,
    /// Whether a batch came since the last judgement.
    pub fresh: bool,
    /// Since when, and why, none of its targets answers.
    pub unreachable: Option<(Time, String)>,
    pub rebooted_at: Option<Time>,
    /// The time between samples.
    pub period: f32,
    /// The time between pieces of news: the period, or a slower refresh.
    pub pace: f32,
    /// Whether `period` was stated or measured.
    pub paced: bool,
    pending: bool,
    in_band: bool,
    in_inventory: bool,
    cadence: Cadence,
    settings: usize,
}

impl Device {
    pub fn role(&self) -> Role {
        if self.is_host { Role::Host } else { Role::Switch }
    }

    /// How long it may be silent before its readings are stale.
    pub fn patience(&self) -> f32 {
        3.5 * self.period.max(1.0)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Port {
    pub name: Name,
    pub device: DeviceId,
    pub facts: Facts,
    pub series: Vec<Series>,
    pub reading: Sparse<Reading>,
    pub flow: Flow,
    pub peer: Option<PortId>,
    /// Whether the cabling plan has this port.
    pub planned: bool,
    /// The plan's peer, where the neighbour is another.
    pub expected_peer: Option<PortId>,
    /// The same port as its host's agent names it, for an HCA that is also read in-band.
    pub twin: Option<PortId>,
    /// When a module was last swapped in.
    pub module_changed_at: Option<Time>,
    /// The place in the order of device and port names.
    pub rank: u32,
    /// Whether its own device has named it.
    reported: bool,
    neighbor: Option<Neighbor>,
    pfc_priorities: Option<u8>,
    settings: usize,
}

impl Port {
    /// Whether the port's counters for `signal` have never counted anything.
    pub fn never_counted(&self, signal: Signal) -> bool {
        self.series.iter().filter(|series| series.signal == signal).all(Series::is_zero)
    }
}

/// A target, with the time at which it stopped answering.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Target {
    reach: Reach,
    since: Time,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fabric {
    /// The time of the current judgement.
    pub now: Time,
    /// When judging began, or began again after a gap. Nobody was silent before it.
    pub watching_since: Time,
    /// Whether links, roles or settings changed at this judgement.
    pub rewired: bool,
    /// A bit for each priority on which any port has paused another.
    pub paused_priorities: u8,
    device_slots: Vec<Device>,
    port_slots: Vec<Port>,
    free_devices: Vec<DeviceId>,
    free_ports: Vec<PortId>,
    by_name: BTreeMap<Name, DeviceId>,
    order: Vec<PortId>,
    targets: BTreeMap<Name, Target>,
    plan: Vec<Cable>,
    rules: Rules,
    /// Each distinct set of overrides that applies somewhere.
    override_sets: Vec<Vec<usize>>,
    #[serde(skip)]
    settings: Vec<Arc<Settings>>,
    /// Ports whose neighbour facts changed since the last judgement.
    new_neighbors: Vec<PortId>,
    must_rewire: bool,
    targets_changed: bool,
    #[serde(skip)]
    slots: LayoutMap<Option<ingest::Slot>>,
}

macro_rules! indexed {
    ($id:ty, $slots:ident, $item:ty) => {
        impl Index<$id> for Fabric {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$slots[id.0 as usize]
            }
        }

        impl IndexMut<$id> for Fabric {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$slots[id.0 as usize]
            }
        }
    };
}

indexed!(DeviceId, device_slots, Device);
indexed!(PortId, port_slots, Port);

impl Fabric {
    /// Every device, by name.
    pub fn devices(&self) -> impl Iterator<Item = (DeviceId, &Device)> {
        self.by_name.values().map(|&id| (id, &self[id]))
    }

    /// Every port but the in-band twins, by name, as of the last judgement.
    pub fn ports(&self) -> impl Iterator<Item = (PortId, &Port)> {
        self.order.iter().map(|&id| (id, &self[id]))
    }

    pub fn ports_of(&self, device: DeviceId) -> impl Iterator<Item = (PortId, &Port)> {
        self[device].ports.iter().map(|&id| (id, &self[id])).filter(|(_, port)| port.twin.is_none())
    }

    /// One more than the highest port position.
    pub fn port_positions(&self) -> usize {
        self.port_slots.len()
    }

    pub fn find_device(&self, name: &str) -> Option<DeviceId> {
        self.by_name.get(name).copied()
    }

    pub fn find_port(&self, device: DeviceId, name: &str) -> Option<PortId> {
        let ports = &self[device].ports;
        ports.binary_search_by(|&id| (*self[id].name).cmp(name)).ok().map(|position| ports[position])
    }

    pub fn device_of(&self, port: PortId) -> &Device {
        &self[self[port].device]
    }

    pub fn peer_of(&self, port: PortId) -> Option<&Port> {
        self[port].peer.map(|peer| &self[peer])
    }

    /// The device at the other end of a port's link.
    pub fn far_device(&self, port: PortId) -> Option<&Device> {
        self[port].peer.map(|peer| self.device_of(peer))
    }

    /// A port, and its peer if that is known.
    pub fn ends(&self, port: PortId) -> impl Iterator<Item = PortId> + Clone + use<> {
        std::iter::once(port).chain(self[port].peer)
    }

    /// Whether this is the end that speaks for its link.
    pub fn leads_link(&self, port: PortId) -> bool {
        self.peer_of(port).is_none_or(|peer| self[port].rank < peer.rank)
    }

    /// Whether the link is up, if either end says.
    pub fn link_up(&self, port: PortId) -> Option<bool> {
        self.ends(port).filter_map(|end| self[end].reading.up).reduce(|a, b| a && b)
    }

    /// The slower pace of a link's ends, and at least a second.
    pub fn link_pace(&self, port: PortId) -> f32 {
        self.ends(port).map(|end| self.device_of(end).pace).fold(1.0, f32::max)
    }

    /// The traffic that enters a port, even if its peer is unknown.
    pub fn inflow(&self, port: PortId) -> Flow {
        self.peer_of(port).map_or_else(|| self.own_inflow(port), |peer| peer.flow)
    }

    /// The same by the port's own counters alone, which cover the same moments as the rest of its device's.
    pub fn own_inflow(&self, port: PortId) -> Flow {
        let sender = Reading::of_speed(self[port].flow.speed_bps);
        let ends = Ends {
            sender: &sender,
            receiver: Some(&self[port].reading),
            receiver_is_quicker: true,
            tick_bytes: None,
        };
        Flow::between(&ends, self.settings(port))
    }

    pub fn name(&self, port: PortId) -> PortRef {
        PortRef::new(self.device_of(port).name.clone(), self[port].name.clone())
    }

    /// The seconds since `time`.
    pub fn age(&self, time: Time) -> f32 {
        seconds(time, self.now)
    }

    pub fn settings(&self, port: PortId) -> &Settings {
        self.settings.get(self[port].settings).unwrap_or(self.rules.base())
    }

    pub fn device_settings(&self, device: DeviceId) -> &Settings {
        self.settings.get(self[device].settings).unwrap_or(self.rules.base())
    }

    pub fn base_settings(&self) -> &Settings {
        self.rules.base()
    }

    /// Rebuilds what is not saved.
    pub fn load_settings(&mut self) {
        self.settings = self.override_sets.iter().map(|set| self.rules.with(set)).collect();
    }

    fn assign_settings(&mut self) {
        let mut sets = vec![Vec::new()];
        let mut position_of = |set: Vec<usize>| {
            sets.iter().position(|known| *known == set).unwrap_or_else(|| {
                sets.push(set);
                sets.len() - 1
            })
        };
        for id in self.by_name.values() {
            let device = &mut self.device_slots[id.0 as usize];
            device.settings = position_of(self.rules.matching(&device.name, None, &device.labels));
            for port in &device.ports {
                let port = &mut self.port_slots[port.position()];
                port.settings =
                    position_of(self.rules.matching(&device.name, Some(&port.name), &device.labels));
            }
        }
        self.override_sets = sets;
        self.load_settings();
    }

    /// The shortest time between samples of any live device.
    pub fn shortest_period(&self) -> Option<f32> {
        self.devices().filter(|(_, d)| d.live && d.paced).map(|(_, device)| device.period).reduce(f32::min)
    }

    /// Brings everything up to `now`, and returns the ports that ceased to exist.
    pub fn advance(&mut self, now: Time) -> Vec<PortId> {
        self.now = now;
        self.review_targets();
        self.forget_the_long_silent();
        self.note_neighbors();
        self.rewired = std::mem::take(&mut self.must_rewire);
        let removed = if self.rewired { self.rewire() } else { Vec::new() };
        let paused_priorities = self.paused_priorities;
        for position in 0..self.device_slots.len() {
            self.read_device(DeviceId(position as u32), paused_priorities);
        }
        for position in 0..self.order.len() {
            let id = self.order[position];
            self[id].flow = self.flow_from(id);
        }
        removed
    }

    fn read_device(&mut self, id: DeviceId, paused_priorities: u8) {
        let now = self.now;
        let device = &mut self.device_slots[id.0 as usize];
        let (was_fresh, was_live) = (device.fresh, device.live);
        device.fresh = std::mem::take(&mut device.pending);
        if !device.fresh {
            device.live = device.heard_at.is_some_and(|at| seconds(at, now) <= device.patience());
            for port in device.ports.iter().filter(|_| was_fresh || was_live != device.live) {
                let reading = &mut self.port_slots[port.position()].reading;
                if device.live { reading.rest() } else { *reading = Sparse::default() }
            }
            return;
        }
        let sampled = |port: &PortId| {
            let series = self.port_slots[port.position()].series.iter();
            let counters = series.filter(|series| series.sampled && series.signal.is_cumulative());
            counters.map(|series| series.gap).filter(|&gap| gap > 0.0).reduce(f32::min)
        };
        let mut closings = Default::default();
        if let Some(gap) = device.ports.iter().find_map(sampled) {
            device.cadence.note_gap(gap);
            let stated = [FactKey::PortRefreshSeconds, FactKey::QueueRefreshSeconds];
            closings = device.cadence.judge(now, stated.map(|key| device.facts.number(key).unwrap_or(0.0)));
        }
        let period = device.cadence.period();
        (device.live, device.paced, device.period) = (true, period.is_some(), period.unwrap_or(30.0));
        device.pace = device.period.max(device.cadence.refresh()).max(1.0);
        let moment = Moment { now, period: device.period.max(1.0), patience: 3.5 * device.pace, closings };
        for port in &device.ports {
            let port = &mut self.port_slots[port.position()];
            let lossless = port.pfc_priorities.unwrap_or(paused_priorities);
            let cnp = self.settings.get(port.settings).unwrap_or(self.rules.base()).ecn.cnp_queue as u8;
            port.reading.take(&mut port.series, &moment, Queues { lossless, cnp });
            let Reading { received, sent, .. } = &*port.reading;
            for worst in [received.frames, received.seconds, sent.frames, sent.seconds].into_iter().flatten()
            {
                if let Some(priority @ 0..8) = worst.index.filter(|_| worst.rate.per_second > 0.0) {
                    self.paused_priorities |= 1 << priority;
                }
            }
        }
    }

    fn flow_from(&self, id: PortId) -> Flow {
        let (port, device) = (&self[id], self.device_of(id));
        let ends = Ends {
            sender: &port.reading,
            receiver: self.peer_of(id).map(|peer| &*peer.reading),
            receiver_is_quicker: self
                .far_device(id)
                .is_some_and(|far| 2.0 * far.period.max(1.0) < device.period),
            tick_bytes: port.reading.wait_ticks.and_then(|_| port.facts.number(FactKey::XmitWaitTickBytes)),
        };
        // A rule about pause is most often written for the port that sends it.
        let overridden = port.peer.filter(|&peer| self[peer].settings != 0);
        Flow::between(&ends, self.settings(overridden.unwrap_or(id)))
    }
}
