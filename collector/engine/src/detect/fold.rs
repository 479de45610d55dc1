//! Folds symptoms into their causes, and crowds into one finding.

use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Kind, Severity};

use super::Memories;
use super::cause::Cause;
use super::finding::{Family, Finding, Key, counted, evidence};
use crate::fabric::{Fabric, PortId};

pub(super) fn fold(fabric: &Fabric, memories: &Memories, findings: Vec<Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> = one_a_link(findings).into_iter().map(Some).collect();
    let mut by_kind: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
    for (position, finding) in findings.iter().flatten().enumerate() {
        by_kind.entry(finding.kind).or_default().push(position);
    }
    for (symptom_kind, cause_kinds) in CAUSES {
        for &position in by_kind.get(&symptom_kind).into_iter().flatten() {
            let Some(symptom) = findings[position].take() else { continue };
            let mut causes = cause_kinds.iter().filter_map(|kind| by_kind.get(kind)).flatten();
            let explains = |&&other: &&usize| {
                findings[other].as_ref().is_some_and(|cause| explains(fabric, memories, cause, &symptom))
            };
            match causes.find(explains).and_then(|&other| findings[other].as_mut()) {
                Some(cause) => {
                    if cause.kind != Kind::DeviceDown && symptom.kind != Kind::TelemetryLost {
                        cause.severity = cause.severity.max(symptom.severity);
                    }
                    cause.absorb(symptom);
                }
                None => findings[position] = Some(symptom),
            }
        }
    }
    let mut findings = crowds(fabric, findings.into_iter().flatten().collect());
    // Pause with no known source is the symptom of any that is found.
    let sourced = |finding: &&mut Finding| STORMS.contains(&finding.kind) && finding.cause != Cause::Unknown;
    if let Some(source) = findings.iter_mut().find(sourced) {
        source.absorbed.push(Key { family: Family::Pause, device: None, port: None });
    }
    findings
}

const STORMS: [Kind; 3] = [Kind::PauseStorm, Kind::CreditStall, Kind::PfcDeadlock];

/// Each kind that can be a symptom, with the kinds that can cause it. A symptom comes before its causes.
const CAUSES: [(Kind, &[Kind]); 15] = {
    use Kind::*;
    const OF_QUEUES: &[Kind] = &[
        PauseStorm,
        CreditStall,
        PfcDeadlock,
        DeviceDown,
        LinkDegraded,
        LinkDown,
        LinkFlap,
        EcnNotMarking,
        CnpNotWorking,
        ConfigMismatch,
        LosslessDrops,
        Congestion,
        EcmpImbalance,
    ];
    [
        (Congestion, OF_QUEUES),
        (EcmpImbalance, OF_QUEUES),
        (TelemetryLost, &[DeviceDown, PauseStorm, CreditStall]),
        (LosslessDrops, &[ConfigMismatch, PauseStorm, CreditStall, PfcDeadlock, DeviceDown]),
        (EcnNotMarking, &[ConfigMismatch]),
        (UnexplainedLoss, &[ConfigMismatch]),
        (PauseStorm, &[PcieDegraded, ConfigMismatch]),
        (CreditStall, &[PcieDegraded]),
        (ConfigMismatch, &[DeviceDown, Miscabled, LinkDegraded]),
        (LinkErrors, &[DeviceDown, LinkErrors, OpticDegraded, LinkFlap]),
        (OpticDegraded, &[DeviceDown, OpticDegraded]),
        (LinkDegraded, &[DeviceDown]),
        (LinkDown, &[DeviceDown, Miscabled, LinkDown]),
        (LinkFlap, &[DeviceDown, LinkFlap]),
        (DeviceDown, &[DeviceDown]),
    ]
};

