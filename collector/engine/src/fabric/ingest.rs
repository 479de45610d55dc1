//! Takes the inputs into the fabric's tables, and frees what is gone.

use fabricscope_model::{
    Batch, Cable, Fact, FactKey, Name, Protocol, Quality, Reach, Signal, Time, reserve_gently,
};

use super::cadence::Group;
use super::{Device, DeviceId, Fabric, Port, PortId, Series, Standing, Target};
use crate::rules::Rules;

/// A device that no inventory lists is forgotten after this much silence.
const FORGET_SECONDS: f32 = 86_400.0;

/// Where a layout's series lives. A port has fewer series than signals times indices, which fits 16 bits.
#[derive(Debug, Clone, Copy)]
#[repr(Rust, packed(2))]
pub(super) struct Slot {
    port: PortId,
    series: u16,
}

impl Fabric {
    pub fn take_batch(&mut self, at: Time, batch: &Batch) {
        let id = self.device_named(&batch.device);
        let device = &mut self[id];
        let first = device.heard_at.replace(at).is_none();
        device.pending = true;
        device.in_band = batch.protocol == Protocol::Infiniband && (first || device.in_band);
        self.must_rewire |= first;
        for fact in &batch.facts {
            self.take_fact(id, at, fact);
        }

        let skew_ms =
            batch.device_time.map(|time| (time.nanos().wrapping_sub(at.nanos()) / 1_000_000) as i32);
        let mut map = std::mem::take(&mut self.slots);
        // A series gets its slot at its first sample, so that one which is only named leaves no trace.
        let slots = map.resolve(&batch.layout, |_| None);
        for &sample in &batch.samples {
            let slot = match &mut slots[sample.series.position()] {
                Some(slot) => *slot,
                unresolved => {
                    let named = batch.layout.series(sample.series);
                    let Some(slot) = self.slot(id, named, sample.quality != Quality::Gone) else { continue };
                    *unresolved.insert(slot)
                }
            };
            let series = &mut self.port_slots[slot.port.position()].series[usize::from(slot.series)];
            self.must_rewire |= (sample.quality == Quality::Gone) != (series.standing == Standing::Gone);
            if series.observe(sample, at, skew_ms) && series.signal.is_cumulative() {
                self.device_slots[id.0 as usize].cadence.mark_changed(Group::of(series.signal));
            }
        }
        self.slots = map;
    }

    fn slot(&mut self, device: DeviceId, named: fabricscope_model::Series<'_>, create: bool) -> Option<Slot> {
        let port =
            if create { self.reported_port(device, named.port) } else { self.find_port(device, named.port)? };
        let all = &mut self[port].series;
        let known =
            all.iter().position(|series| series.signal == named.signal && series.index == named.index);
        let position = known.or_else(|| {
            create.then(|| {
                reserve_gently(all, 1);
                all.push(Series::new(named.signal, named.index));
                all.len() - 1
            })
        })?;
        Some(Slot { port, series: position as u16 })
    }

    fn take_fact(&mut self, device: DeviceId, at: Time, fact: &Fact) {
        use FactKey::*;
        let Some(name) = &fact.port else {
            let Some(old) = self[device].facts.set(fact.key, fact.index, &fact.value) else { return };
            if fact.key == BootId && old.is_some() && !fact.value.is_empty() {
                self[device].rebooted_at = Some(at);
            }
            self.must_rewire |= matches!(fact.key, Role | ChassisId | Platform);
            return;
        };
        let id = if fact.value.is_empty() {
            self.find_port(device, name)
        } else {
            Some(self.reported_port(device, name))
        };
        let Some(id) = id else { return };
        let Some(old) = self[id].facts.set(fact.key, fact.index, &fact.value) else { return };
        match fact.key {
            NeighborName | NeighborChassisId | NeighborPort | NeighborPortDescription => {
                self.new_neighbors.push(id)
            }
            ModuleSerial if old.is_some() => {
                self[id].module_changed_at = Some(at);
                self.forget_light(id);
            }
            PfcPriorities => {
                let priorities = fact.value.split(',').filter_map(|p| p.trim().parse::<u8>().ok());
                let bits = priorities.filter(|&priority| priority < 8).fold(0, |bits, p| bits | 1 << p);
                self[id].pfc_priorities = (!fact.value.is_empty()).then_some(bits);
                self.must_rewire = true;
            }
            _ => self.must_rewire = true,
        }
    }

    /// A new module sends and measures differently, so both ends start their baselines again.
    fn forget_light(&mut self, port: PortId) {
        for end in self.ends(port) {
            for series in &mut self[end].series {
                let own = matches!(series.signal, Signal::OpticTxPowerDbm | Signal::OpticBiasAmperes);
                if series.signal == Signal::OpticRxPowerDbm || (own && end == port) {
                    series.forget_baseline();
                }
            }
        }
    }

    pub fn take_reach(&mut self, at: Time, reach: &Reach) {
        let old = self.targets.remove(&reach.target);
        let since = old.as_ref().filter(|old| old.reach.error.is_some()).map_or(at, |old| old.since);
        if !reach.removed {
            self.targets.insert(reach.target.clone(), Target { reach: reach.clone(), since });
        }
        let same = |old: &Reach| (&old.device, &old.labels) == (&reach.device, &reach.labels);
        self.must_rewire |= reach.removed || !old.as_ref().is_some_and(|old| same(&old.reach));
        self.targets_changed = true;
        let left = old.map(|old| old.reach.device).filter(|name| *name != reach.device);
        for name in left.iter().chain(reach.removed.then_some(&reach.device)) {
            if let Some(id) = self.find_device(name) {
                self[id].in_inventory = true;
            }
        }
    }

