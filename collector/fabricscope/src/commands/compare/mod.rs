//! `fabricscope compare`: before against after, with an exit status that can gate an acceptance test.

mod text;

use std::io::{self, Write};

use anyhow::anyhow;
use fabricscope_analysis::compare::{Judgement, Side, compare};
use fabricscope_analysis::window::Bounds;

use crate::input::{self, InputFlags, PortFlags};
use crate::outcome::{BadInput, Error, Outcome, Verdict};

/// The command's flags.
#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 no worse, 3 a port is worse or there is an incident after, 4 cannot tell."
)]
pub struct Args {
    /// Anything that replay takes.
    input: String,
    /// The input for after, if it is another.
    #[arg(value_name = "AFTER_INPUT")]
    second: Option<String>,
    /// The earlier window, as 13:00..13:30, ..-1h or -2h..+30m [default: the whole input].
    #[arg(long, value_name = "FROM..TO", value_parser = range, allow_hyphen_values = true, required_unless_present = "second")]
    before: Option<Bounds>,
    /// The later window, written the same way.
    #[arg(long, value_name = "FROM..TO", value_parser = range, allow_hyphen_values = true, required_unless_present = "second")]
    after: Option<Bounds>,
    #[command(flatten)]
    ports: PortFlags,
    /// Print the result as one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: InputFlags,
}

fn range(text: &str) -> Result<Bounds, String> {
    let (from, to) = text.split_once("..").ok_or("write FROM..TO; either may be left out")?;
    let [from, to] = [from, to].map(|end| (!end.trim().is_empty()).then(|| end.parse()).transpose());
    Ok(Bounds { from: from?, to: to? })
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let before = measure(&args, "before", &args.input, args.before)?;
    let after = measure(&args, "after", args.second.as_ref().unwrap_or(&args.input), args.after)?;
    let findings = compare(&before, &after);
    let text = if args.json { serde_json::to_string(&findings)? + "\n" } else { text::describe(&findings) };
    // A closed pipe must not turn a failed test into a passed one.
    io::stdout()
        .write_all(text.as_bytes())
        .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })?;
    Ok(match findings.verdict {
        Judgement::Pass => Verdict::Done,
        Judgement::Fail => Verdict::FaultFound,
        Judgement::CannotTell => Verdict::CannotTell,
    })
}

fn measure(args: &Args, side: &str, input: &str, window: Option<Bounds>) -> Result<Side, Error> {
    let opened = input::open(input, &args.flags)?;
    let window = opened.window(window.unwrap_or_default())?;
    Side::measure(opened, window, &args.ports.filter())?
        .ok_or_else(|| anyhow!("the window {side} holds no records"))
        .bad_input()
}
