//! A switch whose queues build and whose packets leave unmarked.

use std::collections::BTreeSet;

use fabricscope_model::{FactKey, Kind, Signal, Time};
use serde::{Deserialize, Serialize};

use super::cnp::Votes;
use super::per_port::PerPort;
use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{Count, Device, DeviceId, Fabric, Island, PortId, Window};
use crate::rules::Dcqcn;
use crate::symptom::{Detail, Symptom};
use crate::time::duration;
use crate::tuning::dcqcn::*;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<Marking>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Marking {
    /// A deep and moving queue since the port last marked, weighed by depth.
    unmarked: Episode,
    marked_at: Option<Time>,
}

/// A window that has just ended, if the port counts its own marks.
fn counted_window(fabric: &Fabric, id: PortId) -> Option<Window> {
    fabric[id].queue.news().filter(|_| fabric[id].reading[Count::Marks].is_some())
}

impl Detector {
    pub fn judge(&self, fabric: &Fabric, votes: &Votes, symptoms: &mut Vec<Symptom>) {
        let has_unmarked = |device: &Device| device.ports.iter().any(|&id| self.ports[id].unmarked.is_on());
        let mut marking_islands = None;
        for (switch, device) in fabric.devices().filter(|(_, device)| !device.is_host && has_unmarked(device))
        {
            let Some((root, whole_switch, episode)) = self.worst(fabric, switch) else { continue };
            let others_mark =
                marking_islands.get_or_insert_with(|| self.marking_islands(fabric)).contains(&device.island);
            let in_use = votes.dcqcn_at(fabric, root).unwrap_or(others_mark);
            if fabric.settings(root).dcqcn != Dcqcn::Off && (in_use || others_mark) {
                symptoms.extend(self.symptom(fabric, root, whole_switch, &episode, in_use));
            }
        }
    }

    fn marking_islands(&self, fabric: &Fabric) -> BTreeSet<Island> {
        let marking = fabric.ports().filter(|&(id, _)| self.ports[id].marked_at.is_some());
        marking.map(|(_, port)| fabric[port.device].island).collect()
    }

    pub fn take(&mut self, fabric: &Fabric, switch: DeviceId) {
        let mut any_deep = false;
        for (id, port) in fabric.ports_of(switch).filter(|(_, port)| port.reading[Count::Marks].is_some()) {
            let marking = &mut self.ports[id];
            marking.unmarked.expire(fabric.now, IDLE_SECONDS);
            if port.reading.grew(Count::Marks) > 0.0 {
                marking.marked_at = Some(fabric.now);
                marking.unmarked.end();
            } else if let Some(window) =
                counted_window(fabric, id).filter(|window| should_mark(fabric, id, window))
            {
                marking.unmarked.hit(
                    fabric.now,
                    window.span,
                    window.depth_bytes.unwrap_or(0.0) * window.span,
                );
                any_deep = true;
            }
        }
        if !any_deep
            && let Some((id, span)) = pausing_unmarked(fabric, switch)
            && !self.marked_during_pause(fabric, switch)
        {
            self.ports[id].unmarked.hit(fabric.now, span, 0.0);
        }
    }

    fn marked_at(&self, fabric: &Fabric, switch: DeviceId) -> Option<Time> {
        fabric.ports_of(switch).filter_map(|(id, _)| self.ports[id].marked_at).max()
    }

    /// Pause that is refreshed less often than marks still shows after the queue behind it has marked and drained.
    fn marked_during_pause(&self, fabric: &Fabric, switch: DeviceId) -> bool {
        let Some(marked_at) = self.marked_at(fabric, switch) else { return false };
        let senders = fabric.ports_of(switch).filter_map(|(id, _)| Some(&fabric.peer_of(id)?.outward));
        let mut passages = fabric.ports_of(switch).map(|(_, port)| &port.inward).chain(senders);
        let unmarked_for = fabric.age(marked_at) + OVERLAP_SAMPLES * fabric[switch].pace;
        passages.any(|passage| passage.pause_reach() > Some(unmarked_for))
    }

    /// Where no port of a switch marks, all its queues count as evidence together. Else each stands alone, since
    /// a queue that is deep for an instant at a sample may mark nothing.
    fn worst(&self, fabric: &Fabric, switch: DeviceId) -> Option<(PortId, bool, Episode)> {
        let ports = || fabric.ports_of(switch).map(|(id, _)| (id, &self.ports[id].unmarked));
        let deep = || ports().filter(|(_, unmarked)| unmarked.is_on());
        let weight = |unmarked: &Episode| unmarked.amount + unmarked.seconds;
        let (root, worst) =
            deep().reduce(|best, other| if weight(other.1) > weight(best.1) { other } else { best })?;
        let marked_at = self.marked_at(fabric, switch);
        let pace = fabric[switch].queue_pace.unwrap_or(fabric[switch].pace);
        let whole_switch = marked_at.is_none_or(|at| at <= worst.since + duration(pace));
        let mut episode = worst.clone();
        for (_, other) in
            deep().filter(|(id, other)| whole_switch && *id != root && Some(other.since) >= marked_at)
        {
            episode.samples += other.samples;
            episode.seconds += other.seconds;
            (episode.since, episode.last) = (episode.since.min(other.since), episode.last.max(other.last));
        }
        Some((root, whole_switch, episode))
    }

