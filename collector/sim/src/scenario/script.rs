//! A scenario, written out and ready to run.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Kind, Labels, Silence, Time, UnknownWord};

use super::catalogue::{CATALOGUE, FOR_MESH, MANY_FAULTS};
use super::draft::{Change, Draft, Label};
use super::settings::{
    DEFAULT_DURATION, ScenarioError, Settings, check_loss, check_noise, check_times, require,
};
use super::shape::shape;
use super::{noise, reboots};
use crate::hardware::Hardware;
use crate::mesh::Hops;
use crate::physics::Job;
use crate::random::Random;
use crate::truth::{Place, Truth};
use crate::wiring::{DeviceId, Tier, Topology, Transport, Wiring};

/// A fabric, its traffic, and what will happen to it.
#[derive(Clone)]
pub struct Scenario {
    name: &'static str,
    duration: Duration,
    pub(crate) served_duration: Duration,
    pub(crate) bursts: bool,
    pub(crate) glitches: bool,
    /// How routes are reported, if the hosts probe.
    pub(crate) mesh: Option<Hops>,
    pub(crate) seed: u64,
    pub(crate) wiring: Arc<Wiring>,
    pub(crate) hardware: Hardware,
    pub(crate) jobs: Vec<Job>,
    /// In order of time.
    events: Vec<(f64, Change)>,
    /// The time after which the events repeat.
    horizon: f64,
    pub(super) labels: Vec<Label>,
    windows: Vec<(DeviceId, Range<f64>)>,
}

impl Scenario {
    /// The name of the scenario that takes a number of faults.
    pub const MANY_FAULTS: &str = MANY_FAULTS;

    /// The shares of packets that a silent fault may lose, unless [`Settings::loss`] is set.
    pub const LOSS_SHARES: [f64; 5] = [0.005, 0.01, 0.02, 0.05, 0.1];

    /// The name of each scenario that is about counters, and one sentence about it.
    pub fn list() -> impl Iterator<Item = (&'static str, &'static str)> {
        CATALOGUE.iter().map(|entry| (entry.name, entry.about))
    }

    /// The same for the scenarios that are about probes.
    pub fn list_for_mesh() -> impl Iterator<Item = (&'static str, &'static str)> {
        FOR_MESH.iter().map(|entry| (entry.name, entry.about))
    }

    /// Both lists.
    pub fn list_all() -> impl Iterator<Item = (&'static str, &'static str)> {
        Self::list().chain(Self::list_for_mesh())
    }

    /// The named scenario, with everything left to the seed: 90 s on 16 to 64 hosts.
    pub fn random(name: &str, seed: u64) -> Result<Self, ScenarioError> {
        Self::new(name, &Settings { seed, ..Settings::default() })
    }

