//! `fabricscope export`: writes past counters for other tools, or an incident for another machine.

pub mod filter;
mod output;

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use fabricscope_engine::Engine;
use fabricscope_model::{Incident, Input};
use fabricscope_recording::Entry;

use self::filter::{Filter, PortFlags};
use self::output::{Format, Output};
use super::replay::counted;
use super::replay::input::{self, InputFlags, Opened, WindowFlags};
use super::replay::player::{self, Player};
use super::replay::window::Window;
use crate::outcome::{BadInput, Error, Outcome, Verdict};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Anything that replay takes.
    input: String,
    /// What to write [default: by the name of --output, else csv].
    #[arg(long)]
    format: Option<Format>,
    /// Where to write it; a text format is compressed if the name ends in .gz [default: standard output].
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    window: WindowFlags,
    /// Only the minutes around this incident. As Parquet, which is then the default, it replays anywhere.
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    #[command(flatten)]
    ports: PortFlags,
    /// Only these signals, written as for --device.
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    signal: Vec<String>,
    /// Give CSV a seventh column, which marks restarted, saturated and vanished series.
    #[arg(long)]
    with_quality: bool,
    #[command(flatten)]
    flags: InputFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let path = args.output.as_deref().filter(|path| *path != Path::new("-"));
    if path
        .and_then(|path| path.canonicalize().ok())
        .is_some_and(|path| Path::new(&args.input).canonicalize().ok() == Some(path))
    {
        return Err(anyhow!("--output is the input; choose another name")).bad_input();
    }
    let bundle = args.incident.as_ref().and(path).map(|_| Format::Parquet);
    let format = args.format.or(path.and_then(Format::of)).or(bundle).unwrap_or(Format::Csv);
    let mut filter = Filter::new(args.ports.clone(), args.signal.clone()).bad_input()?;
    let (mut opened, chosen) = open(&args)?;
    let raised = opened.raised.take();
    let window = opened
        .window(&chosen.as_ref().map_or(args.window.clone(), |incident| args.window.around(incident)))?;
    let stop_after = chosen.filter(|_| args.window.to.is_none());
    let mut output = Output::create(format, path, args.with_quality).bad_input()?;

    // The engine's state and verdicts rest on every series, so they would not fit a part of them.
    let whole = output.replays() && filter.keeps_all();
    let mut player = (whole || stop_after.is_some()).then(|| Player::new(window, None));
    let (mut reading, mut samples, mut begun) = (opened.read(window, true)?, 0, false);
    while let Some(entry) = reading.next_entry()? {
        if let Entry::Standing(record) | Entry::Record(record) = &entry {
            let mut record = record.clone();
            // Once a replayable file has begun it takes every record, or it would not give the same verdicts.
            let inside = matches!(entry, Entry::Record(_)) && (window.has_begun(record.at) || begun && whole);
            match (filter.narrow(&mut record), inside) {
                (true, true) => {
                    let engine = player
                        .as_ref()
                        .filter(|_| whole)
                        .and_then(|player| player.engine(&record.origin.fabric));
                    output.record(&record, || engine.map(Engine::save))?;
                    samples +=
                        if let Input::Batch(batch) = &record.input { batch.samples.len() as u64 } else { 0 };
                    begun = true;
                }
                (true, false) if !begun && output.replays() => output.standing.observe(&record),
                _ => {}
            }
        }
        let Some(player) = &mut player else { continue };
        player.play(&entry);
        if stop_after.as_ref().is_some_and(|incident| player.is_past(&incident.id)) {
            break;
        }
    }
    drop(reading);
    if samples == 0 {
        return Err(anyhow!("no sample matches the window and the filters, so nothing is exported"))
            .bad_input();
    }
    output.finish(&player.filter(|_| whole).map(|player| incidents(player, raised)).unwrap_or_default())?;
    if let Some(path) = path {
        tracing::info!("wrote {} to {}", counted(samples, "sample"), path.display());
    }
    Ok(Verdict::Done)
}

/// Opens the input, and finds the incident that was asked for.
fn open(args: &Args) -> Result<(Opened, Option<Incident>), Error> {
    let mut opened = input::open(&args.input, &args.flags)?;
    let Some(id) = &args.incident else { return Ok((opened, None)) };
    let known = match opened.raised.clone() {
        Some(raised) => raised,
        // Only a replay can say when the incident was, so the input is read twice.
        None => {
            let window = opened.window(&args.window)?;
            let (mut player, mut reading) = (Player::new(window, None), opened.read(window, true)?);
            while let Some(entry) = reading.next_entry()? {
                player.play(&entry);
            }
            opened = input::open(&args.input, &args.flags)?;
            player.finish()
        }
    };
    Ok((opened, Some(player::find(&known, id).bad_input()?.clone())))
}

/// The incidents of what was exported: as the collector raised them, or else as the replay did.
fn incidents(mut player: Player, raised: Option<Vec<Incident>>) -> Vec<Incident> {
    let (from, to) = player.coverage.span.unzip();
    let exported = |incident: &Incident| Window { from, to }.touches(incident);
    raised.map_or_else(|| player.finish(), |raised| raised.into_iter().filter(exported).collect())
}
