//! Follows a replay, and keeps what the pages need of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Input, Name, Protocol, Record, Severity, State, TargetStatus, Time};
use fabricscope_pipeline::{Duty, Fabric, LinkView, Outlet};

use crate::console::Past;
use crate::{Console, Coverage, History};

/// The values and facts of a device that has been silent for this long are forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(3600);

/// An incident's severity, and then the number of its victims.
type Harm = (Severity, usize);

/// Turns a replay into a [`Console`].
#[derive(Default)]
pub struct Review {
    fabric: Option<Fabric>,
    coverage: Coverage,
    swept_at: Time,
    /// By device.
    targets: BTreeMap<Name, TargetStatus>,
    /// A fabric is usually well again by the end of a replay, so the map shows its worst moment.
    worst: Option<(Harm, Time, Arc<[LinkView]>)>,
}

impl Review {
    /// The fabric that is followed: that of the first record.
    pub fn fabric(&self) -> Option<&Name> {
        self.fabric.as_ref().map(|fabric| &fabric.name)
    }

    /// Takes a record, and the incidents that it changed. `links` gives the engine's view after it.
    pub fn observe(
        &mut self,
        record: &Record,
        changes: &[Incident],
        links: impl FnOnce() -> Arc<[LinkView]>,
    ) {
        self.recall(record);
        if self.fabric() != Some(&record.origin.fabric) {
            return;
        }
        self.coverage.record(record);
        let open = changes.iter().filter(|incident| incident.state == State::Open);
        if let Some(harm) = open.map(|incident| (incident.severity, incident.affected.len())).max()
            && self.worst.as_ref().is_none_or(|worst| harm > worst.0)
        {
            self.worst = Some((harm, record.at, links()));
        }
    }

    /// Takes a record that only repeats what held earlier, and so is no sign of life.
    pub fn recall(&mut self, record: &Record) {
        let at = record.at;
        let fabric = self.fabric.get_or_insert_with(|| Fabric::new(record.origin.fabric.clone(), Vec::new()));
        if fabric.name != record.origin.fabric {
            return;
        }
        if at.since(self.swept_at) > FORGET_AFTER {
            self.swept_at = at;
            fabric.table.expire(at, |_| Some(FORGET_AFTER));
        }
        match &record.input {
            Input::Batch(batch) => {
                fabric.table.admit(&batch.device, at, &mut batch.clone());
                let target = self.target(&batch.device);
                (target.protocol, target.last_sample_at) = (batch.protocol, Some(at));
                (target.up, target.error) = (true, None);
                target.counts.samples += batch.samples.len() as u64;
            }
            Input::Reach(reach) => {
                // Until its name is known, a device goes by its address.
                self.targets.retain(|_, old| old.target != reach.target || old.device == reach.device);
                let target = self.target(&reach.device);
                (target.target, target.labels) = (reach.target.clone(), reach.labels.clone());
                (target.up, target.error) = (reach.error.is_none(), reach.error.clone());
                if reach.removed {
                    self.targets.remove(&reach.device);
                }
            }
            _ => {}
        }
    }

    fn target(&mut self, device: &Name) -> &mut TargetStatus {
        self.targets.entry(device.clone()).or_insert_with(|| TargetStatus {
            target: device.clone(),
            device: device.clone(),
            protocol: Protocol::File,
            platform: None,
            up: false,
            error: None,
            notes: Vec::new(),
            last_sample_at: None,
            interval: Duration::ZERO,
            labels: BTreeMap::new(),
            counts: Default::default(),
        })
    }

    /// Ends the replay of `input`, given each incident's final state and the engine's last view of the links.
    pub fn finish(
        self,
        input: String,
        (from, to): (Time, Time),
        incidents: Vec<Incident>,
        last_links: Arc<[LinkView]>,
        history: Option<Arc<dyn History>>,
    ) -> Console {
        let fabric = self.fabric.unwrap_or_else(|| Fabric::new("default".into(), Vec::new()));
        let (own, others): (Vec<_>, Vec<_>) =
            incidents.into_iter().partition(|one| one.fabric == fabric.name);
        own.into_iter().for_each(|incident| fabric.publish(incident));
        if let Some(other) = others.first() {
            tracing::warn!(
                "only fabric {:?} is shown; --fabric {:?} shows that one",
                fabric.name,
                other.fabric
            );
        }
        let (moment, mut links) = self.worst.map_or((to, Vec::new()), |(_, at, links)| (at, links.to_vec()));
        let ends = |link: &LinkView| {
            let ends = std::iter::once(&link.end).chain(&link.peer);
            ends.map(|end| (end.device.clone(), end.port.clone())).collect::<Vec<_>>()
        };
        let known: HashSet<_> = links.iter().flat_map(ends).collect();
        links.extend(
            last_links.iter().filter(|link| !ends(link).iter().any(|end| known.contains(end))).cloned(),
        );
        let targets = self.targets.into_values().collect();
        let past = Some(Past { input, from, to, moment, links: links.into(), targets });
        Console {
            past,
            ..Console::live(Arc::new(fabric), Duty::Standalone, Arc::new(self.coverage), history)
        }
    }
}
