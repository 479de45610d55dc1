//! Which devices are expected to report, and which have left for good.
//!
//! Inventories are regenerated, and are at times empty or short for a moment. So a device that leaves one is
//! only out of sight at first, and its state is kept.

use fabricscope_model::{Name, Reach, Time};

use super::fabric::{Device, DeviceId, Fabric, Port, PortId, Target};
use crate::tuning::observe::{EMPTY_INVENTORY_SECONDS, FORGET_SECONDS, UNLISTED_SECONDS};

/// A device that is no longer expected to report.
#[derive(Debug)]
pub(crate) struct Departure {
    pub device: Name,
    /// Whether the cabling plan does not name it either.
    pub removed: bool,
    /// Both ends of its links.
    pub ports: Vec<PortId>,
}

impl Fabric {
    pub fn take_reach(&mut self, at: Time, reach: &Reach) {
        let old = self.targets.remove(&reach.target);
        let since = old.as_ref().filter(|old| old.reach.error.is_some()).map_or(at, |old| old.since);
        if !reach.removed {
            self.targets.insert(reach.target.clone(), Target { reach: reach.clone(), since });
        }
        let same = |old: &Reach| (&old.device, &old.labels) == (&reach.device, &reach.labels);
        self.must_rewire |= reach.removed || !old.as_ref().is_some_and(|old| same(&old.reach));
        self.targets_changed = true;
        self.former_names.extend(old.map(|old| old.reach.device).filter(|name| *name != reach.device));
        if let Some(id) = self.find_device(&reach.device).filter(|_| reach.removed) {
            // It may have come and gone between two judgements.
            self[id].in_inventory = true;
        }
    }

    /// Gives each device what its targets say, and notes those whose last target has left.
    pub(super) fn review_targets(&mut self) {
        if !std::mem::take(&mut self.targets_changed) {
            return;
        }
        let listed = self.select_devices(|device| device.in_inventory);
        listed.iter().for_each(|&id| self[id].in_inventory = false);
        let targets = std::mem::take(&mut self.targets);
        for target in targets.values() {
            let id = self.device_named(&target.reach.device);
            self[id].take_target(target);
        }
        self.targets = targets;
        self.relabel();
        for id in listed {
            if !self[id].in_inventory {
                (self[id].unlisted_at, self[id].unreachable) = (Some(self.now), None);
            }
        }
        for name in std::mem::take(&mut self.former_names) {
            if let Some(id) = self.find_device(&name).filter(|&id| !self[id].in_inventory) {
                self.stop_monitoring(id);
            }
        }
    }

    /// Notes the devices that the plan has stopped naming.
    pub(super) fn note_planned_devices(&mut self) {
        for device in &mut self.device_slots {
            let planned = device.ports.iter().any(|port| self.port_slots[port.position()].is_planned());
            if std::mem::replace(&mut device.planned, planned) && !planned && !device.in_inventory {
                device.unlisted_at = Some(self.now);
            }
        }
    }

    /// Lets go of the devices that have been unlisted, or silent with nothing to list them, for long enough.
    pub(super) fn release_departed(&mut self) -> Vec<Departure> {
        let wait = if self.targets.is_empty() { EMPTY_INVENTORY_SECONDS } else { UNLISTED_SECONDS };
        let age = |at: Time| self.age(at.max(self.watching_since));
        let due = self.select_devices(|device| {
            let forgotten = device.heard_at.is_some_and(|at| age(at) > FORGET_SECONDS);
            !device.in_inventory && (forgotten || device.unlisted_at.is_some_and(|at| age(at) >= wait))
        });
        due.into_iter().filter_map(|id| self.release(id)).collect()
    }

    fn release(&mut self, id: DeviceId) -> Option<Departure> {
        self[id].unlisted_at = None;
        self.must_rewire = true;
        if self[id].live {
            return None;
        }
        let ports: Vec<_> = self[id].ports.iter().flat_map(|&port| self.ends(port)).collect();
        let removed = !self[id].planned;
        for &port in ports.iter().filter(|_| removed) {
            if self[port].reading.up != Some(true) {
                self[port].neighbor = None;
            }
        }
        self.stop_monitoring(id);
        Some(Departure { device: self[id].name.clone(), removed, ports })
    }

    /// Leaves only the names, which the next rewiring frees unless a link still leads to them.
    fn stop_monitoring(&mut self, id: DeviceId) {
        let Device { name, ports, planned, .. } = std::mem::take(&mut self[id]);
        for &port in &ports {
            self[port] = Port::new(self[port].name.clone(), id);
        }
        self[id] = Device { name, ports, planned, ..Device::default() };
        self.slots.clear();
        self.must_rewire = true;
    }

    fn select_devices(&self, wanted: impl Fn(&Device) -> bool) -> Vec<DeviceId> {
        self.devices().filter(|(_, device)| wanted(device)).map(|(id, _)| id).collect()
    }
}

impl Device {
    /// A device with several targets is unreachable only if all are, and is due at the shortest interval.
    fn take_target(&mut self, Target { reach, since }: &Target) {
        let failure = reach.error.clone().map(|error| (*since, error));
        let interval = Some(reach.interval.as_secs_f32()).filter(|&interval| interval > 0.0);
        self.unlisted_at = None;
        if std::mem::replace(&mut self.in_inventory, true) {
            self.unreachable = failure.and(self.unreachable.take());
            self.cadence.interval = self.cadence.interval.into_iter().chain(interval).reduce(f32::min);
            self.labels.extend(reach.labels.clone());
        } else {
            (self.unreachable, self.cadence.interval) = (failure, interval);
            self.labels.clone_from(&reach.labels);
        }
    }
}
