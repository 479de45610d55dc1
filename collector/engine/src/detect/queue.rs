//! An egress that keeps a queue although nothing pauses it: oversubscribed, badly hashed to, or slower than stated.
//!
//! Collectives fill a link for milliseconds, so a congested port may average a third of its speed and be seen
//! empty. What survives averaging is the share of its bytes that it marks, and its load against its siblings'.

use fabricscope_model::{Kind, Time};
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{DeviceId, Fabric, PortId, Window};
use crate::symptom::{Detail, Symptom};
use crate::tuning::observe::{FULL_SHARE, IN_USE_UTILISATION, LONG_WINDOW_SECONDS};
use crate::tuning::queue::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Queueing>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Queueing {
    /// Backed up; weighed by the seconds for which its queue surely stood.
    backlog: Episode,
    /// Backed up at one steady rate, far below its speed; weighed by utilisation.
    plateau: Episode,
    /// The highest utilisation of that episode.
    ceiling: f32,
    /// Utilisation, averaged over [`SLOW_LOAD_SECONDS`].
    load: f32,
    /// When its queue was last seen deep, while it has run flat out since.
    deep_at: Option<Time>,
    /// The weight of the backlog's surest window.
    surest: f32,
    is_chronic: bool,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
        for (switch, _) in fabric.devices().filter(|(_, device)| !device.is_host) {
            let mut usual_marks = None;
            for (id, port) in fabric.ports_of(switch) {
                match (port.queue.window, port.queue.news()) {
                    (_, Some(window)) => {
                        let usual_marks =
                            || *usual_marks.get_or_insert_with(|| usual_marked_share(fabric, switch));
                        self.ports[id].take(fabric, id, &window, usual_marks);
                    }
                    (None, _) => self.ports[id].plateau.end(),
                    _ => {}
                }
            }
            symptoms.extend(fabric.ports_of(switch).filter_map(|(id, _)| self.symptom(fabric, id)));
        }
    }

    fn symptom(&self, fabric: &Fabric, id: PortId) -> Option<Symptom> {
        let Queueing { backlog, plateau, is_chronic, .. } = &self.ports[id];
        if plateau.lasted(PLATEAU_RECORD_SECONDS) && plateau.samples >= 2.0 {
            return Some(slower_than_stated(fabric, id, plateau));
        }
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

/// The marked share of a switch's usual port in use. With too few in use to tell, it is zero.
fn usual_marked_share(fabric: &Fabric, switch: DeviceId) -> f32 {
    let windows = fabric.ports_of(switch).filter_map(|(_, port)| port.queue.window);
    let in_use = windows.filter(|window| window.utilisation >= IN_USE_UTILISATION);
    let mut shares: Vec<_> = in_use.filter_map(|window| window.marked_share).collect();
    shares.sort_unstable_by(f32::total_cmp);
    if shares.len() < FEWEST_SIBLINGS { 0.0 } else { shares[(shares.len() - 1) / 2] }
}

impl Queueing {
    fn take(&mut self, fabric: &Fabric, id: PortId, window: &Window, usual_marks: impl FnOnce() -> f32) {
        let (now, span, limits) = (fabric.now, window.span, &fabric.settings(id).congestion);
        self.load += (window.utilisation - self.load) * (span / SLOW_LOAD_SECONDS).min(1.0);
        self.follow_plateau(fabric, id, window);

        let Some(weight) = self.weigh(fabric, id, window, usual_marks) else {
            // A job computes between its collectives, which says little of the next one.
            let resting = window.utilisation < RESTING_SHARE * fabric.duty(id);
            self.backlog.leak(span * if resting { RESTING_LEAK } else { LEAK });
            self.backlog.expire(now, fabric.settings(id).pause.quiet_seconds);
            if !self.backlog.is_on() {
                (self.surest, self.is_chronic) = (0.0, false);
            }
            return;
        };
        self.backlog.hit(now, span, weight * span);
        self.surest = self.surest.max(weight);
        let backlog = &self.backlog;
        // Two long windows may both hold the edges of one short burst, unless they are full throughout.
        let no_edges = backlog.samples > 2.0 || backlog.mean() >= FULL_SHARE;
        let stood = backlog.amount >= STANDING_SHARE * limits.warn_seconds && self.surest >= STANDING_SHARE;
        self.is_chronic |= backlog.lasted(limits.warn_seconds) && backlog.samples >= 2.0 && no_edges && stood;
    }

    /// If a window shows a queue, the share of it for which that surely stood.
    fn weigh(
        &mut self,
        fabric: &Fabric,
        id: PortId,
        window: &Window,
        usual_marks: impl FnOnce() -> f32,
    ) -> Option<f32> {
        let (limits, duty) = (&fabric.settings(id).congestion, fabric.duty(id));
        let is_long = window.span >= LONG_WINDOW_SECONDS;
        let load =
            if is_long { window.utilisation } else { window.utilisation.max(fabric[id].recent.load()) };
        let (full, flat_out) = (load >= limits.utilisation_ratio, load >= FLAT_OUT_SHARE * duty);
        let deep = window.depth_bytes.map(|depth| depth >= limits.queue_bytes);
        self.deep_at = if deep == Some(true) { Some(fabric.now) } else { self.deep_at }.filter(|_| flat_out);
        if window.held_ratio >= PAUSED_SHARE * duty || window.utilisation < LEAST_UTILISATION {
            return None;
        }
        let marked = window.marked_share.unwrap_or(0.0);
        let pushes_back = window.pushed_back_share >= PUSHING_SHARE && load >= FULL_SHARE * duty;
        // Healthy collectives mark too, but all over a switch and not at one fixed place.
        let stands_out =
            marked >= NOTABLE_MARKS.max(limits.marked_ratio) && marked >= STANDING_OUT_FACTOR * usual_marks();
        let heavy = marked >= HEAVY_MARKS.max(limits.marked_ratio) && (stands_out || full);
        let was_deep = self.deep_at.is_some_and(|at| fabric.age(at) <= DEPTH_RECALLED_SAMPLES * window.span);
        let in_bursts =
            flat_out && (stands_out || (window.marked_share.is_none() && (was_deep || pushes_back)));
        let plainly =
            full && (deep == Some(true) || marked >= limits.marked_ratio || (deep.is_none() && pushes_back));
        if !(plainly || heavy || in_bursts) {
            return None;
        }
        // A busy port marks a little with no queue to speak of, and that is no ground for a ticket.
        if full && deep == Some(false) && !heavy {
            return Some(0.0);
        }
        let fullness =
            (window.utilisation / duty - limits.utilisation_ratio) / (FULL_SHARE - limits.utilisation_ratio);
        Some(if is_long { fullness.max(marked * window.busy_share).clamp(0.0, 1.0) } else { 1.0 })
    }

    /// A port with a queue and no pause always sends at line rate, so a lower rate is its true speed.
    fn follow_plateau(&mut self, fabric: &Fabric, id: PortId, window: &Window) {
        let (Some(depth), utilisation) = (window.depth_bytes, window.utilisation) else { return };
        let limits = &fabric.settings(id).congestion;
        let queued = match window.marked_share {
            Some(marked) => marked >= limits.marked_ratio && depth >= limits.queue_bytes / 2.0,
            None => depth >= limits.queue_bytes,
        };
        if !queued && !self.plateau.is_on() {
            return;
        }
        if utilisation > self.ceiling * (1.0 + PLATEAU_WANDER) || !self.plateau.is_on() {
            (self.plateau, self.ceiling) = (Episode::default(), utilisation);
        }
        let unpaused = fabric[id].flow.hold.is_some_and(|hold| hold.ratio < UNPAUSED_RATIO);
        let steady =
            (self.ceiling * (1.0 - PLATEAU_WANDER)).max(LEAST_UTILISATION)..SLOW_SHARE * fabric.duty(id);
        let slow = queued && unpaused && steady.contains(&utilisation);
        self.ceiling = self.ceiling.max(utilisation);
        self.plateau.judge(fabric.now, window.span, slow.then_some(utilisation * window.span), 1.0);
    }
}

fn slower_than_stated(fabric: &Fabric, port: PortId, plateau: &Episode) -> Symptom {
    let sure = plateau.samples >= PLATEAU_SURE_SAMPLES || plateau.proven() >= PLATEAU_SURE_SAMPLES;
    let lasting = plateau.lasted(fabric.settings(port).link.degraded_page_seconds);
    let detail = Detail::Plateau { utilisation: plateau.mean() };
    let symptom = Symptom::at_port(fabric, Kind::LinkDegraded, Cause::LowThroughput, port, detail);
    symptom.during(plateau).graded(sure, sure && lasting)
}
