//! What the probe mesh adds: faults that no switch counts, diagnosed with its results and without.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use fabricscope_model::parse_duration;
use fabricscope_sim::{Hops, Scenario, Settings, Topology, Transport};
use serde::Serialize;

use crate::report::{delay, print_table};
use crate::scores::{Plan, Scores, Way};
use crate::tally::{Row, Tally};
use crate::trial::Outcome;

/// Time for each path's usual round trip to be learnt before the fault.
const LEAD: Duration = Duration::from_secs(30);
/// With slow sampling, the samples before the fault and during it.
const LEAD_SAMPLES: u32 = 3;
const FAULT_SAMPLES: u32 = 5;
/// The scenarios that are run at each share of loss start with this.
const LOSSY: &str = "lossy_";
/// A look-alike from the counters' own scenarios.
const HOST_REBOOT: &str = "host_reboot";

#[derive(clap::Args)]
pub struct Args {
    /// How many runs of each row
    #[arg(long, default_value_t = 20)]
    runs: u64,
    /// The first seed of each row
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Only these scenarios, with commas between
    #[arg(long, value_delimiter = ',')]
    scenario: Vec<String>,
    /// The shares of packets that the lossy_ scenarios lose, with commas between
    #[arg(long, value_delimiter = ',', default_values_t = Scenario::LOSS_SHARES)]
    loss: Vec<f64>,
    /// How long each fault lasts; at least five samples
    #[arg(long, value_parser = parse_duration, default_value = "2m")]
    fault_length: Duration,
    /// Hosts in each fabric [default: 16 to 64]
    #[arg(long)]
    hosts: Option<usize>,
    /// leaf-spine, three-tier or rail [default: any, or leaf-spine with --hosts]
    #[arg(long)]
    topology: Option<Topology>,
    /// How spines appear in the probes' routes: names, addresses or silent [default: names]
    #[arg(long, value_name = "KIND")]
    mesh_hops: Option<Hops>,
}

/// The outcomes of some runs whose probe results were withheld from the engine, against those that had them.
#[derive(Default, Serialize)]
pub struct Withheld {
    pub tally: Tally,
    /// One line for each run in which the results changed a ticket or a page.
    pub changes: Vec<String>,
}

impl Withheld {
    pub fn add(&mut self, case: &str, without: Outcome, with: &Outcome) {
        if with.raised != without.raised {
            let only = |one: &BTreeSet<String>, other| Vec::from_iter(one.difference(other).cloned());
            let (added, removed) = (only(&with.raised, &without.raised), only(&without.raised, &with.raised));
            self.changes.push(format!("{case}: probes add {added:?} and remove {removed:?}"));
        }
        self.tally.add(case, without);
    }
}

/// One scenario at one share of loss.
#[derive(Serialize)]
struct Compared {
    scenario: String,
    loss: Option<f64>,
    scores: Scores,
}

pub fn run(args: &Args, plan: &Plan, json: bool, failures: bool) -> Result<()> {
    let mut scenarios = args.scenario.clone();
    if scenarios.is_empty() {
        scenarios
            .extend(Scenario::list_for_mesh().map(|(name, _)| name).chain([HOST_REBOOT]).map(String::from));
    }
    let mut rows = Vec::new();
    for scenario in scenarios {
        let shares = if scenario.starts_with(LOSSY) {
            args.loss.iter().copied().map(Some).collect()
        } else {
            vec![None]
        };
        for loss in shares {
            rows.push(Compared {
                scores: score(&scenario, loss, args, plan)?,
                scenario: scenario.clone(),
                loss,
            });
        }
    }
    if json {
        println!("{}", serde_json::to_string(&rows)?);
    } else {
        plan.ways.iter().for_each(|&way| print(&rows, way, failures));
    }
    Ok(())
}

fn score(scenario: &str, loss: Option<f64>, args: &Args, plan: &Plan) -> Result<Scores> {
    let mut scores = Scores::with_mesh();
    let pace = |way: &Way| way.conditions().pace();
    for interval in plan.ways.iter().map(pace).collect::<BTreeSet<_>>() {
        let plan =
            Plan { ways: plan.ways.iter().copied().filter(|way| pace(way) == interval).collect(), ..*plan };
        let (start, length) =
            (LEAD.max(LEAD_SAMPLES * interval), args.fault_length.max(FAULT_SAMPLES * interval));
        for run in 0..args.runs {
            let settings = Settings {
                seed: args.seed.wrapping_add(run),
                mesh: true,
                mesh_hops: args.mesh_hops,
                loss,
                hosts: args.hosts,
                topology: args.topology,
                transport: (scenario == HOST_REBOOT).then_some(Transport::Dcqcn),
                fault_start: Some(start),
                fault_length: Some(length),
                duration: Some(start + length + interval),
                ..Settings::default()
            };
            scores.add_simulation(scenario, &settings, &plan)?;
        }
    }
    Ok(scores)
}