    pub fn take_plan(&mut self, plan: &[Cable]) {
        (self.plan, self.must_rewire) = (plan.to_vec(), true);
    }

    pub fn take_rules(&mut self, rules: Rules) {
        (self.rules, self.must_rewire) = (rules, true);
        self.override_sets.clear();
        self.settings.clear();
    }

    /// Gives each device what its targets say, and stops monitoring those whose last target has left.
    pub(super) fn review_targets(&mut self) {
        if !std::mem::take(&mut self.targets_changed) {
            return;
        }
        let listed: Vec<_> =
            self.devices().filter(|(_, device)| device.in_inventory).map(|(id, _)| id).collect();
        for &id in &listed {
            self[id].in_inventory = false;
        }
        let targets = std::mem::take(&mut self.targets);
        for Target { reach, since } in targets.values() {
            let id = self.device_named(&reach.device);
            let device = &mut self[id];
            let failure = reach.error.clone().map(|error| (*since, error));
            let interval = Some(reach.interval.as_secs_f32()).filter(|&interval| interval > 0.0);
            if std::mem::replace(&mut device.in_inventory, true) {
                device.unreachable = failure.and(device.unreachable.take());
                device.cadence.interval =
                    device.cadence.interval.into_iter().chain(interval).reduce(f32::min);
                device.labels.extend(reach.labels.clone());
            } else {
                (device.unreachable, device.cadence.interval) = (failure, interval);
                device.labels.clone_from(&reach.labels);
            }
        }
        self.targets = targets;
        for id in listed {
            if !self[id].in_inventory {
                self.stop_monitoring(id);
            }
        }
    }

    pub(super) fn forget_the_long_silent(&mut self) {
        let forgotten = |device: &Device| {
            let silent = |at: Time| self.age(at.max(self.watching_since)) > FORGET_SECONDS;
            !device.in_inventory && device.heard_at.is_some_and(silent)
        };
        let ids: Vec<_> = self.devices().filter(|(_, device)| forgotten(device)).map(|(id, _)| id).collect();
        for id in ids {
            self.stop_monitoring(id);
        }
    }

    /// Leaves only the names, which the next rewiring frees unless a link still leads to them.
    fn stop_monitoring(&mut self, id: DeviceId) {
        let Device { name, ports, .. } = std::mem::take(&mut self[id]);
        for &port in &ports {
            self[port] = Port::new(self[port].name.clone(), id);
        }
        self[id] = Device { name, ports, ..Device::default() };
        self.slots.clear();
        self.must_rewire = true;
    }

    /// Frees the series that are gone, and notes which ports their devices no longer report.
    pub(super) fn drop_gone_series(&mut self) {
        for port in self.port_slots.iter_mut().filter(|port| port.reported) {
            let before = port.series.len();
            port.series.retain(|series| series.standing != Standing::Gone);
            port.series.shrink_to_fit();
            if port.series.len() < before {
                self.slots.clear();
            }
            port.reported = !port.series.is_empty() || !port.facts.0.is_empty();
        }
    }

    /// Frees the ports and devices that nothing reports and no link leads to. Returns those ports.
    pub(super) fn drop_unused(&mut self) -> Vec<PortId> {
        let mut removed = Vec::new();
        self.by_name.retain(|_, id| {
            let device = &mut self.device_slots[id.0 as usize];
            let unused = |port: &mut PortId| {
                let port = &self.port_slots[port.position()];
                !port.reported && port.peer.is_none() && !port.planned
            };
            removed.extend(device.ports.extract_if(.., unused));
            let used = !device.ports.is_empty() || device.heard_at.is_some() || device.in_inventory;
            if !used {
                *device = Device::default();
                self.free_devices.push(*id);
            }
            used
        });
        self.free_ports.extend(&removed);
        removed
    }

    pub(super) fn device_named(&mut self, name: &Name) -> DeviceId {
        self.find_device(name).unwrap_or_else(|| {
            let id = self.free_devices.pop().unwrap_or_else(|| {
                self.device_slots.push(Device::default());
                DeviceId(self.device_slots.len() as u32 - 1)
            });
            self[id].name = name.clone();
            self.by_name.insert(name.clone(), id);
            id
        })
    }

    pub(super) fn port_named(&mut self, device: DeviceId, name: &Name) -> PortId {
        let position = match self[device].ports.binary_search_by(|&id| self[id].name.cmp(name)) {
            Ok(position) => return self[device].ports[position],
            Err(position) => position,
        };
        let port = Port::new(name.clone(), device);
        let id = if let Some(id) = self.free_ports.pop() {
            self[id] = port;
            id
        } else {
            self.port_slots.push(port);
            PortId(self.port_slots.len() as u32 - 1)
        };
        self[device].ports.insert(position, id);
        id
    }

    fn reported_port(&mut self, device: DeviceId, name: &Name) -> PortId {
        let id = self.port_named(device, name);
        self.must_rewire |= !std::mem::replace(&mut self[id].reported, true);
        id
    }
}

impl Port {
    fn new(name: Name, device: DeviceId) -> Self {
        Self {
            name,
            device,
            facts: Default::default(),
            series: Vec::new(),
            reading: Default::default(),
            flow: Default::default(),
            peer: None,
            planned: false,
            expected_peer: None,
            twin: None,
            module_changed_at: None,
            rank: 0,
            reported: false,
            neighbor: None,
            pfc_priorities: None,
            settings: 0,
        }
    }
}
