//! Named scenarios. The seed picks the fabric, the traffic, and the fault's place, strength and timing.

mod catalogue;
mod draft;
mod healthy;
mod loss;
mod pause;
mod physical;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use fabricscope_model::{Labels, Silence, Time, UnknownWord};

use self::catalogue::{CATALOGUE, Entry};
use self::draft::{Change, Draft, Label};
use crate::Truth;
use crate::hardware::Hardware;
use crate::physics::Job;
use crate::random::Random;
use crate::wiring::{DeviceId, Shape, Topology, Transport, Wiring};

const DEFAULT_DURATION: Duration = Duration::from_secs(90);
/// With no duration set, the script covers this long and then starts again.
const DAY_SECONDS: f64 = 86_400.0;
const MOST_HOSTS: usize = 32_768;
const LONGEST: Duration = Duration::from_secs(30 * 86_400);

/// What to fix rather than leave to the seed.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    /// Picks everything that is not set here.
    pub seed: u64,
    /// The length of a sampled run; 90 s if `None`.
    pub duration: Option<Duration>,
    /// How the switches are arranged.
    pub topology: Option<Topology>,
    /// RoCE with or without DCQCN, or InfiniBand.
    pub transport: Option<Transport>,
    /// Hosts in all.
    pub hosts: Option<usize>,
    /// Hosts under each leaf.
    pub hosts_per_leaf: Option<usize>,
    /// Spines in all, or with three tiers in each pod.
    pub spines: Option<usize>,
    /// The speed of a host's link.
    pub gigabits: Option<u32>,
    /// When the fault, or its healthy look-alike, starts.
    pub fault_start: Option<Duration>,
    /// How long the fault lasts.
    pub fault_length: Option<Duration>,
}

/// Why a scenario cannot be built.
#[derive(Debug, thiserror::Error)]
pub enum ScenarioError {
    /// No scenario has the name.
    #[error(transparent)]
    Unknown(#[from] UnknownWord),
    /// A setting is out of range, or does not suit the scenario.
    #[error("{0}")]
    Setting(String),
}

/// A fabric, its traffic, and what will happen to it.
#[derive(Clone)]
pub struct Scenario {
    name: &'static str,
    duration: Duration,
    pub(crate) seed: u64,
    pub(crate) wiring: Arc<Wiring>,
    pub(crate) hardware: Hardware,
    pub(crate) jobs: Vec<Job>,
    /// In order of time.
    events: Vec<(f64, Change)>,
    /// The time after which the events repeat.
    horizon: f64,
    labels: Vec<Label>,
    windows: Vec<(DeviceId, Range<f64>)>,
}

impl Scenario {
    /// Each scenario's name, and one sentence about it.
    pub fn list() -> impl Iterator<Item = (&'static str, &'static str)> {
        CATALOGUE.iter().map(|entry| (entry.name, entry.about))
    }

    /// The named scenario, with everything left to the seed: 90 s on 16 to 64 hosts.
    pub fn random(name: &str, seed: u64) -> Result<Self, ScenarioError> {
        Self::new(name, &Settings { seed, ..Settings::default() })
    }

