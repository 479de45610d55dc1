//! Runs the engine over one degraded input, and marks its incidents against the truth.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_engine::Engine;
use fabricscope_model::{Cable, Incident, Input, Kind, Origin, PortRef, Record, Role, Severity, Time};
use fabricscope_sim::{Place, Truth};

use crate::degrade::{Degradation, Degrader};

/// How one injected fault was diagnosed.
pub struct Verdict {
    pub truth: Truth,
    /// Whether the monitored devices could show where the fault is.
    pub in_sight: bool,
    /// The incident that names it, and the seconds from onset until it did.
    pub named: Option<(Incident, f64)>,
}

pub struct Outcome {
    pub verdicts: Vec<Verdict>,
    /// Incidents above `info` that name no fault and were not silenced, even those merged since.
    pub extras: Vec<Incident>,
    /// Such incidents that tell of a fault out of sight, and say that they cannot place it.
    pub unplaced: Vec<Incident>,
}

pub struct Trial {
    engine: Engine,
    degrader: Degrader,
    origin: Arc<Origin>,
    /// Every change, with its time.
    changes: Vec<(Time, Incident)>,
    now: Time,
}

impl Trial {
    pub fn new(degradation: Degradation, seed: u64, cables: &[Cable]) -> Self {
        let origin = Origin { fabric: "default".into(), collector: "score".into(), epoch: Time::default() };
        Self {
            engine: Engine::new(origin.fabric.clone()),
            degrader: Degrader::new(degradation, seed, cables),
            origin: Arc::new(origin),
            changes: Vec::new(),
            now: Time::default(),
        }
    }

    pub fn take(&mut self, at: Time, input: Input) {
        self.now = at;
        for (at, input) in self.degrader.take(at, input) {
            let changes = self.engine.apply(&Record { origin: self.origin.clone(), sequence: 0, at, input });
            self.changes.extend(changes.into_iter().map(|incident| (at, incident)));
        }
    }

    /// Each incident's last state, in order of opening.
    pub fn finish(&mut self) -> Vec<Incident> {
        self.changes.extend(self.engine.finish().into_iter().map(|incident| (self.now, incident)));
        let states = self.changes.iter().map(|(_, incident)| incident).chain(self.engine.incidents());
        let last: BTreeMap<_, _> =
            states.map(|incident| ((incident.detected_at, &incident.id), incident)).collect();
        last.into_values().cloned().collect()
    }

    pub fn mark(mut self, truths: &[Truth], cables: &[Cable]) -> Outcome {
        let mut incidents = self.finish();
        let mut verdict = |truth: &Truth| {
            let (truth, in_sight) = as_seen(truth, &self.degrader, cables);
            let names = |incident: &Incident| {
                truth.accepts(incident.kind, &incident.root.device, incident.root.port.as_deref())
            };
            let right = |incident: &Incident| {
                names(incident)
                    && incident.merged_into.is_none()
                    && incident.ended_at.is_none_or(|end| end >= truth.started_at)
            };
            let best = (0..incidents.len())
                .rev()
                .filter(|&n| right(&incidents[n]))
                .max_by_key(|&n| incidents[n].severity);
            let named = best.map(|position| {
                let incident = incidents.remove(position);
                let first = self.changes.iter().find(|(_, change)| change.id == incident.id && names(change));
                let at = first.map_or(incident.detected_at, |(at, _)| *at);
                (incident, at.since(truth.started_at).as_secs_f64())
            });
            Verdict { truth, in_sight, named }
        };
        let verdicts: Vec<_> = truths.iter().map(&mut verdict).collect();
        incidents.retain(|incident| incident.severity > Severity::Info && incident.silenced_by.is_none());
        let any_unseen = verdicts.iter().any(|verdict| !verdict.in_sight && verdict.named.is_none());
        let admits = |incident: &Incident| {
            matches!(&*incident.cause, "unknown" | "low_light" | "upstream")
                || incident.kind == Kind::UnexplainedLoss
        };
        let (unplaced, extras) = incidents.into_iter().partition(|incident| any_unseen && admits(incident));
        Outcome { verdicts, extras, unplaced }
    }
}

/// The fault as the monitored devices can show it, and whether they can at all.
fn as_seen(truth: &Truth, degrader: &Degrader, cables: &[Cable]) -> (Truth, bool) {
    let mut truth = truth.clone();
    let Place { device, port } = &truth.root;
    let at_root = |end: &PortRef| end.device == *device && port.as_ref().is_none_or(|port| end.port == *port);
    let links = cables.iter().flat_map(|cable| [(&cable.end, &cable.peer), (&cable.peer, &cable.end)]);
    let links: Vec<_> = links.filter(|(end, _)| at_root(end)).collect();
    let own = !degrader.is_hidden(device);
    let by_peer =
        links.iter().any(|(end, peer)| !degrader.is_hidden(&peer.device) && !degrader.is_unmapped(end));
    let mapped = links.iter().all(|(end, _)| !degrader.is_unmapped(end));
    let on_host = degrader.role(device) == Some(Role::Host);
    let hosts_seen = cables
        .iter()
        .flat_map(|c| [&c.end, &c.peer])
        .any(|end| degrader.role(&end.device) == Some(Role::Host) && !degrader.is_hidden(&end.device));
    let in_sight = match truth.kind {
        Kind::PauseStorm | Kind::CreditStall if on_host => by_peer || (own && truth.kind == Kind::PauseStorm),
        Kind::CreditStall => own && by_peer,
        Kind::PcieDegraded if !own => {
            truth.other_kinds.extend([Kind::PauseStorm, Kind::CreditStall]);
            false
        }
        Kind::LinkFlap if truth.cause == Some("optic") && truth.other_roots.is_empty() => own,
        Kind::LinkFlap | Kind::LinkDown | Kind::DeviceDown | Kind::LinkDegraded | Kind::Congestion => {
            own || by_peer
        }
        Kind::Miscabled => mapped && (own || by_peer),
        Kind::UnexplainedLoss => hosts_seen,
        _ => own,
    };
    (truth, in_sight)
}
