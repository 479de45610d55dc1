//! Pause that a switch sends with nothing behind it, and pause whose source is out of sight.
//!
//! A switch passes pause on when one of its egress ports cannot drain. It is a source only if none was blocked
//! while it paused, and that can be said only if every one was seen for the whole time.

use fabricscope_model::{Severity, Time};
use serde::{Deserialize, Serialize};

use super::per_port::PerPort;
use crate::cause::{Cause, storm_kind};
use crate::episode::{Episode, UNBROKEN};
use crate::observe::{DeviceId, Fabric, Flow, PortId, Stall};
use crate::symptom::{Detail, Symptom};
use crate::tuning::observe::LONG_WINDOW_SECONDS;
use crate::tuning::pause::{
    EXCUSING_SHARES, LONG_STALL_SECONDS, MANAGEMENT_BPS, PARTIAL_MARGIN, PARTIAL_RATIO, PARTIAL_WARN_FACTOR,
    SWITCH_STALL_SECONDS, UNSEEN_SHARE, UNSEEN_STALL,
};

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Option<Box<Ingress>>>,
}

/// The pause that a switch port sends.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Ingress {
    stall: Stall,
    /// Pause, short of a stall, that no egress accounts for; weighed by paused seconds.
    partial: Episode,
    accusation: Option<Accusation>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Accusation {
    severity: Severity,
    since: Time,
    last: Time,
    blocked_share: f32,
    priority: Option<u8>,
}

/// What a switch's other ports say of a stall at one.
enum Alibi {
    /// One of them could not drain, or that is yet to be read.
    Blocked,
    /// None that is seen was blocked, but not all are seen.
    Unknown,
    /// None was blocked for more than this share of the time.
    None(f32),
}

impl Detector {
    pub fn judge(&mut self, fabric: &Fabric, switch: DeviceId, symptoms: &mut Vec<Symptom>) {
        let (mut accused, mut unexplained) = (Vec::new(), Vec::new());
        for (id, port) in fabric.ports_of(switch) {
            if !port.stirred && self.ports[id].as_deref().is_none_or(Ingress::is_calm) {
                continue;
            }
            if self.ports[id].is_none() && !port.inward.has_pause() && fabric.inflow(id).ratio() == 0.0 {
                continue;
            }
            let ingress = self.ports[id].get_or_insert_default();
            if ingress.take(fabric, id) {
                unexplained.extend(port.peer);
            }
            accused.extend(ingress.accusation.map(|accusation| (id, accusation)));
            if ingress.accusation.is_none() && !port.inward.has_pause() && fabric.inflow(id).ratio() == 0.0 {
                self.ports.forget(id);
            }
        }
        match accused.is_empty() {
            true => symptoms.extend(from_beyond(fabric, Some(switch), unexplained)),
            false => symptoms.push(from_switch(fabric, accused)),
        }
    }
}

/// The stalls that come from beyond a port with no known peer.
pub(super) fn from_unmapped(fabric: &Fabric) -> impl Iterator<Item = Symptom> {
    let unmapped = fabric.stalled.iter().filter(|&&id| fabric[id].peer.is_none());
    unmapped.filter_map(|&id| from_beyond(fabric, None, vec![id]))
}

impl Ingress {
    fn is_calm(&self) -> bool {
        !self.stall.is_on() && self.accusation.is_none()
    }

