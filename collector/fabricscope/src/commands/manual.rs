//! `fabricscope completions` and `fabricscope manual`, both made from the command line's own definition.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use clap::Command;
use clap_complete::Shell;

use crate::outcome::{Outcome, Verdict};

/// The flags of `completions`.
#[derive(Debug, clap::Args)]
pub struct CompletionsArgs {
    /// The shell that will read them.
    shell: Shell,
}

/// The flags of `manual`.
#[derive(Debug, clap::Args)]
pub struct ManualArgs {
    /// Where to write the pages, such as /usr/local/share/man/man1.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

/// Prints the completion script of `program`.
pub fn completions(args: CompletionsArgs, mut program: Command) -> Outcome {
    let name = program.get_name().to_owned();
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, name, &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Verdict::Done)
}

/// Writes a man page for `program` and one for each of its commands.
pub fn manual(ManualArgs { folder }: ManualArgs, program: Command) -> Outcome {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(program, &folder))
        .with_context(|| format!("cannot write the pages to {}", folder.display()))?;
    Ok(Verdict::Done)
}
