//! Scores `why` and `drain-list`, with one job on each faulty part and one as far from all faults as can be.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fabricscope_analysis::input::{Opened, Options, Progress};
use fabricscope_analysis::why::{Answer, Question, Verdict};
use fabricscope_analysis::window::Window;
use fabricscope_analysis::{Error, drain, replay};
use fabricscope_model::{HostList, Input, Name, Origin, Record, Role, Time};
use fabricscope_sim::Truth;
use serde::Serialize;

use crate::case::Labels;
use crate::harm::Harm;
use crate::sight::Sight;

/// A job has this many hosts under each of its leaves.
const HOSTS_A_LEAF: usize = 2;

/// How often each answer was given.
#[derive(Default, Serialize)]
pub struct Answers {
    pub yes: usize,
    pub no: usize,
    pub cannot_tell: usize,
}

#[derive(Default, Serialize)]
pub struct JobTally {
    /// Jobs that hold a fault's root, or whose paths cross it.
    pub on_fault: Answers,
    /// Of those whose fault the monitored devices can place, how many there are and how many name it first.
    pub in_sight: usize,
    pub root_first: usize,
    /// Jobs far from every fault, which it held up all the same.
    pub held_up: Answers,
    /// Jobs far from every fault that were not held up, and jobs on healthy fabrics.
    pub elsewhere: Answers,
    /// Hosts in `drain-list` that are, and are not, at an end of a faulty link or a root themselves.
    pub drained_rightly: usize,
    pub drained_wrongly: usize,
    pub failures: Vec<String>,
}

impl Answers {
    fn add(&mut self, answer: Answer) {
        *match answer {
            Answer::Yes => &mut self.yes,
            Answer::No => &mut self.no,
            Answer::CannotTell => &mut self.cannot_tell,
        } += 1;
    }
}

/// The cabling as a graph of devices. It is kept apart from the product's, so that the two share no mistake.
struct Graph<'a> {
    labels: &'a Labels,
    neighbors: BTreeMap<&'a Name, BTreeSet<&'a Name>>,
    hosts: BTreeSet<&'a Name>,
}

impl<'a> Graph<'a> {
    fn new(labels: &'a Labels) -> Self {
        let mut neighbors = BTreeMap::<_, BTreeSet<_>>::new();
        for (end, peer) in labels.directions() {
            neighbors.entry(&end.device).or_default().insert(&peer.device);
        }
        let ends =
            labels.cables.iter().flat_map(|cable| [(&cable.end, cable.role), (&cable.peer, cable.peer_role)]);
        let hosts = ends.filter(|end| end.1 == Some(Role::Host)).map(|end| &end.0.device).collect();
        Self { labels, neighbors, hosts }
    }

