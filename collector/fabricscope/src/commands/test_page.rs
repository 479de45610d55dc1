//! `fabricscope test-page`: proves the way from this collector to the person on call.

use std::io::Write;

use anyhow::anyhow;
use fabricscope_model::Severity;
use fabricscope_pipeline::Clock;

use crate::config::{Config, RunFlags};
use crate::outcome::{BadInput, Outcome, Verdict};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The TOML configuration.
    #[arg(long, value_name = "FILE")]
    config: Option<std::path::PathBuf>,
    /// Send to these Alertmanager cluster members.
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    alertmanager: Vec<String>,
    /// Send only to the receiver with this name.
    #[arg(long, value_name = "NAME")]
    receiver: Option<String>,
    /// The page's severity. It is sent whatever the receiver's route says.
    #[arg(long, default_value = "critical")]
    severity: Severity,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let mut flags = RunFlags::default();
    (flags.target.config, flags.alertmanager) = (args.config, args.alertmanager);
    let mut config = Config::load(&flags, &[]).bad_input()?;
    config.receivers.retain(|receiver| args.receiver.as_ref().is_none_or(|name| receiver.name == *name));
    if config.receivers.is_empty() {
        return Err(anyhow!("no such receiver; add a [[notify]] table or give --alertmanager")).bad_input();
    }
    let (site, mut failed) = (config.site(config.listen), 0);
    for receiver in &config.receivers {
        let result = receiver.send_test(&site, args.severity, Clock::start().now());
        failed += usize::from(result.is_err());
        writeln!(std::io::stdout(), "{}: {}", receiver.name, result.err().as_deref().unwrap_or("accepted"))?;
    }
    if failed == 0 {
        Ok(Verdict::Done)
    } else {
        Err(anyhow!("{failed} of the receivers did not accept it").into())
    }
}
