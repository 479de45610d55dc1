//! Links, optics, slots, cables and whole devices.

use fabricscope_model::Kind;

use super::draft::{ALWAYS, Draft};
use crate::hardware::{LANES, Optic};
use crate::wiring::{DeviceId, PortId, Tier};

/// Longer than a NIC's retries last.
const OUTAGE_SECONDS: f64 = 12.0;

/// The link loses its signal again and again: quickly at first, as when it retrains into the same fault.
fn flap(draft: &mut Draft, ports: &[PortId]) {
    let mut next = draft.start;
    for (count, down) in draft.episodes(0.4..2.0, 2.0..3.0).into_iter().enumerate() {
        if count < 4 || down.start >= next {
            next = down.end + draft.random.within(4.0..16.0);
            ports
                .iter()
                .for_each(|&port| draft.set_during(down.clone(), port, |port| &mut port.locked, false));
        }
    }
}

/// Takes a module from sound to its worst over `seconds`; `harm` is told how far it has come, from 0 to 1.
fn degrade(draft: &mut Draft, port: PortId, seconds: u32, harm: impl Fn(&mut Optic, f64)) {
    for second in 0..=seconds {
        let (mut optic, start) = (draft.hardware.ports[port].optic.clone(), draft.start + f64::from(second));
        harm(&mut optic, f64::from(second + 1) / f64::from(seconds + 1));
        if start < draft.end {
            draft.set_during(start..draft.end, port, |port| &mut port.optic, optic);
        }
    }
}

fn dim_laser(draft: &mut Draft, port: PortId, seconds: u32) {
    let (lane, dbm) = (draft.random.below(LANES), draft.random.within(-7.0..-5.3));
    degrade(draft, port, seconds, |optic, harm| {
        optic.tx_dbm[lane] += harm * (dbm - optic.tx_dbm[lane]);
        optic.bias_amperes[lane] += harm * (0.096 - optic.bias_amperes[lane]);
    });
}

fn soil(draft: &mut Draft, port: PortId) {
    let (lane, loss_db) = (draft.random.below(LANES), draft.random.within(5.0..9.0));
    degrade(draft, port, 0, |optic, _| optic.path_loss_db[lane] += loss_db);
}

fn heat(draft: &mut Draft, port: PortId, seconds: u32) {
    let celsius = draft.random.within(76.0..84.0);
    degrade(draft, port, seconds, |optic, harm| optic.celsius += harm * (celsius - optic.celsius));
}

pub fn link_flap(draft: &mut Draft) {
    let port = draft.any_port();
    flap(draft, &[port]);
    draft.label(Kind::LinkFlap, &draft.ends(port));
}

pub fn flap_with_dying_laser(draft: &mut Draft, port: PortId) {
    flap(draft, &[port]);
    dim_laser(draft, port, 0);
    draft.label(Kind::LinkFlap, &[port]).cause("optic");
}

pub fn flapping_optic(draft: &mut Draft) {
    let port = draft.any_port();
    flap_with_dying_laser(draft, port);
}

pub fn flapping_dirty_optic(draft: &mut Draft) {
    let port = draft.any_port();
    flap(draft, &[port]);
    soil(draft, port);
    draft.label(Kind::LinkFlap, &draft.ends(port)).cause("optic");
}

pub fn flapping_hot_optic(draft: &mut Draft) {
    let port = draft.any_port();
    flap(draft, &[port]);
    heat(draft, port, 0);
    draft.label(Kind::LinkFlap, &[port]).cause("optic");
}

pub fn flapping_breakout(draft: &mut Draft) {
    let nic = draft.nic();
    let ports: Vec<_> = draft.nics_beside(nic)[..2].iter().map(|&nic| draft.peer(nic)).collect();
    draft.hardware.ports[ports[1]].optic.module = ports[0];
    flap(draft, &ports);
    draft.label(Kind::LinkFlap, &ports);
}

pub fn miscoded_optic(draft: &mut Draft) {
    let port = draft.any_port();
    flap(draft, &[port]);
    degrade(draft, port, 0, |optic, _| (optic.qualified, optic.error_floor) = (false, -4.5));
    draft.label(Kind::LinkFlap, &draft.ends(port));
}

pub fn dirty_connector(draft: &mut Draft) {
    let port = draft.any_port();
    soil(draft, port);
    draft.label(Kind::OpticDegraded, &draft.ends(port)).cause("dirty_connector");
}

pub fn damaged_fibre(draft: &mut Draft) {
    let (port, loss_db) = (draft.any_port(), draft.random.within(4.5..8.0));
    for end in draft.ends(port) {
        degrade(draft, end, 0, |optic, _| optic.path_loss_db.iter_mut().for_each(|lane| *lane += loss_db));
    }
    draft.label(Kind::OpticDegraded, &draft.ends(port)).cause("fibre");
}

pub fn dying_laser(draft: &mut Draft) {
    let port = draft.any_port();
    dim_laser(draft, port, 15);
    draft.label(Kind::OpticDegraded, &[port]).cause("dying_laser");
}

pub fn hot_optic(draft: &mut Draft) {
    let port = draft.any_port();
    heat(draft, port, 10);
    draft.label(Kind::OpticDegraded, &[port]).cause("overheating");
}

pub fn rising_fec(draft: &mut Draft) {
    let (port, floor) = (draft.any_port(), draft.random.within(-4.7..-4.0));
    degrade(draft, port, 5, |optic, harm| optic.error_floor += harm * (floor - optic.error_floor));
    draft.label(Kind::LinkErrors, &[port]).or(Kind::OpticDegraded);
}

