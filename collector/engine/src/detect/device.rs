//! Devices that have gone: from the fabric, or only from sight.

use std::collections::BTreeMap;

use fabricscope_model::{Affected, Kind, Name, Time, Unobserved};
use serde::{Deserialize, Serialize};

use super::Memories;
use super::cause::Cause;
use super::finding::{Finding, counted, evidence};
use crate::fabric::{Device, DeviceId, Fabric, PortId};

/// Links bounce for about this long after a device has come back.
const SETTLE_SECONDS: f32 = 60.0;

/// A time in which a device had none of its links.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Outage {
    since: Time,
    last: Time,
    was_silent: bool,
}

/// The device's links to others that have been up, if each of them is down or has just been.
fn fallen_links(fabric: &Fabric, memories: &Memories, id: DeviceId) -> Option<Vec<PortId>> {
    let mut fallen = Vec::new();
    for (port_id, port) in fabric.ports_of(id) {
        let history = &memories[port_id].history;
        let is_fabric_link = fabric.peer_of(port_id).map_or(!fabric[id].is_host, |peer| peer.device != id);
        let Some(up) =
            fabric.link_up(port_id).filter(|_| is_fabric_link && history.was_up && !port.reading.shut)
        else {
            continue;
        };
        if up && history.fell_at.is_none_or(|at| fabric.age(at) > 2.0 + 1.5 * fabric.link_pace(port_id)) {
            return None;
        }
        fallen.extend(port.peer.map(|_| port_id));
    }
    Some(fallen)
}

/// Reports devices that lost all their links at once, and takes the blame off those links.
pub(super) fn outages(
    fabric: &Fabric,
    memories: &mut Memories,
    outages: &mut BTreeMap<Name, Outage>,
    findings: &mut Vec<Finding>,
) {
    let now = fabric.now;
    outages.retain(|name, outage| {
        fabric.find_device(name).is_some() && fabric.age(outage.last) <= SETTLE_SECONDS
    });
    for (id, device) in fabric.devices() {
        let fallen = fallen_links(fabric, memories, id).unwrap_or_default();
        let rebooted = |since: Time| device.rebooted_at.is_some_and(|at| at >= since);
        let just_rebooted = rebooted(now - crate::duration(2.0 * device.pace));
        let known = outages.get(&device.name).copied();
        if fallen.is_empty() && known.is_none() && !(device.is_host && just_rebooted) {
            continue;
        }
        let silent = device.heard_at.is_some() && !device.live;
        let window = |port: PortId| 5.0 + device.patience() + 2.0 * fabric.link_pace(port);
        let falls = fallen
            .iter()
            .filter_map(|&port| memories[port].history.fell_at.filter(|&at| fabric.age(at) <= window(port)));
        let together = falls.clone().count() >= if silent || just_rebooted { 1 } else { 2 };
        let outage = match known {
            Some(known) if fallen.is_empty() => known,
            Some(known) => Outage { last: now, was_silent: known.was_silent || silent, ..known },
            None if together || just_rebooted => {
                Outage { since: falls.min().unwrap_or(now), last: now, was_silent: silent }
            }
            None => continue,
        };
        outages.insert(device.name.clone(), outage);
        let forgiven_since = outage.since - crate::duration(5.0 + device.patience());
        for end in fabric.ports_of(id).flat_map(|(port, _)| fabric.ends(port)) {
            memories[end].history.forgive(forgiven_since, now);
        }
        let cause = match (rebooted(outage.since), outage.was_silent || device.heard_at.is_none()) {
            (true, _) => Cause::Reboot,
            (false, true) => Cause::Unresponsive,
            (false, false) => Cause::PortsDown,
        };
        findings.push(down(fabric, id, cause, &outage, &fallen));
    }
}

