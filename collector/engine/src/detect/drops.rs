//! Packets dropped on a lossless priority.

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::tuning::loss::{DROPS_AT_A_FALL, DROPS_SETTLE, SUSTAINED_SAMPLES, WATCHDOG_DROPS_SETTLE};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Dropping>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Dropping {
    /// Weighed by packets.
    drops: Episode,
    /// Of those, the packets dropped on arrival.
    at_ingress: f32,
    priority: Option<u8>,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, port) in fabric.ports_of(device) {
            let (ingress, egress) =
                (port.reading.grew(Count::IngressDrops), port.reading.grew(Count::QueueDrops));
            if ingress + egress > 0.0 || self.ports[id].drops.is_on() {
                self.ports[id].take(fabric, id, ingress, egress);
                symptoms.extend(self.ports[id].symptom(fabric, id));
            }
        }
    }
}

impl Dropping {
    fn take(&mut self, fabric: &Fabric, id: PortId, ingress: f32, egress: f32) {
        let (port, device) = (&fabric[id], fabric.device_of(id));
        let pace = device.queue_pace.unwrap_or(device.pace);
        // A link that falls takes its queue with it. Drops that began well before are a fault of their own.
        if port.recent.unsettled_at.is_some_and(|at| fabric.age(at) <= DROPS_AT_A_FALL.at(pace)) {
            if fabric.age(self.drops.since) <= DROPS_AT_A_FALL.at(pace) + pace {
                self.drops.end();
            }
        } else if ingress + egress > 0.0 {
            self.at_ingress = ingress + if self.drops.is_on() { self.at_ingress } else { 0.0 };
            self.priority = port.reading.dropping.and_then(|worst| worst.index);
            self.drops.hit(fabric.now, device.pace, ingress + egress);
        }
        self.drops.expire(fabric.now, fabric.settings(id).drops.quiet_seconds);
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let (drops, limits) = (Some(&self.drops).filter(|drops| drops.is_on())?, &fabric.settings(id).drops);
        let (cause, wait) = match self.at_ingress >= drops.amount / 2.0 {
            true => (Cause::Headroom, DROPS_SETTLE),
            false if fabric[id].recent.trips.is_on() => (Cause::Watchdog, WATCHDOG_DROPS_SETTLE),
            false => (Cause::EgressBuffer, DROPS_SETTLE),
        };
        let settled = !fabric.is_within(Some(drops.since), wait, id);
        let several = drops.samples >= SUSTAINED_SAMPLES
            || (drops.samples >= 2.0 && drops.seconds >= limits.page_seconds);
        let sustained = several && drops.extent() >= limits.page_seconds;
        let symptom = Symptom::at_port(fabric, Kind::LosslessDrops, cause, id, Detail::Drops).during(drops);
        Some(Symptom { priority: self.priority, ..symptom }.graded(settled, settled && sustained))
    }
}
