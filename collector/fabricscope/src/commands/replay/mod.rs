//! `fabricscope replay`: runs the engine over past counters.

mod changes;
pub mod input;
pub mod player;
mod progress;
mod prometheus;
pub mod show;
pub mod window;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use fabricscope_model::{Incident, Severity};

use self::input::{InputFlags, WindowFlags};
use self::player::{Coverage, Player};
use self::show::{Show, ShowFlags};
use self::window::Window;
use crate::config::read_rules;
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::{clock, explanation};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A data folder, an exported Parquet file, a counter file (- for standard input), kafka://BROKERS/TOPIC, or
    /// the http(s) address of a Prometheus server.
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
    flags: InputFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let rules = args.rules.as_deref().map(read_rules).transpose().bad_input()?;
    let mut opened = input::open(&args.input, &args.flags)?;
    let raised = opened.raised.take();
    let chosen = args.incident.as_ref().zip(raised.as_ref()).map(|(id, raised)| player::find(raised, id));
    let chosen = chosen.transpose().bad_input()?;
    let window =
        opened.window(&chosen.map_or(args.window.clone(), |incident| args.window.around(incident)))?;

    let mut player = Player::new(window, rules.clone());
    // Where no collector left its verdicts, the input's own rules are played beside the new ones.
    let mut baseline = (rules.is_some() && raised.is_none()).then(|| Player::new(window, None));
    let mut show = Show::new(&args.show, &args.input, &args.flags, window)?;
    let mut reading = opened.read(window, rules.is_none())?;
    let stop_after = chosen.filter(|_| args.window.to.is_none());
    while let Some(entry) = reading.next_entry()? {
        let changes = player.play(&entry);
        baseline.iter_mut().for_each(|baseline| drop(baseline.play(&entry)));
        show.iter_mut().try_for_each(|show| show.observe(&entry, &changes, &player))?;
        if stop_after.is_some_and(|incident| player.is_past(&incident.id)) {
            break;
        }
    }
    drop(reading);
    let mut incidents = player.finish();
    let Some((first, last)) = player.coverage.span else {
        return Err(anyhow!("the input holds no records of this window and fabric")).bad_input();
    };

    let played = Window { from: Some(first), to: Some(last) };
    let (against, mut before) = match &mut baseline {
        Some(baseline) => ("the rules in force", baseline.finish()),
        None => (
            "what was raised",
            raised.iter().flatten().filter(|incident| played.touches(incident)).cloned().collect(),
        ),
    };
    if let Some(id) = &args.incident {
        let known = if rules.is_some() { &before } else { &incidents };
        let chosen = chosen.map_or_else(|| player::find(known, id), Ok).bad_input()?.clone();
        let its_time = Window { from: Some(chosen.started_at), to: chosen.ended_at };
        // Other rules or cabling may name the same fault otherwise, so all that shares its time is shown.
        let exact = rules.is_none() && incidents.iter().any(|incident| incident.id == chosen.id);
        for list in [&mut incidents, &mut before] {
            list.retain(|incident| if exact { incident.id == chosen.id } else { its_time.touches(incident) });
        }
    }
    let changes = rules.map(|_| changes::describe(against, &before, &incidents));

    let printed = print(args.json, &player.coverage, &incidents, changes);
    // The report is still wanted when a reader of the text has stopped early.
    show.map(|show| show.finish(&player, incidents)).transpose()?;
    printed
}

fn print(json: bool, coverage: &Coverage, incidents: &[Incident], changes: Option<String>) -> Outcome {
    let mut out = io::BufWriter::new(io::stdout().lock());
    if json {
        for incident in incidents {
            writeln!(out, "{}", serde_json::to_string(incident)?)?;
        }
        changes.iter().for_each(|changes| eprint!("{changes}"));
    } else {
        writeln!(out, "{}", summary(coverage, incidents))?;
        let blocks = incidents.iter().map(explanation).chain(changes);
        blocks.into_iter().try_for_each(|block| write!(out, "\n{block}"))?;
    }
    out.flush()?;
    Ok(Verdict::Done)
}

/// A count with its noun, as `1 device` or `12 devices`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn summary(coverage: &Coverage, incidents: &[Incident]) -> String {
    let (first, last) = coverage.span.unwrap_or_default();
    let (samples, devices) =
        (counted(coverage.samples, "sample"), counted(coverage.devices.len() as u64, "device"));
    let mut text = format!("Replayed {samples} of {devices}, from {} to {}.\n", clock(first), clock(last));
    if coverage.losses > 0 {
        text += &format!(
            "The input has {}, named above; a fault there would not show.\n",
            counted(coverage.losses, "hole")
        );
    }
    text.extend(coverage.blind_spots().into_iter().map(|line| line + "\n"));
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
