//! The tables of devices, ports and links.
//!
//! Ids depend on the order in which names were first met, so nothing may be decided by comparing them.
//! [`Fabric::devices`] and [`Fabric::ports`] go by name.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use fabricscope_model::{
    Cable, FactKey, Labels, LayoutMap, Name, PortRef, PortSlot, Reach, Role, Signal, Time,
};
use fabricscope_rates::PortSeries;
use serde::{Deserialize, Serialize};

use super::cadence::{DeviceCadence, PortCadence};
use super::facts::{Facts, Neighbor};
use super::flow::Flow;
use super::listing::Listing;
use super::passage::Passage;
use super::pause_time::PauseTimeDoubts;
use super::probing::Probing;
use super::queue::Queue;
use super::reading::Reading;
use super::recent::Recent;
use super::series::Track;
use crate::rules::{Rules, Settings};
use crate::sparse::Sparse;
use crate::time::{Wait, seconds};
use crate::tuning::observe::{ASSUMED_PERIOD_SECONDS, PATIENCE_SAMPLES, STEADY_DUTY};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct DeviceId(pub(super) u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct PortId(pub(super) u32);

impl DeviceId {
    pub fn position(self) -> usize {
        self.0 as usize
    }
}

impl PortId {
    pub fn position(self) -> usize {
        self.0 as usize
    }
}

/// Devices that links join, named by the first of them. Those with no known link may all be joined: `None`.
pub(crate) type Island = Option<DeviceId>;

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
    pub island: Island,
    /// When a batch last came. A device that is only named, by a neighbour or the plan, has none.
    pub heard_at: Option<Time>,
    /// Whether its readings are current.
    pub live: bool,
    /// When they last became so.
    pub live_since: Time,
    /// Whether a batch came since the last judgement.
    pub fresh: bool,
    /// When any of its counters last grew.
    pub moved_at: Option<Time>,
    /// Since when, and why, none of its targets answers.
    pub unreachable: Option<(Time, String)>,
    pub rebooted_at: Option<Time>,
    /// The time between samples.
    pub period: f32,
    /// The time between pieces of news: the period, or a slower refresh of its ports' counters.
    pub pace: f32,
    /// The same for its queues' counters, once that is known.
    pub queue_pace: Option<f32>,
    /// Whether `period` was stated or measured.
    pub paced: bool,
    /// The share of time for which its busiest ports have lately carried traffic: what "flat out" looks like
    /// in samples that average over bursts. `None` until its bytes have been read.
    pub duty: Option<f32>,
    /// The ports by which it holds up a sender now.
    pub pausing: Vec<PortId>,
    pub pause_time_doubts: PauseTimeDoubts,
    pub in_inventory: bool,
    /// Whether the cabling plan names it.
    pub planned: bool,
    /// Whether probes have been seen to cross it.
    pub on_a_route: bool,
    /// Whether it is only an address that answered a probe. Its switch may have many such.
    pub is_unnamed: bool,
    /// When it left the inventory or the plan, until it is known to have left for good.
    pub unlisted_at: Option<Time>,
    /// A bit for each priority on which it has paused or been paused.
    pub(super) paused_priorities: u8,
    /// The load of its busiest link at its last sample.
    pub(super) busiest_load: Option<f32>,
    /// The speed that it withholds from those, added up.
    pub(super) pausing_bps: f32,
    /// Whether, while it does, one of its own ports is held for most of the time.
    pub(super) has_held_egress: bool,
    /// When it last sent a counter that had not changed.
    pub(super) repeated_at: Option<Time>,
    /// Whether its readings have changed, or lapsed, at this judgement.
    pub(super) stirred: bool,
    pub(super) pending: bool,
    pub(super) in_band: bool,
    pub(super) cadence: DeviceCadence,
    pub(super) settings: usize,
}

impl Device {
    pub fn role(&self) -> Role {
        if self.is_host { Role::Host } else { Role::Switch }
    }

    /// How long it may be silent before its readings are stale.
    pub fn patience(&self) -> f32 {
        let shortest = if self.period_is_a_guess() { ASSUMED_PERIOD_SECONDS } else { 1.0 };
        PATIENCE_SAMPLES * self.period.max(shortest)
    }

    /// Whether its period was measured only once, and may be far longer.
    pub fn period_is_a_guess(&self) -> bool {
        self.cadence.rests_on_one_gap()
    }

