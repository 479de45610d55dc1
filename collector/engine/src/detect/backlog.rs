//! Whether one window of an egress shows a queue.
//!
//! Collectives fill a link for milliseconds, so a congested port may average a third of its speed and be seen
//! empty. What survives averaging is the share of its bytes that it marks, and its load against its siblings'.
//! Healthy collectives mark too, but all over a switch and not at one fixed place.

use fabricscope_rates::median;
use serde::{Deserialize, Serialize};

use crate::observe::{DeviceId, Fabric, PortId, Window};
use crate::rules::Settings;
use crate::tuning::observe::{FULL_SHARE, IN_USE_UTILISATION, LONG_WINDOW_SECONDS};
use crate::tuning::queue::*;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Verdict {
    #[default]
    None,
    /// A long window that may hold the start or the end of a queue.
    Edge,
    /// With the share of the window for which it surely stood.
    Queue(f32),
}

/// A switch's median port in use. With too few in use to tell, both are zero.
#[derive(Debug, Clone, Copy)]
pub(super) struct Usual {
    marked_share: f32,
    load: f32,
}

impl Usual {
    pub fn of(fabric: &Fabric, switch: DeviceId, load: impl Fn(PortId) -> f32) -> Self {
        let windows = fabric.ports_of(switch).filter_map(|(id, port)| Some((id, port.queue.window?)));
        let in_use = windows.filter(|(_, window)| window.utilisation >= IN_USE_UTILISATION);
        let (shares, loads) =
            in_use.map(|(id, window)| (window.marked_share.unwrap_or(0.0), load(id))).unzip();
        Self { marked_share: usual(shares), load: usual(loads) }
    }
}

fn usual(values: Vec<f32>) -> f32 {
    let has_enough = values.len() >= FEWEST_SIBLINGS;
    median(values).filter(|_| has_enough).unwrap_or(0.0)
}

pub(super) struct Evidence<'a> {
    window: &'a Window,
    settings: &'a Settings,
    duty: f32,
    /// Whether duty comes from samples short enough to show a port flat out. Else it is only the busiest average.
    duty_is_sharp: bool,
    /// Its utilisation, allowing for a dip or a late sample.
    load: f32,
    pub deep: Option<bool>,
    marked: f32,
    marks_stand_out: bool,
    load_stands_out: bool,
}

impl<'a> Evidence<'a> {
    /// `load` is the port's utilisation over several windows. A queue that is `ongoing` needs less to go on.
    pub fn new(
        fabric: &'a Fabric,
        id: PortId,
        window: &'a Window,
        usual: Usual,
        load: f32,
        ongoing: bool,
    ) -> Self {
        let (settings, marked) = (fabric.settings(id), window.marked_share.unwrap_or(0.0));
        let notable = settings.congestion.marked_ratio.max(if ongoing { 0.0 } else { NOTABLE_MARKS });
        let lately = if window.span < LONG_WINDOW_SECONDS { fabric[id].recent.load() } else { 0.0 };
        Self {
            window,
            settings,
            duty: fabric.duty(id),
            duty_is_sharp: fabric.link_pace(id) < LONG_WINDOW_SECONDS,
            load: window.utilisation.max(lately) / if ongoing { ONGOING_SHARE } else { 1.0 },
            deep: window.depth_bytes.map(|depth| depth >= settings.congestion.queue_bytes),
            marked,
            marks_stand_out: marked >= notable.max(MARKS_FACTOR * usual.marked_share),
            load_stands_out: load.max(window.utilisation) >= LOAD_FACTOR * usual.load,
        }
    }

    /// Whether the port is as busy as any of its device's has been.
    pub fn is_flat_out(&self) -> bool {
        self.load >= self.settings.congestion.utilisation_ratio * self.duty
    }

    fn is_full(&self) -> bool {
        self.load >= self.settings.congestion.utilisation_ratio
    }

    /// Whether it has a queue whenever it sends, at any load.
    fn marks_nearly_all(&self) -> bool {
        self.marked >= NEARLY_ALL_MARKS.max(self.settings.congestion.marked_ratio)
    }

