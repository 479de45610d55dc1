//! Storms, deadlock and congestion.

use fabricscope_model::Kind;

use super::draft::{Draft, Span};
use super::physical;
use crate::physics::Pattern;
use crate::wiring::{PortId, Tier, Transport};

fn storm_kind(draft: &Draft) -> Kind {
    if draft.wiring.shape.transport == Transport::Infiniband { Kind::CreditStall } else { Kind::PauseStorm }
}

/// The NIC's receive pipeline hangs: it takes nothing more, and hands nothing to its host.
fn hang(draft: &mut Draft, nic: PortId, span: Span) {
    draft.set_during(span.clone(), nic, |port| &mut port.ingress_buffer, 0.0);
    draft.set_during(span, nic, |port| &mut port.nic.drain, 0.0);
}

fn stick(draft: &mut Draft, nic: PortId) {
    hang(draft, nic, draft.span());
    draft.label(storm_kind(draft), &[nic]).cause("stuck_nic");
}

pub fn stuck_nic(draft: &mut Draft) {
    let (nic, transmits) = (draft.nic(), draft.random.chance(0.5));
    draft.set(nic, |port| &mut port.nic.transmits, transmits);
    stick(draft, nic);
}

pub fn hung_host(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.nic.transmits, false);
    draft.stop_agent(draft.span(), draft.device(nic));
    stick(draft, nic);
}

pub fn intermittent_storm(draft: &mut Draft) {
    let nic = draft.nic();
    for episode in draft.episodes(4.0..8.0, 5.0..10.0) {
        hang(draft, nic, episode);
    }
    draft.label(storm_kind(draft), &[nic]).cause("stuck_nic");
}

fn arm_switch_watchdogs(draft: &mut Draft) {
    let seconds = draft.random.pick(&[0.2, 0.4, 1.0]);
    for (port, planned) in draft.hardware.ports.iter_mut().zip(&draft.wiring.ports) {
        port.watchdog_seconds = (planned.tier != Tier::Host).then_some(seconds);
    }
}

pub fn watchdog_storm(draft: &mut Draft) {
    arm_switch_watchdogs(draft);
    stuck_nic(draft);
}

pub fn nic_watchdog_storm(draft: &mut Draft) {
    let seconds = draft.random.pick(&[0.1, 2.0, 8.0]);
    for nic in draft.ports(Tier::Host, true) {
        draft.hardware.ports[nic].watchdog_seconds = Some(seconds);
    }
    stuck_nic(draft);
}

pub fn two_storms(draft: &mut Draft) {
    for hosts in draft.wiring.halves.clone() {
        let nic = draft.random.pick(&draft.nics_of(&hosts));
        stick(draft, nic);
        draft.start += draft.random.within(0.0..10.0).min((draft.end - draft.start) / 4.0);
    }
}

fn slow_down(draft: &mut Draft, nic: PortId, share_of_load: f64) {
    draft.set(nic, |port| &mut port.nic.drain, share_of_load * draft.jobs[0].load);
}

pub fn slow_receiver(draft: &mut Draft) {
    draft.busy();
    let (nic, share) = (draft.nic(), draft.random.within(0.15..0.6));
    slow_down(draft, nic, share);
    draft.label(storm_kind(draft), &[nic]).cause("slow_receiver");
}

/// DCQCN slows the few senders before the leaf's buffers fill.
pub fn contained_slow_receiver(draft: &mut Draft) {
    (draft.jobs[0].pattern, draft.jobs[0].duty) = (Pattern::Ring, draft.random.within(0.65..0.85));
    let (nic, share) = (draft.nic(), draft.random.within(0.45..0.65));
    slow_down(draft, nic, share);
    draft.label(Kind::PauseStorm, &[nic]).cause("slow_receiver");
}

pub fn slow_host(draft: &mut Draft) {
    draft.busy();
    let (nic, share) = (draft.nic(), draft.random.within(0.3..0.6));
    for nic in draft.siblings(nic) {
        slow_down(draft, nic, share);
    }
    draft.label_device(storm_kind(draft), draft.device(nic)).cause("slow_receiver");
}

/// A leak leaves one ingress with no buffer.
pub fn switch_storm(draft: &mut Draft) {
    let (nic, uplink) = (draft.nic(), draft.uplink());
    let port = draft.random.pick(&[draft.peer(nic), uplink, draft.peer(uplink)]);
    draft.busy();
    draft.set(port, |port| &mut port.ingress_buffer, 0.0);
    draft.label(storm_kind(draft), &[port]).cause("switch");
}

