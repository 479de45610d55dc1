//! `fabricscope sim`: serves a simulated fabric, or writes a run out.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fabricscope_model::{Input, parse_duration};
use fabricscope_recording::{cabling, counters};
use fabricscope_sim::serve::{COMMUNITY, Dialect};
use fabricscope_sim::{
    Defect, Hops, Live, Sampler, Scenario, Settings, Simulation, Topology, Transport, Truth,
};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::signal::unix::{SignalKind, signal};

use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::clock;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// What happens to the fabric; --list shows the choices [default: demo, or many_faults with --faults]
    #[arg(long, value_name = "NAME")]
    scenario: Option<String>,
    /// List the scenarios
    #[arg(long, exclusive = true)]
    list: bool,
    /// Picks whatever the other flags leave open
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How long to run [default: 90s with --output, else until stopped]
    #[arg(long, value_parser = parse_duration)]
    duration: Option<Duration>,
    /// When the fault starts, as 10s
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    fault_start: Option<Duration>,
    /// How long the fault lasts
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    fault_length: Option<Duration>,
    /// This many independent faults at once
    #[arg(long, value_name = "COUNT")]
    faults: Option<usize>,
    /// Send traffic in only 30% of each second, as training does
    #[arg(long)]
    bursts: bool,
    /// Add lone flaps, stray CRC errors and a wide spread of bit error ratios; the first two at FACTOR times their
    /// usual rates
    #[arg(long, value_name = "FACTOR", num_args = 0..=1, default_missing_value = "1")]
    noise: Option<f64>,
    /// Reboot a host and clear three devices' counters every minute
    #[arg(long)]
    reboots: bool,
    /// What is wrong with the pod from the start: slow_rail, crossed_rails or old_software
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    defect: Vec<Defect>,
    /// The share of packets that a lossy_ scenario loses, or of flows that black_hole takes, as 0.05
    #[arg(long, value_name = "SHARE")]
    loss: Option<f64>,
    /// Let the hosts of a RoCE fabric probe each other, as agents do with --mesh
    #[arg(long)]
    mesh: bool,
    /// How spines appear in the probes' routes: names, addresses or silent [default: names]
    #[arg(long, value_name = "KIND", requires = "mesh")]
    mesh_hops: Option<Hops>,

    /// leaf-spine, three-tier or rail
    #[arg(long, help_heading = "Fabric")]
    topology: Option<Topology>,
    /// dcqcn, pfc or infiniband
    #[arg(long, help_heading = "Fabric")]
    transport: Option<Transport>,
    /// Hosts in all
    #[arg(long, value_name = "COUNT", help_heading = "Fabric")]
    hosts: Option<usize>,
    /// Hosts under each leaf
    #[arg(long, value_name = "COUNT", help_heading = "Fabric")]
    hosts_per_leaf: Option<usize>,
    /// NICs in each host, one on each rail: 1, 2, 4 or 8
    #[arg(long, value_name = "COUNT", help_heading = "Fabric")]
    nics: Option<usize>,
    /// Spines in all, or with three tiers in each pod
    #[arg(long, value_name = "COUNT", help_heading = "Fabric")]
    spines: Option<usize>,
    /// The speed of a host's link, in Gb/s
    #[arg(long, help_heading = "Fabric")]
    gigabits: Option<u32>,

    /// The platforms that the switches imitate, in turn, as arista-eos,sonic:snmp
    #[arg(long, value_delimiter = ',', help_heading = "Serving")]
    dialect: Vec<Dialect>,
    /// Write the targets as an inventory CSV
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    inventory: Option<PathBuf>,
    /// Write the cabling plan
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    links: Option<PathBuf>,
    /// Write the injected faults as JSON
    #[arg(long, value_name = "FILE", help_heading = "Serving")]
    truth: Option<PathBuf>,

    /// Write counters.csv.gz, links.csv and truth.json to this folder instead of serving
    #[arg(long, value_name = "DIR", help_heading = "Writing")]
    #[arg(conflicts_with_all = ["dialect", "inventory", "links", "truth"])]
    output: Option<PathBuf>,
    /// The time between samples [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "output")]
    #[arg(help_heading = "Writing")]
    interval: Option<Duration>,
    /// Let counters wrap, and now and then read zero, stale, impossible or cleared
    #[arg(long, requires = "output", help_heading = "Writing")]
    glitches: bool,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    if args.list {
        let width = Scenario::list_all().map(|(name, _)| name.len()).max().unwrap_or(0);
        Scenario::list_all()
            .try_for_each(|(name, about)| writeln!(io::stdout(), "{name:width$}  {about}"))?;
        return Ok(Verdict::Done);
    }
    let settings = Settings {
        seed: args.seed,
        duration: args.duration,
        topology: args.topology,
        transport: args.transport,
        hosts: args.hosts,
        hosts_per_leaf: args.hosts_per_leaf,
        spines: args.spines,
        gigabits: args.gigabits,
        fault_start: args.fault_start,
        fault_length: args.fault_length,
        nics: args.nics,
        faults: args.faults,
        bursts: args.bursts,
        noise: args.noise,
        reboots: args.reboots,
        glitches: args.glitches,
        defects: args.defect.clone(),
        mesh: args.mesh,
        mesh_hops: args.mesh_hops,
        loss: args.loss,
    };
    let default = if args.faults.is_some() { Scenario::MANY_FAULTS } else { "demo" };
    let scenario = Scenario::new(args.scenario.as_deref().unwrap_or(default), &settings).bad_input()?;
    if args.mesh && !scenario.has_mesh() {
        tracing::warn!(
            "this fabric is InfiniBand, whose hosts send no probes; --transport dcqcn gives a RoCE fabric"
        );
    }
    match &args.output {
        Some(folder) => write_out(scenario, folder, args.interval.unwrap_or(Duration::from_secs(1))),
        None => tokio::runtime::Runtime::new()?.block_on(serve(scenario, &args)),
    }
}

