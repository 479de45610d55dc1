//! `fabricscope drain-list`: lists the hosts that are themselves at fault.

use fabricscope_analysis::drain::{DrainList, Question};
use fabricscope_analysis::replay;
use fabricscope_model::{HostList, printable};
use serde_json::json;

use crate::input::Source;
use crate::outcome::{Outcome, Verdict, print_verdict};
use crate::render::columns;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these hosts. The status is then 0 only if each is being observed and has no fault.
    #[arg(long, value_name = "LIST")]
    hosts: Option<HostList>,
    /// List nothing, and exit 4, if more hosts than this are at fault [default: 8, or 5% of the hosts if that is more].
    #[arg(long, value_name = "COUNT")]
    max: Option<usize>,
    /// Print one JSON array.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(Args { hosts, max, json, source }: Args) -> Outcome {
    let (opened, window) = source.open()?;
    let question = Question { hosts, max, to: window.to };
    let list: DrainList = match opened {
        Some(opened) => {
            let held = opened.window(source.window.bounds())?;
            replay::drain_list(opened, held, &question)?
        }
        None => source
            .client
            .ask("drain-list", &json!({ "hosts": question.hosts, "max": max, "to": window.to }))?,
    };
    // Standard output holds only the list, since scripts act on each line of it.
    if let Some(why) = &list.refusal {
        eprintln!("No list is given. {}.", printable(why));
        return Ok(Verdict::CannotTell);
    }
    list.withheld
        .iter()
        .for_each(|one| eprintln!("{}", printable(&format!("Not listed: {}: {}", one.host, one.reason))));
    list.unobserved
        .iter()
        .for_each(|one| eprintln!("{}", printable(&format!("Not observed: {}: {}", one.host, one.text))));
    let rows: Vec<_> = list
        .hosts
        .iter()
        .map(|one| vec![one.host.clone(), format!("{} [{}]", one.reason, one.incident)])
        .collect();
    let text = if json { serde_json::to_string(&list.hosts)? + "\n" } else { columns("", &rows) };
    let is_in_doubt = question.hosts.is_some() && !(list.withheld.is_empty() && list.unobserved.is_empty());
    let verdict = match (list.hosts.is_empty(), is_in_doubt) {
        (false, _) => Verdict::FaultFound,
        (true, true) => Verdict::CannotTell,
        (true, false) => Verdict::Done,
    };
    print_verdict(&text, verdict)
}
