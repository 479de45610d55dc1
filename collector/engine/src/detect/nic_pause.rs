//! Pause that starts at a NIC; on InfiniBand, credits that it withholds.
//!
//! A NIC forwards nothing, so any pause that it sends starts in its host. Only its length is in question.

use fabricscope_model::Severity;
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{DeviceId, Fabric, Flow, PortId, Stall};
use crate::symptom::{Detail, Symptom, graded};
use crate::tuning::JITTER_SECONDS;
use crate::tuning::observe::{LONG_WINDOW_SECONDS, TOUCHED_RATIO};
use crate::tuning::pause::{BLIP_SAMPLES, BOUND_RATIO, INTENSITY_STEPS, NIC_LEAK, PROVEN_FACTOR};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Option<Box<Pausing>>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Pausing {
    /// Weighed by paused seconds.
    pause: Episode,
    stall: Stall,
    /// The paused seconds in which nothing moved.
    stalled_seconds: f32,
    /// Whether any window was held in earnest, and not only touched by the edge of a pause.
    was_held: bool,
    was_stuck: bool,
    /// The share of time held in the last window with pause.
    ratio: f32,
    priority: Option<u8>,
    credits: bool,
    severity: Option<Severity>,
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, host: DeviceId, symptoms: &mut Vec<Symptom>) {
        for (nic, _) in fabric.ports_of(host) {
            let flow = fabric.inflow(nic);
            let tripped = fabric.ends(nic).any(|end| fabric[end].recent.trips.last == fabric.now);
            if self.ports[nic].is_none() && flow.ratio() < TOUCHED_RATIO && !flow.held && !tripped {
                continue;
            }
            let pausing = self.ports[nic].get_or_insert_default();
            if flow.span > 0.0 || tripped {
                pausing.take(fabric, nic, &flow, tripped);
            }
            symptoms.extend(pausing.symptom(fabric, nic, &flow));
            if !pausing.pause.is_on() && flow.ratio() < TOUCHED_RATIO {
                self.ports.forget(nic);
            }
        }
    }
}

impl Pausing {
    fn take(&mut self, fabric: &Fabric, nic: PortId, flow: &Flow, tripped: bool) {
        let now = fabric.now;
        self.stall.take(now, flow);
        let held = flow.held && (flow.is_measured() || flow.ratio() >= BOUND_RATIO * fabric.duty(nic));
        // A long window may hold only the start or the end of a pause.
        let touched = flow.span >= LONG_WINDOW_SECONDS && flow.ratio() >= TOUCHED_RATIO;
        if held || touched || tripped {
            self.pause.hit(now, flow.span, flow.ratio() * flow.span);
            self.stalled_seconds += if flow.stalled { flow.ratio() * flow.span } else { 0.0 };
            self.was_held |= held;
            (self.ratio, self.credits) = (flow.ratio(), flow.credits);
            self.priority = flow.priority().or(self.priority);
            self.severity = self.severity.max(self.grade(fabric, nic, flow, tripped));
        } else if flow.hold.is_some() {
            if self.severity < Some(Severity::Warning) {
                self.pause.leak(NIC_LEAK * flow.span);
            }
            self.pause.expire(now, fabric.settings(nic).pause.quiet_seconds);
            if !self.pause.is_on() {
                *self = Self { stall: self.stall.clone(), ..Self::default() };
            }
        }
    }

    fn grade(&mut self, fabric: &Fabric, nic: PortId, flow: &Flow, tripped: bool) -> Option<Severity> {
        let (pause, limits) = (&self.pause, &fabric.settings(nic).pause);
        let measured_seconds = if flow.is_measured() { pause.amount } else { 0.0 };
        let proven_seconds = if self.was_held { pause.proven() + JITTER_SECONDS } else { 0.0 };
        let stuck = self.stall.reached(limits.stalled_seconds);
        let lasting =
            measured_seconds >= limits.warn_seconds || proven_seconds >= PROVEN_FACTOR * limits.warn_seconds;
        self.was_stuck |= stuck || (tripped && !lasting);

        let blip_extent = limits.blip_seconds + BLIP_SAMPLES * flow.span.max(fabric.link_pace(nic));
        let came_back = self.was_held && pause.extent() > blip_extent;
        let beyond_a_blip = came_back || measured_seconds.max(proven_seconds) > limits.blip_seconds;
        // Frames give only an upper bound, which is no ground for a page.
        let chronic =
            flow.is_measured() && pause.lasted(limits.page_seconds) && pause.mean() >= limits.page_ratio;
        let critical = stuck || tripped || (lasting && chronic);
        (critical || lasting || beyond_a_blip).then(|| graded(lasting, critical))
    }

    fn symptom(&self, fabric: &Fabric, nic: PortId, flow: &Flow) -> Option<Symptom> {
        let stopped = self.was_stuck || self.stalled_seconds >= self.pause.amount / 2.0;
        let cause = if stopped { Cause::StuckNic } else { Cause::SlowReceiver };
        let symptom =
            Symptom::at_port(fabric, crate::cause::storm_kind(self.credits), cause, nic, Detail::NicPause);
        Some(Symptom {
            severity: Some(self.severity?),
            priority: self.priority,
            unseen: flow.hold.is_none(),
            intensity: (self.ratio * INTENSITY_STEPS).round(),
            ..symptom.during(&self.pause)
        })
    }
}
