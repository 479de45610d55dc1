//! Faults that no switch counts, and what looks like them to a probe.

use fabricscope_model::Kind;

use super::draft::{Draft, Label, Span};
use super::script::Scenario;
use crate::wiring::{DeviceId, PortId};

const SHARED_LINK: &str = "shared_link";
const SHARED_SWITCH: &str = "shared_switch";

/// The share that the user chose, or else one of `usual`. The seed's other choices are the same either way.
fn share(draft: &mut Draft, usual: &[f64]) -> f64 {
    let drawn = draft.random.pick(usual);
    draft.loss.take().unwrap_or(drawn)
}

fn lose_at(draft: &mut Draft, egresses: &[PortId]) {
    let share = share(draft, &Scenario::LOSS_SHARES);
    egresses.iter().for_each(|&port| draft.set(port, |port| &mut port.silent_loss, share));
}

/// Without probes, the NICs' counters can at best show the loss as unexplained.
fn as_loss(label: &mut Label, cause: &'static str) {
    label.cause(cause).or(Kind::UnexplainedLoss);
}

fn lossy_switch(draft: &mut Draft, port: PortId) {
    lose_at(draft, &draft.siblings(port));
    as_loss(draft.label_device(Kind::SilentLoss, draft.device(port)), SHARED_SWITCH);
}

/// The link loses packets in one direction.
fn lossy_link(draft: &mut Draft, lower_end: PortId) {
    let ends = draft.ends(lower_end);
    let egress = draft.random.pick(&ends);
    lose_at(draft, &[egress]);
    as_loss(draft.label(Kind::SilentLoss, &ends), SHARED_LINK);
}

pub fn lossy_spine(draft: &mut Draft) {
    let uplink = draft.uplink();
    lossy_switch(draft, draft.peer(uplink));
}

pub fn lossy_leaf(draft: &mut Draft) {
    let uplink = draft.uplink();
    lossy_switch(draft, uplink);
}

pub fn lossy_uplink(draft: &mut Draft) {
    let uplink = draft.uplink();
    lossy_link(draft, uplink);
}

pub fn lossy_nic(draft: &mut Draft) {
    let nic = draft.nic();
    lossy_link(draft, nic);
}

/// As from a damaged entry in a forwarding table: the same flows are lost every time.
pub fn black_hole(draft: &mut Draft) {
    let (uplink, share) = (draft.uplink(), share(draft, &[0.05, 0.1, 0.25]));
    let spine_port = draft.peer(uplink);
    for port in draft.siblings(spine_port) {
        draft.set(port, |port| &mut port.black_hole, share);
    }
    as_loss(draft.label_device(Kind::SilentLoss, draft.device(spine_port)), SHARED_SWITCH);
}

pub fn standing_queue(draft: &mut Draft) {
    let (uplink, seconds) = (draft.uplink(), draft.random.within(1e-3..10e-3));
    draft.set(uplink, |port| &mut port.hidden_queue_seconds, seconds);
    draft.label(Kind::HighLatency, &draft.ends(uplink)).cause(SHARED_LINK);
}

/// One host forwards as before, but neither probes nor reports.
fn stop_agent(draft: &mut Draft, span: Span) -> DeviceId {
    let nic = draft.nic();
    draft.stop_agent(span, draft.device(nic));
    draft.device(nic)
}

pub fn agent_restart(draft: &mut Draft) {
    let span = draft.start..draft.start + draft.random.within(1.0..20.0);
    stop_agent(draft, span);
}

pub fn agent_stopped(draft: &mut Draft) {
    let host = stop_agent(draft, draft.span());
    draft.label_device(Kind::TelemetryLost, host);
}

pub fn stray_probe_loss(draft: &mut Draft) {
    let share = draft.random.within(1e-4..5e-4);
    draft.hardware.devices.iter_mut().for_each(|host| host.missed_probes = share);
}
