//! Scores the repair list on months of an ageing fabric.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use fabricscope_engine::Engine;
use fabricscope_history::repairs::{Evidence, Repair, RepairList, assess};
use fabricscope_history::{Archive, Options, Roller};
use fabricscope_model::{Input, Origin, PortRef, Record, Severity, Time};
use fabricscope_sim::{Ageing, Ailment, SlowFault};
use serde::Serialize;

const DAY_SECONDS: f64 = 86_400.0;

/// The command's flags.
#[derive(clap::Args)]
pub struct Args {
    /// How many fabrics
    #[arg(long, default_value_t = 2)]
    runs: u64,
    /// The first one's seed; each later one takes the next
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// At least so many links in each
    #[arg(long, default_value_t = 2000)]
    links: usize,
    /// How long each runs
    #[arg(long, default_value_t = 90)]
    days: u32,
}

#[derive(Default, Serialize)]
struct OfAilment {
    planted: usize,
    /// On the last day's list.
    listed: usize,
    /// With the end that has the fault as the one to service.
    right_end: usize,
    /// For each that made its link fall, the days from its first listing to that; negative if it came later.
    warning_days: Vec<f64>,
    /// Those that fell and were never listed.
    fell_unlisted: usize,
}

#[derive(Default, Serialize)]
struct Score {
    ailments: BTreeMap<Ailment, OfAilment>,
    /// The last day's rows, and those of them with no planted fault.
    rows: usize,
    healthy_rows: usize,
    /// Sound links that were listed on any day.
    ever_healthy: usize,
    /// The runs in which the bad batch stood out, and the other parts that did.
    bad_batch_found: usize,
    good_parts_blamed: usize,
    /// The engine's tickets and pages, on links with a fault and on the rest.
    tickets: [usize; 2],
    failures: Vec<String>,
}

/// A fabric that is followed as a collector would follow it.
pub struct Followed {
    pub fabric: Ageing,
    pub archive: Archive,
    engine: Engine,
    roller: Roller,
    origin: Arc<Origin>,
    /// The root of each ticket and page.
    tickets: BTreeMap<String, Option<PortRef>>,
}

impl Followed {
    pub fn new(fabric: Ageing) -> Self {
        let origin =
            Arc::new(Origin { fabric: "default".into(), collector: "score".into(), epoch: Time::default() });
        let (engine, roller) =
            (Engine::new(origin.fabric.clone()), Roller::new(Options::default().beat(), Vec::new()));
        Self { fabric, archive: Archive::default(), engine, roller, origin, tickets: BTreeMap::new() }
    }

    /// Plays until a day is finished, and gives the time then; `None` after the last.
    pub fn next_day(&mut self) -> Option<Time> {
        loop {
            let (at, input) = self.fabric.next()?;
            let record = Record { origin: self.origin.clone(), sequence: 0, at, input };
            let changes = self.engine.apply(&record);
            if self.roller.wants_links(&record) {
                self.roller.set_links(&self.engine.links());
            }
            self.roller.take(&record);
            for incident in changes.iter().filter(|incident| incident.severity > Severity::Info) {
                self.roller.count(incident);
                let root =
                    incident.root.port.clone().map(|port| PortRef::new(incident.root.device.clone(), port));
                self.tickets.insert(incident.id.clone(), root);
            }
            let finished = self.roller.take_finished();
            if matches!(record.input, Input::Tick) && !finished.is_empty() {
                self.archive.held.extend(finished.into_iter().map(Arc::new));
                return Some(at);
            }
        }
    }

    fn list(&self, now: Time) -> RepairList {
        assess(&Evidence {
            now,
            since: self.archive.begins(),
            links: &self.engine.links(),
            digests: &self.archive.digest(now, &[]),
            traffic: &self.roller.traffic(),
            incidents: &self.engine.incidents().collect::<Vec<_>>(),
            notes: &[],
            probation: Options::default().probation,
        })
    }
}