    /// The named scenario, with some things fixed.
    pub fn new(name: &str, settings: &Settings) -> Result<Self, ScenarioError> {
        let unknown = || UnknownWord::new("scenario", name, Self::list().map(|(name, _)| name));
        let entry = CATALOGUE.iter().find(|entry| entry.name == name).ok_or_else(unknown)?;
        let mut random = Random::new(settings.seed, name);
        let settings = (entry.defaults)(settings.clone());
        check_times(&settings)?;
        let wiring = Arc::new(Wiring::new(shape(entry, &settings, &mut random)?));
        let mut draft = Draft::new(wiring, &settings, random);
        (entry.write)(&mut draft);

        let Draft { wiring, hardware, jobs, mut events, horizon, labels, windows, .. } = draft;
        events.retain(|event| event.0 < horizon);
        events.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(Self {
            name: entry.name,
            duration: settings.duration.unwrap_or(DEFAULT_DURATION),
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

    /// Its name in [`Scenario::list`].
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

    /// The change that follows the first `done`, if its time has come.
    pub(crate) fn due(&self, done: usize, now: f64) -> Option<&Change> {
        let (time, change) = &self.events[done.checked_rem(self.events.len())?];
        (time + (done / self.events.len()) as f64 * self.horizon <= now + 1e-6).then_some(change)
    }

    pub(crate) fn truth(&self, start: Time) -> Vec<Truth> {
        let within = |seconds: f64| (seconds < self.duration.as_secs_f64()).then(|| after(start, seconds));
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
            device: Some(self.wiring.devices[*device].name.to_string()),
            port: None,
            labels: Labels::new(),
            starts_at: after(start, span.start),
            ends_at: after(start, span.end),
            comment: "planned work".to_owned(),
        };
        self.windows.iter().enumerate().map(silence).collect()
    }
}

fn after(start: Time, seconds: f64) -> Time {
    start + Duration::from_millis((seconds * 1e3).round() as u64)
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), ScenarioError> {
    if holds { Ok(()) } else { Err(ScenarioError::Setting(message())) }
}

fn check_times(settings: &Settings) -> Result<(), ScenarioError> {
    for (what, length) in [("duration", settings.duration), ("fault's length", settings.fault_length)] {
        let sensible = length.is_none_or(|length| (Duration::from_secs(1)..=LONGEST).contains(&length));
        require(sensible, || format!("the {what} must be between 1s and 30d"))?;
    }
    let end = settings.duration.map_or(DAY_SECONDS, |duration| duration.as_secs_f64());
    require(settings.fault_start.is_none_or(|start| start.as_secs_f64() < end), || {
        format!("the fault must start within the run's {end} s")
    })
}

fn shape(entry: &Entry, settings: &Settings, random: &mut Random) -> Result<Shape, ScenarioError> {
    let transport = settings.transport.unwrap_or(random.pick(entry.transports));
    require(entry.transports.contains(&transport), || {
        format!("the scenario {} cannot happen with the transport {transport}", entry.name)
    })?;
    // A fabric whose size is given is leaf-spine unless told otherwise, so that its size is the one expected.
    let any = random.pick(&[Topology::LeafSpine, Topology::LeafSpine, Topology::ThreeTier, Topology::Rail]);
    let topology =
        settings.topology.unwrap_or(if settings.hosts.is_some() { Topology::LeafSpine } else { any });
    let rails = if topology == Topology::Rail { random.pick(&[2, 4]) } else { 1 };

    let each = settings.hosts_per_leaf.unwrap_or(4);
    require((4..=128).contains(&each), || format!("{each} hosts a leaf: use 4 to 128"))?;
    let drawn = if rails > 1 { 64 / rails } else { random.pick(&[16, 24, 32, 48, 64]) };
    let hosts = settings.hosts.unwrap_or(settings.hosts_per_leaf.map_or(drawn, |each| 4 * each));
    require((8..=MOST_HOSTS).contains(&hosts), || format!("{hosts} hosts: use 8 to {MOST_HOSTS}"))?;
    let most = if hosts > 64 { 32 } else { random.pick(&[4, 8]) };
    let fitting = (4..=most).rev().find(|each| hosts.is_multiple_of(*each) && hosts / each >= 4);
    let hosts_per_leaf = settings.hosts_per_leaf.or(fitting).unwrap_or(4);
    require(hosts.is_multiple_of(hosts_per_leaf) && hosts > hosts_per_leaf, || {
        format!("{hosts} hosts do not fill two or more leaves of {hosts_per_leaf}; use a multiple of it")
    })?;

    let spines = settings.spines.unwrap_or(random.pick(&[2, 4]));
    require((2..=128).contains(&spines), || format!("{spines} spines: use 2 to 128"))?;
    let gigabits = settings.gigabits.unwrap_or(random.pick(&[100, 200, 400]));
    require([25, 50, 100, 200, 400, 800].contains(&gigabits), || {
        format!("{gigabits} Gb/s: use 25, 50, 100, 200, 400 or 800")
    })?;
    let host_bps = f64::from(gigabits) * 1e9;
    let faster =
        hosts_per_leaf >= 2 * spines && gigabits < 800 && (settings.spines.is_some() || random.chance(0.5));
    let uplink_bps = if faster { 2.0 * host_bps } else { host_bps };
    Ok(Shape { topology, transport, hosts, hosts_per_leaf, spines, rails, host_bps, uplink_bps })
}
