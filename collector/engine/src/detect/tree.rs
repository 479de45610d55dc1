//! Follows pause from its source to its victims.

use std::collections::VecDeque;

use fabricscope_model::{Affected, Signal};
use hashbrown::HashSet;

use super::finding::{Finding, counted, percent};
use crate::fabric::{Count, Fabric, Hold, PortId};

impl Finding {
    /// Adds the ports that are held up because the egress ports in `blocked`, each `hops` from the root,
    /// cannot drain. Counters do not say which ingress feeds which egress, so every paused neighbour of their
    /// switches counts, short of paths that would climb the fabric again after descending.
    pub(super) fn trace_victims(&mut self, fabric: &Fabric, blocked: &[PortId], hops: u32) {
        let mut seen: HashSet<PortId> = blocked.iter().copied().collect();
        let mut queue: VecDeque<_> = blocked.iter().map(|&port| (port, hops)).collect();
        let mut searched = HashSet::new();
        while let Some((egress, hops)) = queue.pop_front() {
            let device = fabric.device_of(egress);
            self.reach.extend(fabric.ends(egress));
            if hops > 0 {
                self.affected.push(Affected {
                    device: device.name.clone(),
                    port: fabric[egress].name.clone(),
                    hops,
                    paused_by: fabric[egress].peer.map(|peer| fabric.name(peer)),
                    host: device.is_host,
                });
            }
            let climbing = fabric.far_device(egress).is_some_and(|far| far.tier > device.tier);
            if device.is_host || !searched.insert((fabric[egress].device, climbing)) {
                continue;
            }
            for (_, ingress) in fabric.ports_of(fabric[egress].device).filter(|&(id, _)| id != egress) {
                let Some(sender) = ingress.peer else { continue };
                let turns_back = climbing && fabric.device_of(sender).tier > device.tier;
                if !turns_back && fabric[sender].flow.held_on(self.priority) && seen.insert(sender) {
                    queue.push_back((sender, hops + 1));
                }
            }
            if !device.live && self.unobserved.len() < 10 {
                self.lacks(
                    fabric,
                    egress,
                    Signal::PfcRxFrames,
                    "the pause is traced through it from its neighbours",
                );
            }
        }
        self.reach.sort_unstable();
        self.reach.dedup();
    }

    /// Adds what both ends measure of the pause that `receiver` sends.
    pub(super) fn measure_pause(&mut self, fabric: &Fabric, receiver: PortId) {
        let flow = fabric.inflow(receiver);
        let sender = fabric[receiver].peer;
        let ends = [(Some(receiver), true), (sender, false)];
        for (port, sends) in ends.into_iter().filter_map(|(port, sends)| Some((port?, sends))) {
            let (name, reading) = (fabric.name(port), &fabric[port].reading);
            let (pause, verb, stem, signal) = if sends {
                (&reading.sent, "paused its peer", "pausing", Signal::PfcTxPauseSeconds)
            } else {
                (&reading.received, "was paused", "paused", Signal::PfcRxPauseSeconds)
            };
            if flow.credits {
                let text = format!("{name} waited for credits {} of the time", percent(flow.ratio()));
                (!sends).then(|| self.measure(fabric, port, "waiting_ratio", flow.ratio(), text));
            } else if let Some(Hold { ratio, .. }) = Hold::measured(pause) {
                let text = format!("{name} {verb} {} of the time", percent(ratio));
                self.measure(fabric, port, &format!("{stem}_ratio"), ratio, text);
            } else {
                if let Some(frames) = pause.frames.map(|frames| frames.rate.per_second) {
                    let text = format!("{name} {verb} with {frames:.0} frames a second");
                    self.measure(fabric, port, &format!("{stem}_frames_per_second"), frames, text);
                }
                self.lacks(fabric, port, signal, "paused time is not measured at that end");
            }
        }
        if let Some(share) = flow.utilisation {
            let text =
                format!("{} received at {} of the link's speed", fabric.name(receiver), percent(share));
            self.measure(fabric, receiver, "rx_utilisation", share, text);
        }
        if let Some(sender) = sender {
            self.measure_queue(fabric, sender);
        }
    }

    /// Adds the depth, marks and drops of an egress.
    pub(super) fn measure_queue(&mut self, fabric: &Fabric, port: PortId) {
        let (name, reading) = (fabric.name(port), &fabric[port].reading);
        if let Some(bytes) = reading.depth.map(|depth| depth.rate.per_second).filter(|&bytes| bytes > 0.0) {
            self.measure(
                fabric,
                port,
                "queue_depth_bytes",
                bytes,
                format!("{name} held {:.0} kB", bytes / 1e3),
            );
        }
        let counts = [
            (Count::Marks, "ecn_marks_per_second", "marked"),
            (Count::QueueDrops, "drops_per_second", "dropped"),
        ];
        for (count, measure, verb) in counts {
            if let Some(rate) = reading.rate(count).filter(|&rate| rate > 0.0) {
                self.measure(
                    fabric,
                    port,
                    measure,
                    rate,
                    format!("{name} {verb} {rate:.0} packets a second"),
                );
            }
        }
    }

    /// Adds the transport's reaction at the NICs among `ports`, as the worst one's rate.
    pub(super) fn measure_harm(&mut self, fabric: &Fabric, ports: impl Iterator<Item = PortId> + Clone) {
        let counts = [
            (Count::Retransmits, "retransmits_per_second", "retransmitted"),
            (Count::AckTimeouts, "ack_timeouts_per_second", "timed out"),
            (Count::CnpHandled, "cnps_per_second", "slowed down for CNPs"),
        ];
        for (count, measure, verb) in counts {
            let rates = ports.clone().filter_map(|port| Some((port, fabric[port].reading.rate(count)?)));
            let rates: Vec<_> = rates.filter(|&(_, rate)| rate > 0.0).collect();
            let worst =
                rates.iter().max_by(|a, b| a.1.total_cmp(&b.1).then(fabric[b.0].rank.cmp(&fabric[a.0].rank)));
            if let Some(&(port, rate)) = worst {
                let nics = counted(rates.len(), "NIC");
                let text = format!("{nics} {verb}; {} did so {rate:.0} times a second", fabric.name(port));
                self.measure(fabric, port, measure, rate, text);
            }
        }
    }
}