    /// Whether readings are, or were until lately, expected of it.
    pub fn is_monitored(&self) -> bool {
        self.in_inventory || self.heard_at.is_some()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Port {
    pub name: Name,
    pub device: DeviceId,
    pub facts: Facts,
    pub series: PortSeries<Track>,
    pub reading: Sparse<Reading>,
    /// What its own counters say of the traffic that leaves it, and of the traffic that enters it.
    pub outward: Passage,
    pub inward: Passage,
    /// The traffic that leaves it, by whichever end of the link can tell best.
    pub flow: Flow,
    pub queue: Sparse<Queue>,
    pub recent: Recent,
    pub peer: Option<PortId>,
    /// Whether the device at either end is [stirred](Device::stirred). If not, the link reads as at the last judgement.
    pub stirred: bool,
    /// The plan's peer, where the neighbour is another.
    pub expected_peer: Option<PortId>,
    /// The same port as its host's agent names it, for an HCA that is also read in-band.
    pub twin: Option<PortId>,
    /// When a module was last swapped in.
    pub module_changed_at: Option<Time>,
    /// Whether that was done to mend a fault.
    pub swapped_for_a_fault: bool,
    /// The serial number of the last module, which outlasts an empty cage.
    pub(super) last_serial: Option<Name>,
    /// Its row of the cabling plan, and whether it is that row's second end.
    pub cable: Option<(u32, bool)>,
    /// The place in the order of device and port names.
    pub rank: u32,
    pub neighbor: Option<Neighbor>,
    /// When it was read from saved state. It is kept for a while, although its device has yet to name it.
    pub recalled_at: Option<Time>,
    pub(super) probing: Option<Box<Probing>>,
    /// Whether its own device has named it.
    pub(super) reported: bool,
    /// The device of its peer, or else its own.
    pub(super) far_device: DeviceId,
    pub(super) cadence: PortCadence,
    pub(super) pfc_priorities: Option<u8>,
    pub(super) settings: usize,
}

impl Port {
    pub(super) fn new(name: Name, device: DeviceId) -> Self {
        Self {
            name,
            device,
            facts: Facts::default(),
            series: PortSeries::default(),
            reading: Sparse::default(),
            outward: Passage::default(),
            inward: Passage::default(),
            flow: Flow::default(),
            queue: Sparse::default(),
            recent: Recent::default(),
            peer: None,
            stirred: false,
            expected_peer: None,
            twin: None,
            module_changed_at: None,
            swapped_for_a_fault: false,
            last_serial: None,
            cable: None,
            rank: 0,
            neighbor: None,
            recalled_at: None,
            probing: None,
            reported: false,
            far_device: device,
            cadence: PortCadence::default(),
            pfc_priorities: None,
            settings: 0,
        }
    }

    /// Whether the cabling plan has this port.
    pub fn is_planned(&self) -> bool {
        self.cable.is_some()
    }

    /// Whether it has a series for `signal`.
    pub fn has(&self, signal: Signal) -> bool {
        self.series.iter().any(|series| series.signal == signal)
    }

    /// Whether it has a series for the pause that it receives, even one that has lapsed.
    pub fn counts_pause(&self) -> bool {
        [Signal::PfcRxFrames, Signal::PfcRxPauseSeconds, Signal::IbXmitWaitTicks]
            .into_iter()
            .any(|s| self.has(s))
    }

    /// Whether the port's counters for `signal` have never counted anything.
    pub fn never_counted(&self, signal: Signal) -> bool {
        self.series.iter().all(|series| series.signal != signal || series.total == 0)
    }

    pub fn is_infiniband(&self) -> bool {
        let stated = self.facts.get(FactKey::LinkLayer).map(|layer| &**layer == "infiniband");
        stated.unwrap_or_else(|| self.has(Signal::IbXmitWaitTicks) || self.has(Signal::IbPortState))
    }
}

/// A target, with the time at which it stopped answering.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Target {
    pub reach: Reach,
    pub since: Time,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Fabric {
    /// The time of the current judgement.
    pub now: Time,
    /// When judging began, or began again after a gap. Nobody was silent before it.
    pub watching_since: Time,
    /// Whether links, roles or settings changed at this judgement.
    pub rewired: bool,
    /// The ports whose egress is stalled, by name.
    #[serde(skip)]
    pub stalled: Vec<PortId>,
    pub targets: BTreeMap<Name, Target>,
    pub plan: Vec<Cable>,
    pub rules: Rules,
    /// The ports that have been given another module since the last judgement.
    pub swapped: Vec<PortRef>,
    /// For each island, a bit for each priority on which one of its ports has paused another.
    pub(super) paused_priorities: BTreeMap<Island, u8>,
    pub(super) device_slots: Vec<Device>,
    pub(super) port_slots: Vec<Port>,
    pub(super) free_devices: Vec<DeviceId>,
    pub(super) free_ports: Vec<PortId>,
    pub(super) by_name: BTreeMap<Name, DeviceId>,
    pub(super) order: Vec<PortId>,
    /// The NICs that probe, in the same order.
    pub(super) probers: Vec<PortId>,
    /// Those whose routes changed since the last judgement.
    pub(super) new_routes: Vec<PortId>,
    /// Each distinct set of overrides that applies somewhere.
    pub(super) override_sets: Vec<Vec<usize>>,
    #[serde(skip)]
    pub(super) settings: Vec<Arc<Settings>>,
    /// Ports whose neighbour facts changed since the last judgement.
    pub(super) new_neighbors: Vec<PortId>,
    /// Names that targets went by until their devices' own were known.
    pub(super) former_names: Vec<Name>,
    pub must_rewire: bool,
    pub(super) targets_changed: bool,
    #[serde(skip)]
    pub(super) slots: LayoutMap<Option<PortSlot>>,
    /// In place of the labels that the targets have in the input.
    #[serde(skip)]
    pub(super) listings: Arc<[Listing]>,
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

    pub fn find_device(&self, name: &str) -> Option<DeviceId> {
        self.by_name.get(name).copied()
    }

    pub fn find_port(&self, device: DeviceId, name: &str) -> Option<PortId> {
        let ports = &self[device].ports;
        ports.binary_search_by(|&id| (*self[id].name).cmp(name)).ok().map(|position| ports[position])
    }

    pub fn find(&self, port: &PortRef) -> Option<PortId> {
        self.find_port(self.find_device(&port.device)?, &port.port)
    }

    pub fn device_of(&self, port: PortId) -> &Device {
        &self[self[port].device]
    }

    pub fn peer_of(&self, port: PortId) -> Option<&Port> {
        self[port].peer.map(|peer| &self[peer])
    }

    /// The device at the other end of a port's link.
    pub fn far_device(&self, port: PortId) -> Option<&Device> {
        self[port].peer.map(|_| &self[self[port].far_device])
    }

    /// A port, and its peer if that is known.
    pub fn ends(&self, port: PortId) -> impl Iterator<Item = PortId> + Clone + use<> {
        std::iter::once(port).chain(self[port].peer)
    }

    /// The devices at a link's ends; the port's own twice if it has no known peer.
    pub(super) fn devices_at(&self, port: PortId) -> [&Device; 2] {
        [self.device_of(port), &self[self[port].far_device]]
    }

    /// Whether this is the end that speaks for its link.
    pub fn leads_link(&self, port: PortId) -> bool {
        self.peer_of(port).is_none_or(|peer| self[port].rank < peer.rank)
    }

    /// Whether the link is up, if either end says.
    pub fn link_up(&self, port: PortId) -> Option<bool> {
        self.ends(port).filter_map(|end| self[end].reading.up).reduce(|a, b| a && b)
    }

    /// Whether someone has shut either end of the link down.
    pub fn is_shut(&self, port: PortId) -> bool {
        self.ends(port).any(|end| self[end].reading.shut)
    }

    /// The slower pace of a link's ends, and at least a second.
    pub fn link_pace(&self, port: PortId) -> f32 {
        self.devices_at(port).map(|device| device.pace).into_iter().fold(1.0, f32::max)
    }

    /// Whether both ends of a link, as far as they are known, are on switches.
    pub fn joins_switches(&self, port: PortId) -> bool {
        self.devices_at(port).iter().all(|device| !device.is_host)
    }

    /// What "flat out" looks like on a link, as a share of its speed.
    pub fn duty(&self, port: PortId) -> f32 {
        let duty = self.devices_at(port).iter().filter_map(|device| device.duty).reduce(f32::max);
        duty.filter(|&duty| duty < STEADY_DUTY).unwrap_or(1.0)
    }

    /// Whether any port that links join to this device has been paused by priority.
    pub fn uses_pfc(&self, device: DeviceId) -> bool {
        self.paused_priorities.get(&self[device].island).is_some_and(|&bits| bits != 0)
    }

    /// Whether `time` is no longer ago than `wait` is on this link.
    pub fn is_within(&self, time: Option<Time>, wait: Wait, link: PortId) -> bool {
        time.is_some_and(|time| self.age(time) <= wait.at(self.link_pace(link)))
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

    /// The shortest time between samples of any live device.
    pub fn shortest_period(&self) -> Option<f32> {
        self.devices().filter(|(_, d)| d.live && d.paced).map(|(_, device)| device.period).reduce(f32::min)
    }
}
