//! Runs each case under each degradation and profile, and adds up the outcomes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fabricscope_sim::Settings;
use serde::Serialize;

use crate::baseline::Baselines;
use crate::case::{Case, Trace};
use crate::chance::{chance, pick};
use crate::conditions::{Conditions, Degradation, Profile};
use crate::degrade::Degrader;
use crate::harm::HarmMeter;
use crate::jobs::{self, JobTally};
use crate::mesh::Withheld;
use crate::pods::side_by_side;
use crate::tally::Tally;
use crate::trial::Trial;

/// What may happen in the second pod of a simulated run.
const SECOND_POD_SCENARIOS: &[&str] =
    &["stuck_nic", "slow_receiver", "switch_storm", "deadlock", "incast", "corrupt_link", "link_flap"];
const SECOND_POD_HOSTS: usize = 16;

#[derive(Debug, Clone, Copy)]
pub enum Way {
    Alone(Degradation),
    Site(Profile),
}

impl Way {
    pub fn name(self) -> &'static str {
        match self {
            Self::Alone(degradation) => degradation.name(),
            Self::Site(profile) => profile.name(),
        }
    }

    pub fn conditions(self) -> Conditions {
        match self {
            Self::Alone(degradation) => degradation.into(),
            Self::Site(profile) => profile.into(),
        }
    }
}

/// How to run each case.
pub struct Plan {
    pub ways: Vec<Way>,
    /// How many seeds of each way.
    pub repeats: u64,
    /// The time between a simulation's readings.
    pub interval: Duration,
}

#[derive(Default, Serialize)]
pub struct Scores {
    pub degradations: BTreeMap<Degradation, Tally>,
    pub profiles: BTreeMap<Profile, Tally>,
    /// For each method, the storm roots and the other ports that it named.
    pub baselines: BTreeMap<&'static str, (usize, usize)>,
    /// By way. If it is there, jobs are scored in place of incidents.
    pub jobs: Option<BTreeMap<String, JobTally>>,
    /// By way. If it is there, each run is also diagnosed without its probe results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub without_mesh: Option<BTreeMap<&'static str, Withheld>>,
}

/// One way with one of its seeds.
#[derive(Clone, Copy)]
struct Run {
    way: Way,
    repeat: u64,
}

impl Plan {
    /// The runs of a case as it is, and those that need a second pod beside it.
    fn runs(&self) -> (Vec<Run>, Vec<Run>) {
        let runs = self.ways.iter().flat_map(|&way| (0..self.repeats).map(move |repeat| Run { way, repeat }));
        runs.partition(|run| !run.way.conditions().dark_root)
    }
}

impl Run {
    /// A profile's seed goes by the case's name, so that a trace fails alone as it does among others.
    fn seed(self, case_seed: u64, case_name: &str) -> u64 {
        match self.way {
            Way::Alone(_) => case_seed.wrapping_add(self.repeat << u32::BITS),
            Way::Site(_) => chance(self.repeat, case_name, 0).to_bits(),
        }
    }
}

fn add_jobs(
    tallies: &mut BTreeMap<String, JobTally>,
    Case { labels, inputs }: Case,
    runs: &[Run],
    seed: u64,
) {
    let (perfect, mut meter) = (inputs.collect::<Vec<_>>(), HarmMeter::new(&labels));
    perfect.iter().for_each(|(at, input)| meter.take(*at, input));
    let harms = meter.finish(&labels);
    for run in runs {
        let mut degrader = Degrader::new(run.way.conditions(), run.seed(seed, &labels.name), &labels);
        let inputs = perfect.iter().flat_map(|(at, input)| degrader.take(*at, input.clone())).collect();
        let way = run.way.name();
        let run =
            jobs::Run { name: &labels.name, labels: &labels, harms: &harms, sight: &degrader.sight, inputs };
        tallies.entry(way.into()).or_default().add(&run);
    }
}

impl Scores {
    pub fn with_mesh() -> Self {
        Self { without_mesh: Some(BTreeMap::new()), ..Self::default() }
    }

    /// A way's outcomes with probe results, and without.
    pub fn both(&self, way: Way) -> Option<(&Tally, &Withheld)> {
        let with = match way {
            Way::Alone(degradation) => self.degradations.get(&degradation),
            Way::Site(profile) => self.profiles.get(&profile),
        };
        with.zip(self.without_mesh.as_ref()?.get(way.name()))
    }

