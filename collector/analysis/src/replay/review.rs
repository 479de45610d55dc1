//! Follows a replay, and keeps what the pages and the verdict on hosts need of it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Incident, Input, Job, Name, Protocol, Record, Severity, State, TargetStatus, Time};
use fabricscope_pipeline::{Fabric, LinkView, Outlet};
use fabricscope_recording::{Entry, Thinned};

use super::player::Player;
use super::windows::Windows;
use crate::Coverage;
use crate::window::Window;

/// The values and facts of a device that has been silent for this long are forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(3600);
/// How the address of an agent's prober starts.
const MESH_TARGET: &str = "mesh:";

/// An incident's severity, and then the number of its victims.
type Harm = (Severity, usize);

/// A fabric as a replay left it.
pub struct Reviewed {
    /// Its last values and facts, and its incidents.
    pub fabric: Fabric,
    /// When each device was heard.
    pub coverage: Coverage,
    /// The rest.
    pub past: Past,
}

/// What a replay has in place of a running pipeline.
pub struct Past {
    /// The time of its first record.
    pub from: Time,
    /// The time of its last.
    pub to: Time,
    /// The instant that `links` describe.
    pub moment: Time,
    /// Every link.
    pub links: Arc<[LinkView]>,
    /// Every link at the end.
    pub last_links: Arc<[LinkView]>,
    /// Every target.
    pub targets: Vec<TargetStatus>,
    /// The part of which only thinned readings were left.
    pub thinned: Option<Thinned>,
}

impl Past {
    /// A question's window, in which each end that was not given is the replay's.
    pub fn window(&self, from: Option<Time>, to: Option<Time>) -> (Time, Time) {
        let to = to.unwrap_or(self.to.max(from.unwrap_or_default()));
        let is_empty = self.from == Time::default();
        (from.unwrap_or(if is_empty { to } else { self.from.min(to) }), to)
    }
}

/// Follows a replay.
#[derive(Default)]
pub struct Review {
    window: Window,
    fabric: Option<Fabric>,
    coverage: Coverage,
    swept_at: Time,
    /// By device, and by whether it is the device's prober, whose state says nothing of its counters.
    targets: BTreeMap<(Name, bool), TargetStatus>,
    windows: Windows,
    thinned: Option<Thinned>,
    /// A fabric is usually well again by the end of a replay, so the map shows its worst moment.
    worst: Option<(Harm, Time, Arc<[LinkView]>)>,
}

impl Review {
    /// A review of `window`.
    pub fn new(window: Window) -> Self {
        Self { window, ..Self::default() }
    }

    /// Takes an entry that `player` has just played, and the changes that it gave.
    pub fn follow(&mut self, entry: &Entry, changes: &[Incident], player: &Player) {
        match entry {
            Entry::InForce(record) => self.recall(record),
            Entry::Record(record) | Entry::Kept(record) => {
                let changes = if self.window.has_begun(record.at) { changes } else { &[] };
                let links = || player.engine(&record.origin.fabric).map(|engine| engine.links());
                self.observe(record, changes, || links().unwrap_or_default());
            }
            Entry::Thinned(stretch, _) if self.window.has_thinned(stretch) => {
                stretch.add_to(&mut self.thinned)
            }
            Entry::Checkpoint(_) | Entry::Loss(_) | Entry::Thinned(..) => {}
        }
    }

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
    fn recall(&mut self, record: &Record) {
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
                let target = self.target(&batch.device, batch.protocol == Protocol::Mesh);
                (target.protocol, target.last_sample_at) = (batch.protocol, Some(at));
                (target.up, target.error) = (true, None);
                target.counts.samples += batch.samples.len() as u64;
            }
            Input::Reach(reach) => {
                // Until its name is known, a device goes by its address.
                self.targets.retain(|_, old| old.target != reach.target || old.device == reach.device);
                let is_prober = reach.target.starts_with(MESH_TARGET);
                let target = self.target(&reach.device, is_prober);
                (target.target, target.labels) = (reach.target.clone(), reach.labels.clone());
                (target.up, target.error) = (reach.error.is_none(), reach.error.clone());
                if reach.removed {
                    self.targets.remove(&(reach.device.clone(), is_prober));
                }
            }
            Input::Silences(silences) => self.windows.take(at, silences),
            _ => {}
        }
    }

    fn target(&mut self, device: &Name, is_prober: bool) -> &mut TargetStatus {
        self.targets.entry((device.clone(), is_prober)).or_insert_with(|| TargetStatus {
            target: device.clone(),
            device: device.clone(),
            protocol: if is_prober { Protocol::Mesh } else { Protocol::File },
            platform: None,
            up: false,
            error: None,
            notes: Vec::new(),
            last_sample_at: None,
            interval: Duration::ZERO,
            labels: BTreeMap::new(),
            counts: Default::default(),
            cost: None,
        })
    }

    /// Ends the review of what `player` played, given each incident's final state.
    pub fn finish(self, player: &Player, incidents: Vec<Incident>) -> Reviewed {
        let engine = self.fabric().and_then(|fabric| player.engine(fabric));
        let links = engine.map(|engine| engine.links()).unwrap_or_default();
        let reviewed = self.conclude(player.contents.span.unwrap_or_default(), incidents, links);
        reviewed.fabric.jobs.update(player.jobs.all().iter().map(|job| Job::clone(job)));
        reviewed
    }

    /// The same, given the span that was played and the engine's last view of the links.
    pub fn conclude(
        self,
        (from, to): (Time, Time),
        incidents: Vec<Incident>,
        last_links: Arc<[LinkView]>,
    ) -> Reviewed {
        let fabric = self.fabric.unwrap_or_else(|| Fabric::new("default".into(), Vec::new()));
        let (own, others): (Vec<_>, Vec<_>) =
            incidents.into_iter().partition(|one| one.fabric == fabric.name);
        own.into_iter().for_each(|incident| fabric.publish(incident));
        fabric.set_silences(self.windows.lasting_past(from).collect());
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
        Reviewed {
            fabric,
            coverage: self.coverage,
            past: Past { from, to, moment, links: links.into(), last_links, targets, thinned: self.thinned },
        }
    }
}
