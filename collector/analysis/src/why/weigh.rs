//! How much each incident has to do with the hosts' trouble, and which is the likeliest cause.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_jobs::{Effect, Footprint, Part, Touch, Way, is_found_by_probes};
use fabricscope_model::{Culprit, Incident, Kind, Severity, Time};

use super::Weight;
use super::felt::{Counters, Felt, Pause, Signs};

/// A fault that was still there this long before the work stopped may be what stopped it.
const BEFORE_DEATH: Duration = Duration::from_secs(120);
/// A healthy job's queues and pauses pass sooner than this.
const LASTING: Duration = Duration::from_secs(60);
/// Of the incidents on no known path, at most this many are offered for suffering that nothing else explains.
const MOST_ELSEWHERE: usize = 3;

/// An incident, as it bears on the hosts.
pub(super) struct Weighed {
    pub incident: Arc<Incident>,
    pub touch: Touch,
    pub effect: Effect,
    pub felt: Felt,
    pub weight: Weight,
    /// Whether it was there shortly before the work stopped. True if that has not.
    pub near_death: bool,
}

/// What incidents are weighed against.
pub(super) struct Scales<'a> {
    pub footprint: &'a Footprint,
    pub counters: Option<Counters<'a>>,
    pub window: (Time, Time),
    /// A fault is first seen up to this long after it begins.
    pub pace: Duration,
    pub death: Option<Time>,
    /// Whether the log shows that packets went unanswered.
    pub log_shows_loss: bool,
}

