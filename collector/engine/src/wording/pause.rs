//! Storms and deadlocks in words.

use fabricscope_model::{Kind, Signal, Unobserved};

use super::page::Page;
use super::words::{counted, link_name, on_priority, percent};
use crate::observe::{Count, DeviceId, PortId};
use crate::symptom::Symptom;
use crate::tuning::incidents::PORTS_QUOTED;

impl Page<'_> {
    pub(super) fn storm(&mut self, storm: &Symptom, root: PortId) {
        let (fabric, credits) = (self.fabric, storm.kind == Kind::CreditStall);
        let verb = if credits { "withholding credits from" } else { "pausing" };
        let peer = fabric[root].peer.map_or("its peer".into(), |peer| fabric.name(peer).to_string());
        let others = storm.ports().count() - 1;
        let more = if others > 0 { format!(" and {}", counted(others, "other port")) } else { String::new() };
        self.headline =
            format!("{} is {verb} {peer}{more}{}", fabric.name(root), on_priority(storm.priority));
        self.measure_pause(root);
        for end in fabric.ends(root).filter(|&end| fabric[end].recent.trips.is_on()) {
            let trips = fabric[end].recent.trips.amount;
            if credits {
                let text = format!("{} gave up waiting and discarded {trips:.0} packets", fabric.name(end));
                self.measure(end, "tx_discards", trips, text);
            } else {
                self.trips(end, trips);
            }
        }
        if let Some(stalls) = fabric[root].reading.rate(Count::PcieStalls).filter(|&stalls| stalls > 0.0) {
            let text = format!("{} is stalling for lack of PCIe credits", fabric.name(root));
            self.measure(root, "pcie_stalls_per_second", stalls, text);
        }
    }

    pub(super) fn free_egresses(&mut self, root: PortId, share: f32) {
        let switch = &self.fabric.device_of(root).name;
        let text =
            format!("No egress of {switch} was paused or full for more than {} of that time", percent(share));
        self.measure(root, "egress_blocked_ratio", share, text);
    }

    pub(super) fn trips(&mut self, port: PortId, trips: f32) {
        let text =
            format!("The watchdog of {} fired {}", self.fabric.name(port), counted(trips as usize, "time"));
        self.measure(port, "watchdog_trips", trips, text);
    }

    pub(super) fn unseen_pause(&mut self, pause: &Symptom, first: PortId, silent_host: Option<DeviceId>) {
        let (fabric, ratio) = (self.fabric, self.fabric[first].flow.ratio());
        self.measure(
            first,
            "paused_ratio",
            ratio,
            format!("{} was held {} of the time", fabric.name(first), percent(ratio)),
        );
        let source = match (silent_host, fabric[first].peer) {
            (Some(host), _) => {
                self.lacks(
                    fabric[host].ports[0],
                    Signal::PfcTxFrames,
                    "the pause that it may be sending cannot be seen",
                );
                format!(", most likely by {}, which stopped reporting just then", fabric[host].name)
            }
            (None, Some(peer)) => {
                let unread = fabric
                    .ports_of(pause.device)
                    .find(|(_, port)| port.flow.hold.is_none() && port.peer.is_some());
                self.lacks(
                    unread.map_or(peer, |(id, _)| id),
                    Signal::PfcRxFrames,
                    "the pause cannot be followed further",
                );
                format!(" by a source at or beyond {}", fabric[pause.device].name)
            }
            (None, None) => {
                let name = fabric.name(first);
                let text = format!("The peer of {name} is in neither LLDP nor the cabling file");
                self.unobserved.push(Unobserved {
                    device: name.device,
                    port: Some(name.port),
                    signal: None,
                    text,
                });
                " by a source at or beyond its peer".into()
            }
        };
        self.headline =
            format!("{} is stalled{}{source}", link_name(fabric, first), on_priority(pause.priority));
    }

    pub(super) fn cycle(&mut self, ports: &[PortId], priority: Option<u8>) {
        let fabric = self.fabric;
        let names: Vec<_> = ports.iter().map(|&port| fabric.name(port).to_string()).collect();
        self.headline =
            format!("Deadlock{}: {} wait for each other", on_priority(priority), names.join(", "));
        ports.iter().filter_map(|&port| fabric[port].peer).for_each(|receiver| self.measure_pause(receiver));
    }

    pub(super) fn repeated_trips(&mut self, root: PortId, trips: &[(PortId, f32)]) {
        let link = link_name(self.fabric, root);
        self.headline = format!("Watchdogs keep breaking a deadlock, most likely one through {link}");
        trips.iter().take(PORTS_QUOTED).for_each(|&(port, count)| self.trips(port, count));
    }
}
