//! Runs every detector. None reads another's memory, so their order does not matter.

use std::sync::Arc;

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::light::Baseline;
use super::{
    bit_errors, cnp, conduct, deadlock, drops, errors, link, marking, nic_pause, optic, probes, queue,
    settings, speed, switch_pause, telemetry, transport,
};
use crate::observe::{Fabric, PortId};
use crate::symptom::Symptom;
use crate::view::PathView;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Detectors {
    nic_pause: nic_pause::Detector,
    switch_pause: switch_pause::Detector,
    deadlock: deadlock::Detector,
    queue: queue::Detector,
    marking: marking::Detector,
    cnp: cnp::Detector,
    drops: drops::Detector,
    transport: transport::Detector,
    link: link::Detector,
    errors: errors::Detector,
    bit_errors: bit_errors::Detector,
    optic: optic::Detector,
    speed: speed::Detector,
    settings: settings::Detector,
    conduct: conduct::Detector,
    probes: probes::Detector,
}

/// The symptoms that show at single devices, kept apart so that each detector's stay together.
#[derive(Default)]
struct Found {
    nic_pause: Vec<Symptom>,
    switch_pause: Vec<Symptom>,
    trips: Vec<Symptom>,
    queues: Vec<Symptom>,
    drops: Vec<Symptom>,
    transport: Vec<Symptom>,
    errors: Vec<Symptom>,
    bit_errors: Vec<Symptom>,
    speeds: Vec<Symptom>,
    miscabled: Vec<Symptom>,
    conduct: Vec<Symptom>,
}

/// What the detectors have learned of a port that would take long to learn again.
#[derive(Debug, Default)]
pub(crate) struct PortPast {
    pub was_up: bool,
    pub down_since: Option<Time>,
    pub downs: Vec<Time>,
    pub best_speed_bps: Option<f32>,
    pub usual_ber: Option<f32>,
    pub baselines: Vec<Baseline>,
}

impl Detectors {
    /// All detectors look at one device before the next, while its ports are in the processor's cache. Those that
    /// compare devices conclude afterwards.
    pub fn judge(&mut self, fabric: &Fabric) -> Vec<Symptom> {
        let (mut found, mut census) = (Found::default(), cnp::Census::default());
        for (id, device) in fabric.devices() {
            if device.is_host {
                self.nic_pause.judge(fabric, id, &mut found.nic_pause);
                self.transport.judge(fabric, id, &mut found.transport);
            } else {
                self.switch_pause.judge(fabric, id, &mut found.switch_pause);
                self.queue.judge(fabric, id, &mut found.queues);
            }
            if device.fresh && !device.is_host {
                self.marking.take(fabric, id);
            }
            self.deadlock.count_trips(fabric, id, &mut found.trips);
            self.cnp.take(fabric, id, &mut census);
            self.drops.judge(fabric, id, &mut found.drops);
            self.link.take(fabric, id);
            self.errors.judge(fabric, id, &mut found.errors);
            self.bit_errors.judge(fabric, id, &mut found.bit_errors);
            self.optic.take(fabric, id);
            self.speed.judge(fabric, id, &mut found.speeds);
            found.miscabled.extend(settings::miscabled(fabric, id));
            self.conduct.judge(fabric, id, &mut found.conduct);
        }
        let mut symptoms = self.conclude(fabric, found, census);
        symptoms.retain(|symptom| !is_disabled(fabric, symptom));
        symptoms
    }