fn explains(fabric: &Fabric, memories: &Memories, cause: &Finding, symptom: &Finding) -> bool {
    use Kind::*;
    let same_device = cause.device == symptom.device;
    let reached = symptom.port.is_some_and(|port| cause.reach.binary_search(&port).is_ok());
    let ports = cause.port.zip(symptom.port);
    let same_link = ports.is_some_and(|(a, b)| fabric.ends(a).any(|end| end == b));
    let queueing = matches!(symptom.kind, Congestion | EcmpImbalance);
    let between_switches = |port: PortId| fabric.ends(port).all(|end| !fabric.device_of(end).is_host);
    // Traffic that loses a path crowds the other links of the switches that the path joined.
    let rerouted = |lost: PortId| {
        let shares =
            |port| fabric.ends(port).any(|a| fabric.ends(lost).any(|b| fabric[a].device == fabric[b].device));
        queueing
            && between_switches(lost)
            && symptom.port.is_some_and(|port| between_switches(port) && shares(port))
    };
    match (cause.kind, symptom.kind) {
        (DeviceDown, DeviceDown) => {
            let behind_it = |(_, port): (_, &crate::fabric::Port)| {
                port.peer.is_none_or(|p| fabric[p].device == cause.device)
            };
            !fabric[cause.device].is_host && fabric.ports_of(symptom.device).all(behind_it)
        }
        (DeviceDown, _) if queueing => cause.reach.iter().any(|&lost| rerouted(lost)),
        (DeviceDown, TelemetryLost) => same_device,
        (DeviceDown, _) => reached,
        (PauseStorm | CreditStall, TelemetryLost) => same_device && fabric[cause.device].is_host,
        (PauseStorm | CreditStall | PfcDeadlock, _) => {
            // A victim is paused, so a port that is full and not paused has a load of its own.
            same_link || (reached && !queueing && cause.since <= symptom.since + crate::duration(5.0))
        }
        (PcieDegraded, _) => same_link,
        (Miscabled, _) => reached,
        (ConfigMismatch, UnexplainedLoss) => {
            matches!(cause.cause, Cause::PfcPriorities | Cause::PfcIgnored | Cause::Mtu)
        }
        (ConfigMismatch, EcnNotMarking | Congestion | EcmpImbalance) => {
            cause.cause == Cause::Ecn && same_device
        }
        (ConfigMismatch, LosslessDrops) => reached && !matches!(cause.cause, Cause::Firmware | Cause::Ecn),
        (ConfigMismatch, _) => same_link && cause.cause == Cause::PfcIgnored,
        (LinkDegraded, ConfigMismatch) => same_link && symptom.cause == Cause::Speed,
        (LinkDegraded | LinkDown | LinkFlap, _) if queueing => {
            let current =
                cause.port.is_some_and(|port| fabric.age(cause.last) <= 30.0 + 2.0 * fabric.link_pace(port));
            current && (same_link || reached || cause.port.is_some_and(rerouted))
        }
        (EcnNotMarking | LosslessDrops, _) => same_device,
        (CnpNotWorking, _) => same_link || cause.cause == Cause::Lost,
        (Congestion | EcmpImbalance, _) => {
            let feeds = symptom
                .port
                .and_then(|port| fabric.peer_of(port))
                .is_some_and(|peer| peer.device == cause.device);
            feeds && !same_link && cause.severity >= symptom.severity
        }
        (_, LinkErrors) => ports.is_some_and(|(first, second)| passed_on(fabric, memories, first, second)),
        _ => ports.is_some_and(|(a, b)| {
            share_a_module(fabric, a, b) || (same_device && fall_together(fabric, cause, symptom))
        }),
    }
}

/// Whether the damaged frames at `second` may be those that came in over the link of `first`.
fn passed_on(fabric: &Fabric, memories: &Memories, first: PortId, second: PortId) -> bool {
    let count =
        |port: PortId| memories[port].errors.corruption.as_ref().map_or(0.0, |errors| errors.spell.amount);
    let from = fabric.peer_of(second).map(|peer| peer.device).filter(|&device| !fabric[device].is_host);
    memories[second].errors.may_be_passed_on()
        && fabric.ends(first).any(|end| Some(fabric[end].device) == from && count(end) >= count(second))
}

/// Whether two links are lanes of one breakout.
fn share_a_module(fabric: &Fabric, a: PortId, b: PortId) -> bool {
    let module = |port: PortId| Some((fabric[port].device, fabric[port].facts.get(FactKey::Module)?));
    fabric.ends(a).filter_map(module).any(|own| fabric.ends(b).filter_map(module).any(|other| own == other))
}

/// Ports of one device that fall at the same moments, with no known peers, are taken for the ends of one link.
fn fall_together(fabric: &Fabric, a: &Finding, b: &Finding) -> bool {
    let unlinked = |finding: &Finding| finding.port.is_some_and(|port| fabric[port].peer.is_none());
    let near = |x, y| crate::seconds(x, y).max(crate::seconds(y, x)) <= 1.0;
    a.kind == Kind::LinkFlap && unlinked(a) && unlinked(b) && near(a.since, b.since) && near(a.last, b.last)
}

