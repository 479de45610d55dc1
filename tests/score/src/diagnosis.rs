//! Runs the engine, and lists every root that it ever named.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input, Member, Origin, Record, Severity, Time};
use fabricscope_sim::Truth;

/// One root of one incident.
#[derive(Debug, Clone)]
pub struct Claim {
    /// The incident when it last had this root.
    pub incident: Arc<Incident>,
    pub root: Member,
    /// When the incident first had this root, with this kind.
    pub made_at: Time,
    /// Whether the incident was merged into another, or let this root go.
    pub withdrawn: bool,
}

impl Claim {
    /// Whether it has the fault's kind and root, and had not ended before the fault began.
    pub fn names(&self, truth: &Truth) -> bool {
        truth.accepts(self.incident.kind, &self.root.device, self.root.port.as_deref()) && self.reaches(truth)
    }

    pub fn reaches(&self, truth: &Truth) -> bool {
        self.root.ended_at.is_none_or(|end| end >= truth.started_at)
    }

    /// Whether anyone was given a ticket or a page.
    pub fn notified(&self) -> bool {
        self.incident.severity > Severity::Info && self.incident.silenced_by.is_none()
    }

    pub fn paged(&self) -> bool {
        self.notified() && self.incident.severity == Severity::Critical
    }
}

pub struct Diagnosis {
    engine: Engine,
    origin: Arc<Origin>,
    /// Every change, with its time.
    changes: Vec<(Time, Arc<Incident>)>,
    now: Time,
}

impl Diagnosis {
    pub fn new() -> Self {
        let origin = Origin { fabric: "default".into(), collector: "score".into(), epoch: Time::default() };
        Self {
            engine: Engine::new(origin.fabric.clone()),
            origin: Arc::new(origin),
            changes: Vec::new(),
            now: Time::default(),
        }
    }

    pub fn take(&mut self, at: Time, input: Input) {
        self.now = self.now.max(at);
        let changes = self.engine.apply(&Record { origin: self.origin.clone(), sequence: 0, at, input });
        self.changes.extend(changes.into_iter().map(|incident| (at, Arc::new(incident))));
    }

    pub fn finish(&mut self) -> Vec<Claim> {
        let last = self.engine.finish().into_iter().chain(self.engine.incidents().cloned());
        self.changes.extend(last.map(|incident| (self.now, Arc::new(incident))));
        claims(&self.changes)
    }
}

/// Every root that an incident had in any of its states, in order of opening.
pub fn claims(changes: &[(Time, Arc<Incident>)]) -> Vec<Claim> {
    let mut incidents: BTreeMap<_, Vec<Claim>> = BTreeMap::new();
    for (at, incident) in changes {
        let claims = incidents.entry((incident.detected_at, &incident.id)).or_default();
        claims.iter_mut().for_each(|claim| claim.withdrawn = true);
        for root in incident.roots() {
            let same = |claim: &Claim| {
                (claim.incident.kind, &claim.root.device, &claim.root.port)
                    == (incident.kind, &root.device, &root.port)
            };
            let earlier = claims.iter().position(same).map(|position| claims.remove(position));
            let made_at = earlier.map_or(*at, |earlier| earlier.made_at);
            claims.push(Claim {
                incident: incident.clone(),
                root,
                made_at,
                withdrawn: incident.merged_into.is_some(),
            });
        }
    }
    incidents.into_values().flatten().collect()
}
