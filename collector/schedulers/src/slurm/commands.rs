//! Asks Slurm through `squeue` and `sacct`.

use std::hash::{BuildHasher, RandomState};
use std::io::Seek;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fabricscope_model::{Time, printable, read_text};
use jiff::tz::TimeZone;

use super::run::Listing;
use super::text;

/// Each field as `squeue` and as `sacct` name it.
const FIELDS: [(&str, &str); 9] = [
    ("JobArrayID", "JobID"),
    ("JobID", "JobIDRaw"),
    ("UserName", "User"),
    ("State", "State"),
    ("StartTime", "Start"),
    ("EndTime", "End"),
    ("NodeList", "NodeList"),
    ("tres-alloc", "AllocTRES"),
    ("Name", "JobName"),
];
/// Both tools wait for as long as their daemon is down.
const PATIENCE: Duration = Duration::from_secs(60);
const EXIT_CHECK: Duration = Duration::from_millis(50);

/// A job's name may hold line breaks and bars. No name holds this, so none can pass for a row of its own.
fn fresh_delimiter() -> String {
    let bits = RandomState::new().hash_one(0);
    std::iter::once('|').chain((0..32).map(|bit| if bits >> bit & 1 == 0 { '~' } else { '^' })).collect()
}

/// The jobs that the controller knows.
pub(super) fn queue() -> Result<Listing> {
    let delimiter = fresh_delimiter();
    let format = FIELDS.map(|(field, _)| format!("{field}:{delimiter}")).join(",");
    let mut squeue = Command::new("squeue");
    squeue.args(["--all", "--noheader", "--states=all", "--Format", format.trim_end_matches(&delimiter)]);
    table(squeue, &delimiter)
}

/// Every run that the accounting has had since a time.
pub(super) fn history(since: Time, now: Time) -> Result<Listing> {
    let (delimiter, format) = (fresh_delimiter(), FIELDS.map(|(_, field)| field).join(","));
    let mut sacct = Command::new("sacct");
    sacct.args(["--allusers", "--allocations", "--duplicates", "--noheader", "--parsable2"]);
    sacct.args([format!("--starttime=now-{}", now.since(since).as_secs()), "--endtime=now".into()]);
    sacct.args([format!("--delimiter={delimiter}"), format!("--format={format}")]);
    table(sacct, &delimiter)
}

fn table(command: Command, delimiter: &str) -> Result<Listing> {
    let header = FIELDS.map(|(_, column)| column).join(delimiter);
    let printed = output(command)?;
    let rows = printed.lines().filter(|line| line.contains(delimiter));
    text::parse(&std::iter::once(header.as_str()).chain(rows).collect::<Vec<_>>().join("\n"), &TimeZone::UTC)
}

fn output(mut command: Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let (mut out, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.env("SLURM_TIME_FORMAT", "%s").stdin(Stdio::null());
    let mut child = (command.stdout(out.try_clone()?).stderr(errors.try_clone()?).spawn())
        .with_context(|| format!("cannot run {program}; put it on the PATH, or give slurmrestd's url"))?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < PATIENCE => std::thread::sleep(EXIT_CHECK),
            None => {
                child.kill().and_then(|()| child.wait())?;
                bail!("{program} gave no answer in {PATIENCE:?}");
            }
        }
    };
    out.rewind().and(errors.rewind())?;
    ensure!(status.success(), "{program} failed: {}", printable(read_text(errors)?.trim()));
    Ok(read_text(out)?)
}