impl Scales<'_> {
    /// The incidents that touch the footprint, and a few that may explain its suffering; the likeliest cause first.
    pub fn weigh(&self, incidents: Vec<Arc<Incident>>) -> Vec<Weighed> {
        let own = incidents.into_iter().filter(|incident| incident.merged_into.is_none());
        let mut all: Vec<_> = own.filter_map(|incident| self.one(incident)).collect();
        all.sort_by_key(|one| Reverse(one.likelihood()));
        let is_explained = all.first().is_some_and(|first| first.weight == Weight::Hurt);
        let mut room = if is_explained { 0 } else { MOST_ELSEWHERE };
        all.retain(|one| {
            let is_offered = one.touch.way == Way::Elsewhere && one.weight == Weight::Possible && room > 0;
            room -= usize::from(is_offered);
            is_offered || one.touch.way != Way::Elsewhere
        });
        all
    }

    fn one(&self, incident: Arc<Incident>) -> Option<Weighed> {
        let ((from, to), effect) = (self.window, Effect::of(&incident)?);
        let touch_until = |to| self.footprint.touch(&incident, from, to);
        let mut touch = touch_until(to).or_else(|| touch_until(to + self.pace))?;
        let last_sign = touch.root.ended_at.unwrap_or(Time::LAST);
        let near_death = self.death.is_none_or(|death| last_sign >= death - BEFORE_DEATH);
        // A busy fabric has many of these, and none can matter.
        if touch.way == Way::Elsewhere && incident.severity == Severity::Info && effect != Effect::Outage {
            return None;
        }
        let mut felt =
            self.counters.as_ref().map_or(Felt::UNKNOWN, |counters| counters.felt(&incident, effect, &touch));
        if self.log_shows_loss && near_death && effect >= Effect::Loss {
            felt.signs = Signs::Suffering;
        }
        // A path that is wholly dead counts no loss, and only the engine sees both its ends.
        if is_found_by_probes(&incident) && !touch.hosts.is_empty() {
            felt.signs = Signs::Suffering;
        }
        if touch.way == Way::Path {
            touch.hosts.extend(felt.sufferers.iter().map(|&host| (host, Part::Victim)));
        }
        let mut weighed = Weighed { incident, touch, effect, felt, weight: Weight::Harmless, near_death };
        weighed.weight = self.weight(&weighed).min(self.most_weight(&weighed));
        Some(weighed)
    }

    fn weight(&self, one: &Weighed) -> Weight {
        let Weighed { incident, touch, effect, felt, .. } = one;
        let has_suffered = felt.signs == Signs::Suffering;
        let only_if = |holds: bool, weight| if holds { weight } else { Weight::Harmless };
        match (touch.way, effect) {
            (Way::Elsewhere, Effect::Risk) => Weight::Harmless,
            (Way::Elsewhere, Effect::Stall) if felt.signs == Signs::Unknown => Weight::Possible,
            (Way::Elsewhere, _) => only_if(has_suffered || felt.pause >= Pause::Risen, Weight::Possible),
            _ if felt.lay_dormant => only_if(has_suffered, Weight::Possible),
            _ if incident.severity > Severity::Info => self.weight_of_a_ticket(one),
            (Way::Own | Way::Spread, Effect::Outage) => Weight::Hurt,
            (_, Effect::Outage | Effect::Loss) if has_suffered => Weight::Hurt,
            (_, Effect::Outage) => only_if(felt.signs != Signs::None, Weight::Possible),
            (_, Effect::Stall | Effect::Slowdown) if self.overlap(touch) >= LASTING => Weight::Possible,
            _ => only_if(has_suffered, Weight::Possible),
        }
    }

    fn overlap(&self, touch: &Touch) -> Duration {
        touch
            .root
            .ended_at
            .unwrap_or(Time::LAST)
            .min(self.window.1)
            .since(touch.root.started_at.max(self.window.0))
    }

    /// For a warning or a critical incident on the footprint.
    fn weight_of_a_ticket(&self, one: &Weighed) -> Weight {
        let Weighed { incident, touch, effect, felt, .. } = one;
        let is_old = touch.root.started_at + self.pace < self.window.0;
        match (effect, felt.signs) {
            // Wrong cabling also puts the paths in doubt.
            (Effect::Risk, Signs::None | Signs::Slight) if is_old && incident.kind != Kind::Miscabled => {
                Weight::Harmless
            }
            (Effect::Risk, _) => Weight::Possible,
            (_, Signs::Suffering) => Weight::Hurt,
            (_, Signs::None) if touch.way == Way::Path => Weight::Possible,
            _ if one.reached_only_as_slight_pause() => Weight::Possible,
            _ => Weight::Hurt,
        }
    }

    /// Some incidents cannot show that the network did the harm, however much there was.
    fn most_weight(&self, Weighed { incident, touch, .. }: &Weighed) -> Weight {
        let is_unplaced = incident.kind == Kind::UnexplainedLoss && incident.at_fault == Culprit::Unknown;
        let is_a_host_s_death = incident.kind == Kind::DeviceDown && incident.at_fault == Culprit::Host;
        let was_seen_too_late = touch.root.started_at > self.window.1;
        if is_unplaced || is_a_host_s_death || was_seen_too_late { Weight::Possible } else { Weight::Hurt }
    }
}

impl Weighed {
    /// Whether it can have reached the hosts only as pause, and that is known to have been slight.
    pub fn reached_only_as_slight_pause(&self) -> bool {
        let by_pause = matches!(
            (self.effect, self.touch.way),
            (Effect::Stall, Way::Path | Way::Spread) | (Effect::Slowdown, Way::Spread)
        );
        by_pause && matches!(self.felt.pause, Pause::Usual | Pause::Risen)
    }

    /// What stops traffic comes before what only slows it, and then what is closer and more severe.
    fn likelihood(&self) -> impl Ord + use<> {
        let (incident, way) = (&self.incident, self.touch.way);
        let stops_traffic = self.effect >= Effect::Loss;
        let is_ticket = incident.severity > Severity::Info;
        let has_suffered = self.felt.signs == Signs::Suffering;
        let is_placed = incident.at_fault != Culprit::Unknown;
        let first =
            (self.weight, self.near_death, stops_traffic, is_ticket, way != Way::Elsewhere, has_suffered);
        (first, way, is_placed, incident.severity, self.effect, Reverse(self.touch.root.started_at))
    }
}
