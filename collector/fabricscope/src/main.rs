//! The command line. Results go to standard output and logs to standard error.

mod announcer;
mod client;
mod collector;
mod commands;
mod config;
#[cfg(target_env = "gnu")]
mod heap;
mod input;
mod job_feed;
mod outcome;
mod overwrite;
mod owner_port;
mod progress;
mod render;
mod resave;
mod server;
mod target_list;
#[cfg(feature = "kafka")]
mod topics;
mod verdict;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use fabricscope_settings::{LOG_VARIABLE, start_log};
use tracing_subscriber::EnvFilter;

/// Finds the port to fix in a RoCE or InfiniBand fabric.
#[derive(Debug, Parser)]
#[command(version, max_term_width = 110)]
enum Command {
    /// Watch a simulated fabric in which a NIC sticks and an optic flaps.
    Demo(commands::demo::Args),
    /// Collect, diagnose and export. With no targets, watch this host.
    Run(commands::run::Args),
    /// Read one target once, and show what it gives and which faults that reveals.
    Probe(commands::probe::Args),
    /// Validate the configuration, inventories, cabling, rules and profiles.
    Check(commands::check::Args),
    /// Write the links that were discovered, or another format's, as a cabling plan.
    Cabling(commands::cabling::Args),
    /// Run the engine over past counters.
    Replay(commands::replay::Args),
    /// Write past counters as CSV, Parquet or OpenMetrics.
    Export(commands::export::Args),
    /// Set two windows or recordings side by side.
    Compare(commands::compare::Args),
    /// Send a test page to each receiver.
    TestPage(commands::test_page::Args),
    /// List, set and end maintenance windows.
    Silence(commands::silence::Args),
    /// List and explain incidents, or ask whether the network troubles some hosts.
    Incidents(commands::incidents::Args),
    /// Say whether the network hurt a job, and where. Exits 3 for yes, 0 for no, 4 for cannot tell.
    Why(commands::why::Args),
    /// List the hosts that are themselves at fault. Exits 3 if there are some, 0 for none, 4 for cannot tell.
    DrainList(commands::drain_list::Args),
    /// List the links to service, worst first. Exits 3 if there are some, 0 for none, 4 for cannot tell.
    Repairs(commands::repairs::Args),
    /// Acknowledge or close an incident, add a note, or mark a repair done.
    Mark(commands::mark::Args),
    /// Test whether a pod is fit to hand over. Exits 0 for passed, 3 for failed, 4 for not verifiable.
    Audit(commands::audit::Args),
    /// Serve a simulated fabric, or write one out.
    Sim(commands::sim::Args),
    /// Print a shell's completion script.
    Completions(commands::manual::CompletionsArgs),
    /// Write the man pages to a folder.
    Manual(commands::manual::ManualArgs),
}

/// The SNMP library logs each lost datagram; the source reports the outcome once.
const DEFAULT_LOG: &str = "info,async_snmp=off";

fn main() -> ExitCode {
    let command = Command::parse();
    start_log(EnvFilter::try_from_env(LOG_VARIABLE).unwrap_or_else(|_| DEFAULT_LOG.into()));
    fabricscope_sources::crypto();
    outcome::exit_code(match command {
        Command::Demo(args) => commands::demo::run(args),
        Command::Run(args) => commands::run::run(args),
        Command::Probe(args) => commands::probe::run(args),
        Command::Check(args) => commands::check::run(args),
        Command::Cabling(args) => commands::cabling::run(args),
        Command::Replay(args) => commands::replay::run(args),
        Command::Export(args) => commands::export::run(args),
        Command::Compare(args) => commands::compare::run(args),
        Command::TestPage(args) => commands::test_page::run(args),
        Command::Silence(args) => commands::silence::run(args),
        Command::Incidents(args) => commands::incidents::run(args),
        Command::Why(args) => commands::why::run(args),
        Command::DrainList(args) => commands::drain_list::run(args),
        Command::Repairs(args) => commands::repairs::run(args),
        Command::Mark(args) => commands::mark::run(args),
        Command::Audit(args) => commands::audit::run(args),
        Command::Sim(args) => commands::sim::run(args),
        Command::Completions(args) => commands::manual::completions(args, Command::command()),
        Command::Manual(args) => commands::manual::manual(args, Command::command()),
    })
}
