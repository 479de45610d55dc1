//! What is being read, what fails, and what each device leaves unseen.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use fabricscope_model::{FactKey, Kind, Role, Signal, TargetStatus, natural_order};
use fabricscope_pipeline::{DeviceSnapshot, OutletStatus, Sight, visibility};
use serde::Deserialize;

use super::page::{Drawn, MOST_ROWS, Page};
use crate::draw::catalogue::is_found_by_probes;
use crate::draw::text;
use crate::scene::Scene;

#[derive(Deserialize)]
pub(super) struct Filter {
    #[serde(default)]
    q: String,
}

#[derive(Template)]
#[template(path = "targets.html")]
struct Targets<'a> {
    scene: &'a Scene<'a>,
    filter: String,
    up: usize,
    all: usize,
    found: usize,
    rows: Vec<Row>,
    outlets: Vec<OutletStatus>,
    /// How far back the recording reaches.
    lookback: Option<String>,
}

struct Row {
    target: TargetStatus,
    /// Each missing signal, with the faults that it hides or blurs; `None` for a device that gives nothing.
    missing: Option<BTreeMap<String, Vec<String>>>,
}

pub(super) fn page(scene: &Scene<'_>, Filter { q }: Filter) -> Drawn {
    let mut targets = scene.console.targets();
    let (up, all, wanted) =
        (targets.iter().filter(|target| target.up).count(), targets.len(), q.trim().to_lowercase());
    targets.retain(|target| {
        [&target.device, &target.target].iter().any(|name| name.to_lowercase().contains(&wanted))
    });
    let roles: BTreeMap<_, _> = scene.ports().map(|(port, _)| (&port.device, port.role)).collect();
    let role = |target: &TargetStatus| roles.get(&target.device).copied().unwrap_or(Role::Switch);
    targets.sort_by_cached_key(|one| (one.up, one.notes.is_empty(), role(one), natural_order(&one.device)));
    let (found, devices) = (targets.len(), scene.console.fabric.table.snapshot());
    let row = |target: TargetStatus| {
        let device = devices.iter().find(|device| device.name == target.device);
        Row { missing: device.map(|device| missing(device, role(&target))), target }
    };
    let rows = targets.into_iter().take(MOST_ROWS).map(row).collect();
    let outlets = scene.console.fabric.outlets();
    let lookback = scene.console.fabric.lookback().map(|lookback| lookback.describe(scene.now));
    Page::of("Targets", "Targets", &Targets { scene, filter: q, up, all, found, rows, outlets, lookback })
}

fn missing(device: &DeviceSnapshot, role: Role) -> BTreeMap<String, Vec<String>> {
    let signals: BTreeSet<_> = device.readings().map(|reading| reading.series().signal).collect();
    let facts: BTreeSet<_> = device.facts().map(|fact| fact.key).collect();
    let infiniband = signals.contains(&Signal::IbPortState) && !signals.contains(&Signal::PfcRxFrames)
        || device.facts().any(|fact| fact.key == FactKey::LinkLayer && &*fact.value == "infiniband");
    let possible = |kind| match kind {
        Kind::CreditStall => infiniband,
        Kind::PauseStorm
        | Kind::PfcDeadlock
        | Kind::EcnNotMarking
        | Kind::CnpNotWorking
        | Kind::LosslessDrops => !infiniband,
        // The probe mesh is optional, so a host without it lacks nothing.
        _ if is_found_by_probes(kind) => false,
        _ => true,
    };
    let mut missing = BTreeMap::<_, Vec<_>>::new();
    // A fault that only the other role can show is no lack of this device.
    for fault in visibility(&signals, &facts, role)
        .iter()
        .filter(|fault| possible(fault.kind) && !fault.why.starts_with("only "))
    {
        let cost = format!("{} {}", if fault.sight == Sight::None { "hides" } else { "blurs" }, fault.kind);
        for why in fault.why.split("; ").filter(|why| !why.is_empty()) {
            missing.entry(why.to_owned()).or_default().push(cost.clone());
        }
    }
    missing
}
