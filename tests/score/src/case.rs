//! One labelled run: a folder of files, or a seeded simulation.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use fabricscope_model::{Cable, Input, Kind, Name, Time};
use fabricscope_recording::{cabling, counters};
use fabricscope_sim::{Place, Sampler, Scenario, Settings, Simulation, Truth};
use serde::Deserialize;

pub type Inputs = Box<dyn Iterator<Item = (Time, Input)>>;

pub struct Case {
    pub name: String,
    pub cables: Arc<[Cable]>,
    pub truths: Vec<Truth>,
    pub inputs: Inputs,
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

impl Case {
    /// Reads `counters.csv.gz` or `counters.csv`, `links.csv` and `truth.json` from `folder`.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join("truth.json");
        let text = std::fs::read_to_string(&path).with_context(|| path.display().to_string())?;
        let file: TruthFile = serde_json::from_str(&text).with_context(|| path.display().to_string())?;
        let cables: Arc<[Cable]> = cabling::read(&folder.join("links.csv"))?.into();
        let packed = folder.join("counters.csv.gz");
        let counters =
            counters::read(&if packed.exists() { packed } else { folder.join("counters.csv") }, "default")?;
        let records = counters.records.map(|record| record.map(|record| (record.at, record.input)));
        let records = records.collect::<Result<Vec<_>, _>>()?;
        let plan = records.first().map(|(at, _)| (*at, Input::Cabling(cables.clone())));
        Ok(Self {
            name: format!("{} {}", folder.file_name().unwrap_or_default().display(), file.scenario),
            truths: file.incidents.into_iter().map(|label| label.truth(&file.scenario, &cables)).collect(),
            inputs: Box::new(plan.into_iter().chain(records)),
            cables,
        })
    }

    /// A simulation read every second.
    pub fn simulate(scenario: &str, settings: &Settings) -> Result<Self> {
        let simulation = Simulation::new(Scenario::new(scenario, settings)?, Simulation::EPOCH);
        Ok(Self {
            name: format!("{scenario} seed {}", settings.seed),
            cables: simulation.cables().into(),
            truths: simulation.truth(),
            inputs: Box::new(Sampler::new(simulation, Duration::from_secs(1))),
        })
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
