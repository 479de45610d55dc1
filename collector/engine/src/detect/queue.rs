//! An egress that keeps a queue although nothing pauses it: oversubscribed, badly hashed to, or slower than stated.

use fabricscope_model::{Kind, Signal};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, gigabits, link_name, percent};
use super::pressure::{depth, is_deep, is_marking, marked_share, traffic_span};
use super::spell::Spell;
use crate::fabric::{Fabric, PortId};

/// An egress paused for this share of the time may owe its queue to that.
const PAUSED_RATIO: f32 = 0.1;
/// A queue that stands at less than this share of line rate is not explained by load.
const SLOW_UTILISATION: f32 = 0.7;
/// How far the rate of a port that runs flat out may wander.
const PLATEAU: f32 = 0.15;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Queue {
    /// Full and backed up; weighed by the seconds in which the queue was seen standing.
    pub full: Spell,
    /// Backed up at one steady rate, far below its speed; weighed by utilisation.
    slow: Spell,
    /// The highest utilisation of that spell.
    ceiling: f32,
    /// Utilisation, averaged over about ten seconds.
    load: f32,
}

impl Queue {
    /// Keeps congestion that had another cause from counting once that cause is gone.
    pub fn excuse(&mut self, record_seconds: f32) {
        self.full.leak((self.full.seconds - record_seconds).max(0.0));
    }

    pub fn is_backed_up(&self) -> bool {
        self.full.lasted(3.0) || self.slow.lasted(3.0)
    }
}

pub(super) fn detect(fabric: &Fabric, memories: &mut Memories, findings: &mut Vec<Finding>) {
    for (id, port) in fabric.ports().filter(|(_, port)| !fabric[port.device].is_host) {
        let (span, queue) = (traffic_span(fabric, id), &mut memories[id].queue);
        let Some(utilisation) = port.flow.utilisation else {
            *queue = Queue::default();
            continue;
        };
        if span <= 0.0 {
            continue;
        }
        queue.load += (utilisation - queue.load) * (span / 10.0).min(1.0);
        let limits = &fabric.settings(id).congestion;
        let paused = port.flow.held && port.flow.ratio() >= PAUSED_RATIO;
        let deep = is_deep(fabric, id);

        let full = utilisation >= limits.utilisation_ratio && !paused && {
            let pauses_senders =
                || fabric.ports_of(port.device).any(|(other, _)| other != id && fabric.inflow(other).held);
            deep == Some(true)
                || is_marking(fabric, id) == Some(true)
                || (deep.is_none() && utilisation >= 0.9 && pauses_senders())
        };
        // A long sample averages bursts into what looks like a full link, so it must be fuller to count as standing.
        let standing = deep != Some(false) && (span < 5.0 || utilisation >= 0.9);
        queue.full.judge(fabric.now, span, full.then_some(if standing { span } else { 0.0 }), 1.5);

        // A port with a queue and no pause always sends at line rate, so a lower rate is its true speed.
        if let Some(depth) = depth(fabric, id) {
            let queued = is_marking(fabric, id)
                .map_or(deep == Some(true), |marking| marking && depth >= limits.queue_bytes / 2.0);
            let unpaused = port.flow.hold.is_some_and(|hold| hold.ratio < 0.02);
            if utilisation > queue.ceiling * (1.0 + PLATEAU) || !queue.slow.is_on() {
                (queue.slow, queue.ceiling) = (Spell::default(), utilisation);
            }
            let slow = queued
                && unpaused
                && (queue.ceiling * (1.0 - PLATEAU)..SLOW_UTILISATION).contains(&utilisation)
                && utilisation >= 0.005;
            queue.ceiling = queue.ceiling.max(utilisation);
            queue.slow.judge(fabric.now, span, slow.then_some(utilisation * span), 1.0);
        }

        let Queue { full: spell, slow, .. } = &memories[id].queue;
        if full && spell.lasted(limits.record_seconds) {
            findings.push(congested(fabric, memories, id, spell));
        } else if slow.last == fabric.now && slow.lasted(5.0) && slow.samples >= 2.0 {
            findings.push(slower_than_stated(fabric, id, slow));
        }
    }
}

