//! What a fault's signs say together that none says alone: which end to service, and whether to page.

use fabricscope_model::{FactKey, Severity, Time};

use super::finding::{Finding, Suspect};
use super::upstream::victims;
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::time::{duration, seconds};
use crate::tuning::explain::*;

pub(super) fn conclude(fabric: &Fabric, finding: &mut Finding) {
    match finding.sign.detail {
        Detail::Flaps { .. } | Detail::Errors(_) | Detail::BitErrors { .. }
            if finding.cause != Cause::Upstream =>
        {
            blame_a_module(fabric, finding);
        }
        Detail::Speed { .. } if is_congested_for_long(fabric, finding) => {
            finding.severity = Severity::Critical
        }
        Detail::NicPause
            if finding.severity == Severity::Warning && crosses_a_spine(fabric, &finding.sign) =>
        {
            finding.severity = Severity::Critical;
        }
        Detail::UnseenPause { .. } => {
            if let Some(host) = silent_host(fabric, &finding.sign) {
                let nics = &fabric[host].ports;
                (finding.device, finding.port) = (host, (nics.len() == 1).then(|| nics[0]));
                finding.suspect = Some(Suspect::SilentHost);
            }
        }
        _ => {}
    }
}

/// By its readings, or else for being new or unusual. A flap's root moves to it; errors stay where they are counted.
fn blame_a_module(fabric: &Fabric, finding: &mut Finding) {
    let accused = finding.parts.iter().enumerate().find(|(_, part)| matches!(part.detail, Detail::Optic(_)));
    let by_readings =
        accused.and_then(|(position, part)| Some((Suspect::ByReadings(position), part.port?, part.cause)));
    let ends = || finding.port.into_iter().flat_map(|port| fabric.ends(port));
    let by_facts =
        || ends().find_map(|end| Some((unusual_module(fabric, end)?, end, Cause::SuspectedMiscoding)));
    let Some((suspect, port, cause)) = by_readings.or_else(by_facts) else { return };
    finding.suspect = Some(suspect);
    if matches!(finding.sign.detail, Detail::Flaps { .. }) {
        (finding.cause, finding.device, finding.port) = (Cause::Optic, fabric[port].device, Some(port));
    } else {
        finding.cause = cause;
    }
}

fn unusual_module(fabric: &Fabric, port: PortId) -> Option<Suspect> {
    // Trouble that outlives a swap was there before the new module.
    let is_new = fabric[port].module_changed_at.is_some_and(|at| fabric.age(at) < NEW_MODULE_SECONDS);
    if is_new && !fabric[port].swapped_for_a_fault {
        return Some(Suspect::NewModule(port));
    }
    let part = fabric[port].facts.get(FactKey::ModulePart)?;
    let siblings = fabric.ports_of(fabric[port].device).filter(|&(other, _)| other != port);
    let mut parts = siblings.filter_map(|(_, sibling)| sibling.facts.get(FactKey::ModulePart));
    let others = parts.try_fold(0, |count, other| (other != part).then_some(count + 1))?;
    (others >= FEWEST_OTHER_MODULES).then_some(Suspect::OddModule(port))
}

fn is_congested_for_long(fabric: &Fabric, finding: &Finding) -> bool {
    let Some(port) = finding.port else { return false };
    finding.effects.iter().any(|effect| {
        let on_the_link = fabric.ends(port).any(|end| Some(end) == effect.port);
        let limit = fabric.settings(port).link.degraded_page_seconds;
        on_the_link && matches!(effect.detail, Detail::Queue { seconds, .. } if seconds >= limit)
    })
}

/// Whether a NIC's pause holds up an uplink into a spine, and so other hosts' traffic.
fn crosses_a_spine(fabric: &Fabric, pause: &Symptom) -> bool {
    let has_lasted = seconds(pause.since, pause.last) >= BOUND_SPREAD_SECONDS;
    let holds_an_uplink = |port: PortId| {
        let flow = &fabric[port].flow;
        let hard =
            flow.stalled || (flow.held && flow.ratio() >= SPREAD_RATIO && (flow.is_measured() || has_lasted));
        hard && fabric.far_device(port).is_some_and(|far| far.tier > 1)
    };
    let reached = || victims(fabric, &pause.blocked_ports(fabric), pause.priority, HOPS_TO_A_SPINE);
    pause.last == fabric.now && reached().into_iter().any(|victim| holds_an_uplink(victim.port))
}

/// The one host that fell silent just before a stall, where no switch can vouch for it: a hung NIC often takes
/// its host's agent with it.
fn silent_host(fabric: &Fabric, stall: &Symptom) -> Option<DeviceId> {
    let pace = fabric.link_pace(stall.ports().next()?);
    let just_before =
        |at: Time| at <= stall.since + duration(pace) && seconds(at, stall.since) <= HANG_LEAD.at(pace);
    let mut silent = fabric.devices().filter(|&(id, host)| {
        let fell_silent = host.is_host && !host.live && host.heard_at.is_some_and(just_before);
        let unwatched = || {
            !host.ports.is_empty() && fabric.ports_of(id).all(|(nic, _)| fabric.inflow(nic).hold.is_none())
        };
        fell_silent && (host.island.is_none() || host.island == fabric[stall.device].island) && unwatched()
    });
    silent.next().filter(|_| silent.next().is_none()).map(|(id, _)| id)
}