    /// Returns whether the port is stalled for no reason that can be seen, although there may be one.
    fn take(&mut self, fabric: &Fabric, id: PortId) -> bool {
        let (now, limits) = (fabric.now, &fabric.settings(id).pause);
        let (flow, is_own) = pause_sent(fabric, id, self.stall.is_on());
        self.stall.take(now, &flow);
        let has_news = flow.span > 0.0 && flow.hold.is_some();
        // In a routing loop the ingress feeds its own egress, which is a deadlock.
        let looped = fabric[id].recent.stall.is_on() && fabric.joins_switches(id);
        let partial = has_news
            && is_own
            && !looped
            && flow.is_measured()
            && exceeds_every_egress(fabric, id, flow.ratio());
        self.partial.judge(now, flow.span, partial.then_some(flow.ratio() * flow.span), UNBROKEN);
        // A refresh that a short window missed makes every port look half idle, so one such window proves nothing.
        let repeated = self.stall.run.samples >= 2.0 || self.stall.run.seconds >= LONG_WINDOW_SECONDS;
        let stalled = self.stall.lasted(limits.stalled_seconds + SWITCH_STALL_SECONDS) && repeated && !looped;
        // A queue that fills in bursts holds up several senders, and lets them go in between.
        let is_unbroken = flow.is_measured() && self.stall.run.mean() >= limits.stalled_ratio;
        let rules_out_bursts = is_unbroken && fabric.device_of(id).pausing.len() == 1;
        let alibi = if stalled {
            alibi(fabric, id, self.stall.run.extent(), rules_out_bursts)
        } else {
            Alibi::Blocked
        };
        let (severity, episode, blocked_share) = match alibi {
            Alibi::None(share) => (Some(Severity::Critical), &self.stall.run, share),
            _ => {
                let lasting = self.partial.amount >= PARTIAL_WARN_FACTOR * limits.warn_seconds;
                (lasting.then_some(Severity::Warning), &self.partial, 0.0)
            }
        };
        match (severity, &mut self.accusation) {
            _ if !has_news => {}
            (Some(severity), earlier) => {
                let since = earlier.map_or(episode.since, |earlier| earlier.since);
                *earlier =
                    Some(Accusation { severity, since, last: now, blocked_share, priority: flow.priority() });
            }
            // The storm's own backlog may block an egress later, which does not clear the switch.
            (None, Some(earlier)) if self.stall.is_on() && self.stall.run.since <= earlier.last => {
                earlier.last = now
            }
            (None, earlier) => {
                *earlier = earlier.filter(|earlier| fabric.age(earlier.last) <= limits.quiet_seconds)
            }
        }
        matches!(alibi, Alibi::Unknown)
    }
}

/// What a switch port does to the traffic that enters it, and whether that is known from its own counters. Those
/// are best, as they cover the same moments as the counters of the egress ports that might explain it.
fn pause_sent(fabric: &Fabric, ingress: PortId, was_stalled: bool) -> (Flow, bool) {
    let (link, mut own) = (fabric.inflow(ingress), fabric.own_inflow(ingress, was_stalled));
    if own.hold.is_none() {
        return (link, false);
    }
    // Other priorities may keep arriving, which the sender's queue counters tell apart.
    let asks_a_stop = !own.is_measured() || own.ratio() >= fabric.settings(ingress).pause.stalled_ratio;
    let by_queue =
        fabric.peer_of(ingress).is_some_and(|peer| peer.outward.priority_bytes_per_second.is_some());
    own.stalled |= by_queue && link.stalled && own.held && asks_a_stop;
    (own, true)
}

/// The other ports of a switch through which lossless traffic could leave it.
fn other_egresses(fabric: &Fabric, ingress: PortId) -> impl Iterator<Item = PortId> {
    let ports = fabric.ports_of(fabric[ingress].device).filter(move |&(id, port)| {
        let in_fabric = port.peer.is_some() && port.flow.speed_bps.is_none_or(|speed| speed > MANAGEMENT_BPS);
        let ever_counted = port.flow.hold.is_some() || port.counts_pause();
        id != ingress && fabric.link_up(id) != Some(false) && (in_fabric || ever_counted)
    });
    ports.map(|(id, _)| id)
}

fn alibi(fabric: &Fabric, ingress: PortId, seconds: f32, rules_out_bursts: bool) -> Alibi {
    let switch = fabric.device_of(ingress);
    // Hot spots take turns on a busy switch, so the longer the stall, the more of it one egress must cover.
    let needed = EXCUSING_SHARES.iter().rfind(|&&(from, _)| seconds >= from).map_or(0.0, |step| step.1);
    let (mut most, mut all_seen) = (0.0, switch.live);
    let mut counts_own_egress = fabric[ingress].outward.counts_pause();
    for egress in other_egresses(fabric, ingress) {
        let shares = fabric[egress].recent.timeline.shares(fabric.now, seconds);
        let is_read = fabric[egress].flow.hold.is_some();
        // Its last window may hold only the start of a stall, and the next is still to come.
        let is_known_to_drain = seconds >= LONG_STALL_SECONDS && shares.unseen <= UNSEEN_SHARE;
        let pressed = if rules_out_bursts { shares.surely_pressed } else { shares.pressed };
        let pressed = if is_known_to_drain { pressed.min(shares.choked) } else { pressed };
        if pressed + if is_read { shares.unseen } else { 0.0 } > needed {
            return Alibi::Blocked;
        }
        most = f32::max(most, pressed);
        all_seen &= is_read;
        counts_own_egress |= fabric[egress].outward.counts_pause();
    }
    if all_seen && counts_own_egress { Alibi::None(most) } else { Alibi::Unknown }
}

