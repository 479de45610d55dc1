//! `fabricscope probe`: reads one target once.

mod reading;
mod report;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use fabricscope_recording::counters;
use fabricscope_sources::{Address, Failure, FailureKind, Target};
use reading::Gatherer;

use crate::collector::{block_on, shared};
use crate::config::{Config, TargetFlags};
use crate::outcome::{BadInput, Outcome, Verdict};

/// A device that keeps talking and never finishes is given up on after this long.
const LONGEST: Duration = Duration::from_secs(600);

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// gnmi://host:port, gnmi+plain://host:port, snmp://host:port, the http(s) address of a page of metrics or of a
    /// Prometheus, kafka://brokers/topic, gnmi+tunnel://name, host:, infiniband:, or the name of a target in the configuration.
    #[arg(value_name = "TARGET")]
    address: String,
    /// Print the values as a counter file.
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Print every value and fact as one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: TargetFlags,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let config = Config::load(&args.flags.clone().into(), &[]).bad_input()?;
    let target = find(&config, &args.address).bad_input()?;
    if matches!(target.address, Address::Otlp(_)) {
        return Err(anyhow!("switches send OTLP when they choose; run the collector, and see its /targets"))
            .bad_input();
    }
    if let (Some(profile), None) = (&args.flags.profile, &target.profile) {
        return Err(anyhow!("--profile: there is no {} profile {profile:?}", target.address.protocol()))
            .bad_input();
    }
    block_on(async {
        let (address, gatherer) = (target.address.to_string(), Arc::new(Gatherer::new()));
        let shared = shared(&config).await?;
        let finished = tokio::time::timeout(LONGEST, shared.probe(target, gatherer.clone())).await;
        let endless = |_| Failure::new(FailureKind::Timeout, "the device never finished one full reading");
        let reading = gatherer.finish(finished.map_err(endless).flatten().context(address)?);

        let mut out = std::io::BufWriter::new(std::io::stdout().lock());
        if args.json {
            writeln!(out, "{}", reading.json()?)?;
        } else if args.csv {
            reading.status.notes.iter().for_each(|note| tracing::warn!("{note}"));
            let mut writer = counters::Writer::new(&mut out)?;
            reading.batches().try_for_each(|batch| writer.write(reading.at, &batch))?;
            writer.finish()?;
        } else {
            report::write(&mut out, &reading, &config.profiles)?;
        }
        out.flush()?;
        Ok(Verdict::Done)
    })
}

/// The configured target with this address or name, else a new one with the defaults.
fn find(config: &Config, text: &str) -> anyhow::Result<Target> {
    let address = text.parse();
    let wanted =
        |target: &Target| Ok(&target.address) == address.as_ref() || target.name.as_deref() == Some(text);
    if let Some(target) = config.targets.iter().find(|target| wanted(target)) {
        return Ok(target.clone());
    }
    for inventory in &config.inventories {
        match inventory.read().map(|targets| targets.into_iter().find(wanted)) {
            Ok(Some(target)) => return Ok(target),
            Ok(None) => {}
            Err(error) => tracing::warn!("{error:#}"),
        }
    }
    config.target_at(&address.map_err(anyhow::Error::msg)?)
}
