//! `fabricscope check`: reads the configuration and every file that it names, and contacts nothing.

use std::io::Write;
use std::sync::Arc;

use fabricscope_engine::{Engine, OverrideUse};
use fabricscope_model::{Input, Origin, Reach, Record, Time, printable};
use fabricscope_sources::Target;

use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::{counted, unused_override};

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
    let unnamed = config.targets.iter().filter(|target| target.name.is_none()).count() as u64;
    for used in overrides(&config) {
        let OverrideUse { line, devices, ports, .. } = used;
        if used.needs_descriptions {
            writeln!(
                out,
                "override at line {line}: not counted, since only the devices know their descriptions"
            )?;
            continue;
        }
        writeln!(
            out,
            "override at line {line}: {} of {}",
            counted(ports as u64, "port"),
            counted(devices as u64, "device")
        )?;
        if let Some(warning) = unused_override(&used, "the targets or the cabling plan") {
            let doubt = (unnamed > 0)
                .then(|| format!("; {} will be named only once read", counted(unnamed, "target")));
            tracing::warn!("{warning}{}", doubt.unwrap_or_default());
        }
    }
    writeln!(out, "ok: {} targets, {} cables", config.targets.len(), config.cabling.len())?;
    Ok(Verdict::Done)
}

/// What the overrides apply to in an engine that has been told the configuration, and has read no device.
fn overrides(config: &Config) -> Vec<OverrideUse> {
    let reach = |target: &Target| Reach {
        target: target.address.to_string().into(),
        device: target.name.clone().unwrap_or_else(|| target.address.device_name().into()),
        error: None,
        removed: false,
        interval: target.interval,
        labels: target.labels.clone(),
    };
    let settings = [Input::Rules(config.rules.clone()), Input::Cabling(config.cabling.clone())];
    let inputs = config.targets.iter().map(reach).map(Input::Reach).chain(settings).chain([Input::Tick]);
    let (at, mut engine) = (Time::default(), Engine::new(config.fabric.clone()));
    let origin =
        Arc::new(Origin { fabric: config.fabric.clone(), collector: config.collector.clone(), epoch: at });
    for (sequence, input) in (0..).zip(inputs) {
        engine.apply(&Record { origin: origin.clone(), sequence, at, input });
    }
    engine.overrides()
}
