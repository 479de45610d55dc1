//! One labelled run: a folder of files, or a seeded simulation.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fabricscope_model::{Cable, Input, Kind, Name, PortRef, Role, Time};
use fabricscope_recording::{cabling, counters};
use fabricscope_sim::{Place, Sampler, Scenario, Settings, Simulation, Truth};
use serde::Deserialize;

pub type Inputs = Box<dyn Iterator<Item = (Time, Input)>>;

/// What is known of a run before it starts.
#[derive(Clone)]
pub struct Labels {
    pub name: String,
    pub start: Time,
    pub cables: Arc<[Cable]>,
    pub truths: Vec<Truth>,
}

pub struct Case {
    pub labels: Labels,
    pub inputs: Inputs,
}

/// A case in memory, which can be run many times.
pub struct Trace {
    pub labels: Labels,
    inputs: Vec<(Time, Input)>,
}

#[derive(Deserialize)]
struct TruthFile {
    scenario: String,
    incidents: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    kind: Kind,
    #[serde(default)]
    other_kinds: Vec<Kind>,
    root: Root,
    #[serde(default)]
    other_roots: Vec<Root>,
    #[serde(default)]
    cycle: Vec<Root>,
    started_at: f64,
    ended_at: Option<f64>,
}

#[derive(Deserialize)]
struct Root {
    device: Name,
    port: Option<Name>,
}

impl Labels {
    pub fn is_leaf(&self, device: &str) -> bool {
        let mut ends =
            self.cables.iter().flat_map(|cable| [(&cable.end, cable.peer_role), (&cable.peer, cable.role)]);
        ends.any(|(end, peer_role)| *end.device == *device && peer_role == Some(Role::Host))
    }

    /// Each cabled port, with its peer.
    pub fn directions(&self) -> impl Iterator<Item = (&PortRef, &PortRef)> {
        self.cables.iter().flat_map(|cable| [(&cable.end, &cable.peer), (&cable.peer, &cable.end)])
    }
}

impl TruthFile {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("truth.json");
        let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        serde_json::from_str(&text).with_context(|| path.display().to_string())
    }
}

impl Trace {
    pub fn has_fault(folder: &Path) -> Result<bool> {
        Ok(!TruthFile::read(folder)?.incidents.is_empty())
    }

    /// Reads `counters.csv.gz` or `counters.csv`, `links.csv` and `truth.json` from `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let file = TruthFile::read(folder)?;
        let cables: Arc<[Cable]> = cabling::read(&folder.join("links.csv"))?.into();
        let packed = folder.join("counters.csv.gz");
        let counters =
            counters::read(&if packed.exists() { packed } else { folder.join("counters.csv") }, "default")?;
        let records = counters.records.map(|record| record.map(|record| (record.at, record.input)));
        let records = records.collect::<Result<Vec<_>, _>>()?;
        let start = records.first().map(|(at, _)| *at);
        let plan = start.map(|at| (at, Input::Cabling(cables.clone())));
        let labels = Labels {
            name: format!("{} {}", folder.file_name().unwrap_or_default().display(), file.scenario),
            start: start.unwrap_or_default(),
            truths: file.incidents.into_iter().map(|label| label.truth(&file.scenario, &cables)).collect(),
            cables,
        };
        Ok(Self { labels, inputs: plan.into_iter().chain(records).collect() })
    }

    pub fn case(&self) -> Case {
        Case { labels: self.labels.clone(), inputs: Box::new(self.inputs.clone().into_iter()) }
    }
}

impl Case {
    /// A simulation whose devices are read once an `interval`.
    pub fn simulate(scenario: &str, settings: &Settings, interval: Duration) -> Result<Self> {
        let simulation = Simulation::new(Scenario::new(scenario, settings)?, Simulation::EPOCH);
        let labels = Labels {
            name: format!("{scenario} seed {}", settings.seed),
            start: simulation.now(),
            cables: simulation.cables().into(),
            truths: simulation.truth(),
        };
        Ok(Self { labels, inputs: Box::new(Sampler::new(simulation, interval)) })
    }
}

impl Label {
    /// Adds the answers that are right without being listed: either end of a slow link, and any port of a
    /// switch that does not mark.
    fn truth(self, scenario: &str, cables: &[Cable]) -> Truth {
        let place = |root: Root| Place { device: root.device, port: root.port };
        let time = |seconds: f64| Time::from_nanos((seconds * 1e3).round() as i64 * 1_000_000);
        let (root, mut other_kinds) = (place(self.root), self.other_kinds);
        let mut other_roots: Vec<_> = self.other_roots.into_iter().chain(self.cycle).map(place).collect();
        match self.kind {
            Kind::LinkDegraded => {
                let ends =
                    cables.iter().flat_map(|cable| [(&cable.end, &cable.peer), (&cable.peer, &cable.end)]);
                let peers = ends
                    .filter(|(end, _)| end.device == root.device && Some(&end.port) == root.port.as_ref());
                other_roots.extend(
                    peers.map(|(_, peer)| Place {
                        device: peer.device.clone(),
                        port: Some(peer.port.clone()),
                    }),
                );
                other_kinds.extend((scenario == "slow_link_unreported").then_some(Kind::Congestion));
            }
            Kind::EcnNotMarking => other_roots.push(Place { device: root.device.clone(), port: None }),
            _ => {}
        }
        let (started_at, ended_at) = (time(self.started_at), self.ended_at.map(time));
        Truth {
            kind: self.kind,
            other_kinds,
            cause: None,
            root,
            other_roots,
            cycle: Vec::new(),
            started_at,
            ended_at,
        }
    }
}
