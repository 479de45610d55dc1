//! Links that go down and return or stay down, and devices that lose all their links at once.

use std::collections::BTreeMap;

use fabricscope_model::{Kind, Name, Time};
use serde::{Deserialize, Serialize};

use super::history::History;
use super::per_port::PerPort;
use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::time::{duration, seconds};
use crate::tuning::link::*;
use crate::tuning::observe::OVERDUE_SAMPLES;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Detector {
    pub ports: PerPort<History>,
    blackouts: BTreeMap<Name, Blackout>,
}

/// A time in which a device had none of its links.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Blackout {
    since: Time,
    last: Time,
    was_silent: bool,
    /// A device that is being removed loses its role first.
    of_a_host: bool,
    fallen: usize,
}

impl Detector {
    pub fn take(&mut self, fabric: &Fabric, device: DeviceId) {
        for (id, port) in fabric.ports_of(device) {
            if port.stirred || !self.ports[id].is_at_rest() {
                self.ports[id].update(fabric, id);
            }
        }
    }

    pub fn judge(&mut self, fabric: &Fabric, symptoms: &mut Vec<Symptom>) {
        self.blackouts.retain(|name, blackout| {
            fabric
                .find_device(name)
                .is_some_and(|id| fabric.age(blackout.last) <= BOOT_SETTLE.at(fabric[id].pace))
        });
        for (device, _) in fabric.devices() {
            symptoms.extend(self.blackout(fabric, device));
        }
        for (id, port) in fabric.ports() {
            let history = &self.ports[id];
            if history.downs.is_empty() && history.outage.is_none() {
                continue;
            }
            let knows_more = |peer: PortId| self.ports[peer].downs.len().cmp(&history.downs.len());
            if port
                .peer
                .map(knows_more)
                .is_some_and(|more| more.is_gt() || (more.is_eq() && !fabric.leads_link(id)))
            {
                continue;
            }
            let (flaps, outage) = (flapping(fabric, history, id), staying_down(fabric, history, id));
            if outage.as_ref().is_some_and(Symptom::notifies) {
                fabric.ends(id).for_each(|end| self.ports[end].outage_notified = true);
            }
            symptoms.extend([flaps, outage].into_iter().flatten());
        }
    }

    /// The device's links to others that have been up, if each of them is down or has just been. After a reboot half
    /// are enough, since its own counters are cleared and some peers may not have been read yet.
    fn fallen_links(&self, fabric: &Fabric, id: DeviceId, just_rebooted: bool) -> Option<Vec<PortId>> {
        let (mut fallen, mut standing) = (Vec::new(), 0);
        for (port_id, port) in fabric.ports_of(id) {
            let history = &self.ports[port_id];
            let is_fabric_link =
                fabric.peer_of(port_id).map_or(!fabric[id].is_host, |peer| peer.device != id);
            let counts = is_fabric_link && history.was_up && !port.reading.shut;
            let Some(up) = fabric.link_up(port_id).filter(|_| counts) else { continue };
            match up && !fabric.is_within(history.fell_at, JUST_FALLEN, port_id) {
                true if just_rebooted => standing += 1,
                true => return None,
                false => fallen.extend(port.peer.map(|_| port_id)),
            }
        }
        (fallen.len() >= standing).then_some(fallen)
    }

    /// Finds a device that has lost all its links at once, and takes the blame off those links.
    fn blackout(&mut self, fabric: &Fabric, id: DeviceId) -> Option<Symptom> {
        let (now, device) = (fabric.now, &fabric[id]);
        let rebooted = |since: Time| device.rebooted_at.is_some_and(|at| at >= since);
        let just_rebooted = rebooted(now - duration(JUST_FALLEN.at(device.pace)));
        let fallen = self.fallen_links(fabric, id, just_rebooted).unwrap_or_default();
        let known = self.blackouts.get(&device.name).copied();
        if fallen.is_empty() && known.is_none() && !(device.is_host && just_rebooted) {
            return None;
        }
        let silent = device.heard_at.is_some() && !device.live;
        let falls = fallen.iter().filter_map(|&port| {
            let History { fell_at, down_since, .. } = self.ports[port];
            let window = FALLING_TOGETHER.at(fabric.link_pace(port)) + device.patience();
            fell_at.max(down_since).filter(|&at| fabric.age(at) <= window)
        });
        // One link is all its links only if no other has passed out of sight.
        let is_lost = |port: PortId| {
            self.ports[port].was_up
                && fabric.link_up(port).is_none()
                && fabric.far_device(port).is_some_and(|far| far.heard_at.is_some())
        };
        let one_is_enough = silent && (device.is_host || !device.ports.iter().any(|&port| is_lost(port)));
        let together = falls.clone().count() >= if one_is_enough { 1 } else { 2 };
        let blackout = match known {
            Some(known) if fallen.is_empty() => known,
            Some(known) => {
                Blackout { last: now, was_silent: known.was_silent || silent, fallen: fallen.len(), ..known }
            }
            None if together || just_rebooted => Blackout {
                since: falls.min().unwrap_or(now),
                last: now,
                was_silent: silent,
                of_a_host: device.is_host,
                fallen: fallen.len(),
            },
            None => return None,
        };
        self.blackouts.insert(device.name.clone(), blackout);
        let forgiven_since = blackout.since - duration(FALLING_TOGETHER.seconds + device.patience());
        for end in fabric.ports_of(id).flat_map(|(port, _)| fabric.ends(port)) {
            self.ports[end].forgive(forgiven_since, now);
        }
        let cause = match (rebooted(blackout.since), blackout.was_silent || device.heard_at.is_none()) {
            (true, _) => Cause::Reboot,
            (false, true) => Cause::Unresponsive,
            (false, false) => Cause::PortsDown,
        };
        Some(device_down(fabric, id, cause, &blackout))
    }
}

