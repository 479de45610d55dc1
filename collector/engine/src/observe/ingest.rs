//! Takes samples, facts, cabling and rules into the fabric's tables, and frees what is gone.

use fabricscope_model::{
    Batch, Cable, Fact, FactKey, Name, PortSlot, Protocol, Quality, Sample, Series, Signal, Time,
    module_serial,
};
use fabricscope_rates::{Leads, Stamp, is_only_probes};

use super::fabric::{Device, DeviceId, Fabric, Port, PortId};
use super::series::{Status, Track};
use crate::rules::Rules;
use crate::time::seconds;
use crate::tuning::observe::RECALLED_SECONDS;

impl Fabric {
    pub fn take_batch(&mut self, at: Time, batch: &Batch) {
        let id = self.device_named(&batch.device);
        // Probes go on when a host's counters have stopped, and must not make those look current.
        let has_counters = || self.ports_of(id).any(|(_, port)| !port.series.is_empty());
        if !(is_only_probes(batch) && has_counters()) {
            self.hear(id, at, batch.protocol);
        }
        let beat = self[id].cadence.beat().filter(|_| batch.device_time.is_none());
        for fact in &batch.facts {
            self.take_fact(id, at, fact);
        }

        let (stamp, mut leads) = (Stamp::new(at, batch.device_time), Leads::default());
        let mut map = std::mem::take(&mut self.slots);
        // A series gets its slot at its first sample, so that one which is only named leaves no trace.
        let slots = map.resolve(&batch.layout, |_| None);
        for &sample in &batch.samples {
            let slot = match &mut slots[sample.series.position()] {
                Some(slot) => *slot,
                unresolved => {
                    let named = batch.layout.series(sample.series);
                    if named.signal.is_of_mesh() {
                        self.take_probes(id, named, sample, stamp);
                        continue;
                    }
                    let Some(slot) = self.slot(id, named, sample.quality != Quality::Gone) else { continue };
                    *unresolved.insert(slot)
                }
            };
            let series = &mut self.port_slots[slot.port()].series;
            self.must_rewire |= series.take(slot, sample, &mut leads, |track, total, signal| {
                let was_gone = track.status == Status::Gone;
                track.take(total, signal, sample, stamp, beat);
                was_gone != (track.status == Status::Gone)
            });
        }
        self.slots = map;
    }

    fn hear(&mut self, id: DeviceId, at: Time, protocol: Protocol) {
        let device = &mut self[id];
        let first = device.heard_at.replace(at).is_none();
        device.pending = true;
        device.in_band = protocol == Protocol::Infiniband && (first || device.in_band);
        self.must_rewire |= first;
    }

    fn take_probes(&mut self, device: DeviceId, named: Series<'_>, sample: Sample, stamp: Stamp) {
        use Signal::*;
        if matches!(named.signal, MeshSent | MeshPathAnswered | MeshPathLost | MeshPathRttSeconds) {
            let nic = self.reported_port(device, named.port);
            self.must_rewire |= self[nic].probing.is_none();
            self[nic].probing.get_or_insert_default().take(named.signal, named.index, sample, stamp);
        }
    }

    fn slot(&mut self, device: DeviceId, named: Series<'_>, create: bool) -> Option<PortSlot> {
        let port =
            if create { self.reported_port(device, named.port) } else { self.find_port(device, named.port)? };
        let all = &mut self[port].series;
        let (signal, index) = (named.signal, named.index);
        let position = all
            .position(signal, index)
            .or_else(|| create.then(|| all.push(signal, index, Track::new(signal))))?;
        Some(PortSlot::new(port.position(), position))
    }

    pub fn take_fact(&mut self, device: DeviceId, at: Time, fact: &Fact) {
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
        if fact.key.is_of_mesh() {
            return self.take_mesh_fact(id, fact);
        }
        let Some(old) = self[id].facts.set(fact.key, fact.index, &fact.value) else { return };
        match fact.key {
            NeighborName | NeighborChassisId | NeighborPort | NeighborPortDescription => {
                self.new_neighbors.push(id)
            }
            ModuleSerial => self.take_serial(id, at, &fact.value, old.is_some()),
            PfcPriorities => {
                let priorities = fact.value.split(',').filter_map(|p| p.trim().parse::<u8>().ok());
                let bits = priorities.filter(|&priority| priority < 8).fold(0, |bits, p| bits | 1 << p);
                self[id].pfc_priorities = (!fact.value.is_empty()).then_some(bits);
                self.must_rewire = true;
            }
            _ => self.must_rewire = true,
        }
    }

    fn take_serial(&mut self, id: PortId, at: Time, text: &str, had_one: bool) {
        let port = &mut self[id];
        let serial = module_serial(text).map(Name::from);
        let is_other = serial.is_some() && port.last_serial.is_some() && serial != port.last_serial;
        port.last_serial = serial.or(port.last_serial.take());
        port.module_changed_at = (had_one || is_other).then_some(at).or(port.module_changed_at);
        self.must_rewire |= !had_one;
        if is_other {
            self.swapped.push(self.name(id));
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

    /// Frees the series that are gone, and notes which ports their devices no longer report.
    pub(super) fn drop_gone_series(&mut self) {
        for port in self.port_slots.iter_mut().filter(|port| port.reported) {
            if port.series.retain(|track| track.status != Status::Gone) {
                self.slots.clear();
            }
            port.reported = !port.series.is_empty() || !port.facts.is_empty() || port.probing.is_some();
        }
    }

    /// Frees the ports and devices that nothing reports and no link leads to. Returns those ports.
    pub(super) fn drop_unused(&mut self) -> Vec<PortId> {
        let mut removed = Vec::new();
        self.by_name.retain(|_, id| {
            let device = &mut self.device_slots[id.position()];
            let unused = |port: &mut PortId| {
                let port = &self.port_slots[port.position()];
                let awaited = port
                    .recalled_at
                    .is_some_and(|at| seconds(at.max(self.watching_since), self.now) < RECALLED_SECONDS);
                !port.reported && port.peer.is_none() && !port.is_planned() && !awaited
            };
            removed.extend(device.ports.extract_if(.., unused));
            let is_named = !device.ports.is_empty() || device.on_a_route;
            let used = is_named || device.is_monitored() || device.unlisted_at.is_some();
            if !used {
                *device = Device::default();
                self.free_devices.push(*id);
            }
            used
        });
        self.free_ports.extend(&removed);
        removed
    }

    pub fn device_named(&mut self, name: &Name) -> DeviceId {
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

    pub fn port_named(&mut self, device: DeviceId, name: &Name) -> PortId {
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