/// Flaps, errors, low light and low speed on one link are one fault, named by its most telling sign.
fn one_a_link(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut links, mut kept): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|f| f.keys[0].family == Family::Link);
    let order = [Kind::LinkFlap, Kind::LinkDown, Kind::OpticDegraded, Kind::LinkErrors, Kind::LinkDegraded];
    links.sort_by_key(|finding| {
        // Low light is believed at once where it comes with errors, and one flap says less than anything else.
        let slight = finding.severity == Severity::Info && finding.kind != Kind::OpticDegraded;
        let lone_flap = slight && finding.kind == Kind::LinkFlap;
        (
            lone_flap,
            slight,
            order.iter().position(|&kind| kind == finding.kind),
            std::cmp::Reverse(finding.severity),
        )
    });
    let mut leaders: BTreeMap<Key, usize> = BTreeMap::new();
    for finding in links {
        match leaders.get(&finding.keys[0]) {
            Some(&position) => {
                let leader = &mut kept[position];
                (leader.severity, leader.since) =
                    (leader.severity.max(finding.severity), leader.since.min(finding.since));
                leader.absorb(Finding { keys: Vec::new(), ..finding });
            }
            None => {
                leaders.extend(finding.keys.iter().map(|key| (key.clone(), kept.len())));
                kept.push(finding);
            }
        }
    }
    kept
}

/// Like complaints from all over one host, or from many devices at once, have one cause between them.
fn crowds(fabric: &Fabric, findings: Vec<Finding>) -> Vec<Finding> {
    use Kind::*;
    let by_host = |finding: &Finding| {
        let of_nics = matches!(finding.kind, PauseStorm | CreditStall | CnpNotWorking | PcieDegraded);
        (of_nics && fabric[finding.device].is_host)
            .then(|| (finding.kind, fabric[finding.device].name.clone()))
    };
    let findings = gather(findings, 2, by_host, |leader, size| {
        leader.headline += &format!(" (as with {} of that host)", counted(size - 1, "other NIC"));
    });
    let by_cause = |finding: &Finding| match finding.kind {
        TelemetryLost => Some((finding.kind, (finding.cause == Cause::Saturated).then_some(finding.cause))),
        PauseStorm | CreditStall if finding.cause == Cause::SlowReceiver => Some((finding.kind, None)),
        CnpNotWorking | ConfigMismatch | EcnNotMarking => Some((finding.kind, Some(finding.cause))),
        Congestion | DeviceDown if finding.severity == Severity::Warning => Some((finding.kind, None)),
        _ => None,
    };
    let size = fabric.base_settings().crowd.size as usize;
    gather(findings, size, by_cause, |leader, size| {
        leader.headline += &format!(" (as with {})", counted(size - 1, "other device"));
        let text = format!("{size} devices show this at once, which points to something that they share");
        leader.evidence.insert(0, evidence(fabric, leader.device, None, "devices", size as f32, text));
        if leader.kind == TelemetryLost && leader.severity == Severity::Warning && is_mostly_blind(fabric) {
            leader.severity = Severity::Critical;
        }
    })
}

fn is_mostly_blind(fabric: &Fabric) -> bool {
    let monitored =
        fabric.devices().filter(|(_, d)| !d.is_host && (d.heard_at.is_some() || d.unreachable.is_some()));
    let (blind, all) =
        monitored.fold((0.0, 0.0), |(blind, all), (_, device)| (blind + f32::from(!device.live), all + 1.0));
    let settings = fabric.base_settings();
    blind >= settings.crowd.size.max(settings.telemetry.page_ratio * all)
}

/// Makes one finding of each group of at least `size`, led by its earliest.
fn gather<G: Ord>(
    findings: Vec<Finding>,
    size: usize,
    group: impl Fn(&Finding) -> Option<G>,
    describe: impl Fn(&mut Finding, usize),
) -> Vec<Finding> {
    let (mut groups, mut kept) = (BTreeMap::<G, Vec<Finding>>::new(), Vec::new());
    for finding in findings {
        match group(&finding) {
            Some(group) => groups.entry(group).or_default().push(finding),
            None => kept.push(finding),
        }
    }
    for mut members in groups.into_values() {
        let count = members.len();
        if count < size {
            kept.append(&mut members);
            continue;
        }
        members.sort_by_key(|finding| (std::cmp::Reverse(finding.severity), finding.since));
        let mut leader = members.remove(0);
        for member in members {
            leader.last = leader.last.max(member.last);
            leader.keys.extend(member.keys);
            leader.absorbed.extend(member.absorbed);
            leader.evidence.extend(member.evidence.into_iter().take(1));
            leader.unobserved.extend(member.unobserved.into_iter().take(1));
            leader.affected.extend(member.affected);
        }
        leader.affected.sort_by(|a, b| (&a.device, &a.port, a.hops).cmp(&(&b.device, &b.port, b.hops)));
        leader.affected.dedup_by(|a, b| a.device == b.device && a.port == b.port);
        leader.affected.sort_by_key(|victim| victim.hops);
        describe(&mut leader, count);
        kept.push(leader);
    }
    kept
}
