//! `fabricscope incidents`: lists and explains incidents, or says whether the network troubled some hosts.

use std::io::Write;

use anyhow::anyhow;
use fabricscope_analysis::hosts::{Answer, HostVerdict, Part};
use fabricscope_analysis::input::Opened;
use fabricscope_analysis::replay;
use fabricscope_analysis::window::{Anchor, Window};
use fabricscope_model::{HostList, Incident, State, printable};
use reqwest::Method;

use crate::client::Client;
use crate::input::{self, InputFlags, WindowFlags};
use crate::outcome::{BadInput, Error, Outcome, Verdict};
use crate::render::{clock, columns, explanation, headline, wrapped};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A data folder, a counter file, or anything else that `replay` reads. Without it, a running collector is asked.
    input: Option<String>,
    /// Did the network trouble these hosts, as gpu[001-064],gpu100? Exits 3 for yes, 0 for no, 4 for cannot tell.
    #[arg(long, value_name = "LIST", conflicts_with_all = ["incident", "open"])]
    hosts: Option<HostList>,
    #[command(flatten)]
    window: WindowFlags,
    /// Explain this incident. The start of its id is enough.
    #[arg(long, value_name = "ID")]
    incident: Option<String>,
    /// Only the incidents that are still open.
    #[arg(long)]
    open: bool,
    /// Explain each incident in full.
    #[arg(long)]
    explain: bool,
    /// Print JSON: one incident a line, or with --hosts one answer.
    #[arg(long)]
    json: bool,
    #[command(flatten, next_help_heading = "With an INPUT")]
    flags: InputFlags,
    #[command(flatten, next_help_heading = "Without one")]
    client: Client,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let opened = args.input.as_ref().map(|name| input::open(name, &args.flags)).transpose()?;
    let InputFlags { links, fabric, config } = &args.flags;
    if opened.is_none() && (links.is_some() || fabric.is_some() || config.is_some()) {
        return Err(anyhow!("--links, --fabric and --config need an INPUT; --url chooses a collector"))
            .bad_input();
    }
    let anchor = Anchor::new(opened.as_ref().and_then(|opened| opened.span));
    let window = anchor.window(args.window.from, args.window.to).bad_input()?;
    let (text, verdict) = match &args.hosts {
        Some(hosts) => {
            let verdict = match opened {
                Some(opened) => judge(&args, opened, window, hosts)?,
                None => ask(&args.client, window, hosts)?,
            };
            let text = if args.json {
                serde_json::to_string(&verdict)? + "\n"
            } else {
                answer(&verdict, args.explain)
            };
            match verdict.answer {
                Answer::Yes => (text, Verdict::FaultFound),
                Answer::No => (text, Verdict::Done),
                Answer::CannotTell => (text, Verdict::CannotTell),
            }
        }
        None => (list(&args, opened, window)?, Verdict::Done),
    };
    // A reader that stops early must not turn "yes" into the exit status of "no".
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(verdict),
    }
}

fn list(args: &Args, opened: Option<Opened>, window: Window) -> Result<String, Error> {
    let mut incidents: Vec<Incident> = match opened {
        None => args.client.call(Method::GET, "incidents", None)?,
        Some(opened) => {
            let held = opened.window(args.window.bounds())?;
            replay::incidents(opened, held)?
        }
    };
    incidents.retain(|incident| window.touches(incident) && (!args.open || incident.state == State::Open));
    if let Some(id) = &args.incident {
        incidents = vec![replay::find(&incidents, id).bad_input()?.clone()];
    }
    if args.json {
        let line = |incident| Ok(serde_json::to_string(incident)? + "\n");
        return incidents.iter().map(line).collect();
    }
    Ok(match incidents.is_empty() {
        true => "No incidents.\n".into(),
        false => describe(incidents.iter(), args.explain || args.incident.is_some()),
    })
}

fn describe<'a>(incidents: impl Iterator<Item = &'a Incident>, explain: bool) -> String {
    if explain {
        return incidents.map(explanation).collect::<Vec<_>>().join("\n");
    }
    columns("", &incidents.map(|incident| vec![incident.id.clone(), headline(incident)]).collect::<Vec<_>>())
}

fn ask(client: &Client, window: Window, hosts: &HostList) -> Result<HostVerdict, Error> {
    let mut url = client.url.clone();
    let times = [("from", window.from), ("to", window.to)];
    let times = times.into_iter().filter_map(|(name, time)| Some((name, time?.to_string())));
    url.query_pairs_mut().clear().append_pair("hosts", hosts.text()).extend_pairs(times);
    client.call(Method::GET, &format!("verdict?{}", url.query().unwrap_or_default()), None)
}

fn judge(args: &Args, opened: Opened, window: Window, hosts: &HostList) -> Result<HostVerdict, Error> {
    // A window that the input does not hold is no mistake here: the answer is "cannot tell".
    let held = opened.window(args.window.bounds()).unwrap_or(window);
    replay::review(opened, held)?.verdict(hosts, held.from, held.to).map_err(anyhow::Error::msg).bad_input()
}

fn answer(verdict: &HostVerdict, explain: bool) -> String {
    let window = format!("from {} to {}", clock(verdict.from), clock(verdict.to));
    let mut text = match verdict.answer {
        Answer::Yes => format!("Yes: the network troubled some of these hosts {window}.\n"),
        Answer::No => format!("No: these hosts were observed {window}, and no incident touched them.\n"),
        Answer::CannotTell => format!("Cannot tell: not all of these hosts were observed {window}.\n"),
    };
    for incident in &verdict.incidents {
        text += &format!("\n{}", describe([&**incident].into_iter(), explain));
        for (part, label) in [(Part::Root, "at the root"), (Part::Victim, "victims")] {
            let hosts =
                verdict.touched.iter().filter(|touch| touch.part == part && touch.incident == incident.id);
            let hosts = wrapped("    ", hosts.map(|touch| touch.host.clone()));
            text.extend((!hosts.is_empty()).then(|| format!("  {label}:\n{hosts}\n")));
        }
    }
    for alike in verdict.unobserved.chunk_by(|a, b| a.text == b.text) {
        let hosts = wrapped("    ", alike.iter().map(|unseen| unseen.host.clone()));
        text += &format!("\nNot observed ({}):\n{hosts}\n", printable(&alike[0].text));
    }
    text
}