fn congested(fabric: &Fabric, memories: &Memories, port: PortId, spell: &Spell) -> Finding {
    let limits = &fabric.settings(port).congestion;
    let (name, utilisation) = (fabric.name(port), fabric[port].flow.utilisation.unwrap_or_default());
    let imbalance = imbalance(fabric, memories, port);
    let (kind, cause) = match imbalance {
        Some((_, idle)) => (Kind::EcmpImbalance, if idle { Cause::IdleUplink } else { Cause::Hashing }),
        None if fabric.far_device(port).is_some_and(|far| far.is_host) => (Kind::Congestion, Cause::Incast),
        None => (Kind::Congestion, Cause::HotSpot),
    };

    let chronic = spell.lasted(limits.warn_seconds) && spell.samples >= 3.0 && spell.mean() >= 0.7;
    let linger = if chronic { fabric.settings(port).pause.quiet_seconds } else { 3.0 };
    let mut finding =
        Finding::at_port(fabric, kind, cause, port).during(spell, linger).graded(chronic, false);
    finding.priority = fabric[port].reading.depth.and_then(|depth| depth.index);
    finding.headline = format!("{} is oversubscribed", link_name(fabric, port));
    let text = format!("{name} sent at {} of its speed and was not paused", percent(utilisation));
    finding.measure(fabric, port, "tx_utilisation", utilisation, text);
    if let Some((mean, _)) = imbalance {
        finding.headline += " while other uplinks have room";
        let text = format!("The uplinks of {} averaged {} of their speed", name.device, percent(mean));
        finding.measure(fabric, port, "uplink_mean_utilisation", mean, text);
    }
    finding.measure_queue(fabric, port);
    if marked_share(fabric, port).is_none() {
        finding.lacks(
            fabric,
            port,
            Signal::EcnMarkedPackets,
            "its queue is inferred from the pause that it causes",
        );
    }
    finding.trace_victims(fabric, &[port], 0);
    finding.measure_harm(fabric, finding.reach.clone().into_iter());
    finding
}

/// For an uplink far busier than its siblings: their mean load, and whether one carries nothing.
fn imbalance(fabric: &Fabric, memories: &Memories, port: PortId) -> Option<(f32, bool)> {
    let tier = fabric.device_of(port).tier;
    let is_uplink = |id: PortId| {
        fabric.far_device(id).is_some_and(|far| far.tier > tier)
            && fabric.link_up(id) != Some(false)
            && fabric[id].flow.speed_bps == fabric[port].flow.speed_bps
            && fabric[id].flow.utilisation.is_some()
    };
    let uplinks = fabric.ports_of(fabric[port].device).filter(|&(id, _)| is_uplink(id));
    let loads: Vec<_> = uplinks.map(|(id, _)| memories[id].queue.load).collect();
    let mean = loads.iter().sum::<f32>() / loads.len() as f32;
    // One of two uplinks can never carry much more than their mean, so it is set against the other alone.
    let factor = fabric.settings(port).congestion.imbalance_factor;
    let factor = if loads.len() == 2 { 2.0 * factor / (1.0 + factor) } else { factor };
    let lopsided = is_uplink(port) && loads.len() >= 2 && memories[port].queue.load >= factor * mean;
    lopsided.then(|| (mean, loads.iter().any(|&load| load < 0.001)))
}

fn slower_than_stated(fabric: &Fabric, port: PortId, spell: &Spell) -> Finding {
    let settings = fabric.settings(port);
    let sure = spell.samples >= 10.0;
    let mut finding = Finding::at_port(fabric, Kind::LinkDegraded, Cause::LowThroughput, port)
        .during(spell, if sure { settings.pause.quiet_seconds } else { 3.0 })
        .graded(sure, sure && spell.lasted(settings.link.degraded_page_seconds));
    let stated = fabric[port].flow.speed_bps.unwrap_or_default();
    let (reached, stated) = (gigabits(stated * spell.mean()), gigabits(stated));
    finding.headline = format!("{} carries at most {reached} of its {stated}", link_name(fabric, port));
    let text = format!(
        "{} sent at a steady {} of its speed with a queue and no pause",
        fabric.name(port),
        percent(spell.mean())
    );
    finding.measure(fabric, port, "tx_utilisation", spell.mean(), text);
    finding.measure_queue(fabric, port);
    finding.trace_victims(fabric, &[port], 0);
    finding
}
