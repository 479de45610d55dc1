//! `fabricscope replay`: runs the engine over past counters.

mod changes;
mod listings;
mod show;

use std::io::{self, Write};
use std::path::PathBuf;

use fabricscope_analysis::replay::{BlindSpot, Contents, Replay, Replayed};
use fabricscope_model::{Incident, Severity};

use self::show::{Show, ShowFlags};
use crate::config::read_rules;
use crate::input::{self, InputFlags, JobsFlag, WindowFlags};
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::overwrite::refuse_to_overwrite;
use crate::render::{clock, counted, explanation, unused_override};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A data folder, an exported Parquet file, a counter file (- for standard input), a file that gnmic or Telegraf wrote,
    /// kafka://BROKERS/TOPIC, or the http(s) address of a Prometheus server.
    input: String,
    #[command(flatten)]
    window: WindowFlags,
    /// Replay only the minutes around this incident. The start of its id is enough.
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    /// Use these detector settings, and show what they change.
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Print each incident's final state as one line of JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    show: ShowFlags,
    #[command(flatten)]
    jobs: JobsFlag,
    #[command(flatten)]
    flags: InputFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    if let Some(report) = &args.show.report {
        args.flags.refuse_to_overwrite(Some(&args.input), "--report", report)?;
        refuse_to_overwrite([args.rules.as_deref(), args.jobs.file()], "--report", report)?;
    }
    let rules = args.rules.as_deref().map(read_rules).transpose().bad_input()?;
    let opened = args.jobs.add_to(input::open(&args.input, &args.flags)?)?;
    let replay = Replay::new(opened, args.window.bounds(), args.incident.as_deref(), rules)?;
    let replay = replay.with_listings(listings::today(&args.flags)?);
    let mut show = Show::new(&args.show, &args.input, &args.flags, &replay)?;
    let Replayed { player, incidents, baseline } = replay.run(|entry, changes, player| {
        show.iter_mut().try_for_each(|show| show.observe(entry, changes, player))
    })?;
    for used in player.overrides().iter().filter(|_| args.rules.is_some()) {
        unused_override(used, "the input").iter().for_each(|warning| tracing::warn!("{warning}"));
    }
    let changes = baseline.map(|baseline| changes::describe(&baseline, &incidents));

    let printed = print(args.json, &player.contents, &incidents, changes);
    // The report is still wanted when a reader of the text has stopped early.
    show.map(|show| show.finish(&player, incidents)).transpose()?;
    printed
}

fn print(json: bool, contents: &Contents, incidents: &[Incident], changes: Option<String>) -> Outcome {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if json {
        for incident in incidents {
            writeln!(out, "{}", serde_json::to_string(incident)?)?;
        }
        changes.iter().for_each(|changes| eprint!("{changes}"));
    } else {
        writeln!(out, "{}", summary(contents, incidents))?;
        let blocks = incidents.iter().map(explanation).chain(changes);
        blocks.into_iter().try_for_each(|block| write!(out, "\n{block}"))?;
    }
    out.flush()?;
    Ok(Verdict::Done)
}

fn summary(contents: &Contents, incidents: &[Incident]) -> String {
    let (first, last) = contents.span.unwrap_or_default();
    let (samples, devices) =
        (counted(contents.samples, "sample"), counted(contents.devices.len() as u64, "device"));
    let mut text = format!("Replayed {samples} of {devices}, from {} to {}.\n", clock(first), clock(last));
    if contents.losses > 0 {
        text += &format!(
            "The input has {}, named above; a fault there would not show.\n",
            counted(contents.losses, "hole")
        );
    }
    if let Some(thinned) = contents.thinned {
        text += &format!(
            "Part was not judged again: {thinned}. The incidents there are those that the collector raised, under its own rules.\n"
        );
    }
    text.extend(contents.blind_spots().into_iter().map(|spot| match spot {
        BlindSpot::Fault(kind, why) => format!("{kind} cannot be seen: {why}.\n"),
        BlindSpot::NoLinks => {
            "No links are known, so no fault can be traced between devices; give --links.\n".into()
        }
    }));
    let of_severity = |&severity: &Severity| {
        let count = incidents.iter().filter(|incident| incident.severity == severity).count();
        (count > 0).then(|| format!("{count} {severity}"))
    };
    let severities: Vec<String> = Severity::ALL.iter().rev().filter_map(of_severity).collect();
    match incidents.len() as u64 {
        0 => text + "No incidents.",
        count => format!("{text}{}: {}.", counted(count, "incident"), severities.join(", ")),
    }
}
