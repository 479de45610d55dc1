//! `fabricscope incidents`: lists and explains incidents, or says whether the network troubled some hosts.

use fabricscope_analysis::input::Opened;
use fabricscope_analysis::replay;
use fabricscope_analysis::why::Question;
use fabricscope_analysis::window::Window;
use fabricscope_model::{HostList, Incident, State};
use reqwest::Method;
use serde_json::json;

use crate::input::Source;
use crate::outcome::{BadInput, Error, Outcome, Verdict, print_verdict};
use crate::render::{columns, explanation, headline};
use crate::verdict;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Did the network trouble these hosts, as gpu[001-064],gpu100? The same as `why --hosts`.
    #[arg(long, value_name = "LIST", conflicts_with_all = ["incident", "open"])]
    hosts: Option<HostList>,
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
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let (opened, window) = args.source.open()?;
    let Some(hosts) = args.hosts.clone() else {
        return print_verdict(&list(&args, opened, window)?, Verdict::Done);
    };
    let verdict = match opened {
        Some(opened) => replay::why(opened, Question::about(hosts, window.from, window.to))?,
        None => {
            args.source.client.ask("why", &json!({ "hosts": hosts, "from": window.from, "to": window.to }))?
        }
    };
    verdict::print(&verdict, args.json, args.explain)
}

fn list(args: &Args, opened: Option<Opened>, window: Window) -> Result<String, Error> {
    let mut incidents: Vec<Incident> = match opened {
        None => args.source.client.call(Method::GET, "incidents", None)?,
        Some(opened) => {
            let held = opened.window(args.source.window.bounds())?;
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