pub fn whole_switch_storm(draft: &mut Draft) {
    let uplink = draft.uplink();
    let spine = draft.peer(uplink);
    for port in draft.siblings(spine) {
        draft.set(port, |port| &mut port.ingress_buffer, 0.0);
    }
    draft.label_device(Kind::PauseStorm, draft.device(spine)).cause("switch");
}

/// Routes take hold with the next round of messages, so one starts with the fault.
fn start_a_round(draft: &mut Draft) {
    let mut later = draft.jobs[0].clone();
    (draft.jobs[0].span.end, later.span.start) = (draft.start, draft.start);
    draft.jobs.push(later);
}

/// Wrong routes send one leaf's traffic round two spines and a second leaf.
fn bounce(draft: &mut Draft) {
    draft.busy();
    let wiring = draft.wiring.clone();
    let beyond = |port: PortId| wiring.ports[port].peer.map(|peer| wiring.ports[peer].device);
    let mut uplinks = draft.ports(Tier::Leaf, true);
    draft.random.shuffle(&mut uplinks);
    let leaf = |port: PortId| wiring.ports[port].device;
    let find =
        |device, spine| uplinks.iter().copied().find(|&port| leaf(port) == device && beyond(port) == spine);
    // With one leaf to a pod there is no second leaf, and the loop runs between a leaf and its spine.
    let first = uplinks[0];
    let square = uplinks.iter().find_map(|&third| {
        let distinct = leaf(third) != leaf(first) && beyond(third) != beyond(first);
        let (second, fourth) = (find(leaf(third), beyond(first))?, find(leaf(first), beyond(third))?);
        distinct.then(|| vec![first, draft.peer(second), third, draft.peer(fourth)])
    });
    let cycle = square.unwrap_or(draft.ends(first).to_vec());
    let mut ends: Vec<_> = cycle.iter().flat_map(|&port| draft.ends(port)).collect();
    ends.truncate(if cycle.len() == 2 { 2 } else { 8 });
    draft.change(draft.span(), |hardware| &mut hardware.detour, cycle);
    start_a_round(draft);
    draft.label(Kind::PfcDeadlock, &ends);
}

pub fn deadlock(draft: &mut Draft) {
    bounce(draft);
    // Putting the routes right frees nothing.
    if let Some(label) = draft.labels.last_mut() {
        label.span.end = f64::INFINITY;
    }
}

pub fn watchdog_deadlock(draft: &mut Draft) {
    arm_switch_watchdogs(draft);
    bounce(draft);
}

fn congest(draft: &mut Draft, nics: &[PortId]) {
    let target = draft.random.pick(nics);
    draft.incast(target, None, nics, draft.span());
    draft.label(Kind::Congestion, &[draft.peer(target)]);
}

pub fn incast(draft: &mut Draft) {
    congest(draft, &draft.ports(Tier::Host, true));
}

pub fn storm_and_incast(draft: &mut Draft) {
    let [first, second] = draft.split();
    let nic = draft.random.pick(&first);
    stick(draft, nic);
    congest(draft, &second);
}

pub fn storm_and_flap(draft: &mut Draft) {
    let (nic, uplink) = (draft.nic(), draft.uplink());
    stick(draft, nic);
    physical::flap_with_dying_laser(draft, uplink);
}

/// The hash sends most of a leaf's flows up one link.
pub fn ecmp_imbalance(draft: &mut Draft) {
    let job = &mut draft.jobs[0];
    (job.pattern, job.load, job.duty) = (Pattern::AllToAll, 0.95, 0.95);
    start_a_round(draft);
    let uplink = draft.uplink();
    let weight = draft.siblings(uplink).len() as f64 * draft.random.within(3.0..6.0);
    draft.set(uplink, |port| &mut port.hash_weight, weight);
    draft.label(Kind::EcmpImbalance, &[uplink]);
}

/// A stuck NIC under the first leaf and a dying laser on the last uplink, each with a job of its own.
pub fn demo(draft: &mut Draft) {
    draft.lasting();
    let [first, _] = draft.split();
    draft.hardware.ports.iter_mut().for_each(|port| port.best_effort_drops = 200.0);
    for job in &mut draft.jobs {
        job.period = job.period.min(4.0);
        job.duty = if job.pattern == Pattern::Bursts { 0.15 } else { 0.8 };
        job.span.start = job.span.start.min(1.0);
    }
    let (start, end) = (draft.start, draft.end);
    let storms = if draft.timed { vec![draft.span()] } else { draft.episodes(300.0..300.0, 180.0..180.0) };
    for storm in storms {
        (draft.start, draft.end) = (storm.start, storm.end);
        stick(draft, first[2]);
    }
    (draft.start, draft.end) = (start, end);
    let uplinks = draft.ports(Tier::Leaf, true);
    physical::flap_with_dying_laser(draft, uplinks[uplinks.len() - 1]);
}
