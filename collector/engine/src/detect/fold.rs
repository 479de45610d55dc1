//! Folds symptoms into their causes.

use std::collections::BTreeMap;

use fabricscope_model::{FactKey, Kind, Severity};

use super::Memories;
use super::cause::Cause;
use super::finding::{Family, Finding, Key};
use crate::fabric::{Fabric, PortId};

/// Folds, but lets no symptom that has outlived its cause stand as the cause of something new.
pub(super) fn fold_without(
    fabric: &Fabric,
    memories: &Memories,
    mut findings: Vec<Finding>,
    is_leftover: impl Fn(&Finding) -> bool,
) -> Vec<Finding> {
    let folded = fold(fabric, memories, findings.clone());
    let spent: Vec<_> =
        folded.iter().filter(|cause| !cause.absorbed.is_empty() && is_leftover(cause)).collect();
    if spent.is_empty() {
        return folded;
    }
    findings.retain(|finding| {
        !spent.iter().any(|old| (old.kind, &old.keys[0]) == (finding.kind, &finding.keys[0]))
    });
    fold(fabric, memories, findings)
}

fn fold(fabric: &Fabric, memories: &Memories, findings: Vec<Finding>) -> Vec<Finding> {
    let mut findings: Vec<_> = one_a_link(findings).into_iter().map(Some).collect();
    let mut by_kind: BTreeMap<Kind, Vec<usize>> = BTreeMap::new();
    for (position, finding) in findings.iter().flatten().enumerate() {
        by_kind.entry(finding.kind).or_default().push(position);
    }
    // Damaged frames thin out as they spread, so the farthest link is folded first.
    if let Some(errors) = by_kind.get_mut(&Kind::LinkErrors) {
        let count = |position: usize| {
            findings[position].as_ref().and_then(|f| f.port).map_or(0.0, |port| error_count(memories, port))
        };
        errors.sort_by(|&a, &b| count(a).total_cmp(&count(b)));
    }
    for (symptom_kind, cause_kinds) in CAUSES {
        for &position in by_kind.get(&symptom_kind).into_iter().flatten() {
            let Some(mut symptom) = findings[position].take() else { continue };
            let mut causes = cause_kinds.iter().filter_map(|kind| by_kind.get(kind)).flatten();
            let explains = |&&other: &&usize| {
                findings[other].as_ref().is_some_and(|cause| explains(fabric, memories, cause, &symptom))
            };
            match causes.find(explains).and_then(|&other| findings[other].as_mut()) {
                Some(cause) => {
                    if cause.kind != Kind::DeviceDown && symptom.kind != Kind::TelemetryLost {
                        cause.severity = cause.severity.max(symptom.severity);
                    }
                    // Lanes of one module, or the two ends of a link, are the same fault whichever shows first.
                    if cause.kind == symptom.kind
                        && !matches!(cause.kind, Kind::Congestion | Kind::LinkErrors | Kind::DeviceDown)
                    {
                        cause.keys.append(&mut symptom.keys);
                    }
                    cause.absorb(symptom);
                }
                None => findings[position] = Some(symptom),
            }
        }
    }
    let mut findings = findings.into_iter().flatten().collect::<Vec<_>>();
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
        (ConfigMismatch, &[DeviceDown, Miscabled, LinkDegraded, ConfigMismatch]),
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
    let beside =
        cause.port.is_some_and(|port| fabric.ends(port).any(|end| fabric[end].device == symptom.device));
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
        (DeviceDown, LinkDown | LinkFlap) => reached || fall_together(fabric, cause, symptom),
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
        (ConfigMismatch, ConfigMismatch) => {
            reached && cause.cause != Cause::Firmware && symptom.cause != Cause::Firmware
        }
        (ConfigMismatch, EcnNotMarking) => cause.cause == Cause::Ecn && same_device,
        (ConfigMismatch, _) if queueing => beside && !matches!(cause.cause, Cause::Firmware | Cause::Mtu),
        (ConfigMismatch, LosslessDrops) => reached && !matches!(cause.cause, Cause::Firmware | Cause::Ecn),
        (ConfigMismatch, _) => same_link && cause.cause == Cause::PfcIgnored,
        (LinkDegraded, ConfigMismatch) => same_link && symptom.cause == Cause::Speed,
        (LinkDegraded | LinkDown | LinkFlap, _) if queueing => {
            let current =
                cause.port.is_some_and(|port| fabric.age(cause.last) <= 30.0 + 2.0 * fabric.link_pace(port));
            current && (same_link || reached || cause.port.is_some_and(rerouted))
        }
        (EcnNotMarking | LosslessDrops, _) => same_device,
        (CnpNotWorking, _) => {
            beside || cause.port.is_some_and(|port| symptom.reach.binary_search(&port).is_ok())
        }
        (Congestion | EcmpImbalance, _) => {
            let feeds = symptom
                .port
                .and_then(|port| fabric.peer_of(port))
                .is_some_and(|peer| peer.device == cause.device);
            feeds && !same_link && cause.severity >= symptom.severity
        }
        (_, LinkErrors) if symptom.cause == Cause::Upstream => {
            cause.port.is_some_and(|port| fabric.ends(port).any(|end| error_count(memories, end) > 0.0))
        }
        (_, LinkErrors) => ports.is_some_and(|(first, second)| passed_on(fabric, memories, first, second)),
        _ => {
            ports.is_some_and(|(a, b)| share_a_module(fabric, a, b)) || fall_together(fabric, cause, symptom)
        }
    }
}

