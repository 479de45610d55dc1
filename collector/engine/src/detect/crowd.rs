//! Many devices with one complaint are one finding.

use std::collections::BTreeMap;

use fabricscope_model::{Kind, Severity};

use super::cause::Cause;
use super::finding::{Finding, counted, evidence};
use crate::fabric::Fabric;

/// Like complaints from all over one host, or from many devices at once, have one cause between them.
pub(super) fn gather_crowds(fabric: &Fabric, findings: Vec<Finding>) -> Vec<Finding> {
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
            (leader.last, leader.recalled) =
                (leader.last.max(member.last), leader.recalled && member.recalled);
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
