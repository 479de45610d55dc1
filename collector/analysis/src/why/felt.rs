//! What the hosts felt of one fault: what their NICs, and its own link, counted while it lasted.

use std::collections::BTreeSet;
use std::time::Duration;

use fabricscope_jobs::{Effect, Footprint, Touch, Way};
use fabricscope_model::{Incident, Kind, PortRef, Time};

use super::nics::Nics;
use super::tally::{DOWNS, DROPS, ERRORS, Measure, PAUSED_COUNT, PAUSING_COUNT, Tally};

/// NICs count a loss up to one timeout after it.
const AFTERMATH: Duration = Duration::from_secs(5);
/// The shares of a fault's time for which a NIC must be paused for that to be noticed, and to count as harm.
const NOTICED_PAUSE_RATIO: f64 = 0.05;
const HARMFUL_PAUSE_RATIO: f64 = 0.1;
/// Pause has risen with a fault when its share is this many times that of the rest of the window.
const PAUSE_RISE_FACTOR: f64 = 2.0;

/// What the NICs counted of what a fault would cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Signs {
    None,
    /// They were not read then, or lack the counters.
    Unknown,
    /// A little, as healthy NICs also count.
    Slight,
    Suffering,
}

/// The pause of the most paused NIC while a fault lasted, against its pause at other times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pause {
    /// Some NIC's pause is not timed.
    Untimed,
    Usual,
    Risen,
    Harmful,
}

/// What the hosts felt of one fault.
pub(super) struct Felt {
    pub signs: Signs,
    /// The hosts that suffered, by their places in the footprint.
    pub sufferers: BTreeSet<usize>,
    pub pause: Pause,
    /// Whether the fault began before the window, and its link counted no sign of it in all the window.
    /// An incident stays open between the bursts of its fault.
    pub lay_dormant: bool,
}

impl Felt {
    pub const UNKNOWN: Self =
        Self { signs: Signs::Unknown, sufferers: BTreeSet::new(), pause: Pause::Untimed, lay_dormant: false };
}

/// The counters of a footprint over a window.
pub(super) struct Counters<'a> {
    pub footprint: &'a Footprint,
    pub tally: &'a Tally,
    pub nics: &'a Nics,
    pub window_start: Time,
    /// A fault is first seen up to this long after it begins.
    pub pace: Duration,
}

impl Counters<'_> {
    pub fn felt(&self, incident: &Incident, effect: Effect, touch: &Touch) -> Felt {
        let (nics, root) = (self.nics, &touch.root);
        let (from, to) =
            (root.started_at - self.pace, root.ended_at.unwrap_or(Time::LAST) + self.pace + AFTERMATH);
        let Some(steps) = nics.steps_in(from, to) else { return Felt::UNKNOWN };
        let is_all_counted = from.max(self.window_start) + self.pace >= nics.grid.from;
        let has_counters = match effect {
            Effect::Stall | Effect::Slowdown => nics.see_pause(),
            _ => nics.see_loss(self.footprint.hosts.len()),
        };
        let would_show = is_all_counted && has_counters;
        let sufferers = nics.suffered(effect, &steps);
        let signs = match (sufferers.is_empty(), nics.noticed(effect, &steps)) {
            (false, _) => Signs::Suffering,
            (true, true) => Signs::Slight,
            (true, false) if would_show => Signs::None,
            (true, false) => Signs::Unknown,
        };
        let ratios = nics.paused_ratios(&steps);
        let is_all_timed = is_all_counted && ratios.len() == nics.all.len();
        let rose_to = |least: f64| {
            ratios.iter().any(|&(during, otherwise)| during >= least.max(PAUSE_RISE_FACTOR * otherwise))
        };
        let pause = if rose_to(HARMFUL_PAUSE_RATIO) {
            Pause::Harmful
        } else if rose_to(NOTICED_PAUSE_RATIO) {
            Pause::Risen
        } else if is_all_timed {
            Pause::Usual
        } else {
            Pause::Untimed
        };
        Felt { signs, sufferers, pause, lay_dormant: self.lay_dormant(incident, effect, touch) }
    }

    fn lay_dormant(&self, incident: &Incident, effect: Effect, touch: &Touch) -> bool {
        let ends =
            touch.root.ends().filter_map(|(device, port)| Some(PortRef::new(device.clone(), port?.clone())));
        let ends: Vec<_> = ends.collect();
        let signs: &[Measure] = match effect {
            // Routing avoids a link on the path that just stays down.
            Effect::Outage if touch.way == Way::Path || self.carried_traffic(&ends) => &[DOWNS],
            Effect::Loss if matches!(incident.kind, Kind::LinkErrors | Kind::LosslessDrops) => {
                &[ERRORS, DROPS]
            }
            Effect::Stall if incident.kind != Kind::PfcDeadlock => &[PAUSED_COUNT, PAUSING_COUNT],
            _ => return false,
        };
        // Only one end may count what the fault does, so both must report.
        let is_quiet = |end: &PortRef| {
            let counts: Vec<_> = signs.iter().filter_map(|measure| self.tally.of(end, measure)).collect();
            !counts.is_empty() && counts.iter().all(|counts| counts.total() == 0.0)
        };
        let is_older = touch.root.started_at + self.pace < self.window_start;
        let is_all_counted = self.nics.grid.from <= self.window_start + self.pace;
        is_older && is_all_counted && !ends.is_empty() && ends.iter().all(is_quiet)
    }

    /// Whether one of these ports is a NIC that sent something from the start.
    fn carried_traffic(&self, ends: &[PortRef]) -> bool {
        let on_link = self.nics.all.iter().filter(|counts| {
            ends.iter().any(|end| *end == counts.nic.port || Some(end) == counts.nic.peer.as_ref())
        });
        let start = self.nics.grid.steps_in(self.window_start, self.window_start + self.pace + AFTERMATH);
        on_link.filter_map(|counts| counts.sent_bytes.as_ref()).any(|sent| sent.within(start.clone()) > 0.0)
    }
}
