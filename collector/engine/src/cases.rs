//! Turns findings into incidents that keep their ids: opens, escalates, merges, silences and resolves them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use fabricscope_model::{
    Affected, Incident, Kind, Labels, Name, Severity, Silence, State, Time, VICTIMS_LISTED,
};
use serde::{Deserialize, Serialize};

use crate::detect::{Finding, Key, counted};
use crate::fabric::Fabric;
use crate::seconds;

/// A fault that has notified and returns within this long reopens its incident.
const REOPEN_SECONDS: f32 = 600.0;
/// How many resolved incidents are kept: of those that were only `info`, and of the rest.
const RESOLVED_KEPT: [usize; 2] = [200, 1000];
/// The most lines of evidence in an incident, and the most of what was not observed.
const LINES_KEPT: usize = 24;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Case {
    incident: Incident,
    keys: BTreeSet<Key>,
    headline: String,
    /// The most victims at any time, as ports and hosts.
    victims: (usize, usize),
    /// The victim ports when it was last handed out.
    told_victims: usize,
    last_sign: Time,
    /// When a detector last reported it.
    found_at: Time,
    /// When nothing could last have shown the fault.
    blind_at: Time,
    linger: f32,
    /// The longest time between two of its signs.
    longest_gap: f32,
    /// When a maintenance window last covered it.
    covered_at: Option<Time>,
    changed: bool,
}

/// The incidents of one fabric, in order of opening.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Cases {
    fabric: Name,
    cases: Vec<Case>,
    pub silences: Vec<Silence>,
}

impl Cases {
    pub fn new(fabric: Name) -> Self {
        Self { fabric, cases: Vec::new(), silences: Vec::new() }
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.cases.iter().map(|case| &case.incident)
    }

    /// Takes one judgement's findings, the gravest first, and returns the incidents that changed materially.
    pub fn update(&mut self, fabric: &Fabric, findings: Vec<Finding>) -> Vec<Incident> {
        let mut index = Index::new();
        for (position, case) in
            self.cases.iter().enumerate().filter(|(_, case)| !findings.is_empty() && case.is_current(fabric))
        {
            enter(&mut index, &case.keys, position);
        }
        for finding in findings {
            self.file(fabric, &mut index, finding);
        }
        let mut changes = Vec::new();
        for case in &mut self.cases {
            if case.incident.state == State::Open {
                case.silence(fabric, &self.silences);
                case.resolve_if_over(fabric);
            }
            if std::mem::take(&mut case.changed) {
                case.told_victims = case.victims.0;
                changes.push(case.incident.clone());
            }
        }
        if !changes.is_empty() {
            self.drop_the_oldest();
        }
        changes
    }

    fn file(&mut self, fabric: &Fabric, index: &mut Index, finding: Finding) {
        let positions = |keys: &[Key]| {
            keys.iter().filter_map(|key| index.get(key)).flatten().copied().collect::<BTreeSet<_>>()
        };
        let (mut same, symptoms) = (positions(&finding.keys), positions(&finding.absorbed));
        same.retain(|&position| self.cases[position].takes(&finding));
        // The kind of an incident that has notified is fixed, so a graver kind at its place is a new incident.
        let candidates = same.iter().copied().filter(|&position| !self.cases[position].yields_to(&finding));
        // A fault may return through `info`. It then goes back to the incident that has notified.
        let rank = |&position: &usize| {
            let incident = &self.cases[position].incident;
            (incident.severity == Severity::Info, incident.state != State::Open, Reverse(position))
        };
        let position = candidates.min_by_key(rank).unwrap_or_else(|| {
            self.cases.push(Case::new(&self.fabric, fabric, &finding));
            self.cases.len() - 1
        });
        for &other in same.union(&symptoms).filter(|&&other| other != position) {
            let Ok([case, other]) = self.cases.get_disjoint_mut([position, other]) else { continue };
            // A symptom that has notified stays until its cause is as sure, or it would be resolved unseen.
            let sure = finding.severity.max(case.incident.severity)
                >= other.incident.severity.min(Severity::Warning);
            if other.incident.state == State::Open && sure {
                case.take_over(other);
            }
        }
        enter(index, &finding.keys, position);
        self.cases[position].record(fabric, finding);
    }

    fn drop_the_oldest(&mut self) {
        let class = |case: &Case| {
            (case.incident.state == State::Resolved)
                .then_some(usize::from(case.incident.severity > Severity::Info))
        };
        let mut counts = [0; 2];
        self.cases.iter().filter_map(class).for_each(|class| counts[class] += 1);
        self.cases.retain(|case| {
            let Some(class) = class(case).filter(|&class| counts[class] > RESOLVED_KEPT[class]) else {
                return true;
            };
            counts[class] -= 1;
            false
        });
    }
}