fn error_count(memories: &Memories, port: PortId) -> f32 {
    memories[port].errors.corruption.as_ref().map_or(0.0, |errors| errors.spell.amount)
}

/// Whether the damaged frames at `second` may be those that came in over the link of `first`.
fn passed_on(fabric: &Fabric, memories: &Memories, first: PortId, second: PortId) -> bool {
    let count = |port: PortId| error_count(memories, port);
    let from = fabric.peer_of(second).map(|peer| peer.device).filter(|&device| !fabric[device].is_host);
    memories[second].errors.may_be_passed_on()
        && fabric.ends(first).any(|end| Some(fabric[end].device) == from && count(end) >= count(second))
}

/// Whether two links are lanes of one breakout.
fn share_a_module(fabric: &Fabric, a: PortId, b: PortId) -> bool {
    let module = |port: PortId| Some((fabric[port].device, fabric[port].facts.get(FactKey::Module)?));
    fabric.ends(a).filter_map(module).any(|own| fabric.ends(b).filter_map(module).any(|other| own == other))
}

/// A port with no known peer that falls at the same moments as another such, or as a whole device, is taken for
/// its other end.
fn fall_together(fabric: &Fabric, cause: &Finding, symptom: &Finding) -> bool {
    let unlinked = |port: PortId| fabric[port].peer.is_none();
    let Some(port) = symptom.port.filter(|&port| unlinked(port) && cause.port.is_none_or(unlinked)) else {
        return false;
    };
    let slack = 1.0 + fabric.link_pace(port).max(fabric[cause.device].pace);
    let near = |a, b| crate::seconds(a, b).max(crate::seconds(b, a)) <= slack;
    let falls = matches!(symptom.kind, Kind::LinkFlap | Kind::LinkDown);
    falls && near(cause.since, symptom.since) && (cause.port.is_none() || near(cause.last, symptom.last))
}

/// Flaps, errors, low light and low speed on one link are one fault, named by its most telling sign.
fn one_a_link(findings: Vec<Finding>) -> Vec<Finding> {
    let (mut links, mut kept): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|f| f.keys[0].family == Family::Link && f.cause != Cause::Upstream);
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
                // A flapping link is down now and then, which says nothing more.
                if finding.kind != Kind::LinkDown || finding.severity > Severity::Info {
                    leader.absorb(Finding { keys: Vec::new(), ..finding });
                }
            }
            None => {
                leaders.extend(finding.keys.iter().map(|key| (key.clone(), kept.len())));
                kept.push(finding);
            }
        }
    }
    kept
}