fn device_down(fabric: &Fabric, id: DeviceId, cause: Cause, blackout: &Blackout) -> Symptom {
    let (device, Blackout { since, last, fallen, .. }) = (&fabric[id], *blackout);
    let symptom = Symptom::at_device(fabric, Kind::DeviceDown, cause, id, Detail::DeviceDown { fallen });
    let symptom = Symptom { since, last, intensity: fallen as f32, ..symptom };
    if blackout.of_a_host || device.is_host {
        return symptom.graded(seconds(since, last) >= fabric.device_settings(id).link.reboot_seconds, false);
    }
    // A leaf cuts its hosts off; a spine costs only capacity.
    let sure =
        cause != Cause::PortsDown || seconds(since, last) > device.patience() + FALLING_TOGETHER.seconds;
    symptom.graded(sure, sure && device.tier <= 1)
}

fn flapping(fabric: &Fabric, history: &History, id: PortId) -> Option<Symptom> {
    let limits = &fabric.settings(id).link;
    let &last = history.downs.last().filter(|&&at| fabric.age(at) < limits.quiet_seconds)?;
    let within = |window: f32| history.downs.iter().filter(|&&at| seconds(at, last) <= window).count();
    let (recent, today) = (within(limits.flap_seconds), within(DAY_SECONDS));
    // A ticket fixes the root, so both ends get one sample in which to accuse a module.
    let heard_both = fabric[id].peer.is_none() || fabric.age(history.downs[0]) >= fabric.link_pace(id);
    let critical = heard_both && recent as f32 >= limits.flap_downs;
    let warning = heard_both && today as f32 >= limits.daily_downs;
    // A down is a flap only once the link has returned, and a port that is shut down is no flap at all.
    let has_returned = recent > usize::from(history.down_since.is_some());
    let shown =
        critical || (history.shut_since.is_none() && (warning || (has_returned && !history.outage_notified)));

    let mut since = last;
    for &at in history.downs.iter().rev() {
        since = if seconds(at, since) < limits.quiet_seconds { at } else { break };
    }
    let (downs, window_seconds) =
        if recent > 1 || today == 1 { (recent, limits.flap_seconds) } else { (today, DAY_SECONDS) };
    let detail = Detail::Flaps { downs, window_seconds };
    let symptom = Symptom::at_port(fabric, Kind::LinkFlap, Cause::Unknown, handier_end(fabric, id), detail);
    Some(
        Symptom { since, last, intensity: downs as f32, ..symptom }.graded(warning, critical).shown_if(shown),
    )
}

fn staying_down(fabric: &Fabric, history: &History, id: PortId) -> Option<Symptom> {
    let (outage, limits) = (history.outage.as_ref()?, &fabric.settings(id).link);
    let initialising = fabric.ends(id).find(|&end| fabric[end].reading.initialising);
    let missing = fabric.ends(id).find(|&end| Some(end) == outage.missing_end);
    if !(history.was_up || fabric[id].is_planned() || initialising.or(missing).is_some()) {
        return None;
    }
    // Where nothing shows that the host has run since, it may only be rebooting.
    let may_be_booting = fabric.ends(id).any(|end| {
        let (host, ran_until) = (fabric.device_of(end), outage.since + duration(RUNNING_PROOF_SECONDS));
        let other_link_up = || {
            fabric
                .ports_of(fabric[end].device)
                .any(|(nic, _)| nic != end && fabric.link_up(nic) == Some(true))
        };
        host.is_host && (host.heard_at < Some(ran_until) || !host.live) && !other_link_up()
    });
    let wait = match (may_be_booting, outage.was_in_use || missing.is_some()) {
        (true, _) => limits.reboot_seconds,
        (false, true) => limits.outage_seconds.min(limits.down_seconds),
        (false, false) => limits.down_seconds,
    };
    let fatal =
        outage.killed_requests && outage.was_in_use && !may_be_booting && fabric.link_pace(id) > wait / 2.0;

    let is_long = outage.seconds() >= wait.max(fabric.link_pace(id) / 2.0);
    // A switch whose sample is overdue may have died with all its links.
    let may_have_died = |end: PortId| {
        let switch = fabric.device_of(end);
        !switch.is_host
            && switch.live
            && fabric.age(switch.heard_at.unwrap_or(fabric.now)) > OVERDUE_SAMPLES * switch.period
    };
    let warning = history.outage_notified || ((fatal || is_long) && !fabric.ends(id).any(may_have_died));
    let is_over = history.down_since.is_none();
    let shown = warning || (!is_over && outage.seconds() >= RECORD_SECONDS);

    let (cause, root) = match (missing, initialising) {
        (Some(nic), _) => (Cause::NicMissing, nic),
        (None, Some(end)) => (Cause::StuckInInit, end),
        (None, None) => (Cause::Unknown, handier_end(fabric, id)),
    };
    let symptom = Symptom::at_port(fabric, Kind::LinkDown, cause, root, Detail::Outage { is_over });
    let (since, last, unseen) = (outage.since, outage.last, fabric.link_up(id).is_none());
    Some(
        Symptom { since, last, unseen, intensity: outage.seconds(), ..symptom }
            .graded(warning, false)
            .shown_if(shown),
    )
}

/// Where either end is right: one that is monitored, and of those a switch's, which can be shut from afar.
fn handier_end(fabric: &Fabric, link: PortId) -> PortId {
    let awkward = |&end: &PortId| {
        (fabric.device_of(end).heard_at.is_none(), fabric.device_of(end).is_host, fabric[end].rank)
    };
    fabric.ends(link).min_by_key(awkward).unwrap_or(link)
}
