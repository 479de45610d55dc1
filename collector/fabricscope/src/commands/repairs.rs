//! `fabricscope repairs`: lists the links to service.

use std::path::PathBuf;

use anyhow::anyhow;
use fabricscope_analysis::replay;
use fabricscope_history::repairs::{PartRate, Probation, Repair, RepairList};
use fabricscope_model::{Name, printable};

use crate::input::Source;
use crate::outcome::{BadInput, Outcome, Verdict, print_verdict};
use crate::render::{clock, columns, counted};

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one JSON array.
    #[arg(long)]
    json: bool,
    /// Print CSV.
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    /// Add the INPUT to the history in this data folder, and judge from all of that.
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(Args { json, csv, history, source }: Args) -> Outcome {
    let list: RepairList = match (source.open_past()?, history) {
        (Some((opened, window)), keep_in) => {
            replay::repairs(opened, window, source.flags.history_options()?, keep_in.as_deref())?.list
        }
        (None, Some(_)) => return Err(anyhow!("--history needs an INPUT to add")).bad_input(),
        (None, None) => source.client.get("link-health", &[])?,
    };
    if let Some(why) = list.blindness() {
        eprintln!("No list is given. {why}.");
        return Ok(Verdict::CannotTell);
    }
    let text = match (json, csv) {
        (true, _) => serde_json::to_string(&list.repairs)? + "\n",
        (_, true) => {
            let mut bytes = Vec::new();
            list.write_csv(&mut bytes)?;
            String::from_utf8(bytes)?
        }
        _ => describe(&list),
    };
    print_verdict(&text, if list.repairs.is_empty() { Verdict::Done } else { Verdict::FaultFound })
}

fn describe(list: &RepairList) -> String {
    let (due, judged) =
        (counted(list.repairs.len() as u64, "link"), counted(list.links_judged as u64, "link"));
    let since =
        list.since.map(|since| format!(" from {} to {}", clock(since), clock(list.at))).unwrap_or_default();
    let mut text = format!("{due} to service, of {judged} judged{since}.\n");
    if list.links_unseen > 0 {
        text += &format!(
            "{} cannot be judged: no downs or errors are read.\n",
            counted(list.links_unseen as u64, "link")
        );
    }
    text.extend((1..).zip(&list.repairs).map(|(place, repair)| order(place, repair)));
    if !list.probations.is_empty() {
        let row = |one: &Probation| vec![one.attempt.to_string(), one.text.clone()];
        text +=
            &format!("\nRepaired\n{}", columns("  ", &list.probations.iter().map(row).collect::<Vec<_>>()));
    }
    let failing: Vec<_> = list.parts.iter().filter(|rate| rate.failed_ratio > 0.0).map(part_row).collect();
    if !failing.is_empty() {
        text += &format!("\nFailures by part\n{}", columns("  ", &failing));
    }
    text
}

fn order(place: usize, repair: &Repair) -> String {
    let known = |parts: &[(&str, &Option<Name>)]| {
        let named = parts.iter().filter_map(|(word, name)| Some(format!("{word}{}", name.as_ref()?)));
        named.collect::<Vec<_>>().join(", ")
    };
    let far = repair
        .peer_device
        .as_ref()
        .zip(repair.peer_port.as_ref())
        .map(|(device, port)| format!("{device} {port}").into());
    let rows = [
        ("do", repair.action.clone()),
        ("why", repair.reason.clone()),
        ("tried", repair.tried_text()),
        ("module", known(&[("", &repair.part), ("serial ", &repair.serial)])),
        ("where", known(&[("rack ", &repair.rack), ("cable ", &repair.cable)])),
        ("far end", known(&[("", &far), ("rack ", &repair.peer_rack)])),
        ("drain", format!("{}: {}", repair.safe_to_drain, repair.drain_reason)),
    ];
    let lines = rows
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(name, text)| format!("  {name:9}{}\n", printable(text)));
    format!(
        "\n{place}. {}\n{}",
        printable(&format!("{} {}", repair.device, repair.port)),
        lines.collect::<String>()
    )
}

fn part_row(rate: &PartRate) -> Vec<String> {
    let counts = format!(
        "{} listed and {} replaced, of {}",
        rate.listed,
        rate.replaced,
        counted(rate.modules as u64, "module")
    );
    let remark = if rate.stands_out { "stands out" } else { "" };
    vec![rate.part.to_string(), format!("{:.1}%", 100.0 * rate.failed_ratio), counts, remark.into()]
}