/// An ingress is paused only while some egress that it feeds is sending from a queue or is itself paused.
fn exceeds_every_egress(fabric: &Fabric, ingress: PortId, ratio: f32) -> bool {
    let is_free = |egress: PortId| {
        let port = &fabric[egress];
        let marked = port.queue.window.and_then(|window| window.marked_share);
        let marking = marked >= Some(fabric.settings(egress).congestion.marked_ratio);
        let held = port.flow.hold.is_none_or(|hold| port.flow.held && hold.ratio >= PARTIAL_MARGIN);
        !marking && !held && port.flow.ratio() + port.flow.utilisation.unwrap_or(1.0) < ratio - PARTIAL_MARGIN
    };
    ratio >= PARTIAL_RATIO && other_egresses(fabric, ingress).all(is_free)
}

fn from_switch(fabric: &Fabric, mut accused: Vec<(PortId, Accusation)>) -> Symptom {
    accused.sort_by_key(|(_, accusation)| (std::cmp::Reverse(accusation.severity), accusation.since));
    let (root, Accusation { severity, since, blocked_share, priority, .. }) = accused[0];
    let last = accused.iter().map(|(_, accusation)| accusation.last).max().unwrap_or(since);
    let ports: Vec<_> = accused.iter().map(|&(id, _)| id).collect();
    let (flow, intensity) =
        (fabric.inflow(root), ports.iter().filter(|&&id| fabric.inflow(id).stalled).count());
    let detail = Detail::SwitchPause { ports, blocked_share };
    let symptom =
        Symptom::at_port(fabric, storm_kind(fabric[root].is_infiniband()), Cause::Switch, root, detail);
    let (severity, unseen, intensity) = (Some(severity), flow.hold.is_none(), intensity as f32);
    Symptom { severity, since, last, priority, unseen, intensity, ..symptom }
}

/// Egress ports that are stalled by a switch that cannot be cleared or accused, or by an unknown peer.
fn from_beyond(fabric: &Fabric, switch: Option<DeviceId>, mut stalled: Vec<PortId>) -> Option<Symptom> {
    let stall = |id: PortId| &fabric[id].recent.stall;
    stalled.retain(|&id| stall(id).is_on());
    stalled.sort_by_key(|&id| stall(id).run.since);
    let &first = stalled.first()?;
    // A source that can be seen gets the time to be proven first.
    let wait = fabric.settings(first).pause.stalled_seconds + UNSEEN_STALL.at(fabric.link_pace(first));
    let sure = stall(first).lasted(wait) && !awaits_a_return(fabric, switch, first, wait);

    let flow = &fabric[first].flow;
    let root = fabric[first].peer.unwrap_or(first);
    let names_the_port = switch.is_none() || (stalled.len() == 1 && !fabric.device_of(first).is_host);
    let (since, last) = (stall(first).run.since, stall(first).run.last);
    let symptom = Symptom::at_port(
        fabric,
        storm_kind(flow.credits),
        Cause::Unknown,
        root,
        Detail::UnseenPause { stalled },
    );
    let (port, priority) = (names_the_port.then_some(root), flow.priority());
    Some(Symptom { port, priority, since, last, ..symptom }.graded(true, true).shown_if(sure))
}

/// Whether a device that could place a stall is about to report again, or has for less than `wait`. That is the
/// switch beyond it, or any device of its island while they return from an outage of the management network.
fn awaits_a_return(fabric: &Fabric, beyond: Option<DeviceId>, stalled: PortId, wait: f32) -> bool {
    let near = fabric.device_of(stalled);
    let patience = fabric.settings(stalled).telemetry.lost_seconds;
    let may_return = |id: DeviceId| {
        let silent_since = fabric[id].heard_at.filter(|_| !fabric[id].live);
        silent_since.is_some_and(|at| fabric.age(at.max(near.live_since)) < patience)
    };
    let is_returning =
        |id: DeviceId| may_return(id) || (fabric[id].live && fabric.age(fabric[id].live_since) < wait);
    let mut island = fabric.devices().filter(|(_, device)| device.island == near.island);
    beyond.is_some_and(may_return)
        || (fabric.age(near.live_since) < patience && island.any(|(id, _)| is_returning(id)))
}
