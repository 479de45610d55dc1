//! `fabricscope cabling`: writes the links that were discovered, or another format's, as a cabling plan.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use fabricscope_analysis::replay;
use fabricscope_model::Cable;
use fabricscope_recording::{Draft, cabling};

use crate::config::links;
use crate::input::Source;
use crate::outcome::{BadInput, Outcome, Verdict};
use crate::render::counted;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Where to write it [default: standard output].
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(Args { output, source }: Args) -> Outcome {
    output.iter().try_for_each(|output| source.refuse_to_overwrite("--output", output))?;
    let cables: Vec<Cable> = match source.only_links() {
        Some(plan) => links::read(plan).bad_input()?.cables,
        None => match source.open_past()? {
            Some((opened, window)) => replay::cabling(opened, window)?,
            None => source.client.get("cabling", &[])?,
        },
    };
    if cables.is_empty() {
        return Err(
            anyhow!("no link is known: no port has announced a neighbour, and there is no plan").into()
        );
    }
    match output {
        Some(path) => {
            let write = |draft: Draft| {
                cabling::write(std::io::BufWriter::new(&draft.file), &cables)
                    .and_then(|()| draft.publish(&path))
            };
            Draft::create(&path).and_then(write).with_context(|| path.display().to_string())?;
            tracing::info!("wrote {} to {}", counted(cables.len() as u64, "link"), path.display());
        }
        None => cabling::write(std::io::BufWriter::new(std::io::stdout().lock()), &cables)?,
    }
    Ok(Verdict::Done)
}
