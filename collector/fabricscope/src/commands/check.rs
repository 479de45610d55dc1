//! `fabricscope check`: reads the configuration and every file that it names, and contacts nothing.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::Arc;

use fabricscope_engine::{Engine, OverrideUse};
use fabricscope_model::mesh::peers;
use fabricscope_model::{Input, Origin, Reach, Record, Time, printable};
use fabricscope_settings::MeshOptions;
use fabricscope_sources::Target;
use fabricscope_sources::mesh::List;

use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::{counted, unused_override};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Also print each target, cable and row of the mesh as it was understood.
    #[arg(long)]
    list: bool,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    mesh: MeshOptions,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let mut config = Config::load(&args.flags, &[]).bad_input()?;
    config.read_mesh(&args.mesh).bad_input()?;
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
    if let Some(mesh) = &config.mesh {
        describe_mesh(&mut out, &mesh.list, args.list)?;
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

/// Counts the mesh's rows, and warns of NICs that would probe nobody.
fn describe_mesh(out: &mut impl Write, list: &List, in_full: bool) -> std::io::Result<()> {
    let (members, mut alone) = (list.members(), Vec::new());
    for (member, peers) in members.iter().zip(peers(members)) {
        let peers: BTreeSet<_> = peers.into_iter().flatten().collect();
        alone.extend(peers.is_empty().then_some(&member.name));
        if in_full {
            let names: Vec<_> = peers.iter().map(|&peer| members[peer].name.to_string()).collect();
            let names = if names.is_empty() { "nobody".into() } else { names.join(", ") };
            writeln!(out, "NIC {} at {} probes {names}", member.name, member.address)?;
        }
    }
    let switches: BTreeSet<_> = list.switches().map(|(address, name)| (name, address)).collect();
    for (name, address) in switches.iter().filter(|_| in_full) {
        writeln!(out, "switch {name} at {address}")?;
    }
    if let Some(first) = alone.first() {
        let count = counted(alone.len() as u64, "NIC");
        tracing::warn!(
            "the mesh has no other host on the rail of {count}, such as {first}; see the column `rail`"
        );
    }
    writeln!(
        out,
        "mesh: {}, {} of switches",
        counted(members.len() as u64, "NIC"),
        counted(switches.len() as u64, "row")
    )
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
