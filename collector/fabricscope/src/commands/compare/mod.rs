//! `fabricscope compare`: before against after, with an exit status that can gate an acceptance test.

mod findings;
mod measure;
mod text;

use std::io::{self, Write};

use anyhow::anyhow;
use fabricscope_model::{Incident, Input};
use fabricscope_recording::Entry;

use self::findings::{Facts, Judgement, Side};
use self::measure::Ports;
use super::export::filter::PortFlags;
use super::replay::input::{self, InputFlags, WindowFlags};
use super::replay::player::Player;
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
    before: Option<WindowFlags>,
    /// The later window, written the same way.
    #[arg(long, value_name = "FROM..TO", value_parser = range, allow_hyphen_values = true, required_unless_present = "second")]
    after: Option<WindowFlags>,
    #[command(flatten)]
    ports: PortFlags,
    /// Print the result as one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    flags: InputFlags,
}

fn range(text: &str) -> Result<WindowFlags, String> {
    let (from, to) = text.split_once("..").ok_or("write FROM..TO; either may be left out")?;
    let [from, to] = [from, to].map(|end| (!end.trim().is_empty()).then(|| end.parse()).transpose());
    Ok(WindowFlags { from: from?, to: to? })
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let before = measure(&args, "before", &args.input, args.before.as_ref())?;
    let after = measure(&args, "after", args.second.as_ref().unwrap_or(&args.input), args.after.as_ref())?;
    let findings = findings::compare(&before, &after);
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

fn measure(args: &Args, side: &str, input: &str, window: Option<&WindowFlags>) -> Result<Side, Error> {
    let opened = input::open(input, &args.flags)?;
    let window = opened.window(&window.cloned().unwrap_or_default())?;
    let (mut player, mut reading) = (Player::new(window, None), opened.read(window, true)?);
    let (mut ports, mut facts) = (Ports::default(), Facts::new());
    while let Some(entry) = reading.next_entry()? {
        player.play(&entry);
        let (Entry::Standing(record) | Entry::Record(record)) = &entry else { continue };
        let Input::Batch(batch) = &record.input else { continue };
        ports.add(
            record.at,
            batch,
            matches!(entry, Entry::Record(_)) && window.has_begun(record.at),
            &args.ports,
        );
        for fact in batch.facts.iter().filter(|fact| args.ports.choose(&batch.device, fact.port.as_deref())) {
            let key = (batch.device.clone(), fact.port.clone(), fact.key, fact.index);
            if fact.value.is_empty() {
                facts.remove(&key);
            } else {
                facts.insert(key, fact.value.clone());
            }
        }
    }
    let span =
        player.coverage.span.ok_or_else(|| anyhow!("the window {side} holds no records")).bad_input()?;
    let concerns_chosen = |Incident { root, .. }: &Incident| {
        args.ports.choose(&root.device, root.port.as_deref())
            || root.peer.as_ref().is_some_and(|peer| args.ports.choose(&peer.device, Some(&peer.port)))
    };
    let incidents = player.finish().into_iter().filter(concerns_chosen).collect();
    Ok(Side { span, ports: ports.into_seen(), facts, incidents })
}