/// The positions of the cases that have each key.
type Index = BTreeMap<Key, BTreeSet<usize>>;

fn enter<'a>(index: &mut Index, keys: impl IntoIterator<Item = &'a Key>, position: usize) {
    for key in keys {
        index.entry(key.clone()).or_default().insert(position);
    }
}

/// FNV-1a, which is the same on every machine and in every release.
fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Case {
    fn new(name: &Name, fabric: &Fabric, finding: &Finding) -> Self {
        let root = finding.root(fabric);
        let port = root.port.as_deref().unwrap_or_default();
        let seed = format!(
            "{}\n{name}\n{}\n{}\n{}\n{port}",
            fabric.now.nanos(),
            finding.kind,
            finding.cause,
            root.device
        );
        let hash = hash(&seed);
        let incident = Incident {
            id: format!("{:012x}", (hash ^ hash >> 48) & 0xffff_ffff_ffff),
            fabric: name.clone(),
            kind: finding.kind,
            cause: String::new(),
            severity: Severity::Info,
            state: State::Open,
            title: String::new(),
            root,
            started_at: finding.since,
            detected_at: fabric.now,
            ended_at: None,
            affected: Vec::new(),
            evidence: Vec::new(),
            unobserved: Vec::new(),
            action: String::new(),
            merged_into: None,
            silenced_by: None,
            at_fault: fabricscope_model::Culprit::Unknown,
            members: Vec::new(),
            modules: Vec::new(),
            resolution: None,
        };
        Self {
            incident,
            keys: BTreeSet::new(),
            headline: String::new(),
            victims: (0, 0),
            told_victims: 0,
            last_sign: finding.last,
            found_at: Time::default(),
            blind_at: Time::default(),
            linger: 0.0,
            longest_gap: 0.0,
            covered_at: None,
            changed: true,
        }
    }

    fn has_notified(&self) -> bool {
        self.incident.severity > Severity::Info
    }

    fn is_current(&self, fabric: &Fabric) -> bool {
        let Incident { state, merged_into, .. } = &self.incident;
        *state == State::Open
            || (self.has_notified() && merged_into.is_none() && fabric.age(self.found_at) <= REOPEN_SECONDS)
    }

    /// A resolved incident is reopened only by the same fault, once that is again more than `info`.
    fn takes(&self, finding: &Finding) -> bool {
        let Incident { state, kind, merged_into, .. } = &self.incident;
        *state == State::Open
            || (merged_into.is_none() && *kind == finding.kind && finding.severity > Severity::Info)
    }

    fn yields_to(&self, finding: &Finding) -> bool {
        let graver = match finding.kind {
            Kind::LinkFlap => true,
            Kind::LinkDown => self.incident.kind != Kind::LinkFlap,
            _ => false,
        };
        self.has_notified()
            && self.incident.kind != finding.kind
            && graver
            && finding.severity > Severity::Info
    }

    fn take_over(&mut self, symptom: &mut Self) {
        self.changed |= symptom.incident.severity > self.incident.severity;
        self.incident.severity = self.incident.severity.max(symptom.incident.severity);
        symptom.incident.merged_into = Some(self.incident.id.clone());
        symptom.resolve();
    }

    fn record(&mut self, fabric: &Fabric, finding: Finding) {
        let new = self.headline.is_empty();
        let fixed = self.has_notified() && !new;
        let same_kind = self.incident.kind == finding.kind;
        if fixed && !same_kind && finding.severity == Severity::Info {
            return;
        }
        let already_found = std::mem::replace(&mut self.found_at, fabric.now) == fabric.now;
        if self.last_sign >= self.blind_at.max(fabric.watching_since) {
            self.longest_gap = self.longest_gap.max(seconds(self.last_sign, finding.last));
        }
        self.last_sign = self.last_sign.max(finding.last);
        self.linger = if fixed && finding.severity == Severity::Info { self.linger } else { finding.linger };
        self.keys.extend(finding.keys.iter().cloned());
        if already_found {
            return;
        }

        let before = self.summary();
        let root = finding.root(fabric);
        let incident = &mut self.incident;
        (incident.state, incident.ended_at) = (State::Open, None);
        incident.severity = incident.severity.max(finding.severity);
        if !fixed {
            (incident.kind, incident.root) = (finding.kind, root);
        } else if (&root.device, &root.port) == (&incident.root.device, &incident.root.port) {
            incident.root.peer = incident.root.peer.take().or(root.peer);
        }
        // A cause, once known, is not forgotten when its evidence ages.
        let forgets = fixed && finding.cause.name() == "unknown" && incident.cause != "unknown";
        if (same_kind || !fixed) && !forgets && (new || !finding.fading || finding.cause.name() == "reboot") {
            incident.cause = finding.cause.name().into();
            incident.action = finding.cause.action(finding.kind).into();
            incident.unobserved = finding.unobserved.into_iter().take(LINES_KEPT).collect();
            self.headline = finding.headline;
        }
        if new || !finding.fading {
            // Lines that the finding no longer gives stay, as the record of what the fault did earlier.
            let mut seen = BTreeSet::new();
            let lines = finding.evidence.into_iter().chain(std::mem::take(&mut incident.evidence));
            let fresh = |line: &fabricscope_model::Evidence| {
                let fabric_wide = line.text.starts_with(|c: char| c.is_ascii_digit());
                seen.insert((
                    line.measure.clone(),
                    (!fabric_wide).then(|| (line.device.clone(), line.port.clone())),
                ))
            };
            incident.evidence = lines.filter(fresh).take(LINES_KEPT).collect();
        }
        self.keep_most_victims(finding.affected);
        self.changed |=
            before != self.summary() || self.victims.0 > self.told_victims + self.told_victims / 2;
    }

    fn summary(&self) -> impl PartialEq + use<> {
        let Incident { kind, cause, severity, state, root, .. } = &self.incident;
        (*kind, cause.clone(), *severity, *state, root.clone())
    }

    /// The tree of a storm shrinks when the job stalls, so the incident keeps it at its largest.
    fn keep_most_victims(&mut self, mut affected: Vec<Affected>) {
        if affected.len() >= self.victims.0 {
            let hosts: BTreeSet<_> =
                affected.iter().filter(|victim| victim.host).map(|victim| &victim.device).collect();
            self.victims = (affected.len(), hosts.len());
            affected.truncate(VICTIMS_LISTED);
            self.incident.affected = affected;
        }
        let harm = if self.incident.kind == Kind::DeviceDown { "lost a link" } else { "are held up" };
        self.incident.title = match self.victims {
            (0 | 1, _) => self.headline.clone(),
            (ports, 0) => format!("{}; {ports} ports {harm}", self.headline),
            (ports, hosts) => {
                format!("{}; {ports} ports and {} {harm}", self.headline, counted(hosts, "host"))
            }
        };
    }

    /// An incident stays silenced after its window for as long as the fault gives no new sign.
    fn silence(&mut self, fabric: &Fabric, silences: &[Silence]) {
        let root = &self.incident.root;
        let peer = root.peer.as_ref().map(|peer| (&peer.device, Some(&*peer.port)));
        let none = Labels::new();
        let covers = |silence: &&Silence| {
            [(&root.device, root.port.as_deref())].into_iter().chain(peer).any(|(device, port)| {
                let labels = fabric.find_device(device).map_or(&none, |id| &fabric[id].labels);
                silence.covers(fabric.now, device, port, labels)
            })
        };
        let window = silences.iter().find(covers).map(|silence| silence.id.clone());
        if window.is_some() {
            self.covered_at = Some(fabric.now);
        } else if self.covered_at >= Some(self.last_sign) {
            return;
        }
        self.changed |= self.incident.silenced_by != window;
        self.incident.silenced_by = window;
    }

    fn resolve_if_over(&mut self, fabric: &Fabric) {
        if self.found_at == fabric.now {
            return;
        }
        let root = &self.incident.root;
        let ends = [&root.device].into_iter().chain(root.peer.as_ref().map(|peer| &peer.device));
        let witnesses: Vec<_> = ends
            .filter_map(|name| Some(&fabric[fabric.find_device(name)?]))
            .filter(|d| d.heard_at.is_some())
            .collect();
        // Silence from the only devices that could show the fault is not a recovery.
        let blind = !witnesses.is_empty() && witnesses.iter().all(|device| !device.live);
        if blind
            && self.has_notified()
            && !matches!(self.incident.kind, Kind::TelemetryLost | Kind::DeviceDown)
        {
            self.blind_at = fabric.now;
            return;
        }
        let pace =
            witnesses.iter().filter(|device| device.live).map(|device| device.pace).fold(1.0, f32::max);
        let returns_within =
            if self.has_notified() && self.linger > 0.0 { 2.0 * self.longest_gap } else { 0.0 };
        let wait = self.linger.max(returns_within.min(REOPEN_SECONDS));
        // After a gap in what was seen, the detectors need some samples to find the fault again.
        let watched = fabric.age(self.blind_at.max(fabric.watching_since));
        let could_tell = !self.has_notified()
            || watched >= 30.0 + 4.0 * pace
            || self.found_at >= self.blind_at.max(fabric.watching_since);
        if could_tell && fabric.age(self.last_sign) >= wait && fabric.age(self.found_at) >= 2.0 * pace {
            self.resolve();
        }
    }

    fn resolve(&mut self) {
        (self.incident.state, self.incident.ended_at, self.changed) =
            (State::Resolved, Some(self.last_sign), true);
    }
}
