//! An egress that keeps a queue although nothing pauses it: oversubscribed, badly hashed to, or slower than stated.

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::backlog::{Evidence, Usual, Verdict};
use super::per_port::PerPort;
use super::plateau::Plateau;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{DeviceId, Fabric, PortId, Window};
use crate::symptom::{Detail, Symptom};
use crate::time::duration;
use crate::tuning::observe::LONG_WINDOW_SECONDS;
use crate::tuning::queue::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Queueing>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Queueing {
    /// Backed up; weighed by the seconds for which its queue surely stood.
    backlog: Episode,
    plateau: Plateau,
    /// Utilisation, averaged over [`SLOW_LOAD_SECONDS`].
    load: f32,
    /// When its queue was last seen deep, while it has run flat out since.
    deep_at: Option<Time>,
    /// The verdict on the last window, if that was a long one.
    previous: Verdict,
    is_chronic: bool,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, switch: DeviceId, symptoms: &mut Vec<Symptom>) {
        let mut usual = None;
        for (id, port) in fabric.ports_of(switch) {
            if let Some(window) = port.queue.news() {
                let usual = *usual.get_or_insert_with(|| Usual::of(fabric, switch, |id| self.ports[id].load));
                self.ports[id].take(fabric, id, &window, usual);
            } else if port.queue.window.is_none() {
                self.ports[id].plateau = Plateau::default();
            }
        }
        for (id, _) in fabric.ports_of(switch) {
            symptoms.extend(self.symptom(fabric, id));
            symptoms.extend(self.ports[id].plateau.symptom(fabric, id));
        }
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let Queueing { backlog, is_chronic, .. } = &self.ports[id];
        if !backlog.lasted(HINT_SECONDS) {
            return None;
        }
        let imbalance = self.imbalance(fabric, id);
        let (kind, cause) = match imbalance {
            Some((_, idle)) => (Kind::EcmpImbalance, if idle { Cause::IdleUplink } else { Cause::Hashing }),
            None if fabric.far_device(id).is_some_and(|far| far.is_host) => (Kind::Congestion, Cause::Incast),
            None => (Kind::Congestion, Cause::HotSpot),
        };
        let detail =
            Detail::Queue { seconds: backlog.extent(), uplink_mean: imbalance.map(|(mean, _)| mean) };
        let (port, symptom) =
            (&fabric[id], Symptom::at_port(fabric, kind, cause, id, detail).during(backlog));
        let window = port.queue.window;
        let load =
            window.map_or(0.0, |window| window.utilisation * (1.0 + window.marked_share.unwrap_or(0.0)));
        let symptom = Symptom {
            priority: port.reading.depth.and_then(|depth| depth.queue),
            unseen: window.is_none(),
            intensity: (load * INTENSITY_STEPS).round(),
            ..symptom
        };
        let recorded = backlog.lasted(fabric.settings(id).congestion.record_seconds);
        Some(symptom.graded(*is_chronic, false).shown_if(recorded))
    }

    /// For an uplink far busier than its siblings: their mean load, and whether one carries nothing.
    fn imbalance(&self, fabric: &Fabric, port: PortId) -> Option<(f32, bool)> {
        let tier = fabric.device_of(port).tier;
        let is_uplink = |id: PortId| {
            fabric.far_device(id).is_some_and(|far| far.tier > tier)
                && fabric.link_up(id) != Some(false)
                && fabric[id].flow.speed_bps == fabric[port].flow.speed_bps
                && fabric[id].flow.utilisation.is_some()
        };
        if !is_uplink(port) {
            return None;
        }
        let uplinks = fabric.ports_of(fabric[port].device).filter(|&(id, _)| is_uplink(id));
        let loads: Vec<_> = uplinks.map(|(id, _)| self.ports[id].load).collect();
        let mean = loads.iter().sum::<f32>() / loads.len() as f32;
        // One of two uplinks can never carry much more than their mean, so it is set against the other alone.
        let factor = fabric.settings(port).congestion.imbalance_factor;
        let factor = if loads.len() == 2 { 2.0 * factor / (1.0 + factor) } else { factor };
        let lopsided = loads.len() >= 2 && self.ports[port].load >= factor * mean;
        lopsided.then(|| (mean, loads.iter().any(|&load| load < IDLE_UPLINK_UTILISATION)))
    }
}

impl Queueing {
    fn take(&mut self, fabric: &Fabric, id: PortId, window: &Window, usual: Usual) {
        let (now, span, settings) = (fabric.now, window.span, fabric.settings(id));
        self.load += (window.utilisation - self.load) * (span / SLOW_LOAD_SECONDS).min(1.0);
        self.plateau.take(fabric, id, window);

        let ongoing = span < LONG_WINDOW_SECONDS && self.backlog.lasted(HINT_SECONDS);
        let evidence = Evidence::new(fabric, id, window, usual, self.load, ongoing);
        let seen_deep = (evidence.deep == Some(true)).then_some(now);
        self.deep_at = seen_deep.or(self.deep_at).filter(|_| ongoing || evidence.is_flat_out());
        let was_deep = self.deep_at.is_some_and(|at| fabric.age(at) <= DEPTH_RECALLED_SAMPLES * span);
        let verdict = evidence.verdict(was_deep);
        let remembered = if span >= LONG_WINDOW_SECONDS { verdict } else { Verdict::None };
        match (verdict, std::mem::replace(&mut self.previous, remembered)) {
            (Verdict::Queue(weight), previous) => {
                if previous == Verdict::Edge && !self.backlog.is_on() {
                    self.backlog.hit(now - duration(span), span, 0.0);
                }
                self.backlog.hit(now, span, weight * span.min(LONGEST_WEIGHED_SECONDS));
            }
            (Verdict::Edge, Verdict::Queue(_)) => self.backlog.hit(now, span, 0.0),
            _ => {
                // A job computes between its collectives, which says little of the next one.
                let resting = window.utilisation < RESTING_SHARE * fabric.duty(id);
                self.backlog.leak(span * if resting { RESTING_LEAK } else { LEAK });
                self.backlog.expire(now, settings.pause.quiet_seconds);
            }
        }
        let (backlog, warn_seconds) = (&self.backlog, settings.congestion.warn_seconds);
        let stood = match span >= LONG_WINDOW_SECONDS {
            true => backlog.samples >= 2.0 && backlog.amount >= SURE_SHARE * warn_seconds,
            false => backlog.mean() >= STOOD_SHARE,
        };
        self.is_chronic = backlog.is_on() && (self.is_chronic || (backlog.lasted(warn_seconds) && stood));
    }
}
