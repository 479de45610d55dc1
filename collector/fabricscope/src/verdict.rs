//! Prints the answer to "did the network hurt this job?".

use std::fmt::Write;

use fabricscope_analysis::nccl::Failure;
use fabricscope_analysis::why::{Answer, Cause, Part, Verdict, Weight};
use fabricscope_model::{HurtJob, Incident, folded, printable};

use crate::outcome::{self, Outcome, print_verdict};
use crate::render::{clock, columns, explanation};

/// The most incidents that the text describes; the JSON form has them all.
const CAUSES_SHOWN: usize = 5;

/// Prints it as JSON or as text, and gives its exit status.
pub fn print(verdict: &Verdict, json: bool, explain: bool) -> Outcome {
    let text = if json { serde_json::to_string(verdict)? + "\n" } else { text(verdict, explain) };
    let status = match verdict.answer {
        Answer::Yes => outcome::Verdict::FaultFound,
        Answer::No => outcome::Verdict::Done,
        Answer::CannotTell => outcome::Verdict::CannotTell,
    };
    print_verdict(&text, status)
}

fn row(heading: &str, text: impl ToString) -> Vec<String> {
    vec![heading.to_owned(), text.to_string()]
}

fn section(text: &mut String, heading: &str, rows: &[Vec<String>]) {
    if !rows.is_empty() {
        let _infallible = write!(text, "\n{}\n{}", printable(heading), columns("  ", rows));
    }
}

fn text(verdict: &Verdict, explain: bool) -> String {
    let mut about = Vec::new();
    about.extend(
        verdict.job.as_deref().map(|job| row("job", format!("{}, {}", HurtJob::from(job), job.state))),
    );
    about.extend(verdict.failure.as_ref().map(|failure| row("log", logged(failure))));
    about.push(row("window", format!("{} to {}", clock(verdict.from), clock(verdict.to))));
    let mut text = format!("{}\n{}", printable(&verdict.summary), columns("  ", &about));

    for (cause, incident) in verdict.causes.iter().zip(&verdict.incidents).take(CAUSES_SHOWN) {
        let heading = if cause.weight == Weight::Hurt { "Cause" } else { "Possible cause" };
        section(&mut text, &format!("{heading}: {}", incident.title), &cause_rows(verdict, cause, incident));
        text.extend(explain.then(|| format!("\n{}", explanation(incident))));
    }
    let more = verdict.causes.len().saturating_sub(CAUSES_SHOWN);
    text.extend((more > 0).then(|| format!("\nAnd {more} more, which --json lists.\n")));

    let moments =
        verdict.timeline.iter().map(|one| vec![clock(one.at).to_string(), one.offset(), one.text.clone()]);
    section(&mut text, "Timeline, counted from the end", &moments.collect::<Vec<_>>());
    let figures = verdict.figures.iter().flat_map(|figures| figures.lines());
    section(&mut text, "Figures", &figures.map(|(heading, line)| row(heading, line)).collect::<Vec<_>>());
    let unseen =
        verdict.unobserved_by_reason().into_iter().map(|(why, hosts)| vec![format!("{hosts}: {why}")]);
    section(&mut text, "Not seen", &unseen.collect::<Vec<_>>());
    let harmless = verdict.harmless.iter().map(|noted| row(&noted.incident, &noted.title));
    section(&mut text, "On their part of the fabric, and harmless", &harmless.collect::<Vec<_>>());
    section(&mut text, "Notes", &verdict.notes.iter().map(|note| vec![note.clone()]).collect::<Vec<_>>());
    text
}

fn logged(failure: &Failure) -> String {
    let nic = [&failure.local.host, &failure.local.hca].into_iter().flatten().map(|name| format!(" {name}"));
    let nic = Some(nic.collect::<String>()).filter(|nic| !nic.is_empty()).map(|nic| format!(" on{nic}"));
    format!(
        "line {}: error {}{}: {}",
        failure.line,
        failure.status,
        nic.unwrap_or_default(),
        failure.meaning()
    )
}

fn cause_rows(verdict: &Verdict, cause: &Cause, incident: &Incident) -> Vec<Vec<String>> {
    let place = format!("{} {}", cause.device, cause.port.as_deref().unwrap_or_default());
    let mut rows = vec![row("root", place), row("why", &cause.text)];
    for (part, heading) in [(Part::Root, "at the root"), (Part::Victim, "victims")] {
        let hosts =
            verdict.touched.iter().filter(|touch| touch.part == part && touch.incident == incident.id);
        let hosts = folded(hosts.map(|touch| touch.host.as_str()));
        rows.extend((!hosts.is_empty()).then(|| row(heading, hosts)));
    }
    rows.push(row("action", &incident.action));
    rows.push(row("incident", format!("{}, {} {}", incident.id, incident.severity, incident.kind)));
    rows
}