    /// The devices at a fault: its roots, and the far ends of their links.
    fn devices_at(&self, truth: &Truth) -> BTreeSet<&'a Name> {
        let places = || std::iter::once(&truth.root).chain(&truth.other_roots);
        let is_place = |end: &fabricscope_model::PortRef| {
            places().any(|place| place.device == end.device && place.port.as_ref() == Some(&end.port))
        };
        let peers = self.labels.directions().filter(|(end, _)| is_place(end)).map(|(_, peer)| &peer.device);
        let roots = places().filter_map(|place| Some(*self.neighbors.get_key_value(&place.device)?.0));
        roots.chain(peers).collect()
    }

    /// The hosts that can be reached from these devices, nearest first.
    fn hosts_from(&self, devices: impl IntoIterator<Item = &'a Name>) -> Vec<&'a Name> {
        let mut waiting: VecDeque<_> = devices.into_iter().collect();
        let (sources, mut hosts) = (waiting.len(), Vec::new());
        let mut seen: BTreeSet<_> = waiting.iter().copied().collect();
        for position in 0.. {
            let Some(device) = waiting.pop_front() else { break };
            hosts.extend(self.hosts.get(device));
            if position < sources || !self.hosts.contains(device) {
                waiting.extend(
                    self.neighbors.get(device).into_iter().flatten().filter(|next| seen.insert(next)),
                );
            }
        }
        hosts
    }

    /// A host, and its neighbours under the same leaves.
    fn around(&self, host: &'a Name) -> Vec<&'a Name> {
        self.hosts_from([host]).into_iter().take(HOSTS_A_LEAF).collect()
    }

    /// The hosts nearest to the fault's root, and those farthest from them.
    fn job_on(&self, truth: &Truth) -> Vec<&'a Name> {
        let root = Truth { other_roots: Vec::new(), ..truth.clone() };
        let near = self.hosts_from(self.devices_at(&root))[0];
        let far = self.hosts_from([near]).pop().unwrap_or(near);
        [self.around(near), self.around(far)].concat()
    }

    /// Hosts under the leaf that is farthest from all faults; `None` if every leaf has one.
    fn job_elsewhere(&self) -> Option<Vec<&'a Name>> {
        let faulty: BTreeSet<_> =
            self.labels.truths.iter().flat_map(|truth| self.devices_at(truth)).collect();
        if faulty.is_empty() {
            return Some(self.hosts.iter().copied().collect());
        }
        let is_clear = |host: &&Name| !faulty.contains(host) && self.neighbors[host].is_disjoint(&faulty);
        let job = self.around(self.hosts_from(faulty.clone()).into_iter().rfind(is_clear)?);
        job.iter().all(is_clear).then_some(job)
    }
}

struct Silent;

impl Progress for Silent {
    fn show(&mut self, _: Option<f64>, _: &dyn Fn() -> String) {}
}

/// One degraded input, which is replayed for each question.
pub struct Run<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
    pub harms: &'a [Harm],
    pub sight: &'a Sight,
    pub inputs: Vec<(Time, Input)>,
}

fn answered<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| panic!("a sound input was refused: {error:?}"))
}

impl Run<'_> {
    fn open(&self) -> Opened {
        let origin =
            Arc::new(Origin { fabric: "default".into(), collector: "score".into(), epoch: Time::default() });
        let record = move |(at, input)| Ok(Record { origin: origin.clone(), sequence: 0, at, input });
        let options = Options { fabric: None, cabling: None, progress: |_| Box::new(Silent) };
        Opened::topic(self.name, Box::new(self.inputs.clone().into_iter().map(record)), options)
    }

    fn why(&self, hosts: &[&Name]) -> (Verdict, String) {
        let hosts = HostList::of(hosts.iter().map(|host| &***host)).expect("a job has hosts");
        let verdict = answered(replay::why(self.open(), Question::about(hosts.clone(), None, None)));
        let first = verdict.incidents.first().map(|first| format!(" {} {}", first.severity, first.title));
        let told = format!(
            "{}, job on {}: {}{}",
            self.name,
            hosts.text(),
            verdict.answer,
            first.unwrap_or_default()
        );
        (verdict, told)
    }
}

impl JobTally {
    pub fn add(&mut self, run: &Run<'_>) {
        let graph = Graph::new(run.labels);
        for truth in &run.labels.truths {
            self.add_on_fault(run, truth, &graph.job_on(truth));
        }
        if let Some(hosts) = graph.job_elsewhere() {
            self.add_elsewhere(run, &hosts);
        }
        self.add_drains(run, &graph);
    }