    /// Runs one engine for each of `runs` over a single pass of the case.
    fn add(&mut self, Case { labels, inputs }: Case, runs: &[Run], seed: u64) {
        if runs.is_empty() {
            return;
        }
        if let Some(tallies) = &mut self.jobs {
            return add_jobs(tallies, Case { labels, inputs }, runs, seed);
        }
        let trial = |run: &Run| {
            Trial::new(
                run.way.conditions(),
                run.seed(seed, &labels.name),
                &labels,
                self.without_mesh.is_some(),
            )
        };
        let (mut trials, mut meter) = (runs.iter().map(trial).collect::<Vec<_>>(), HarmMeter::new(&labels));
        for (at, input) in inputs {
            meter.take(at, &input);
            trials.iter_mut().for_each(|trial| trial.take(at, input.clone()));
        }
        let harms = meter.finish(&labels);
        for (run, trial) in runs.iter().zip(trials) {
            let tally = match run.way {
                Way::Alone(degradation) => self.degradations.entry(degradation).or_default(),
                Way::Site(profile) => self.profiles.entry(profile).or_default(),
            };
            let name = match run {
                Run { way: Way::Alone(_), repeat: 0 } => labels.name.clone(),
                Run { repeat, .. } => format!("{}, input seed {repeat}", labels.name),
            };
            let (outcome, without_mesh) = trial.mark(&labels, &harms);
            if let Some((withheld, without)) = self.without_mesh.as_mut().zip(without_mesh) {
                withheld.entry(run.way.name()).or_default().add(&name, without, &outcome);
            }
            tally.add(&name, outcome);
        }
    }

    fn add_baselines(&mut self, case: Case) {
        let mut baselines = Baselines::default();
        case.inputs.for_each(|(at, input)| baselines.take(at, &input));
        for (method, right, others) in baselines.mark(&case.labels.truths) {
            let sum = self.baselines.entry(method).or_default();
            *sum = (sum.0 + right, sum.1 + others);
        }
    }

    pub fn add_traces(&mut self, folder: &Path, plan: &Plan) -> Result<()> {
        let entries = std::fs::read_dir(folder).with_context(|| folder.display().to_string())?;
        let mut folders = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        folders.push(folder.to_owned());
        folders.retain(|folder| folder.join("truth.json").exists());
        folders.sort();
        ensure!(!folders.is_empty(), "{}: no truth.json here or one folder down", folder.display());
        let (alone, paired) = plan.runs();
        let mut faulty = Vec::new();
        for folder in &folders {
            faulty.extend(Trace::has_fault(folder)?.then_some(folder));
        }
        for (seed, folder) in (0..).zip(&folders) {
            let trace = Trace::read(folder)?;
            self.add_baselines(trace.case());
            self.add(trace.case(), &alone, seed);
            let others: Vec<_> = faulty.iter().copied().filter(|other| *other != folder).collect();
            for &run in &paired {
                // A trace that has no other beside it is its own second pod.
                let second = pick(run.repeat, &trace.labels.name, &others).copied().unwrap_or(folder);
                self.add(side_by_side(trace.case(), Trace::read(second)?.case()), &[run], seed);
            }
        }
        Ok(())
    }

    /// Slow sampling gets a longer run, in which the fault lasts for five samples.
    pub fn add_simulation(&mut self, scenario: &str, settings: &Settings, plan: &Plan) -> Result<()> {
        let (alone, paired) = plan.runs();
        let pace =
            |run: &Run| if settings.duration.is_some() { 1 } else { run.way.conditions().pace().as_secs() };
        for seconds in alone.iter().map(pace).collect::<BTreeSet<_>>() {
            let mut settings = settings.clone();
            if seconds > 1 {
                let samples = |count: u64| Some(Duration::from_secs(count * seconds));
                (settings.fault_start, settings.fault_length, settings.duration) =
                    (samples(3), samples(5), samples(9));
            }
            let runs: Vec<_> = alone.iter().copied().filter(|run| pace(run) == seconds).collect();
            self.add(Case::simulate(scenario, &settings, plan.interval)?, &runs, settings.seed);
        }
        for run in paired {
            let first = Case::simulate(scenario, settings, plan.interval)?;
            let other = pick(run.repeat, &first.labels.name, SECOND_POD_SCENARIOS).unwrap_or(&scenario);
            let small = Settings {
                seed: settings.seed.wrapping_add(run.repeat + 1),
                hosts: Some(SECOND_POD_HOSTS),
                duration: settings.duration,
                fault_start: settings.fault_start,
                mesh: settings.mesh,
                ..Settings::default()
            };
            self.add(
                side_by_side(first, Case::simulate(other, &small, plan.interval)?),
                &[run],
                settings.seed,
            );
        }
        Ok(())
    }
}
