//! Lost packets, broken congestion control, and settings that differ.

use fabricscope_model::Kind;

use super::draft::{ALWAYS, Draft};
use crate::hardware::Pause;
use crate::wiring::Tier;

pub fn headroom_drops(draft: &mut Draft) {
    let (nic, shortfall) = (draft.nic(), draft.random.within(1e-3..2e-2));
    draft.set(draft.peer(nic), |port| &mut port.headroom_shortfall, shortfall);
    draft.press_from(nic);
    draft.label(Kind::LosslessDrops, &[draft.peer(nic)]);
}

pub fn egress_drops(draft: &mut Draft) {
    let (nic, limit) = (draft.nic(), draft.random.within(1.0..2.0));
    draft.set(draft.peer(nic), |port| &mut port.egress_buffer, limit);
    draft.press(nic, None);
    draft.label(Kind::LosslessDrops, &[draft.peer(nic)]);
}

pub fn silent_loss(draft: &mut Draft) {
    let (uplink, share) = (draft.uplink(), 10f64.powf(draft.random.within(-4.5..-3.0)));
    for port in draft.siblings(uplink) {
        if draft.wiring.ports[port].upward {
            draft.set(port, |port| &mut port.silent_loss, share);
        }
    }
    draft.label_device(Kind::UnexplainedLoss, draft.device(uplink));
}

pub fn pfc_mismatch(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.pause, Pause::Off);
    draft.press_from(nic);
    draft.label(Kind::ConfigMismatch, &draft.ends(nic)).or(Kind::LosslessDrops);
}

pub fn link_wide_pause(draft: &mut Draft) {
    let nic = draft.nic();
    for port in draft.ends(nic) {
        draft.set(port, |port| &mut port.pause, Pause::LinkWide);
    }
    draft.press_from(nic);
    draft.label(Kind::ConfigMismatch, &draft.ends(nic));
}

pub fn wrong_priority(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.nic.lossless, false);
    draft.press_from(nic);
    draft.label(Kind::ConfigMismatch, &draft.ends(nic)).or(Kind::UnexplainedLoss);
}

/// The smaller MTU still holds a RoCE packet, so only the setting shows.
pub fn mtu_mismatch(draft: &mut Draft) {
    let port = draft.any_port();
    draft.set(port, |port| &mut port.mtu, 4200);
    draft.label(Kind::ConfigMismatch, &[port]);
}

pub fn ecn_mismatch(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(draft.peer(nic), |port| &mut port.ecn, Some((0.3, 1.5)));
    draft.label(Kind::ConfigMismatch, &[draft.peer(nic)]);
}

pub fn firmware_mismatch(draft: &mut Draft) {
    let nic = draft.nic();
    draft.hardware.ports[nic].nic.firmware = "28.36.1010";
    draft.label(Kind::ConfigMismatch, &[nic]).span = ALWAYS;
}

fn stop_marking(draft: &mut Draft, ecn: Option<(f64, f64)>) {
    let nic = draft.nic();
    let leaf = draft.peer(nic);
    for port in draft.siblings(leaf) {
        draft.set(port, |port| &mut port.ecn, ecn);
    }
    draft.incast(nic, None, &draft.ports(Tier::Host, true), draft.span());
    draft.label_device(Kind::EcnNotMarking, draft.device(leaf)).or(Kind::ConfigMismatch);
}

pub fn ecn_off(draft: &mut Draft) {
    stop_marking(draft, None);
}

pub fn ecn_threshold_too_high(draft: &mut Draft) {
    stop_marking(draft, Some((400.0, 800.0)));
}

pub fn cnp_not_sent(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.nic.sends_cnps, false);
    draft.press(nic, None);
    draft.label(Kind::CnpNotWorking, &[nic]);
}

pub fn cnp_ignored(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(nic, |port| &mut port.nic.heeds_cnps, false);
    draft.press_from(nic);
    draft.label(Kind::CnpNotWorking, &[nic]);
}

pub fn cnp_lost(draft: &mut Draft) {
    let nic = draft.nic();
    draft.set(draft.peer(nic), |port| &mut port.forwards_cnps, false);
    draft.press_from(nic);
    draft.label(Kind::CnpNotWorking, &[draft.peer(nic), nic]);
}
