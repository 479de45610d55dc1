//! Things that look like faults and are not. None is labelled.

use super::draft::Draft;
use crate::wiring::{DeviceId, Tier};

pub fn training(_: &mut Draft) {}

pub fn heavy_training(draft: &mut Draft) {
    draft.busy();
}

pub fn hot_spot(draft: &mut Draft) {
    let (nic, span) = (draft.nic(), draft.start..draft.start + draft.random.within(3.0..9.0));
    draft.incast(nic, None, &draft.ports(Tier::Host, true), span);
}

pub fn brief_slow_nics(draft: &mut Draft) {
    let mut nics = draft.ports(Tier::Host, true);
    draft.random.shuffle(&mut nics);
    for nic in nics.into_iter().take(3) {
        let start = draft.start + draft.random.within(0.0..40.0);
        let (span, drain) = (start..start + draft.random.within(0.3..1.5), draft.random.within(0.2..0.6));
        draft.set_during(span, nic, |port| &mut port.nic.drain, drain);
    }
}

pub fn checkpoint(draft: &mut Draft) {
    let (storage, period) = (draft.nic(), draft.random.within(35.0..45.0));
    let duty = draft.random.within(3.0..7.0) / period;
    let job = draft.incast(storage, None, &draft.ports(Tier::Host, true), draft.start..f64::INFINITY);
    (job.period, job.duty) = (period, duty);
}

/// The jobs stop, and start again after a silence.
fn interrupt(draft: &mut Draft, killed: bool) {
    let resume = draft.start + draft.random.within(10.0..25.0);
    for mut job in draft.jobs.clone() {
        job.span.start = resume;
        draft.jobs.push(job);
    }
    let first = draft.jobs.len() / 2;
    draft.jobs[..first].iter_mut().for_each(|job| job.span.end = draft.start);
    draft.jobs[0].killed = killed;
}

pub fn job_ends(draft: &mut Draft) {
    interrupt(draft, false);
}

pub fn job_killed(draft: &mut Draft) {
    interrupt(draft, true);
}

pub fn host_reboot(draft: &mut Draft) {
    let nic = draft.nic();
    reboot(draft, draft.device(nic));
}

/// The links return with the host, and bounce once more as its driver loads.
pub fn reboot(draft: &mut Draft, host: DeviceId) {
    let back = draft.start + draft.random.within(15.0..35.0);
    draft.turn_off(draft.start..back, host, |device| &mut device.powered);
    draft.stop_agent(back..back + 6.0, host);
    for nic in draft.wiring.devices[host].ports.clone() {
        draft.set_during(back + 2.0..back + 4.0, nic, |port| &mut port.locked, false);
    }
}

pub fn port_shut_down(draft: &mut Draft) {
    let (nic, uplink) = (draft.nic(), draft.uplink());
    let port = draft.random.pick(&[draft.peer(nic), uplink, draft.peer(uplink)]);
    // Operators lighten the load before they take capacity away.
    draft.jobs[0].load = 0.4;
    draft.set(port, |port| &mut port.admin_up, false);
}

pub fn maintenance(draft: &mut Draft) {
    let uplink = draft.uplink();
    let (spine, back) = (draft.device(draft.peer(uplink)), draft.start + draft.random.within(20.0..35.0));
    draft.jobs[0].load = 0.4;
    draft.turn_off(draft.start..back, spine, |device| &mut device.powered);
    draft.windows.push((spine, (draft.start - 10.0).max(0.0)..back + 600.0));
}

pub fn counter_clear(draft: &mut Draft) {
    for delay in [0.0, 7.0, 19.0] {
        let device = draft.random.below(draft.wiring.devices.len());
        draft.at(draft.start + delay, move |hardware| hardware.devices[device].clears += 1);
    }
}

pub fn collector_gap(draft: &mut Draft) {
    let span = draft.start..draft.start + draft.random.within(3.0..8.0);
    for device in 0..draft.wiring.devices.len() {
        draft.turn_off(span.clone(), device, |device| &mut device.managed);
    }
}

/// Half the lanes of a slot that is twice as fast as the port needs.
pub fn ample_narrow_pcie(draft: &mut Draft) {
    draft.hardware.ports.iter_mut().for_each(|port| port.nic.pcie_gigatransfers *= 2);
    let nic = draft.nic();
    draft.hardware.ports[nic].nic.pcie_lanes /= 2;
}

/// One passing event after another, a few minutes apart.
pub fn eventful(draft: &mut Draft) {
    let events: [fn(&mut Draft); 4] = [brief_slow_nics, counter_clear, collector_gap, host_reboot];
    let (storage, nics) = (draft.nic(), draft.ports(Tier::Host, true));
    let checkpoints = draft.incast(storage, None, &nics, draft.start + 30.0..f64::INFINITY);
    (checkpoints.period, checkpoints.duty) = (900.0, 0.008);
    while draft.start < draft.horizon {
        draft.random.pick(&events)(draft);
        draft.start += draft.random.within(300.0..1500.0);
    }
}