    /// With no depth to read, a port that is never idle while its switch holds up senders is the one with the queue.
    fn pushes_back(&self) -> bool {
        let never_idle = self.window.utilisation >= FULL_SHARE * self.duty;
        self.deep.is_none() && never_idle && self.window.pushed_back_share >= PUSHING_SHARE
    }

    /// `was_deep` tells whether the queue has been seen deep lately, with the port flat out since.
    pub fn verdict(&self, was_deep: bool) -> Verdict {
        let window = self.window;
        if window.held_ratio >= PAUSED_SHARE * self.duty || window.utilisation < LEAST_UTILISATION {
            return Verdict::None;
        }
        let may_be_marked_upstream =
            window.marked_share.is_some() && !window.marks_are_own && self.deep != Some(true);
        if may_be_marked_upstream
            && !self.is_full()
            && !(self.load_stands_out && self.marks_stand_out && self.is_flat_out())
        {
            return Verdict::None;
        }
        // Without marks, only depth and pause are left, and those say little unless the load stands out too.
        let unmarked_queue =
            window.marked_share.is_none() && self.load_stands_out && (was_deep || self.pushes_back());
        match window.span >= LONG_WINDOW_SECONDS {
            true => self.of_a_long_window(unmarked_queue),
            false => self.of_a_short_window(unmarked_queue),
        }
    }

    fn has_any_sign(&self) -> bool {
        self.deep == Some(true) || self.marked >= self.settings.congestion.marked_ratio || self.pushes_back()
    }

    fn of_a_short_window(&self, unmarked_queue: bool) -> Verdict {
        let full = self.is_full();
        if self.marks_nearly_all() && (full || self.marks_stand_out || self.is_flat_out()) {
            Verdict::Queue(1.0)
        } else if full && self.has_any_sign() {
            // A busy port marks a little with no queue to speak of, and that is no ground for a ticket.
            Verdict::Queue(
                if self.deep == Some(false) && !(self.marks_stand_out && self.marked >= NOTABLE_MARKS) {
                    0.0
                } else {
                    1.0
                },
            )
        } else if !full && self.is_flat_out() && self.marks_stand_out {
            Verdict::Queue(1.0)
        } else if !full && self.is_flat_out() && unmarked_queue {
            Verdict::Queue(if self.load >= FULL_SHARE * self.duty { 1.0 } else { 0.0 })
        } else {
            Verdict::None
        }
    }

    /// Over a long window every busy port has had a queue at some time, so it takes more.
    fn of_a_long_window(&self, unmarked_queue: bool) -> Verdict {
        let fullness = self.window.utilisation / if self.duty_is_sharp { self.duty } else { 1.0 };
        let fullness_needed = |share: f32| share.max(self.settings.congestion.utilisation_ratio);
        let marks_much = self.marked >= MANY_MARKS.max(self.settings.congestion.marked_ratio);
        let busy_with_a_queue =
            fullness >= fullness_needed(BUSY_SHARE) && (marks_much || self.deep == Some(true));
        let never_idle = self.window.utilisation >= NEVER_IDLE_UTILISATION && self.has_any_sign();
        let is_outlier = self.is_flat_out() && self.load_stands_out && marks_much && self.marks_stand_out;
        let always_queued = self.marks_nearly_all() && self.window.marked_packet_share >= NEARLY_ALL_MARKS;
        if busy_with_a_queue || never_idle {
            Verdict::Queue(1.0)
        } else if always_queued {
            Verdict::Queue(if self.duty_is_sharp { self.window.busy_share } else { AVERAGED_WEIGHT })
        } else if (!self.duty_is_sharp && is_outlier) || unmarked_queue {
            Verdict::Queue(OUTLIER_WEIGHT)
        } else if self.marked >= NOTABLE_MARKS
            || self.window.utilisation >= self.settings.congestion.utilisation_ratio
        {
            Verdict::Edge
        } else {
            Verdict::None
        }
    }
}
