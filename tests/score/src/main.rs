//! Scores the diagnosis against labelled traces and seeded simulations. `docs/accuracy.md` has the method.

mod baseline;
mod case;
mod degrade;
#[cfg(test)]
mod properties;
mod tally;
mod trial;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};
use fabricscope_model::parse_duration;
use fabricscope_sim::{Scenario, Settings};
use serde::Serialize;

use baseline::Baselines;
use case::Case;
use degrade::Degradation;
use tally::{Tally, print_table};
use trial::Trial;

/// Scores the diagnosis: right roots, misses, extra incidents above info, and delay.
#[derive(Parser)]
#[command(name = "score", after_help = degradations())]
struct Cli {
    #[command(subcommand)]
    source: Source,
    /// The ways to degrade the input, one at a time, with commas between; or `all`
    #[arg(long, global = true, default_value = "none", value_delimiter = ',')]
    degrade: Vec<String>,
    /// Also list each miss and each extra incident
    #[arg(long, global = true)]
    failures: bool,
    /// Print everything as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Source {
    /// Score a folder that holds counters.csv.gz, links.csv and truth.json, or a folder of such folders
    Traces {
        /// The folder
        folder: PathBuf,
    },
    /// Score seeded runs of the simulator, which take its scenarios in turn
    Sim {
        /// How many runs
        #[arg(long, default_value_t = 100)]
        runs: u64,
        /// The first run's seed; each later run takes the next
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Only these scenarios, with commas between
        #[arg(long, value_delimiter = ',')]
        scenario: Vec<String>,
        /// The length of each run [default: 90s, and longer where sampling is slow]
        #[arg(long, value_parser = parse_duration)]
        duration: Option<Duration>,
        /// Hosts in each fabric [default: 16 to 64]
        #[arg(long)]
        hosts: Option<usize>,
    },
}

fn degradations() -> String {
    let lines = Degradation::ALL.iter().map(|way| format!("  {way:14} {}\n", way.help()));
    format!("Degradations:\n{}", lines.collect::<String>())
}

#[derive(Default, Serialize)]
struct Scores {
    degradations: BTreeMap<Degradation, Tally>,
    /// For each method, the storm roots and the other ports that it named.
    baselines: BTreeMap<&'static str, (usize, usize)>,
}

impl Scores {
    /// Runs one engine for each of `ways` over a single pass of the case.
    fn add(&mut self, case: Case, ways: &[Degradation], seed: u64, mut baselines: Option<Baselines>) {
        let mut trials: Vec<_> = ways.iter().map(|&way| Trial::new(way, seed, &case.cables)).collect();
        for (at, input) in case.inputs {
            baselines.iter_mut().for_each(|baselines| baselines.take(at, &input));
            trials.iter_mut().for_each(|trial| trial.take(at, input.clone()));
        }
        for (&way, trial) in ways.iter().zip(trials) {
            self.degradations.entry(way).or_default().add(&case.name, trial.mark(&case.truths, &case.cables));
        }
        for (method, right, others) in
            baselines.into_iter().flat_map(|baselines| baselines.mark(&case.truths))
        {
            let sum = self.baselines.entry(method).or_default();
            *sum = (sum.0 + right, sum.1 + others);
        }
    }

    fn add_traces(&mut self, folder: &Path, ways: &[Degradation]) -> Result<()> {
        let entries = std::fs::read_dir(folder).with_context(|| folder.display().to_string())?;
        let mut folders = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
        folders.push(folder.to_owned());
        folders.retain(|folder| folder.join("truth.json").exists());
        folders.sort();
        ensure!(!folders.is_empty(), "{}: no truth.json here or one folder down", folder.display());
        for (seed, folder) in (0..).zip(folders) {
            self.add(Case::read(&folder)?, ways, seed, Some(Baselines::default()));
        }
        Ok(())
    }

    /// Slow sampling gets a longer run, in which the fault lasts for five samples.
    fn add_simulation(&mut self, scenario: &str, settings: &Settings, ways: &[Degradation]) -> Result<()> {
        let pace = |way: &Degradation| if settings.duration.is_some() { 1 } else { way.pace().as_secs() };
        for seconds in ways.iter().map(pace).collect::<std::collections::BTreeSet<_>>() {
            let mut settings = settings.clone();
            if seconds > 1 {
                let samples = |count: u64| Some(Duration::from_secs(count * seconds));
                (settings.fault_start, settings.fault_length, settings.duration) =
                    (samples(3), samples(5), samples(9));
            }
            let ways: Vec<_> = ways.iter().copied().filter(|way| pace(way) == seconds).collect();
            self.add(Case::simulate(scenario, &settings)?, &ways, settings.seed, None);
        }
        Ok(())
    }

    fn print(&self, failures: bool) {
        for (way, tally) in &self.degradations {
            println!("Degradation {way}, {} runs\n", tally.runs);
            let rows = tally.kinds.iter().map(|(kind, row)| (format!("`{kind}`"), row.clone()));
            print_table("Kind", rows.chain([("all".into(), tally.total())]));
            for line in tally.failures.iter().filter(|_| failures) {
                println!("- {way}: {line}");
            }
        }
        if self.degradations.len() > 1 {
            print_table(
                "Degradation",
                self.degradations.iter().map(|(way, tally)| (format!("`{way}`"), tally.total())),
            );
        }
        if !self.baselines.is_empty() {
            println!("| Baseline, with full data | Storm roots named | Other ports named |\n|---|--:|--:|");
            self.baselines
                .iter()
                .for_each(|(method, (right, others))| println!("| {method} | {right} | {others} |"));
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let ways: Vec<Degradation> = if cli.degrade == ["all"] {
        Degradation::ALL.to_vec()
    } else {
        cli.degrade.iter().map(|way| way.parse()).collect::<Result<_, _>>()?
    };
    let mut scores = Scores::default();
    match cli.source {
        Source::Traces { folder } => scores.add_traces(&folder, &ways)?,
        Source::Sim { runs, seed, mut scenario, duration, hosts } => {
            if scenario.is_empty() {
                scenario.extend(Scenario::list().map(|(name, _)| name.to_owned()));
            }
            for (run, name) in (0..runs).zip(scenario.iter().cycle()) {
                let settings =
                    Settings { seed: seed.wrapping_add(run), duration, hosts, ..Settings::default() };
                scores.add_simulation(name, &settings, &ways)?;
            }
        }
    }
    if cli.json {
        println!("{}", serde_json::to_string(&scores)?);
    } else {
        scores.print(cli.failures);
    }
    Ok(())
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("score: {error:#}");
            ExitCode::from(2)
        }
    }
}
