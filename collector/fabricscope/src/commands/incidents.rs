//! `fabricscope incidents`.

use crate::outcome::Outcome;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {}

/// Runs the command.
pub fn run(_: Args) -> Outcome {
    Err(anyhow::anyhow!("this build has no incidents command").into())
}
