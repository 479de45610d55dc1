//! Shortest paths over the links that are up, with a hashed choice among equals.

use std::collections::VecDeque;

use super::state::{Fabric, Flow, Hop};
use crate::random::Random;
use crate::wiring::{DeviceId, PortId};

const UNREACHABLE: u8 = u8::MAX;
/// About as many as a packet's time to live allows.
const DETOUR_LAPS: usize = 12;

impl Fabric {
    /// The port across a link that passes traffic.
    pub(super) fn across(&self, port: PortId) -> Option<PortId> {
        self.ports[port].link.filter(|_| self.ports[port].line > 0.0)
    }

    /// Each egress of a switch that leads to another switch, with that switch.
    fn neighbours(&self, switch: DeviceId) -> impl Iterator<Item = (PortId, DeviceId)> + Clone {
        self.wiring.devices[switch].ports.iter().filter_map(|&port| {
            let peer = self.across(port).filter(|&peer| !self.is_host(peer))?;
            Some((port, self.wiring.ports[peer].device))
        })
    }

    fn distances(&self, leaf: DeviceId) -> Vec<u8> {
        let mut distances = vec![UNREACHABLE; self.wiring.devices.len() - self.wiring.shape.hosts];
        distances[leaf] = 0;
        let mut frontier = VecDeque::from([leaf]);
        while let Some(switch) = frontier.pop_front() {
            for (_, next) in self.neighbours(switch) {
                if distances[next] == UNREACHABLE {
                    distances[next] = distances[switch] + 1;
                    frontier.push_back(next);
                }
            }
        }
        distances
    }

    /// The egress ports from one NIC to another. Each switch takes its choice among equal links from `choices`.
    pub fn path(&mut self, from: PortId, to: PortId, choices: &mut Random) -> Option<Vec<PortId>> {
        let last = self.across(to)?;
        let (mut switch, leaf) =
            (self.wiring.ports[self.across(from)?].device, self.wiring.ports[last].device);
        if !self.routes.contains_key(&leaf) {
            self.routes.insert(leaf, self.distances(leaf));
        }
        let mut path = vec![from];
        let detour = &self.hardware.detour;
        if switch != leaf && detour.first().is_some_and(|&first| self.wiring.ports[first].device == switch) {
            path.extend(detour.repeat(DETOUR_LAPS));
        }
        while switch != leaf {
            let draw = choices.within(0.0..1.0);
            let distances = &self.routes[&leaf];
            let mut nearer = self.neighbours(switch).filter(|&(_, next)| distances[next] < distances[switch]);
            let weight = |port: PortId| self.hardware.ports[port].hash_weight;
            let mut left = draw * nearer.clone().map(|(port, _)| weight(port)).sum::<f64>();
            let (port, next) = nearer.find(|&(port, _)| {
                left -= weight(port);
                left <= 0.0
            })?;
            path.push(port);
            switch = next;
        }
        path.push(last);
        Some(path)
    }

    /// Hashes a flow afresh. Bytes that are on their way keep to the old path, as a flow of their own.
    pub(super) fn route(&mut self, index: usize, from: PortId, to: PortId) {
        if self.flows[index].in_flight() {
            self.flows.push(Flow { offered: 0.0, ..self.flows[index].clone() });
        }
        let mut random = self.random.clone();
        let path = self.path(from, to, &mut random);
        self.random = random;
        let flow = &mut self.flows[index];
        (flow.from, flow.to, flow.hash) = (from, to, self.hashes.within(0.0..1.0));
        flow.hops.clear();
        let mut ingress = None;
        for port in path.into_iter().flat_map(|path| path.into_iter().chain([to])) {
            flow.hops.push(Hop { port, ingress, bytes: 0.0, marked: 0.0 });
            ingress = self.hardware.ports[port].peer;
        }
        self.repathed = true;
    }

    /// Finds a new path for each flow that has none, or whose path is broken.
    pub(super) fn reroute(&mut self) {
        self.routes.clear();
        for index in 0..self.job_flows() {
            let Flow { from, to, ref hops, .. } = self.flows[index];
            if from != to && (hops.is_empty() || hops.iter().any(|hop| self.across(hop.port).is_none())) {
                self.route(index, from, to);
            }
        }
    }

    /// Forgets replaced flows that have drained, and lists at each egress the flows that pass it.
    pub(super) fn index_paths(&mut self) {
        if !std::mem::take(&mut self.repathed) {
            return;
        }
        let replaced = self.job_flows()..;
        self.flows.extract_if(replaced, |flow| !flow.in_flight()).for_each(drop);
        self.ports.iter_mut().for_each(|port| port.waiting.clear());
        for (index, flow) in self.flows.iter().enumerate() {
            for (position, hop) in flow.hops.iter().enumerate().rev().skip(1) {
                self.ports[hop.port].waiting.push((index, position));
            }
        }
    }
}
