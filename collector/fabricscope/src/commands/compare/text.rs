//! The findings, for a person.

use fabricscope_analysis::compare::{Findings, Judgement, Overview, Pair, PortChange};
use fabricscope_model::mesh::round_trip;

use crate::render::{clock, columns, counted, headline};

/// The most rows under one heading; `--json` has them all.
const ROWS_SHOWN: usize = 20;

/// Three significant digits, with a prefix for large numbers and an exponent for tiny ones.
fn number(measure: &str, value: Option<f64>) -> String {
    let Some(value) = value else { return "not seen".to_owned() };
    if measure.starts_with("probe_rtt") {
        return round_trip(value);
    }
    let is_share = measure.ends_with("_ratio") || measure.starts_with("utilisation");
    let prefix =
        [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter().find(|&(step, _)| value >= step);
    let (step, unit) = if is_share { (0.01, "%") } else { prefix.unwrap_or((1.0, "")) };
    match value / step {
        0.0 => format!("0{unit}"),
        scaled if scaled.abs() < 0.001 => format!("{scaled:.2e}{unit}"),
        scaled => format!("{scaled:.*}{unit}", (2.0 - scaled.abs().log10().floor()).max(0.0) as usize),
    }
}

fn cells(Pair { measure, before, after }: &Pair) -> Vec<String> {
    vec![measure.clone(), number(measure, *before), number(measure, *after)]
}

fn section(heading: &str, rows: Vec<Vec<String>>) -> String {
    let more = rows.len().saturating_sub(ROWS_SHOWN);
    let rest = if more > 0 { format!("  and {more} more\n") } else { String::new() };
    if rows.is_empty() {
        rest
    } else {
        format!("\n{heading}\n{}{rest}", columns("  ", &rows[..rows.len() - more]))
    }
}

pub(super) fn describe(findings: &Findings) -> String {
    let Findings { verdict, before, after, measures, worse, better, facts, unobserved } = findings;
    let overview =
        |name: &str, show: fn(&Overview) -> String| vec![name.to_owned(), show(before), show(after)];
    let mut table = vec![
        ["", "before", "after"].map(String::from).into(),
        overview("from", |side| clock(side.from).to_string()),
        overview("to", |side| clock(side.to).to_string()),
        overview("ports", |side| side.ports.to_string()),
        overview("incidents", |side| side.incidents.len().to_string()),
    ];
    if before.thinned.or(after.thinned).is_some() {
        table.push(overview("readings", |side| side.thinned.map_or("all", |_| "thinned").into()));
    }
    table.extend(measures.iter().map(cells));

    let change_rows = |changes: &[PortChange]| {
        let row = |change: &PortChange| {
            let cells = cells(&change.pair);
            vec![change.port.to_string(), cells[0].clone(), format!("{} -> {}", cells[1], cells[2])]
        };
        // Pause spreads to many ports, and must not hide the one with errors.
        let (paused, others): (Vec<_>, Vec<_>) =
            changes.iter().partition(|change| change.pair.measure == "paused_ratio");
        others.into_iter().chain(paused).map(row).collect()
    };
    let fact_rows = facts.iter().map(|change| {
        let [before, after] =
            [&change.before, &change.after].map(|value| value.as_deref().unwrap_or("(none)"));
        let index = change.index.map(|index| format!(" {index}")).unwrap_or_default();
        let place = format!("{} {}", change.device, change.port.as_deref().unwrap_or_default());
        vec![place, format!("{}{index}", change.fact), format!("{before} -> {after}")]
    });
    let conclusion = match verdict {
        Judgement::Pass => "PASS: no port is worse, and there is no incident after.".to_owned(),
        Judgement::Fail => {
            let ports = worse.chunk_by(|a, b| a.port == b.port).count() as u64;
            format!(
                "FAIL: {} worse, {} after.",
                counted(ports, "port"),
                counted(after.incidents.len() as u64, "incident")
            )
        }
        Judgement::CannotTell if after.thinned.is_some() => {
            "CANNOT TELL: no port is worse by its totals, but the readings after are thinned.".to_owned()
        }
        Judgement::CannotTell if unobserved.is_empty() => {
            "CANNOT TELL: nothing was measured on both sides.".to_owned()
        }
        Judgement::CannotTell => {
            format!("CANNOT TELL: {} could not be measured after.", counted(unobserved.len() as u64, "port"))
        }
    };
    [
        columns("", &table),
        section("Incidents after", after.incidents.iter().map(|incident| vec![headline(incident)]).collect()),
        section("Worse", change_rows(worse)),
        section("Better", change_rows(better)),
        section("Facts that changed", fact_rows.collect()),
        section(
            "Measured before and not after",
            unobserved.iter().map(|port| vec![port.to_string()]).collect(),
        ),
        format!("\n{conclusion}\n"),
    ]
    .concat()
}