fn write_out(scenario: Scenario, folder: &Path, interval: Duration) -> Outcome {
    if interval.is_zero() || !interval.as_nanos().is_multiple_of(Simulation::STEP.as_nanos()) {
        return Err(anyhow::anyhow!("--interval must be a multiple of {:?}", Simulation::STEP)).bad_input();
    }
    std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let name = scenario.name();
    // Only the column `quality` can say that a round trip is no longer known.
    let writer = if scenario.has_mesh() { counters::Writer::with_quality } else { counters::Writer::new };
    let simulation = Simulation::new(scenario, Simulation::EPOCH);
    let (cables, incidents) = (simulation.cables(), simulation.truth());
    write_file(&folder.join("counters.csv.gz"), |file| {
        let mut rows = writer(GzEncoder::new(file, Compression::fast()))?;
        for (at, input) in Sampler::new(simulation, interval) {
            if let Input::Batch(batch) = input {
                rows.write(at, &batch)?;
            }
        }
        rows.finish()?.try_finish()
    })?;
    write_file(&folder.join("links.csv"), |file| cabling::write(file, &cables))?;
    write_truth(&folder.join("truth.json"), name, &incidents)?;
    incidents.iter().for_each(announce);
    Ok(Verdict::Done)
}

async fn serve(scenario: Scenario, args: &Args) -> Outcome {
    let (mut interrupted, mut terminated) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let name = scenario.name();
    let live = Live::start(scenario, &args.dialect).await;
    let live = live.context("cannot serve the fabric; each device needs a socket, so check `ulimit -n`")?;
    if let Some(path) = &args.links {
        write_file(path, |file| cabling::write(file, live.cables()))?;
    }
    if let Some(path) = &args.truth {
        write_truth(path, name, live.truth())?;
    }
    // The inventory and the targets come last, so that a script may wait for either.
    if let Some(path) = &args.inventory {
        let rows: String =
            live.targets().iter().map(|target| format!("{},{}\n", target.address, target.name)).collect();
        write_file(path, |mut file| file.write_all(format!("address,name\n{rows}").as_bytes()))?;
    }
    let addresses: String = live.targets().iter().map(|target| format!("{}\n", target.address)).collect();
    io::stdout().write_all(addresses.as_bytes())?;

    tracing::info!("serving {} targets", live.targets().len());
    if addresses.contains("snmp://") {
        tracing::info!("the SNMP targets need FABRICSCOPE_COMMUNITY={COMMUNITY}");
    }
    // A fault that returns all day is announced once.
    let mut announced = BTreeSet::new();
    live.truth()
        .iter()
        .filter(|truth| announced.insert((truth.kind, &truth.root.device, &truth.root.port)))
        .for_each(announce);
    tokio::select! {
        () = tokio::time::sleep(args.duration.unwrap_or(Duration::MAX)) => {}
        _ = interrupted.recv() => {}
        _ = terminated.recv() => {}
    }
    Ok(Verdict::Done)
}

fn announce(truth: &Truth) {
    let port = truth.root.port.as_ref().map(|port| format!(" {port}")).unwrap_or_default();
    let end = truth.ended_at.map(|end| format!(" to {}", clock(end))).unwrap_or_default();
    tracing::info!(
        "fault: {} at {}{port}, from {}{end}",
        truth.kind,
        truth.root.device,
        clock(truth.started_at)
    );
}

fn write_truth(path: &Path, scenario: &str, incidents: &[Truth]) -> anyhow::Result<()> {
    let truth = serde_json::json!({ "scenario": scenario, "incidents": incidents });
    write_file(path, |mut file| writeln!(file, "{truth:#}"))
}

fn write_file(path: &Path, write: impl FnOnce(File) -> io::Result<()>) -> anyhow::Result<()> {
    File::create(path).and_then(write).with_context(|| format!("cannot write {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_written_run_reads_back_with_its_cabling_and_its_fault() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name);
        let settings =
            Settings { hosts: Some(8), duration: Some(Duration::from_secs(4)), ..Settings::default() };
        write_out(Scenario::new("stuck_nic", &settings).unwrap(), folder.path(), Duration::from_secs(2))
            .unwrap();

        let truth: serde_json::Value =
            serde_json::from_slice(&std::fs::read(path("truth.json")).unwrap()).unwrap();
        let fault = &truth["incidents"][0];
        let root = fault["root"]["device"].as_str().unwrap();
        assert_eq!(fault["kind"], "pause_storm");
        assert!(fault["started_at"].as_f64().unwrap() > Simulation::EPOCH.seconds());
        assert!(cabling::read(&path("links.csv")).unwrap().iter().any(|cable| &*cable.peer.device == root));

        let records = counters::read(&path("counters.csv.gz"), "default").unwrap().records;
        let from_root = |input: &Input| matches!(input, Input::Batch(batch) if &*batch.device == root);
        assert_eq!(records.map(|record| record.unwrap().input).filter(from_root).count(), 2);
    }
}
