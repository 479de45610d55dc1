//! A link that is slower than it states.
//!
//! A port with a queue and no pause always sends at line rate. So if its queue is seen far more often than its
//! steady utilisation allows, the link's true speed is lower.

use fabricscope_model::Kind;
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Fabric, PortId, Window};
use crate::symptom::{Detail, Symptom};
use crate::tuning::queue::*;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Plateau {
    /// Unpaused at one steady rate far below its speed, since a queue was seen; weighed by utilisation.
    steady: Episode,
    /// The highest utilisation of that episode.
    ceiling: f32,
    /// Its samples that showed a queue, and those since the last that did.
    queued: f32,
    empty_run: f32,
}

impl Plateau {
    pub fn take(&mut self, fabric: &Fabric, id: PortId, window: &Window) {
        let (Some(depth), utilisation) = (window.depth_bytes, window.utilisation) else { return };
        let limits = &fabric.settings(id).congestion;
        let queued = match window.marked_share {
            Some(marked) => marked >= limits.marked_ratio && depth >= limits.queue_bytes / 2.0,
            None => depth >= limits.queue_bytes,
        };
        // A late sample makes one window look faster, so the last few count together.
        let load = utilisation.min(fabric[id].recent.load());
        if load > self.ceiling * (1.0 + PLATEAU_WANDER)
            || self.empty_run > DEPTH_RECALLED_SAMPLES
            || !self.steady.is_on()
        {
            *self = Self { ceiling: utilisation, ..Self::default() };
        }
        if !queued && !self.steady.is_on() {
            return;
        }
        let unpaused = fabric[id].flow.hold.is_some_and(|hold| hold.ratio < UNPAUSED_RATIO);
        let floor = (self.ceiling * (1.0 - PLATEAU_WANDER)).max(LEAST_UTILISATION);
        self.ceiling = self.ceiling.max(load);
        if unpaused && (floor..SLOW_SHARE * fabric.duty(id)).contains(&utilisation) {
            self.steady.hit(fabric.now, window.span, utilisation * window.span);
            self.queued += f32::from(queued);
            self.empty_run = if queued { 0.0 } else { self.empty_run + 1.0 };
        } else {
            let before = self.steady.samples;
            self.steady.leak(window.span);
            self.queued *= self.steady.samples / before.max(1.0);
        }
    }

    pub fn symptom(&self, fabric: &Fabric, port: PortId) -> Option<Symptom> {
        let steady = Some(&self.steady).filter(|steady| steady.lasted(PLATEAU_RECORD_SECONDS))?;
        let queued_share = self.queued / steady.samples;
        let always = queued_share >= ALWAYS_QUEUED_SHARE && self.queued >= 2.0;
        // That takes many samples to show, so marks tell of it first, as congestion.
        let unmarked = fabric[port].queue.window.is_some_and(|window| window.marked_share.is_none());
        let too_often =
            unmarked && queued_share >= TOO_OFTEN_FACTOR * steady.mean() && self.queued >= TOO_OFTEN_SAMPLES;
        let sure = (always || too_often) && steady.samples >= PLATEAU_SURE_SAMPLES;
        let lasting = steady.lasted(fabric.settings(port).link.degraded_page_seconds);
        let detail = Detail::Plateau { utilisation: steady.mean() / if always { 1.0 } else { queued_share } };
        let symptom = Symptom::at_port(fabric, Kind::LinkDegraded, Cause::LowThroughput, port, detail);
        (always || too_often).then(|| symptom.during(steady).graded(sure, sure && always && lasting))
    }
}