impl Score {
    fn add_run(&mut self, seed: u64, args: &Args) {
        let mut followed = Followed::new(Ageing::new(seed, args.links, args.days));
        let (mut first_listed, mut last) = (BTreeMap::<PortRef, Time>::new(), RepairList::default());
        while let Some(now) = followed.next_day() {
            last = followed.list(now);
            for row in &last.repairs {
                let ends = [
                    Some(own_end(row)),
                    row.peer_device
                        .clone()
                        .zip(row.peer_port.clone())
                        .map(|(device, port)| PortRef::new(device, port)),
                ];
                first_listed.extend(
                    ends.into_iter()
                        .flatten()
                        .min()
                        .filter(|end| !first_listed.contains_key(end))
                        .map(|end| (end, now)),
                );
            }
        }
        let faults = followed.fabric.faults();
        let faulty: BTreeSet<_> = faults.iter().flat_map(|fault| &fault.ends).collect();
        faults.iter().for_each(|fault| self.add_fault(seed, fault, &last, &first_listed));
        for row in last.repairs.iter().filter(|row| !faulty.contains(&own_end(row))) {
            self.healthy_rows += 1;
            self.failures.push(format!("seed {seed}: sound, and listed: {}", row.reason));
        }
        self.rows += last.repairs.len();
        self.ever_healthy += first_listed.keys().filter(|end| !faulty.contains(end)).count();
        for rate in last.parts.iter().filter(|rate| rate.stands_out) {
            *(if *rate.part == *Ageing::BAD_PART {
                &mut self.bad_batch_found
            } else {
                &mut self.good_parts_blamed
            }) += 1;
        }
        for root in followed.tickets.values() {
            self.tickets[usize::from(root.as_ref().is_none_or(|root| !faulty.contains(root)))] += 1;
        }
    }

    fn add_fault(
        &mut self,
        seed: u64,
        fault: &SlowFault,
        last: &RepairList,
        first_listed: &BTreeMap<PortRef, Time>,
    ) {
        let (own, row) = (
            self.ailments.entry(fault.ailment).or_default(),
            last.repairs.iter().find(|row| row.is_at(&fault.ends[0])),
        );
        own.planted += 1;
        own.listed += usize::from(row.is_some());
        own.right_end += usize::from(row.is_some_and(|row| own_end(row) == fault.ends[0]));
        match (fault.first_flap, fault.ends.iter().find_map(|end| first_listed.get(end))) {
            (Some(flap), Some(listed)) => {
                own.warning_days.push((flap.seconds() - listed.seconds()) / DAY_SECONDS)
            }
            (Some(_), None) => own.fell_unlisted += 1,
            (None, _) => {}
        }
        own.warning_days.sort_by(f64::total_cmp);
        self.failures.extend(
            row.is_none().then(|| format!("seed {seed}: not listed: {} at {}", fault.ailment, fault.ends[0])),
        );
    }

    fn print(&self, with_failures: bool) {
        println!(
            "{:20}{:>8}{:>8}{:>11}{:>6}  days of warning: least, median, most",
            "", "planted", "listed", "right end", "fell"
        );
        for (ailment, own) in &self.ailments {
            let (days, fell) = (&own.warning_days, own.warning_days.len() + own.fell_unlisted);
            let picked = [days.first(), days.get(days.len() / 2), days.last()];
            let picked: Vec<_> = picked.into_iter().flatten().map(|days| format!("{days:.1}")).collect();
            println!(
                "{ailment:20}{:8}{:8}{:11}{fell:6}  {}",
                own.planted,
                own.listed,
                own.right_end,
                picked.join(", ")
            );
        }
        let [planted, listed] = [|own: &OfAilment| own.planted, |own: &OfAilment| own.listed]
            .map(|count| self.ailments.values().map(count).sum::<usize>());
        println!(
            "listed {listed} of {planted} faults; {} of {} rows are sound links",
            self.healthy_rows, self.rows
        );
        println!("sound links listed on any day: {}", self.ever_healthy);
        println!(
            "the bad batch stood out in {} runs, and another part in {}",
            self.bad_batch_found, self.good_parts_blamed
        );
        println!(
            "tickets and pages: {} on links with a fault, {} elsewhere",
            self.tickets[0], self.tickets[1]
        );
        self.failures.iter().filter(|_| with_failures).for_each(|failure| println!("{failure}"));
    }
}

fn own_end(row: &Repair) -> PortRef {
    PortRef::new(row.device.clone(), row.port.clone())
}

/// Runs the command.
pub fn run(args: &Args, json: bool, with_failures: bool) -> Result<()> {
    let mut score = Score::default();
    (0..args.runs).for_each(|run| score.add_run(args.seed.wrapping_add(run), args));
    if json {
        println!("{}", serde_json::to_string(&score)?);
    } else {
        score.print(with_failures);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_ageing_fabric_gives_a_list_of_its_faulty_links() {
        let mut score = Score::default();
        score.add_run(1, &Args { runs: 1, seed: 1, links: 256, days: 30 });
        let planted: usize = score.ailments.values().map(|own| own.planted).sum();
        assert!(
            planted >= 4 && score.failures.len() * 4 <= planted,
            "{planted} planted: {:#?}",
            score.failures
        );
    }
}