    fn symptom(
        &self,
        fabric: &Fabric,
        root: PortId,
        whole: bool,
        episode: &Episode,
        in_use: bool,
    ) -> Option<Symptom> {
        let (device, limits) = (fabric.device_of(root), &fabric.settings(root).ecn);
        let needed = if whole { SURE_SAMPLES } else { 2.0 * SURE_SAMPLES };
        let long_windows = whole && episode.samples >= 2.0 && episode.seconds >= LONG_WINDOWS_SECONDS;
        // Until a switch's marks have shown how often they are refreshed, their standing still may be a cache.
        let stated_off = (0..8).any(|queue| {
            fabric[root].facts.at(FactKey::EcnEnabled, Some(queue)).is_some_and(|on| &**on == "false")
        });
        let unproven = if device.queue_pace.is_some() || stated_off { 0.0 } else { UNPROVEN_REFRESH_SECONDS };
        if (episode.samples < needed && !long_windows) || episode.extent() < unproven {
            return None;
        }
        let lasting = episode.extent() >= limits.warn_seconds + unproven
            && episode.seconds >= limits.warn_seconds / 2.0;
        let sure = episode.samples >= 2.0 * needed || long_windows;
        let own = &self.ports[root].unmarked;
        let detail =
            Detail::Unmarked { whole_switch: whole, samples: own.samples, mean_depth_bytes: own.mean() };
        let symptom =
            Symptom::at_port(fabric, Kind::EcnNotMarking, Cause::NoMarks, root, detail).during(episode);
        let priority = fabric[root].reading.depth.and_then(|depth| depth.queue);
        Some(
            Symptom { priority, intensity: episode.seconds, ..symptom }
                .graded(in_use && lasting && sure, false),
        )
    }
}

fn should_mark(fabric: &Fabric, id: PortId, window: &Window) -> bool {
    let port = &fabric[id];
    let past_its_threshold = port.reading.depth.is_some_and(|depth| {
        let limit =
            port.facts.at(FactKey::EcnMaxBytes, depth.queue).and_then(|limit| limit.parse::<f32>().ok());
        limit.is_some_and(|limit| depth.bytes >= limit)
    });
    let deep = past_its_threshold || window.depth_bytes >= Some(fabric.settings(id).ecn.marking_bytes);
    let moving = window.utilisation >= MOVING_SHARE * fabric.duty(id) && window.held_ratio == 0.0;
    deep && moving && !only_uncounted(fabric, id)
}

/// Marks that reach the host from a switch that has never counted one show that only its counter is missing.
fn only_uncounted(fabric: &Fabric, port: PortId) -> bool {
    fabric.peer_of(port).is_some_and(|peer| peer.reading.rate(Count::MarksReceived) > Some(0.0))
        && fabric.ports_of(fabric[port].device).all(|(_, port)| port.never_counted(Signal::EcnMarkedPackets))
}

/// The busiest egress of a switch that pauses its senders, while traffic moves and nothing is marked. Some queue
/// passed the pause threshold in that window, whether or not its depth is reported.
fn pausing_unmarked(fabric: &Fabric, switch: DeviceId) -> Option<(PortId, f32)> {
    let loads = fabric.ports_of(switch).filter_map(|(id, port)| Some((id, port.queue.window?.utilisation)));
    let (id, _) = loads.reduce(|best, other| if other.1 > best.1 { other } else { best })?;
    let window = counted_window(fabric, id)?;
    let pauses =
        fabric.ports_of(switch).any(|(_, port)| port.inward.has_pause()) || window.pushed_back_share > 0.0;
    // A port that is held sends little that could be marked, and one that stalls its peer may have no queue.
    let excused = fabric.ports_of(switch).any(|(id, port)| {
        let held = port.queue.window.is_some_and(|window| {
            window.held_ratio > 0.0 && window.utilisation < MOVING_SHARE * fabric.duty(id)
        });
        port.reading.rate(Count::Marks) > Some(0.0) || held || fabric.inflow(id).stalled
    });
    let busy = window.utilisation >= BUSY_SHARE * fabric.duty(id) && window.held_ratio == 0.0;
    (pauses && busy && !excused && !only_uncounted(fabric, id)).then_some((id, window.span))
}
