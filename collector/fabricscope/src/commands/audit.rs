//! `fabricscope audit`: tests whether a pod is fit to hand over.

use std::path::PathBuf;

use anyhow::Context;
use fabricscope_analysis::audit::{Audit, Check, Grade, Question};
use fabricscope_analysis::replay;
use fabricscope_console::audit_report;
use fabricscope_model::printable;

use crate::input::Source;
use crate::outcome::{Outcome, Verdict, print_verdict};
use crate::render::counted;

/// The command's flags.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the links of these devices: names with commas between them, in which * stands for any text.
    #[arg(long, value_name = "NAMES")]
    device: Option<String>,
    /// Write the result, with every port that it names, as one self-contained HTML file.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(Args { device, report, json, source }: Args) -> Outcome {
    report.iter().try_for_each(|report| source.refuse_to_overwrite("--report", report))?;
    let question = Question { devices: device.unwrap_or_default() };
    let audit: Audit = match source.open_past()? {
        Some((opened, window)) => replay::audit(opened, window, &question)?,
        None => source.client.ask("audit", &serde_json::json!({ "devices": question.devices }))?,
    };
    if let Some(path) = report {
        std::fs::write(&path, audit_report(&audit, &question)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        tracing::info!("wrote {}", path.display());
    }
    let text = match json {
        true => serde_json::to_string(&audit)? + "\n",
        false => format!("{}\n\n{}", audit.headline(), audit.checks.iter().map(describe).collect::<String>()),
    };
    let verdict = match audit.result {
        Grade::Passed => Verdict::Done,
        Grade::NotVerifiable => Verdict::CannotTell,
        Grade::Failed => Verdict::FaultFound,
    };
    print_verdict(&text, verdict)
}

fn describe(check: &Check) -> String {
    let failed = check.failed.iter().map(|finding| finding.text.clone());
    let unknown = check.not_verifiable.iter().map(|finding| format!("not checked: {}", finding.text));
    let others = match check.named_elsewhere.len() as u64 {
        0 => String::new(),
        count => format!(" ({}, for a cause in another line)", counted(count, "port")),
    };
    let lines: String =
        failed.chain(unknown).map(|line| format!("{:18}{}\n", "", printable(&line))).collect();
    format!("{:16}{}{others}\n{lines}", check.result.help().to_uppercase(), check.name.help())
}
