//! `fabricscope run`: the collector, and with no targets the per-node agent.

use std::sync::Arc;

use fabricscope_model::{Incident, Severity, State};
use fabricscope_pipeline::Duty;
use fabricscope_settings::MeshOptions;
use fabricscope_sources::Address;

use crate::announcer::Announcer;
use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Outcome};
use crate::{collector, render};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// gnmi://host:port, gnmi+plain://host:port, snmp://host:port, the http(s) address of a page of metrics or of a
    /// Prometheus, kafka://brokers/topic, gnmi+tunnel://name, host: or infiniband:.
    /// With none here or in the configuration, this host is watched.
    // Parsed by hand, since clap would repeat a refused address with any password in it.
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,
    #[command(flatten)]
    flags: RunFlags,
    #[command(flatten)]
    mesh: MeshOptions,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let addresses = args.targets.iter().map(|text| text.parse::<Address>().map_err(anyhow::Error::msg));
    let addresses = addresses.collect::<anyhow::Result<Vec<_>>>().bad_input()?;
    let load = || {
        let mut config = Config::load(&args.flags, &addresses)?;
        config.fetch_cabling()?;
        if config.duty == Duty::Correlate {
            // Shards and correlators can share one file.
            (config.targets, config.inventories, config.traps, config.tunnel) = Default::default();
            return Ok(config);
        }
        if config.targets.is_empty() && config.inventories.is_empty() {
            config.targets.push(config.target_at(&Address::Host)?);
        }
        config.read_mesh(&args.mesh)?;
        Ok(config)
    };
    collector::block_on(collector::run(load, Arc::new(Announcer::start(log)), |_, _| {}))
}

fn log(incident: &Incident) {
    let line = format!("incident {}: {}", incident.id, render::headline(incident));
    if incident.state == State::Open && incident.severity > Severity::Info {
        tracing::warn!("{line}");
    } else {
        tracing::info!("{line}");
    }
}
