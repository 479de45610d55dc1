//! Scores the diagnosis against labelled traces and seeded simulations. `docs/accuracy.md` has the method.

mod baseline;
mod bursts;
mod case;
mod chance;
mod conditions;
mod degrade;
mod diagnosis;
mod disk_size;
mod growth;
mod harm;
mod history_size;
#[cfg(test)]
mod isolation;
mod jobs;
mod mesh;
mod outage;
mod pods;
#[cfg(test)]
mod properties;
mod repairs;
mod report;
mod scores;
mod sight;
mod tally;
#[cfg(test)]
mod tests;
mod trial;
#[cfg(test)]
mod worst;

use std::path::PathBuf;
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, Subcommand};
use fabricscope_model::{UnknownWord, parse_duration};
use fabricscope_sim::{Scenario, Settings};

use conditions::{Degradation, Profile};
use scores::{Plan, Scores, Way};

/// Scores the diagnosis: right roots, misses, extra incidents above info, and delay.
#[derive(Parser)]
#[command(name = "score", after_help = word_lists())]
struct Cli {
    #[command(subcommand)]
    source: Source,
    /// The ways to degrade the input, one at a time, with commas between; or `all` [default: none, unless --profile is given]
    #[arg(long, global = true, value_delimiter = ',')]
    degrade: Vec<String>,
    /// The site profiles, each of which combines degradations, with commas between; or `all`
    #[arg(long, global = true, value_delimiter = ',')]
    profile: Vec<String>,
    /// Run each case with this many seeds of each degradation and profile
    #[arg(long, global = true, default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..=1000))]
    repeats: u64,
    /// Score `why` and `drain-list` in place of the incidents
    #[arg(long, global = true)]
    jobs: bool,
    /// Also list each fault that was not told, and each extra incident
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
        /// NICs in each host: 1, 2, 4 or 8
        #[arg(long)]
        nics: Option<usize>,
        /// This many independent faults in each run; the scenario is then many_faults
        #[arg(long)]
        faults: Option<usize>,
        /// Send traffic in only 30% of each second
        #[arg(long)]
        bursts: bool,
        /// Add harmless noise, with flaps and stray errors at FACTOR times their usual rates
        #[arg(long, value_name = "FACTOR", num_args = 0..=1, default_missing_value = "1")]
        noise: Option<f64>,
        /// Let counters wrap, and now and then read zero, stale, impossible or cleared
        #[arg(long)]
        glitches: bool,
        /// Let RoCE hosts probe each other, and also say what their results change
        #[arg(long)]
        mesh: bool,
        /// The time between readings, before any degradation
        #[arg(long, value_parser = parse_duration, default_value = "1s")]
        interval: Duration,
    },
    /// Score silent faults and their look-alikes, without the probe mesh and with it
    Mesh(mesh::Args),
    /// Score the repair list on months of an ageing fabric
    Repairs(repairs::Args),
    /// Measure a month of history, and write a year of it for a larger fabric
    History(history_size::Args),
    /// Measure ten minutes of a recording, in full and thinned
    Disk(disk_size::Args),
}

fn word_lists() -> String {
    let degradations = Degradation::ALL.iter().map(|way| format!("  {way:17} {}\n", way.help()));
    let profiles = Profile::ALL.iter().map(|way| format!("  {way:17} {}\n", way.help()));
    format!(
        "Degradations:\n{}\nProfiles, each with up to 0.6 s of jitter and 3% of samples lost:\n{}",
        degradations.collect::<String>(),
        profiles.collect::<String>()
    )
}

fn parse_words<T: Copy + FromStr<Err = UnknownWord>>(
    words: &[String],
    all: &[T],
) -> Result<Vec<T>, UnknownWord> {
    if words == ["all"] { Ok(all.to_vec()) } else { words.iter().map(|word| word.parse()).collect() }
}

fn run(cli: Cli) -> Result<()> {
    let degradations = parse_words(&cli.degrade, Degradation::ALL)?.into_iter().map(Way::Alone);
    let mut ways: Vec<_> =
        degradations.chain(parse_words(&cli.profile, Profile::ALL)?.into_iter().map(Way::Site)).collect();
    if ways.is_empty() {
        ways.push(Way::Alone(Degradation::None));
    }
    let mut plan = Plan { ways, repeats: cli.repeats, interval: Duration::from_secs(1) };
    let mut scores = Scores { jobs: cli.jobs.then(Default::default), ..Scores::default() };
    match cli.source {
        Source::Mesh(args) => return mesh::run(&args, &plan, cli.json, cli.failures),
        Source::Repairs(args) => return repairs::run(&args, cli.json, cli.failures),
        Source::History(args) => return history_size::run(&args),
        Source::Disk(args) => return disk_size::run(&args),
        Source::Traces { folder } => scores.add_traces(&folder, &plan)?,
        Source::Sim {
            runs,
            seed,
            mut scenario,
            duration,
            hosts,
            nics,
            faults,
            bursts,
            noise,
            glitches,
            mesh,
            interval,
        } => {
            plan.interval = interval;
            scores.without_mesh = mesh.then(Default::default);
            let fixed = Settings {
                duration,
                hosts,
                nics,
                faults,
                bursts,
                noise,
                glitches,
                mesh,
                ..Settings::default()
            };
            if scenario.is_empty() && faults.is_some() {
                scenario.push(Scenario::MANY_FAULTS.to_owned());
            }
            if scenario.is_empty() {
                scenario.extend(Scenario::list().map(|(name, _)| name.to_owned()));
            }
            for (run, name) in (0..runs).zip(scenario.iter().cycle()) {
                let settings = Settings { seed: seed.wrapping_add(run), ..fixed.clone() };
                scores.add_simulation(name, &settings, &plan)?;
            }
        }
    }
    if cli.json {
        println!("{}", serde_json::to_string(&scores)?);
    } else if let Some(tallies) = &scores.jobs {
        jobs::print(tallies, cli.failures);
    } else {
        report::print(&scores, cli.failures);
        if scores.without_mesh.is_some() {
            mesh::print_changes(&scores, &plan, cli.failures);
        }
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
