//! What a user may fix about a run.

use std::time::Duration;

use fabricscope_model::UnknownWord;

use super::defects::Defect;
use crate::mesh::Hops;
use crate::wiring::{Topology, Transport};

pub(super) const DEFAULT_DURATION: Duration = Duration::from_secs(90);
/// With no duration set, the script covers this long and then starts again.
pub(super) const DAY_SECONDS: f64 = 86_400.0;
/// Where the number of faults is not set, and the fabric has room for so many.
pub(super) const DEFAULT_FAULTS: usize = 20;
/// Each of many faults has this many leaves, on each rail, to itself.
pub(super) const POD_LEAVES: usize = 2;
const MOST_NOISE: f64 = 1000.0;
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
    /// NICs in each host; more than one makes the topology `rail`.
    pub nics: Option<usize>,
    /// How many faults the scenario `many_faults` has.
    pub faults: Option<usize>,
    /// Whether traffic fills only 30% of each second.
    pub bursts: bool,
    /// Adds harmless noise, with flaps and stray errors at this many times their usual rates.
    pub noise: Option<f64>,
    /// Whether a [`Sampler`](crate::Sampler)'s readings wrap, and are now and then zero, stale, impossible or cleared.
    pub glitches: bool,
    /// Whether a host reboots, and three devices have their counters cleared, every minute.
    pub reboots: bool,
    /// What is wrong with the pod from the start.
    pub defects: Vec<Defect>,
    /// Whether the hosts of a RoCE fabric probe each other.
    pub mesh: bool,
    /// How switches appear in the probes' routes; by name if `None`.
    pub mesh_hops: Option<Hops>,
    /// The share of packets that a silent fault loses, or of flows that a black hole takes.
    pub loss: Option<f64>,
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

pub(super) fn require(holds: bool, message: impl FnOnce() -> String) -> Result<(), ScenarioError> {
    if holds { Ok(()) } else { Err(ScenarioError::Setting(message())) }
}

pub(super) fn check_noise(settings: &Settings) -> Result<(), ScenarioError> {
    require(settings.noise.is_none_or(|factor| factor > 0.0 && factor <= MOST_NOISE), || {
        format!("the noise must be above 0 and at most {MOST_NOISE} times the usual")
    })
}

pub(super) fn check_loss(settings: &Settings) -> Result<(), ScenarioError> {
    require(settings.loss.is_none_or(|share| share > 0.0 && share <= 1.0), || {
        "the loss must be a share above 0 and at most 1, such as 0.05 for 5%".to_owned()
    })
}

pub(super) fn check_times(settings: &Settings) -> Result<(), ScenarioError> {
    for (what, length) in [("duration", settings.duration), ("fault's length", settings.fault_length)] {
        let sensible = length.is_none_or(|length| (Duration::from_secs(1)..=LONGEST).contains(&length));
        require(sensible, || format!("the {what} must be between 1s and 30d"))?;
    }
    let end = settings.duration.map_or(DAY_SECONDS, |duration| duration.as_secs_f64());
    require(settings.fault_start.is_none_or(|start| start.as_secs_f64() < end), || {
        format!("the fault must start within the run's {end} s")
    })
}
