//! `fabricscope check`: reads the configuration and every file that it names, and contacts nothing.

use std::io::Write;

use fabricscope_model::printable;

use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Outcome, Verdict};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also print each target, and each cable, as it was understood.
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    flags: RunFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let mut config = Config::load(&args.flags, &[]).bad_input()?;
    let mut out = std::io::stdout().lock();
    if config.netbox.is_some() {
        writeln!(out, "not fetched: the cabling in NetBox")?;
    }
    for inventory in &config.inventories {
        if inventory.is_remote() {
            writeln!(out, "not fetched: {inventory}")?;
        } else {
            config.targets.extend(inventory.read().bad_input()?);
        }
    }
    if args.list {
        for target in &config.targets {
            let mut line = format!("target {} every {:?}", target.address, target.interval);
            line.extend(target.name.iter().map(|name| format!(" as {name}")));
            line.extend(target.profile.iter().map(|profile| format!(" with profile {profile}")));
            line.extend(target.labels.iter().map(|(name, value)| format!(" {name}={value:?}")));
            writeln!(out, "{}", printable(&line))?;
        }
        for cable in config.cabling.iter() {
            writeln!(out, "{}", printable(&format!("cable {} to {}", cable.end, cable.peer)))?;
        }
    }
    writeln!(out, "ok: {} targets, {} cables", config.targets.len(), config.cabling.len())?;
    Ok(Verdict::Done)
}