    fn add_on_fault(&mut self, run: &Run<'_>, truth: &Truth, hosts: &[&Name]) {
        // A device that cannot be observed harms no job.
        if truth.kind == fabricscope_model::Kind::TelemetryLost {
            return;
        }
        let (verdict, told) = run.why(hosts);
        self.on_fault.add(verdict.answer);
        // With several faults, the job may lie on more than one.
        let is_true = |truth: &Truth| {
            let (truth, first) = (
                run.sight.as_seen(truth, run.labels).0,
                verdict.causes.first().zip(verdict.incidents.first()),
            );
            first.is_some_and(|(cause, incident)| {
                truth.accepts(incident.kind, &cause.device, cause.port.as_deref())
            })
        };
        let (is_first, in_sight) =
            (run.labels.truths.iter().any(is_true), run.sight.as_seen(truth, run.labels).1);
        self.in_sight += usize::from(in_sight);
        self.root_first += usize::from(in_sight && is_first);
        if verdict.answer == Answer::No {
            self.failures.push(format!("wrong No: {told}"));
        } else if in_sight && !is_first {
            self.failures.push(format!("root not first: {told}"));
        }
    }

    fn add_elsewhere(&mut self, run: &Run<'_>, hosts: &[&Name]) {
        let (verdict, told) = run.why(hosts);
        let mut victims = run.harms.iter().flat_map(|harm| &harm.held_up);
        // A switch that reboots in a maintenance window is not labelled, and loses packets all the same.
        let is_in_maintenance = verdict.incidents.first().is_some_and(|first| first.silenced_by.is_some());
        let is_held_up = is_in_maintenance || victims.any(|port| hosts.contains(&&port.device));
        let (answers, wrong) =
            if is_held_up { (&mut self.held_up, Answer::No) } else { (&mut self.elsewhere, Answer::Yes) };
        answers.add(verdict.answer);
        self.failures.extend(
            (verdict.answer == wrong)
                .then(|| format!("wrong {}: {told}", if is_held_up { "No" } else { "Yes" })),
        );
    }

    /// At the end of each fault, and of the run.
    fn add_drains(&mut self, run: &Run<'_>, graph: &Graph<'_>) {
        let is_the_switch_s = |truth: &&Truth| {
            let is_of_a_link = matches!(truth.kind.name().split_once('_'), Some(("link" | "optic", _)));
            !graph.hosts.contains(&truth.root.device) && !is_of_a_link && truth.cause != Some("shared_link")
        };
        let own = run.labels.truths.iter().filter(|truth| !is_the_switch_s(truth));
        let faulty: BTreeSet<_> = own.flat_map(|truth| graph.devices_at(truth)).collect();
        let ends: BTreeSet<_> = run.labels.truths.iter().map(|truth| truth.ended_at).chain([None]).collect();
        let mut drained = BTreeMap::new();
        for to in ends {
            let question = drain::Question { max: Some(usize::MAX), to, hosts: None };
            let list = answered(replay::drain_list(run.open(), Window { from: None, to }, &question));
            drained.extend(list.hosts.into_iter().map(|drain| (Name::from(drain.host), drain.reason)));
        }
        for (host, reason) in drained {
            if faulty.contains(&host) {
                self.drained_rightly += 1;
            } else {
                self.drained_wrongly += 1;
                self.failures.push(format!("healthy host drained: {}: {host}: {reason}", run.name));
            }
        }
    }
}

pub fn print(tallies: &BTreeMap<String, JobTally>, failures: bool) {
    println!(
        "| Input | On the fault: yes, cannot tell, no | Root first | Held up by it: yes, cannot tell, no | Elsewhere: yes, cannot tell, no | Drained: faulty, healthy |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for (way, tally) in tallies {
        let [on_fault, held_up, elsewhere] = [&tally.on_fault, &tally.held_up, &tally.elsewhere]
            .map(|Answers { yes, no, cannot_tell }| format!("{yes}, {cannot_tell}, {no}"));
        let JobTally { root_first, in_sight, drained_rightly, drained_wrongly, .. } = tally;
        println!(
            "| `{way}` | {on_fault} | {root_first} of {in_sight} | {held_up} | {elsewhere} | {drained_rightly}, {drained_wrongly} |"
        );
    }
    for (way, tally) in tallies.iter().filter(|_| failures) {
        tally.failures.iter().for_each(|line| println!("- {way}: {line}"));
    }
}
