//! Small fabrics for the tests. Each port is named `to-` and its peer.

use std::sync::Arc;

use fabricscope_engine::{LinkView, PortView};
use fabricscope_model::{Incident, Job, PortRef, Scheduler, Time};
use serde_json::json;

use crate::{Footprint, Seat, Wiring};

fn link(one: &str, other: &str) -> LinkView {
    let port = |device: &str, peer: &str| PortView {
        up: Some(true),
        ..PortView::new(PortRef::new(device, format!("to-{peer}")), u8::from(!device.starts_with(['g', 'i'])))
    };
    LinkView::new(port(one, other), Some(port(other, one)))
}

fn links(cables: &str) -> Vec<LinkView> {
    cables.split_whitespace().filter_map(|cable| cable.split_once('-')).map(|(a, b)| link(a, b)).collect()
}

/// Two pods of two leaves under one core, and a host on a switch of its own.
pub fn links_of_three_tiers() -> Vec<LinkView> {
    links(
        "gpu1-leaf1 gpu2-leaf1 gpu3-leaf2 gpu4-leaf2 gpu5-leaf3 gpu6-leaf3 gpu7-leaf4 gpu8-leaf4
         leaf1-spine1 leaf1-spine2 leaf2-spine1 leaf2-spine2 leaf3-spine3 leaf3-spine4 leaf4-spine3 leaf4-spine4
         spine1-core1 spine2-core1 spine3-core1 spine4-core1 island1-leaf9",
    )
}

pub fn three_tiers() -> Arc<Wiring> {
    Arc::new(Wiring::new(&links_of_three_tiers()))
}

/// Two rails. `gpu1` and `gpu2` share their leaves.
pub fn rails() -> Arc<Wiring> {
    Arc::new(Wiring::new(&links(
        "gpu1-leaf1 gpu1-leaf2 gpu2-leaf1 gpu2-leaf2 gpu3-leaf3 gpu3-leaf4
         leaf1-spine1 leaf2-spine1 leaf3-spine1 leaf4-spine1",
    )))
}

pub fn footprint(wiring: Arc<Wiring>, hosts: &str) -> Footprint {
    Footprint::new(wiring, Seat::all(&hosts.parse().unwrap()))
}

pub fn at(second: i64) -> Time {
    Time::from_secs(1_790_000_000 + second)
}

/// A ticket that is open from second 40.
pub fn incident(kind: &str, at_fault: &str, device: &str, port: Option<&str>) -> Incident {
    serde_json::from_value(json!({
        "id": "one", "fabric": "lab", "kind": kind, "cause": "unknown", "severity": "warning", "state": "open",
        "at_fault": at_fault, "title": "", "action": "", "root": { "device": device, "port": port },
        "started_at": at(40), "detected_at": at(43), "affected": [], "evidence": [], "unobserved": [],
    }))
    .unwrap()
}

pub fn job(id: &str, hosts: &str, start: i64, end: Option<i64>) -> Job {
    Job {
        id: id.into(),
        raw_id: None,
        scheduler: Scheduler::Slurm,
        name: "train".into(),
        user: "ada".into(),
        hosts: hosts.parse().unwrap(),
        gpus: Some(8),
        state: if end.is_some() { "failed" } else { "running" }.into(),
        started_at: at(start),
        ended_at: end.map(at),
    }
}