pub fn corrupt_link(draft: &mut Draft) {
    let (port, share) = (draft.any_port(), 10f64.powf(draft.random.within(-5.5..-2.5)));
    draft.set(port, |port| &mut port.corruption, share);
    draft.label(Kind::LinkErrors, &[port]);
}

pub fn corrupt_link_cut_through(draft: &mut Draft) {
    draft.hardware.cut_through = true;
    corrupt_link(draft);
}

/// The damage is done inside the switch, so the receivers count CRC errors while their FEC stays clean.
fn damage_frames(draft: &mut Draft, switch: DeviceId) {
    let share = 10f64.powf(draft.random.within(-5.5..-3.5));
    for port in draft.wiring.devices[switch].ports.clone() {
        if !draft.wiring.ports[port].upward {
            draft.set(port, |port| &mut port.damages_frames, share);
        }
    }
    draft.label_device(Kind::LinkErrors, switch);
}

pub fn corrupting_switch(draft: &mut Draft) {
    let switch = switch(draft);
    damage_frames(draft, switch);
}

pub fn corrupting_leaf(draft: &mut Draft) {
    let nic = draft.nic();
    damage_frames(draft, draft.device(draft.peer(nic)));
}

pub fn long_outage(draft: &mut Draft) {
    draft.busy();
    if !draft.timed {
        draft.end = draft.start + OUTAGE_SECONDS;
    }
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.locked, false);
    draft.label(Kind::LinkDown, &draft.ends(nic));
}

pub fn link_down(draft: &mut Draft) {
    draft.lasting();
    let port = draft.any_port();
    for end in draft.ends(port) {
        draft.set(end, |port| &mut port.locked, false);
        draft.set(end, |port| &mut port.optic.path_loss_db, [60.0; LANES]);
    }
    draft.label(Kind::LinkDown, &draft.ends(port));
}

pub fn stuck_in_init(draft: &mut Draft) {
    draft.lasting();
    let port = draft.any_port();
    retrain(draft, port, draft.start);
    draft.set(port, |port| &mut port.activated, false);
    draft.label(Kind::LinkDown, &draft.ends(port));
}

fn retrain(draft: &mut Draft, port: PortId, time: f64) {
    draft.set_during(time..time + 0.8, port, |port| &mut port.locked, false);
}

pub fn slow_link(draft: &mut Draft) {
    draft.lasting();
    let port = draft.any_port();
    let speed_bps = draft.wiring.ports[port].speed_bps / draft.random.pick(&[2.0, 4.0]);
    retrain(draft, port, draft.start);
    retrain(draft, port, draft.end);
    draft.set(port, |port| &mut port.speed_bps, speed_bps);
    draft.label(Kind::LinkDegraded, &draft.ends(port));
}

pub fn slow_link_unreported(draft: &mut Draft) {
    draft.busy();
    let (uplink, share) = (draft.uplink(), draft.random.within(0.08..0.2));
    draft.set(uplink, |port| &mut port.efficiency, share);
    draft.label(Kind::LinkDegraded, &draft.ends(uplink)).or(Kind::Congestion);
}

pub fn slow_pcie(draft: &mut Draft) {
    draft.lasting();
    let nic = draft.nic();
    let port = &draft.hardware.ports[nic];
    let lanes = [8, 4, 2].into_iter().find(|&lanes| port.nic.pcie_bps(lanes) < 0.7 * port.speed_bps);
    draft.set(nic, |port| &mut port.nic.pcie_lanes, lanes.unwrap_or(1));
    draft.label(Kind::PcieDegraded, &[nic]);
}

fn plug(draft: &mut Draft, one: PortId, other: PortId) {
    (draft.hardware.ports[one].peer, draft.hardware.ports[other].peer) = (Some(other), Some(one));
}

pub fn miscabled(draft: &mut Draft) {
    let nic = draft.nic();
    let (planned, ports) = (draft.peer(nic), draft.siblings(draft.peer(nic)));
    let spare = ports[ports.len() - 1];
    draft.hardware.ports[planned].peer = None;
    plug(draft, nic, spare);
    draft.label(Kind::Miscabled, &[nic, spare, planned]).span = ALWAYS;
}

pub fn swapped_cables(draft: &mut Draft) {
    let [one, other] = draft.wiring.halves.clone().map(|hosts| draft.random.pick(&draft.nics_of(&hosts)));
    plug(draft, one, draft.peer(other));
    plug(draft, other, draft.peer(one));
    draft.label(Kind::Miscabled, &[draft.peer(one), draft.peer(other), one, other]).span = ALWAYS;
}

fn switch(draft: &mut Draft) -> usize {
    let tier = draft.random.pick(&[Tier::Leaf, Tier::Spine]);
    let port = draft.random.pick(&draft.ports(tier, false));
    draft.device(port)
}

pub fn switch_down(draft: &mut Draft) {
    let switch = switch(draft);
    draft.turn_off(draft.span(), switch, |device| &mut device.powered);
    draft.label_device(Kind::DeviceDown, switch);
}

pub fn telemetry_lost(draft: &mut Draft) {
    draft.lasting();
    let switch = switch(draft);
    draft.turn_off(draft.span(), switch, |device| &mut device.managed);
    draft.label_device(Kind::TelemetryLost, switch);
}
