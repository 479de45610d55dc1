//! Each device's place in the fabric: host or switch, its distance from the hosts, and its island.

use std::collections::VecDeque;

use fabricscope_model::{FactKey, Role, Signal};
use hashbrown::HashMap;

use super::fabric::{DeviceId, Fabric};

/// Whether a port is named as Linux names NICs, or only by its address, as a host's LLDP agent does.
fn is_nic_name(name: &str) -> bool {
    let numbered = |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<u8>().is_ok());
    let prefixed = ["en", "ib", "mlx", "rdma", "roce", "veth", "bond"].iter().any(|p| name.starts_with(p));
    prefixed || numbered("eth") || name.split(':').count() == 6
}

impl Fabric {
    pub(super) fn assign_roles(&mut self, planned: &HashMap<DeviceId, Role>) {
        let ids: Vec<_> = self.by_name.values().copied().collect();
        let stated = |id: DeviceId| {
            let fact = self[id].facts.get(FactKey::Role).and_then(|role| role.parse().ok());
            fact.or(planned.get(&id).copied()).or_else(|| self.role_by_signals(id))
        };
        let known: HashMap<_, _> = ids.iter().filter_map(|&id| Some((id, stated(id)?))).collect();
        for &id in &ids {
            let role = known.get(&id).copied().unwrap_or_else(|| self.role_by_links(id, &known));
            self[id].is_host = role == Role::Host;
            self[id].tier = u8::from(role == Role::Switch);
        }

        let mut queue: VecDeque<_> = ids.into_iter().filter(|&id| self[id].is_host).collect();
        let mut reached: hashbrown::HashSet<_> = queue.iter().copied().collect();
        while let Some(id) = queue.pop_front() {
            let neighbors: Vec<_> =
                self.ports_of(id).filter_map(|(_, p)| Some(self[p.peer?].device)).collect();
            for neighbor in neighbors.into_iter().filter(|&neighbor| reached.insert(neighbor)) {
                self[neighbor].tier = self[id].tier.saturating_add(1);
                queue.push_back(neighbor);
            }
        }
    }

    pub(super) fn assign_islands(&mut self) {
        self.device_slots.iter_mut().for_each(|device| device.island = None);
        for first in self.by_name.values().copied().collect::<Vec<_>>() {
            let mut unvisited = vec![first];
            while let Some(id) = unvisited.pop() {
                if self[id].island.is_some() {
                    continue;
                }
                let before = unvisited.len();
                unvisited.extend(self.ports_of(id).filter_map(|(_, port)| Some(self[port.peer?].device)));
                self[id].island = (unvisited.len() > before).then_some(first);
            }
        }
        self.paused_priorities.clear();
        for device in &self.device_slots {
            *self.paused_priorities.entry(device.island).or_default() |= device.paused_priorities;
        }
    }

    fn role_by_signals(&self, id: DeviceId) -> Option<Role> {
        use Signal::*;
        let has = |wanted: &[Signal]| {
            self.ports_of(id)
                .flat_map(|(_, port)| port.series.iter())
                .any(|series| wanted.contains(&series.signal))
        };
        let of_nics =
            [CnpSent, CnpHandled, RdmaOutOfSequence, RdmaSequenceErrors, RdmaRetransmits, PcieSpeedBps];
        if has(&of_nics) || self.ports_of(id).any(|(_, port)| port.probing.is_some()) {
            Some(Role::Host)
        } else {
            has(&[EcnMarkedPackets, QueueDrops, QueueDepthBytes, QueuePeakBytes]).then_some(Role::Switch)
        }
    }

    fn role_by_links(&self, id: DeviceId, known: &HashMap<DeviceId, Role>) -> Role {
        let ports = || self.ports_of(id).map(|(_, port)| port);
        let serves_a_host =
            ports().filter_map(|port| known.get(&self[port.peer?].device)).any(|&r| r == Role::Host);
        // An InfiniBand adapter numbers its one or two ports as a switch does its many.
        let adapter = !serves_a_host && ports().all(|port| matches!(&*port.name, "1" | "2"));
        let on_one_switch = !serves_a_host && self[id].heard_at.is_none() && self[id].ports.len() == 1;
        let switch_like =
            |name: &str| ["Eth", "swp", "et-", "eth", "Hu", "Fo"].iter().any(|p| name.starts_with(p));
        let lone = on_one_switch && ports().all(|p| !switch_like(&p.name) && p.name.parse::<u8>().is_err());
        let nics = ports().all(|port| is_nic_name(&port.name));
        if !self[id].ports.is_empty() && (nics || adapter || lone) { Role::Host } else { Role::Switch }
    }
}