fn print(rows: &[Compared], way: Way, failures: bool) {
    let (mut table, mut lines) = (Vec::new(), Vec::new());
    for Compared { scenario, loss, scores } in rows {
        let Some((with, withheld)) = scores.both(way) else { continue };
        let share = loss.map(|loss| format!(", {}%", (loss * 1e6).round() / 1e4)).unwrap_or_default();
        let (before, after) = (withheld.tally.total(), with.total());
        let sizes = [with.runs, after.faults].map(|count| count.to_string());
        table.push((format!("`{scenario}`{share}"), [&sizes[..], &cells(before), &cells(after)].concat()));
        lines.extend(with.failures.iter().map(|line| format!("- {}{share}: {line}", way.name())));
    }
    println!("Input {}: without the mesh, and then with it\n", way.name());
    let each = ["Found", "Right place", "Extra", "Delay"];
    print_table("Scenario", &[&["Runs", "Faults"][..], &each, &each].concat(), table);
    lines.iter().filter(|_| failures).for_each(|line| println!("{line}"));
}

fn cells(row: Row) -> [String; 4] {
    [row.found.to_string(), row.told.to_string(), row.extra.to_string(), delay(row.median_delay())]
}

/// Sums up, for each way, what the probes changed.
pub fn print_changes(scores: &Scores, plan: &Plan, failures: bool) {
    let ways = plan.ways.iter().filter_map(|&way| Some((way.name(), scores.both(way)?)));
    let row = |(way, (with, withheld)): (&str, (&Tally, &Withheld))| {
        let (before, after) = (withheld.tally.total(), with.total());
        let counts = [with.runs, withheld.changes.len(), before.told, after.told, before.extra, after.extra];
        (format!("`{way}`"), counts.map(|count| count.to_string()).to_vec())
    };
    let columns =
        ["Runs", "Changed by probes", "Told, without", "Told, with", "Extra, without", "Extra, with"];
    print_table("Input", &columns, ways.clone().map(row));
    for (way, (_, withheld)) in ways.filter(|_| failures) {
        withheld.changes.iter().for_each(|line| println!("- {way}: {line}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conditions::Degradation;

    const PERFECT: Way = Way::Alone(Degradation::None);

    /// A minute on four leaves and two spines: the totals without the mesh and with it, and what it changed.
    fn compare(scenario: &str, loss: Option<f64>) -> (Row, Row, Vec<String>) {
        let settings = Settings {
            mesh: true,
            loss,
            hosts: Some(16),
            hosts_per_leaf: Some(4),
            spines: Some(2),
            transport: Some(Transport::Dcqcn),
            fault_start: Some(Duration::from_secs(15)),
            fault_length: Some(Duration::from_secs(45)),
            duration: Some(Duration::from_secs(60)),
            ..Settings::default()
        };
        let plan = Plan { ways: vec![PERFECT], repeats: 1, interval: Duration::from_secs(1) };
        let mut scores = Scores::with_mesh();
        scores.add_simulation(scenario, &settings, &plan).unwrap();
        let (with, withheld) = scores.both(PERFECT).unwrap();
        (withheld.tally.total(), with.total(), withheld.changes.clone())
    }

    #[test]
    fn probes_place_what_counters_cannot() {
        let faults = [
            ("lossy_spine", Some(0.05)),
            ("lossy_uplink", Some(0.1)),
            ("black_hole", Some(0.25)),
            ("standing_queue", None),
        ];
        for (scenario, loss) in faults {
            let (without, with, changes) = compare(scenario, loss);
            assert_eq!((without.told, with.told, with.extra), (0, 1, 0), "{scenario}: {changes:?}");
        }
    }

    #[test]
    fn probes_change_no_verdict_on_a_counted_fault_or_a_look_alike() {
        for scenario in ["demo", "corrupt_link", "agent_stopped", "host_reboot", "stray_probe_loss"] {
            assert_eq!(compare(scenario, None).2, [""; 0]);
        }
    }
}
