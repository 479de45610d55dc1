//! `fabricscope demo`: a simulated fabric on loopback, collected through the real sources.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use fabricscope_model::{Incident, Severity, State};
use fabricscope_pipeline::Clock;
use fabricscope_sim::serve::{COMMUNITY, Dialect};
use fabricscope_sim::{Live, Scenario, Settings};
use fabricscope_sources::{Address, Credentials, Secret};

use crate::announcer::Announcer;
use crate::config::{Config, RunFlags};
use crate::outcome::Outcome;
use crate::{collector, render};

/// The switches take these in turn, so that both protocols are in use.
const DIALECTS: [&str; 3] = ["arista-eos", "arista-eos", "arista-eos:snmp"];

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    flags: RunFlags,
}

/// Runs the command.
pub fn run(Args { flags }: Args) -> Outcome {
    // Each demo is a new fabric, so it does not resume the last one's recording.
    let started = jiff::Timestamp::from_nanosecond(Clock::start().now().nanos().into())?;
    let own_folder =
        PathBuf::from("fabricscope-demo").join(started.strftime("%Y-%m-%dT%H%M%S%.3f").to_string());
    collector::block_on(async {
        let dialects: Result<Vec<Dialect>, _> = DIALECTS.iter().map(|name| name.parse()).collect();
        let scenario = Scenario::new("demo", &Settings { mesh: true, ..Settings::default() })?;
        let fabric = Live::start(scenario, &dialects.map_err(anyhow::Error::msg)?).await?;
        let load = || {
            let mut config = Config::load(&flags, &[])?;
            // Whatever the file lists, the demo reads only its own simulator, with the simulator's credentials.
            config.inventories.clear();
            config.targets.clear();
            for served in fabric.targets() {
                let mut target =
                    config.target_at(&served.address.parse::<Address>().map_err(anyhow::Error::msg)?)?;
                target.credentials =
                    Credentials { community: Some(Secret::new(COMMUNITY)), ..Credentials::default() };
                config.targets.push(target);
            }
            config.default_data_dir.clone_from(&own_folder);
            Ok(config)
        };
        let welcome = |url: &str, recording: Option<&std::path::Path>| {
            let replay =
                recording.map(|folder| format!("  replay     fabricscope replay {}\n", folder.display()));
            say(&format!(
                "Collecting from {} simulated devices over gNMI, SNMP and HTTP, all on loopback.\n\n  \
                 console    {url}/\n  incidents  {url}/api/v1/incidents\n  metrics    {url}/metrics\n{}\n\
                 In a few seconds a NIC will stick and an optic will start to flap. Ctrl-C stops.\n",
                fabric.targets().len(),
                replay.unwrap_or_default(),
            ));
        };
        collector::run(load, Arc::new(Announcer::start(tell)), welcome).await
    })
}

fn tell(incident: &Incident) {
    if incident.state == State::Open && incident.severity > Severity::Info {
        say(&render::explanation(incident));
    } else {
        say(&format!("{}\n", render::headline(incident)));
    }
}

fn say(text: &str) {
    let _nobody_is_reading = writeln!(std::io::stdout(), "{text}");
}
