//! Prints scores as Markdown tables.

use std::collections::BTreeMap;
use std::fmt::Display;

use crate::scores::Scores;
use crate::tally::{Row, Tally};

const COLUMNS: [&str; 13] = [
    "Right root",
    "Missed",
    "Other cause",
    "Extra (critical)",
    "Out of sight",
    "Unplaced",
    "Delay, median",
    "Delay, longest",
    "Told",
    "False pages",
    "False tickets",
    "Victims, recall",
    "Victims, precision",
];

pub fn print(scores: &Scores, failures: bool) {
    print_tallies("Degradation", &scores.degradations, failures);
    print_tallies("Profile", &scores.profiles, failures);
    if !scores.baselines.is_empty() {
        println!("| Baseline, with full data | Storm roots named | Other ports named |\n|---|--:|--:|");
        for (method, (right, others)) in &scores.baselines {
            println!("| {method} | {right} | {others} |");
        }
    }
}

fn print_tallies(heading: &str, tallies: &BTreeMap<impl Display, Tally>, failures: bool) {
    for (way, tally) in tallies {
        println!("{heading} {way}, {} runs\n", tally.runs);
        let rows = tally.kinds.iter().map(|(kind, row)| (format!("`{kind}`"), cells(row)));
        print_table("Kind", &COLUMNS, rows.chain([("all".into(), cells(&tally.total()))]));
        for line in tally.failures.iter().filter(|_| failures) {
            println!("- {way}: {line}");
        }
    }
    if tallies.len() > 1 {
        print_table(
            heading,
            &COLUMNS,
            tallies.iter().map(|(way, tally)| (format!("`{way}`"), cells(&tally.total()))),
        );
    }
}

pub fn print_table(
    heading: &str,
    columns: &[&str],
    rows: impl IntoIterator<Item = (String, impl AsRef<[String]>)>,
) {
    println!("| {heading} | {} |\n|---|{}", columns.join(" | "), "--:|".repeat(columns.len()));
    for (name, cells) in rows {
        println!("| {name} | {} |", cells.as_ref().join(" | "));
    }
    println!();
}

pub fn delay(seconds: Option<f64>) -> String {
    seconds.map_or("-".into(), |seconds| format!("{seconds:.0} s"))
}

fn cells(row: &Row) -> [String; COLUMNS.len()] {
    let percent = |part: usize, whole: usize| {
        (whole > 0).then(|| format!("{:.1}%", 100.0 * part as f64 / whole as f64))
    };
    let of_faults = |count: usize| {
        let share = percent(count, row.faults).map(|share| format!(" ({share})"));
        format!("{count} of {}{}", row.faults, share.unwrap_or_default())
    };
    [
        of_faults(row.right),
        (row.faults - row.right).to_string(),
        row.wrong_cause.to_string(),
        format!("{} ({})", row.extra, row.extra_critical),
        row.out_of_sight.to_string(),
        row.unplaced.to_string(),
        delay(row.median_delay()),
        delay(row.delays.iter().copied().reduce(f64::max)),
        of_faults(row.told),
        row.false_pages.to_string(),
        row.false_tickets.to_string(),
        percent(row.victims_rightly_listed, row.victims).unwrap_or("-".into()),
        percent(row.victims_rightly_listed, row.victims_listed).unwrap_or("-".into()),
    ]
}
