//! Links and PCIe slots that run below what they can and should.

use fabricscope_model::{FactKey, Kind, Time};
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, SpeedProof, Symptom};
use crate::tuning::speed::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Speed>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Speed {
    /// The highest speed that it has held since it was last shut down or given another module.
    pub best_bps: Option<f32>,
    bps: f32,
    /// When it took that speed.
    since: Time,
    /// The speed of its siblings that hold the same part, if that is higher.
    like_modules_bps: Option<f32>,
    pcie_slow_since: Option<Time>,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, device: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (id, _) in fabric.ports_of(device) {
            symptoms.extend(self.ports[id].slow_link(fabric, id));
            symptoms.extend(self.ports[id].slow_pcie(fabric, id));
        }
    }
}

/// Whether a reading that was first seen `since` has been read often enough to be no glitch.
fn is_confirmed(fabric: &Fabric, id: PortId, since: Time) -> bool {
    let heard_at = fabric.ends(id).filter_map(|end| fabric.device_of(end).heard_at).max().unwrap_or(since);
    crate::time::seconds(since, heard_at) >= CONFIRMED.at(fabric.link_pace(id))
}

impl Speed {
    fn slow_link(&mut self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let port = &fabric[id];
        let is_at_its_best = self.best_bps == Some(self.bps) && self.like_modules_bps.is_none();
        if !port.stirred && is_at_its_best && port.facts.get(FactKey::MaxSpeedBps).is_none() {
            return None;
        }
        let reconfigured = fabric.ends(id).any(|end| {
            fabric[end].reading.shut || fabric.is_within(fabric[end].module_changed_at, CONFIRMED, id)
        });
        if reconfigured {
            self.best_bps = None;
        }
        let bps = port.flow.speed_bps.filter(|_| fabric.link_up(id) != Some(false))?;
        let changed = std::mem::replace(&mut self.bps, bps) != bps;
        if changed {
            self.since = fabric.now;
        }
        if self.best_bps.is_none_or(|best| bps > best && is_confirmed(fabric, id, self.since)) {
            self.best_bps = Some(bps);
        }
        // Siblings that came up slow themselves may since have retrained, so a complaint is checked again.
        if changed || fabric.rewired || self.like_modules_bps.is_some() {
            self.like_modules_bps = like_modules_speed(fabric, id, bps);
        }
        let dues = [
            (port.facts.number(FactKey::MaxSpeedBps), SpeedProof::Enabled),
            (self.best_bps, SpeedProof::Past),
            (self.like_modules_bps, SpeedProof::LikeModules),
        ];
        let (due_bps, proof) = dues
            .into_iter()
            .find_map(|(due, proof)| Some((due.filter(|due| bps < SLOW_SHARE * due)?, proof)))?;
        let symptom = Symptom::at_port(
            fabric,
            Kind::LinkDegraded,
            Cause::TrainedDown,
            id,
            Detail::Speed { bps, due_bps, proof },
        );
        let both_ends_say =
            port.peer.is_some() && fabric.ends(id).all(|end| fabric[end].reading.speed_bps == Some(bps));
        let sure = is_confirmed(fabric, id, self.since)
            || (both_ends_say && fabric.age(self.since) >= BOTH_ENDS_SECONDS);
        Some(Symptom { since: self.since, intensity: due_bps - bps, ..symptom }.graded(sure, false))
    }

    fn slow_pcie(&mut self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let port = &fabric[id];
        let (bps, max_bps) = port.reading.pcie_bps.zip(port.reading.pcie_max_bps)?;
        let is_slow = bps < SLOW_SHARE * max_bps && Some(bps) < port.flow.speed_bps;
        self.pcie_slow_since = self.pcie_slow_since.or(fabric.device_of(id).heard_at).filter(|_| is_slow);
        let since = self.pcie_slow_since?;
        let symptom = Symptom::at_port(fabric, Kind::PcieDegraded, Cause::PcieLink, id, Detail::Pcie);
        Some(
            Symptom { since, intensity: max_bps - bps, ..symptom }
                .graded(is_confirmed(fabric, id, since), false),
        )
    }
}

/// The speed of the device's other links to the same tier through the same part of module, if they all agree and
/// outnumber this one by enough that it is not a breakout or another class of host.
fn like_modules_speed(fabric: &Fabric, id: PortId, bps: f32) -> Option<f32> {
    let (part, far) = (fabric[id].facts.get(FactKey::ModulePart)?, fabric.far_device(id)?);
    let is_rdma = |port: PortId| fabric[port].facts.get(FactKey::RdmaDevice).is_some();
    let alike = |other: PortId| {
        other != id
            && fabric[other].facts.get(FactKey::ModulePart) == Some(part)
            && fabric.far_device(other).is_some_and(|device| device.tier == far.tier)
            && fabric.link_up(other) != Some(false)
            && is_rdma(other) == is_rdma(id)
    };
    let siblings = fabric.ports_of(fabric[id].device).filter(|&(other, _)| alike(other));
    let mut speeds = siblings.filter_map(|(_, port)| port.flow.speed_bps);
    let first = speeds.next().filter(|&first| first > bps)?;
    let agreeing = speeds.try_fold(1, |count, speed| (speed == first).then_some(count + 1))?;
    (agreeing >= if far.is_host { FEWEST_LIKE_HOST_LINKS } else { FEWEST_LIKE_UPLINKS }).then_some(first)
}
