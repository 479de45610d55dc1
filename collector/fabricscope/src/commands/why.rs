//! `fabricscope why`: says whether the network hurt a job, and where.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use fabricscope_analysis::nccl::{self, Failure};
use fabricscope_analysis::replay;
use fabricscope_analysis::why::Question;
use fabricscope_model::{HostList, Time};
use reqwest::Method;

use crate::input::{JobsFlag, Source};
use crate::outcome::{BadInput, Error, Outcome};
use crate::verdict;

/// The command's flags.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true).multiple(true))]
pub struct Args {
    /// The job: 4711 or 4711_3 in Slurm, NAMESPACE/NAME in Kubernetes.
    #[arg(long, value_name = "ID", group = "subject", conflicts_with = "hosts")]
    job: Option<String>,
    /// The job's NCCL log (- for standard input). Its first transport error gives the two NICs to look at.
    #[arg(long, value_name = "FILE", group = "subject")]
    log: Option<PathBuf>,
    /// The job's hosts, as gpu[001-064],gpu100.
    #[arg(long, value_name = "LIST", group = "subject")]
    hosts: Option<HostList>,
    /// Explain each incident in full.
    #[arg(long)]
    explain: bool,
    /// Print one JSON object.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    jobs: JobsFlag,
    #[command(flatten)]
    source: Source,
}

/// Runs the command.
pub fn run(args: Args) -> Outcome {
    let has_more = args.job.is_some() || args.hosts.is_some();
    let failure = args.log.as_deref().map(|path| read_log(path, has_more)).transpose()?.flatten();
    let (opened, window) = args.source.open()?;
    let mut question = Question {
        job: args.job,
        hosts: args.hosts,
        failure,
        runs: Vec::new(),
        from: window.from,
        to: window.to,
    };
    let verdict = match opened {
        Some(opened) => replay::why(args.jobs.add_to(opened)?, question)?,
        None => {
            // A collector would look at the last hour, and the log may be last week's.
            let is_timeless = question.job.is_none()
                && question.failure.as_ref().is_some_and(|failure| failure.at.is_none());
            if is_timeless && (window.from, window.to) == (None, None) {
                question.to = args.log.as_deref().and_then(written_at);
            }
            if let Some((id, runs)) = question.job.clone().zip(args.jobs.runs()?) {
                question.choose_run(&id, runs).map_err(anyhow::Error::msg).bad_input()?;
            }
            args.source.client.call(Method::POST, "why", Some(&serde_json::to_value(question)?))?
        }
    };
    verdict::print(&verdict, args.json, args.explain)
}

/// A log with no error is a mistake only if there is nothing else to go by.
fn read_log(path: &Path, has_more: bool) -> Result<Option<Failure>, Error> {
    let failure = nccl::read(path).bad_input()?;
    let none = format!("{} holds no NCCL transport error (\"Got completion\")", path.display());
    match failure {
        None if has_more => tracing::warn!("{none}"),
        None => {
            let advice = "a timeout or a hang leaves none, so ask with --job or --hosts; NCCL_DEBUG=WARN makes NCCL log them";
            return Err(anyhow!("{none}; {advice}")).bad_input();
        }
        Some(_) => {}
    }
    Ok(failure)
}

fn written_at(path: &Path) -> Option<Time> {
    Some(
        Time::default()
            + path.metadata().ok()?.modified().ok()?.duration_since(std::time::UNIX_EPOCH).ok()?,
    )
}
