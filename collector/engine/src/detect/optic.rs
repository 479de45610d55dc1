//! Modules whose readings stay out of bounds, on links that are in use.

use fabricscope_model::{Kind, Signal, Time};
use fabricscope_rates::Refresh;
use serde::{Deserialize, Serialize};

use super::light::{self, Accusation, Baseline, Readings};
use super::per_port::PerPort;
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::time::{duration, seconds};
use crate::tuning::optic::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Option<Box<Module>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Module {
    pub baselines: Vec<Baseline>,
    read_at: Time,
    changed_at: Option<Time>,
    /// Devices measure their modules far less often than they are asked.
    refresh: Refresh,
    sampling_seconds: f32,
    /// The last swap of either end's module that the baselines allow for.
    swapped_at: Option<Time>,
    link_was_up: bool,
    /// The last case against the link, kept at the end that leads it.
    case: Option<Case>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Case {
    accusation: Accusation,
    since: Time,
    last: Time,
    /// Whether the latest readings still bear it out.
    holds: bool,
    notified: bool,
}

impl Detector {
    pub fn take(&mut self, fabric: &Fabric, device: DeviceId) {
        for (id, port) in fabric.ports_of(device).filter(|(_, port)| port.reading.new_optics) {
            self.ports[id].get_or_insert_default().take(fabric, id);
            if let Some(peer) = port.peer {
                self.ports[peer].get_or_insert_default().allow_for_swaps(fabric, peer);
            }
        }
    }

    pub fn judge(&mut self, fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
        for (id, _) in fabric.ports() {
            let Some(module) = &mut self.ports[id] else { continue };
            module.link_was_up =
                !fabric.is_shut(id) && (module.link_was_up || fabric.link_up(id) != Some(false));
            // A module that is fitted but not in use may read anything.
            if !fabric.leads_link(id) || !module.link_was_up {
                module.case = None;
                continue;
            }
            if fabric.ends(id).any(|end| fabric[end].reading.new_optics) {
                self.review(fabric, id);
            }
            symptoms.extend(self.symptom(fabric, id));
        }
    }

    fn review(&mut self, fabric: &Fabric, link: PortId) {
        let baselines = |port: PortId| self.ports[port].as_ref().map_or(&[][..], |module| &module.baselines);
        let accusation = Readings { fabric, baselines }.accuse(link);
        let (now, case) = (fabric.now, &mut self.ports[link].get_or_insert_default().case);
        let one_sided =
            |accusation: &Accusation| matches!(accusation.cause, Cause::DirtyConnector | Cause::LowLight);
        match (accusation, case.as_mut().filter(|old| old.holds)) {
            // The two ends report a recovery at different times, which must not shift the blame.
            (Some(new), Some(old)) if one_sided(&new) && !one_sided(&old.accusation) => {}
            (Some(new), Some(old)) => old.accusation = new,
            (Some(accusation), None) => {
                *case = Some(Case { accusation, since: now, last: now, holds: true, notified: false })
            }
            (None, Some(old)) if fabric.link_up(link) != Some(false) => old.holds = false,
            (None, _) => {}
        }
    }

    fn symptom(&mut self, fabric: &Fabric, link: PortId) -> Option<Symptom> {
        self.ports[link].as_ref()?.case.as_ref()?;
        let modules = fabric.ends(link).filter_map(|end| self.ports[end].as_ref());
        let pace = modules
            .map(|module| module.pace())
            .fold(fabric.link_pace(link), f32::max)
            .min(SLOWEST_MODULE_SECONDS);
        let slot = &mut self.ports[link].as_mut()?.case;
        let (settings, now) = (fabric.settings(link), fabric.now);
        slot.take_if(|case| !case.holds && fabric.age(case.last) >= settings.link.quiet_seconds);
        let case = slot.as_mut().filter(|case| fabric.ends(link).any(|end| end == case.accusation.port))?;
        let Accusation { cause, port, case: readings } = case.accusation.clone();
        if case.holds && fabric.device_of(port).live {
            case.last = now;
        }
        // A link that has just fallen may be starting to flap, which would be the better name for the fault.
        let fell_at =
            fabric[link].recent.unsettled_at.map(|at| at.min(case.since + duration(FLAP_WAIT_SECONDS)));
        let steady = fell_at.is_none_or(|at| fabric.age(at) >= FLAP_WAIT_SECONDS);
        case.notified |= steady && seconds(case.since, case.last) >= SETTLE.at(pace);
        // Once it is over it is still a hint, by which later flaps and errors are laid to the module.
        let shown = case.holds || (case.notified && fabric.age(case.last) < settings.errors.quiet_seconds);
        let worst_loss =
            readings.lanes.first().map(|lane| lane.loss_db).or(readings.celsius.map(|[now, _]| now));
        let symptom = Symptom::at_port(fabric, Kind::OpticDegraded, cause, port, Detail::Optic(readings));
        let symptom = Symptom {
            since: case.since,
            last: case.last,
            intensity: worst_loss.unwrap_or(0.0).round(),
            ..symptom
        };
        Some(symptom.graded(case.notified, false).shown_if(shown))
    }
}

impl Module {
    pub fn drop_case(&mut self) {
        self.case = None;
    }

    fn take(&mut self, fabric: &Fabric, id: PortId) {
        self.allow_for_swaps(fabric, id);
        light::learn(fabric, id, &mut self.baselines, self.read_at);
        let of_module = |signal| {
            matches!(
                signal,
                Signal::OpticRxPowerDbm | Signal::OpticTxPowerDbm | Signal::OpticTemperatureCelsius
            )
        };
        let series = fabric[id].series.iter().filter(|series| of_module(series.signal));
        let changed_at = series.clone().filter_map(|series| Some(series.gauge()?.changed_at)).max();
        self.sampling_seconds =
            series.map(|series| series.gap()).filter(|&gap| gap > 0.0).reduce(f32::min).unwrap_or(0.0);
        if let Some((before, now)) = self.changed_at.zip(changed_at).filter(|(before, now)| now > before) {
            self.refresh.note(seconds(before, now), self.sampling_seconds, AGREEING_GAPS);
        }
        (self.changed_at, self.read_at) = (changed_at, fabric.device_of(id).heard_at.unwrap_or(fabric.now));
    }

    /// A new module sends and measures differently, so both ends start their baselines again.
    fn allow_for_swaps(&mut self, fabric: &Fabric, id: PortId) {
        let swapped_at = fabric.ends(id).filter_map(|end| fabric[end].module_changed_at).max();
        if swapped_at > self.swapped_at {
            let is_own = fabric[id].module_changed_at > self.swapped_at;
            self.baselines.retain(|baseline| !is_own && baseline.signal != Signal::OpticRxPowerDbm);
            (self.swapped_at, self.case) = (swapped_at, None);
        }
    }

    /// The time between measurements.
    fn pace(&self) -> f32 {
        self.sampling_seconds.max(self.refresh.period().unwrap_or(0.0))
    }
}