    /// The named scenario, with some things fixed.
    pub fn new(name: &str, settings: &Settings) -> Result<Self, ScenarioError> {
        let unknown = || UnknownWord::new("scenario", name, Self::list_all().map(|(name, _)| name));
        let entry = CATALOGUE.iter().chain(FOR_MESH).find(|entry| entry.name == name).ok_or_else(unknown)?;
        let mut random = Random::new(settings.seed, name);
        let rail = settings.nics.filter(|&nics| nics > 1).map(|_| Topology::Rail);
        let settings =
            (entry.defaults)(Settings { topology: settings.topology.or(rail), ..settings.clone() });
        check_noise(&settings)?;
        check_loss(&settings)?;
        check_times(&settings)?;
        let wiring = Arc::new(Wiring::new(shape(entry, &settings, &mut random)?));
        let mut draft = Draft::new(wiring, &settings, random);
        for defect in &settings.defects {
            defect.plant(&draft.wiring, &mut draft.hardware).map_err(ScenarioError::Setting)?;
        }
        (entry.write)(&mut draft);
        require(draft.loss.is_none(), || {
            format!(
                "the scenario {name} takes no share of loss; use black_hole, or one whose name starts with lossy_"
            )
        })?;
        let probes = settings.mesh && draft.wiring.shape.transport != Transport::Infiniband;
        let mesh = probes.then(|| settings.mesh_hops.unwrap_or(Hops::Names));
        if probes {
            accept_silent_loss(&mut draft);
        }
        if mesh == Some(Hops::Addresses) {
            accept_addresses(&mut draft);
        }
        let served_duration = settings.duration.unwrap_or(Duration::from_secs_f64(draft.horizon));
        if let Some(factor) = settings.noise {
            noise::add(
                &mut draft,
                factor,
                served_duration.as_secs_f64(),
                Random::new(settings.seed, "noise"),
            );
        }
        if settings.reboots {
            reboots::add(&mut draft, served_duration.as_secs_f64(), Random::new(settings.seed, "reboots"));
        }

        let Draft { wiring, hardware, jobs, mut events, horizon, labels, windows, .. } = draft;
        events.retain(|event| event.0 < horizon);
        events.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Self {
            name: entry.name,
            duration: settings.duration.unwrap_or(DEFAULT_DURATION),
            served_duration,
            bursts: settings.bursts,
            glitches: settings.glitches,
            mesh,
            seed: settings.seed,
            wiring,
            hardware,
            jobs,
            events,
            horizon,
            labels,
            windows,
        })
    }

    /// Its name in [`Scenario::list_all`].
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// The length of a sampled run.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    /// How its fabric keeps from dropping packets.
    pub fn transport(&self) -> Transport {
        self.wiring.shape.transport
    }

    /// Whether its hosts probe each other. Those of an InfiniBand fabric never do.
    pub fn has_mesh(&self) -> bool {
        self.mesh.is_some()
    }

    /// The change that follows the first `done`, if its time has come.
    pub(crate) fn due(&self, done: usize, now: f64) -> Option<&Change> {
        let (time, change) = &self.events[done.checked_rem(self.events.len())?];
        (time + (done / self.events.len()) as f64 * self.horizon <= now + 1e-6).then_some(change)
    }

    pub(crate) fn truth(&self, start: Time, duration: Duration) -> Vec<Truth> {
        let within = |seconds: f64| (seconds < duration.as_secs_f64()).then(|| after(start, seconds));
        let truth = |label: &Label| {
            Some(Truth {
                kind: label.kind,
                other_kinds: label.other_kinds.clone(),
                cause: label.cause,
                root: label.roots[0].clone(),
                other_roots: label.roots[1..].to_vec(),
                cycle: label.cycle(),
                started_at: within(label.span.start)?,
                ended_at: within(label.span.end),
            })
        };
        self.labels.iter().filter_map(truth).collect()
    }

    pub(crate) fn silences(&self, start: Time) -> Vec<Silence> {
        let silence = |(number, (device, span)): (usize, &(DeviceId, Range<f64>))| Silence {
            id: format!("maintenance-{}", number + 1),
            device: Some(self.wiring.devices[*device].name.to_string().into()),
            port: None,
            labels: Labels::new(),
            starts_at: after(start, span.start),
            ends_at: after(start, span.end),
            comment: "planned work".to_owned(),
        };
        self.windows.iter().enumerate().map(silence).collect()
    }
}

/// Loss that counters cannot explain is as rightly told by the probes that share it.
fn accept_silent_loss(draft: &mut Draft) {
    for label in &mut draft.labels {
        let is_unexplained =
            label.kind == Kind::UnexplainedLoss || label.other_kinds.contains(&Kind::UnexplainedLoss);
        if is_unexplained && label.kind != Kind::SilentLoss {
            label.or(Kind::SilentLoss);
        }
    }
}

/// Probes know an unnamed spine only by its addresses, so any of those names a loss in it.
fn accept_addresses(Draft { wiring, labels, .. }: &mut Draft) {
    for label in labels.iter_mut().filter(|label| label.kind == Kind::SilentLoss) {
        let spine = wiring
            .devices
            .iter()
            .find(|device| device.tier == Tier::Spine && device.name == label.roots[0].device);
        let addresses =
            spine.iter().flat_map(|spine| &spine.ports).map(|&port| Hops::Addresses.switch_at(wiring, port));
        label.roots.extend(addresses.map(|device| Place { device, port: None }));
    }
}

fn after(start: Time, seconds: f64) -> Time {
    start + Duration::from_millis((seconds * 1e3).round() as u64)
}