    fn conclude(&mut self, fabric: &Fabric, found: Found, census: cnp::Census) -> Vec<Symptom> {
        let mut symptoms = found.nic_pause;
        symptoms.extend(found.switch_pause.into_iter().chain(switch_pause::from_unmapped(fabric)));
        deadlock::find_cycles(fabric, &mut symptoms);
        symptoms.extend(found.trips.into_iter().chain(found.queues));
        let votes = self.cnp.judge(fabric, census, &mut symptoms);
        self.marking.judge(fabric, &votes, &mut symptoms);
        symptoms.extend(found.drops.into_iter().chain(found.transport));
        self.link.judge(fabric, &mut symptoms);
        symptoms.extend(found.errors.into_iter().chain(found.bit_errors));
        self.optic.judge(fabric, &mut symptoms);
        symptoms.extend(found.speeds);
        self.settings.judge(fabric, &mut symptoms);
        symptoms.extend(found.miscabled.into_iter().chain(found.conduct));
        self.probes.judge(fabric, &mut symptoms);
        telemetry::judge(fabric, &mut symptoms);
        symptoms
    }

    /// Makes a symptom that has outlived its cause earn its severity afresh.
    pub fn start_afresh(&mut self, kind: Kind, port: PortId) {
        match kind {
            Kind::Congestion | Kind::EcmpImbalance => self.queue.ports.forget(port),
            Kind::LosslessDrops => self.drops.ports.forget(port),
            Kind::UnexplainedLoss => self.transport.ports.forget(port),
            Kind::LinkErrors => self.errors.ports.forget(port),
            Kind::PfcDeadlock => self.deadlock.trips.forget(port),
            Kind::PauseStorm | Kind::CreditStall => self.nic_pause.ports.forget(port),
            Kind::EcnNotMarking => self.marking.ports.forget(port),
            _ => {}
        }
    }

    /// Forgets all about a port.
    pub fn forget(&mut self, port: PortId) {
        Kind::ALL.iter().for_each(|&kind| self.start_afresh(kind, port));
        self.switch_pause.ports.forget(port);
        self.cnp.ports.forget(port);
        self.link.ports.forget(port);
        self.bit_errors.ports.forget(port);
        self.optic.ports.forget(port);
        self.speed.ports.forget(port);
        self.conduct.ports.forget(port);
        self.probes.forget(port);
    }

    /// The recent past of the paths that a NIC probes.
    pub fn probed_paths(&self, fabric: &Fabric, nic: PortId) -> Option<Arc<[PathView]>> {
        self.probes.view(fabric, nic)
    }

    /// Forgets a repaired link's trouble, and keeps its baselines.
    pub fn after_repair(&mut self, port: PortId, at: Time) {
        self.link.ports[port].start_afresh(at);
        self.errors.ports.forget(port);
        self.bit_errors.ports[port].start_afresh();
        self.optic.ports[port].iter_mut().for_each(|module| module.drop_case());
    }

    pub fn past(&self, port: PortId) -> PortPast {
        let history = &self.link.ports[port];
        PortPast {
            was_up: history.was_up,
            down_since: history.down_since,
            downs: history.downs.clone(),
            best_speed_bps: self.speed.ports[port].best_bps,
            usual_ber: self.bit_errors.ports[port].usual,
            baselines: self.optic.ports[port]
                .as_ref()
                .map(|module| module.baselines.clone())
                .unwrap_or_default(),
        }
    }

    pub fn recall(&mut self, port: PortId, past: PortPast) {
        let history = &mut self.link.ports[port];
        history.fell_at = past.downs.last().copied();
        (history.was_up, history.down_since, history.downs) = (past.was_up, past.down_since, past.downs);
        self.speed.ports[port].best_bps = past.best_speed_bps;
        self.bit_errors.ports[port].usual = past.usual_ber;
        if !past.baselines.is_empty() {
            self.optic.ports[port].get_or_insert_default().baselines = past.baselines;
        }
    }
}

/// A rule that disables a kind at either end of a link covers the link.
fn is_disabled(fabric: &Fabric, symptom: &Symptom) -> bool {
    let lists = |disabled: &[Kind]| disabled.contains(&symptom.kind);
    match symptom.port {
        Some(port) => fabric.ends(port).any(|end| lists(&fabric.settings(end).disabled)),
        None => lists(&fabric.device_settings(symptom.device).disabled),
    }
}