fn down(fabric: &Fabric, id: DeviceId, cause: Cause, outage: &Outage, fallen: &[PortId]) -> Finding {
    let device = &fabric[id];
    let lasted = crate::seconds(outage.since, outage.last);
    let finding = Finding::at_device(fabric, Kind::DeviceDown, cause, id);
    let mut finding = if device.is_host {
        finding.graded(lasted >= fabric.device_settings(id).link.reboot_seconds, false)
    } else {
        // A leaf cuts its hosts off; a spine costs only capacity.
        let sure = cause != Cause::PortsDown || lasted > device.patience() + 5.0;
        finding.graded(sure, sure && device.tier <= 1)
    };
    (finding.since, finding.last, finding.fading) = (outage.since, outage.last, fallen.is_empty());
    let state = match cause {
        Cause::Reboot => "rebooted",
        Cause::Unresponsive => "is down",
        _ => "has lost all its links",
    };
    finding.headline = format!("{} {state}", device.name);
    if !fallen.is_empty() {
        let text = format!(
            "All {} of {} that can be seen went down together",
            counted(fallen.len(), "link"),
            device.name
        );
        finding.evidence.push(evidence(fabric, id, None, "links_down", fallen.len() as f32, text));
    }
    for (port, peer) in fabric.ports_of(id).filter_map(|(id, port)| Some((id, port.peer?))) {
        let far = fabric.device_of(peer);
        let (device, host) = (far.name.clone(), far.is_host);
        finding.affected.push(Affected {
            device,
            port: fabric[peer].name.clone(),
            hops: 1,
            paused_by: None,
            host,
        });
        finding.reach.extend([port, peer]);
    }
    finding.reach.sort_unstable();
    finding
}

/// Since when a device has been out of sight, and why.
fn blindness<'a>(fabric: &Fabric, device: &'a Device) -> Option<(Time, Option<&'a str>)> {
    let silent_since = device.heard_at.map(|at| at.max(fabric.watching_since));
    match &device.unreachable {
        Some((since, error)) if device.heard_at.is_none_or(|at| at <= *since) || !device.live => {
            Some((silent_since.unwrap_or(*since), Some(error)))
        }
        _ => {
            Some((silent_since.filter(|&at| device.paced && fabric.age(at) > 1.4 * device.patience())?, None))
        }
    }
}

pub(super) fn telemetry(fabric: &Fabric, findings: &mut Vec<Finding>) {
    for (id, device) in fabric.devices() {
        let only_twins = || !device.ports.is_empty() && fabric.ports_of(id).next().is_none();
        let Some((since, error)) = blindness(fabric, device).filter(|_| !only_twins()) else {
            findings.extend(saturated(fabric, id));
            continue;
        };
        let (settings, seconds) = (fabric.device_settings(id), fabric.age(since));
        let samples = if error.is_some() { 2.0 } else { 6.0 };
        let mut wait =
            settings.telemetry.lost_seconds.max(if device.paced { samples * device.period } else { 0.0 });
        // A silent host whose links cannot be seen may only be rebooting.
        let linked = || fabric.ports_of(id).any(|(_, port)| port.peer.is_some());
        if device.is_host
            && linked()
            && fabric.ports_of(id).all(|(port, _)| fabric.link_up(port) != Some(true))
        {
            wait = wait.max(settings.link.reboot_seconds);
        }
        let cause = if error.is_some() { Cause::Unreachable } else { Cause::Silent };
        let mut finding =
            Finding::at_device(fabric, Kind::TelemetryLost, cause, id).graded(seconds >= wait, false);
        finding.since = since;
        finding.headline = match error {
            Some(error) => format!("{} cannot be read: {error}", device.name),
            None => format!("{} has stopped reporting", device.name),
        };
        let text = format!("{} has sent nothing for {seconds:.0} s", device.name);
        finding.evidence.push(evidence(fabric, id, None, "silent_seconds", seconds.round(), text));
        let text = format!("Faults at {} show only as far as its neighbours see them", device.name);
        finding.unobserved.push(Unobserved { device: device.name.clone(), port: None, signal: None, text });
        findings.push(finding);
    }
}

fn saturated(fabric: &Fabric, id: DeviceId) -> Option<Finding> {
    let stuck: Vec<_> =
        fabric.ports_of(id).filter_map(|(id, port)| Some((id, port.reading.saturated?))).collect();
    let &(port, signal) = stuck.first()?;
    let mut finding = Finding::at_device(fabric, Kind::TelemetryLost, Cause::Saturated, id);
    finding.keys[0].port = Some("saturated".into());
    finding.headline =
        format!("{} has a counter stuck at its maximum on {}", fabric[id].name, counted(stuck.len(), "port"));
    let text = format!("{signal} of {} is saturated", fabric.name(port));
    finding.measure(fabric, port, "saturated", 1.0, text);
    for &(port, signal) in stuck.iter().take(10) {
        finding.lacks(fabric, port, signal, "its growth is unknown");
    }
    Some(finding)
}
