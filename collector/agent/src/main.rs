//! `fabricscope-agent`: reads this host's NICs and serves `/metrics`. It neither diagnoses nor records.

mod agent;
mod config;
mod flags;
#[cfg(target_env = "gnu")]
mod heap;
mod readers;
mod target;

use std::process::ExitCode;

use fabricscope_settings::{LOG_VARIABLE, start_log};
use tracing::Level;
use tracing_subscriber::filter::Targets;

use crate::config::Config;
use crate::flags::Flags;

/// The exit statuses, which are those of `fabricscope`.
const FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;

fn main() -> ExitCode {
    #[cfg(target_env = "gnu")]
    heap::keep_small();
    let flags = Flags::read();
    let filter = std::env::var(LOG_VARIABLE).ok().and_then(|text| text.parse().ok());
    start_log(filter.unwrap_or_else(|| Targets::new().with_default(Level::INFO)));
    match Config::load(&flags) {
        Err(error) => fail(&error, BAD_INPUT),
        Ok(_) if flags.check => {
            println!("ok");
            ExitCode::SUCCESS
        }
        Ok(config) => run(config, &flags).map_or_else(|error| fail(&error, FAILED), |()| ExitCode::SUCCESS),
    }
}

/// One thread runs every task, however many cores the node has. A scrape that is stuck does not delay the exit.
fn run(config: Config, flags: &Flags) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(agent::run(config, || Config::load(flags)));
    runtime.shutdown_background();
    outcome
}

fn fail(error: &anyhow::Error, status: u8) -> ExitCode {
    eprintln!("error: {error:#}");
    ExitCode::from(status)
}
