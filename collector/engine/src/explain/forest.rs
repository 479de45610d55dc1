//! Applies the table's rows to one judgement's symptoms. Each symptom gets at most one parent.

use std::cmp::Reverse;

use fabricscope_model::Severity;
use hashbrown::{HashMap, HashSet};

use super::finding::Finding;
use super::scope::{Map, Place};
use super::sign::Sign;
use super::table::{Effect, Row, Test, Window};
use crate::observe::{Count, DeviceId, Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::time::{apart, seconds};
use crate::tuning::explain::*;
use crate::tuning::observe::LONG_WINDOW_SECONDS;

pub(super) struct Forest<'a> {
    pub map: Map<'a>,
    pub symptoms: Vec<Symptom>,
    pub parents: Vec<Option<(usize, Effect)>>,
    /// How many of the symptoms the detectors gave.
    detected: usize,
    /// The symptoms of each sign.
    by_sign: Vec<Vec<usize>>,
    /// The NICs that miss packets.
    suffering: HashSet<PortId>,
    /// The errors that each device has received.
    errors_into: HashMap<DeviceId, f32>,
}

impl<'a> Forest<'a> {
    pub fn new(map: Map<'a>, symptoms: Vec<Symptom>) -> Self {
        let (detected, by_sign) = (symptoms.len(), vec![Vec::new(); Sign::ALL.len()]);
        let mut forest = Self {
            map,
            symptoms: Vec::new(),
            parents: Vec::new(),
            detected,
            by_sign,
            suffering: HashSet::new(),
            errors_into: HashMap::new(),
        };
        forest.add(symptoms);
        forest.suffering =
            forest.of(&[Sign::Gaps]).into_iter().filter_map(|gaps| forest.symptoms[gaps].port).collect();
        for errors in forest.of(&[Sign::Errors, Sign::PassedOn]) {
            let Symptom { device, intensity, .. } = forest.symptoms[errors];
            *forest.errors_into.entry(device).or_default() += intensity;
        }
        forest
    }

    pub fn add(&mut self, symptoms: Vec<Symptom>) {
        for symptom in symptoms {
            self.by_sign[Sign::of(&symptom) as usize].push(self.symptoms.len());
            self.symptoms.push(symptom);
            self.parents.push(None);
        }
    }

    /// Takes symptoms out of the judgement, with whatever they explained.
    pub fn withdraw(&mut self, positions: &[usize]) {
        let withdrawn: HashSet<_> = positions.iter().collect();
        self.by_sign.iter_mut().for_each(|of_sign| of_sign.retain(|position| !withdrawn.contains(position)));
        positions.iter().for_each(|&position| self.symptoms[position].severity = None);
    }

    /// Whether a symptom was put together from others, and so comes from no detector.
    pub fn is_combined(&self, position: usize) -> bool {
        position >= self.detected
    }

    pub fn of(&self, signs: &[Sign]) -> Vec<usize> {
        signs.iter().flat_map(|&sign| &self.by_sign[sign as usize]).copied().collect()
    }

    /// The symptoms of these signs that nothing explains yet.
    pub fn unexplained(&self, signs: &[Sign]) -> Vec<usize> {
        let mut found = self.of(signs);
        found.retain(|&position| self.parents[position].is_none());
        found
    }

    /// Lower for the better cause, or the more telling sign of one fault.
    fn rank(&self, position: usize) -> impl Ord + use<> {
        let (fabric, symptom) = (self.map.fabric, &self.symptoms[position]);
        let sign = Sign::of(symptom);
        // Low light is believed at once where it comes with errors, and one flap says less than anything else.
        let doubt = match (symptom.severity, sign) {
            (None, _) => 3,
            (Some(Severity::Info), Sign::Flap) => 2,
            (Some(Severity::Info), other) if other != Sign::Optic => 1,
            _ => 0,
        };
        let is_over = matches!(sign, Sign::Storm | Sign::Queue)
            && !symptom.unseen
            && fabric.age(symptom.last) > self.pace(symptom) * 2.0;
        let amount =
            if matches!(sign, Sign::Errors | Sign::PassedOn | Sign::Drops) { symptom.intensity } else { 0.0 };
        // A switch's port is the easier end of a cable to find and to move.
        let on_host = sign == Sign::Miscabled && fabric[symptom.device].is_host;
        let place = (on_host, symptom.ports().next().map(|port| fabric[port].rank), position);
        (doubt, is_over, sign, Reverse(symptom.severity), Reverse(amount as u64), symptom.since, place)
    }

    pub fn pace(&self, symptom: &Symptom) -> f32 {
        let fabric = self.map.fabric;
        symptom.ports().next().map_or(fabric[symptom.device].pace.max(1.0), |port| fabric.link_pace(port))
    }

    pub fn apply(&mut self, row: &Row) {
        if !row.causes.iter().any(|&sign| !self.by_sign[sign as usize].is_empty()) {
            return;
        }
        let mut symptoms = self.unexplained(row.symptoms);
        let mut causes =
            if row.effect == Effect::Same { self.unexplained(row.causes) } else { self.of(row.causes) };
        let mut places = Vec::new();
        symptoms.retain(|&symptom| {
            places.clear();
            self.map.locate(row.scope, &self.symptoms[symptom], &mut places);
            !places.is_empty()
        });
        if symptoms.is_empty() {
            return;
        }
        causes.sort_by_cached_key(|&cause| self.rank(cause));
        let index = self.index(row, &causes);
        for symptom in symptoms {
            places.clear();
            self.map.locate(row.scope, &self.symptoms[symptom], &mut places);
            let candidates = places.iter().filter_map(|place| index.get(place));
            let best = candidates
                .filter_map(|ranks| ranks.iter().find(|&&rank| self.explains(row, causes[rank], symptom)))
                .min();
            self.parents[symptom] = best.map(|&rank| (causes[rank], row.effect));
        }
    }

    /// The ranks of the causes that reach each place, in order.
    fn index(&self, row: &Row, causes: &[usize]) -> HashMap<Place, Vec<usize>> {
        let (mut index, mut visited, mut places) = (HashMap::<_, Vec<_>>::new(), HashSet::new(), Vec::new());
        for (rank, &cause) in causes.iter().enumerate() {
            self.map.reach(row.scope, &self.symptoms[cause], &mut visited, &mut places);
            for place in places.drain(..) {
                let ranks = index.entry(place).or_default();
                if ranks.last() != Some(&rank) {
                    ranks.push(rank);
                }
            }
        }
        index
    }

    fn explains(&self, row: &Row, cause_at: usize, symptom_at: usize) -> bool {
        let (cause, symptom) = (&self.symptoms[cause_at], &self.symptoms[symptom_at]);
        let sure_enough = match row.effect {
            Effect::Raises => cause.severity >= symptom.severity.min(Some(Severity::Warning)),
            Effect::Quiets => true,
            Effect::Same => self.rank(cause_at) < self.rank(symptom_at),
        };
        let circular = || self.lineage(cause_at).any(|ancestor| ancestor == symptom_at);
        sure_enough
            && self.passes(row.test, cause_at, symptom)
            && self.fits(row.window, cause, symptom)
            && !circular()
    }

    /// A symptom, its parent, and so on up to its root.
    pub fn lineage(&self, position: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(position), |&position| self.parents[position].map(|(parent, _)| parent))
    }

    fn fits(&self, window: Window, cause: &Symptom, symptom: &Symptom) -> bool {
        let pace = self.pace(cause).max(self.pace(symptom));
        let not_outlasted = cause.unseen || seconds(cause.last, symptom.last) <= LAG.at(pace);
        match window {
            Window::Any => true,
            Window::Until => not_outlasted,
            Window::During => not_outlasted && seconds(symptom.since, cause.since) <= LEAD.at(pace),
            Window::Together => apart(cause.since, symptom.since) <= TOGETHER.at(pace),
        }
    }

    fn passes(&self, test: Test, cause_at: usize, symptom: &Symptom) -> bool {
        let (fabric, cause) = (self.map.fabric, &self.symptoms[cause_at]);
        let is_recorded =
            || self.lineage(cause_at).last().is_some_and(|root| self.symptoms[root].severity.is_some());
        let same_link =
            || cause.port.is_some_and(|port| fabric.ends(port).any(|end| Some(end) == symptom.port));
        match test {
            Test::None => true,
            Test::OnAHost => fabric[cause.device].is_host,
            Test::OnlyLinks => {
                let mut peers = fabric.ports_of(symptom.device).filter_map(|(_, port)| port.peer);
                !fabric[cause.device].is_host && peers.all(|peer| fabric[peer].device == cause.device)
            }
            Test::AsGrave => cause.severity >= symptom.severity && !same_link(),
            Test::AsManyErrors => {
                let only_frames = matches!(symptom.detail, Detail::Errors([_, 0.0, 0.0, 0.0]));
                only_frames && !same_link() && cause.intensity >= PASSED_ON_SHARE * symptom.intensity
            }
            Test::CameThrough => {
                self.may_have_come_through(symptom) && self.passes(Test::AsManyErrors, cause_at, symptom)
            }
            Test::WasStalled => {
                symptom.ports().flat_map(|port| fabric.ends(port)).any(|end| may_have_stalled(fabric, end))
            }
            Test::EnoughLoss => {
                cause.intensity >= LOSS_SHARE * symptom.intensity && self.hurts_its_host(cause)
            }
            Test::Suffers => self.hurts_its_host(cause),
            Test::Recorded => is_recorded(),
            Test::OnALink => is_recorded() && symptom.ports().next().is_some(),
            Test::AtASwitch => symptom.port.is_none(),
            Test::Unlocated => {
                is_recorded()
                    && matches!(&symptom.detail, Detail::Probes(_, located) if !located.site.is_located())
            }
            Test::WasPaused => {
                let was_held = |end: PortId| fabric.is_within(fabric[end].recent.held_at, HELD_LATELY, end);
                is_recorded() && self.map.ports(symptom).flat_map(|port| fabric.ends(port)).any(was_held)
            }
            Test::StalledThere => {
                let mut ends = self.map.ports(symptom).flat_map(|port| fabric.ends(port)).peekable();
                let is_sure = if symptom.notifies() { cause.notifies() } else { is_recorded() };
                is_sure && (ends.peek().is_none() || ends.any(|end| may_have_stalled(fabric, end)))
            }
            Test::SamePlace => match (&cause.detail, &symptom.detail) {
                (Detail::Probes(_, one), Detail::Probes(_, other)) => other.may_be_at(fabric, one),
                _ => false,
            },
            Test::RecordedAndSuffers => is_recorded() && self.hurts_its_host(cause),
        }
    }

    /// False if the switch that sent these damaged frames is fully read, and has received too few.
    fn may_have_come_through(&self, errors: &Symptom) -> bool {
        let fabric = self.map.fabric;
        let Some(switch) = errors.port.and_then(|port| fabric.peer_of(port)).map(|peer| peer.device) else {
            return true;
        };
        let is_read =
            |id: PortId| fabric[id].reading[Count::Crc].is_some() || fabric.link_up(id) != Some(true);
        let received = self.errors_into.get(&switch).copied().unwrap_or(0.0);
        !fabric[switch].live
            || !fabric.ports_of(switch).all(|(id, _)| is_read(id))
            || received >= PASSED_ON_SHARE * errors.intensity
    }

    /// False only for a cause on the link of a NIC that counts sequence errors both ways, and has none.
    fn hurts_its_host(&self, cause: &Symptom) -> bool {
        let fabric = self.map.fabric;
        let is_spared = |end: PortId| {
            let counts = [Count::OutOfSequence, Count::SequenceErrors]
                .map(|count| fabric[end].reading[count].is_some());
            counts == [true; 2] && !self.suffering.contains(&end)
        };
        !cause.port.is_some_and(|port| fabric.ends(port).any(is_spared))
    }

    /// One finding for each root that is more than a hint, the gravest first.
    pub fn into_findings(self) -> Vec<Finding> {
        // Each symptom's root, whether it is a sign of the root's own fault, and whether its severity counts.
        let descent = |position: usize| {
            let effects =
                self.lineage(position).filter_map(|step| self.parents[step].map(|(_, effect)| effect));
            let (same, counts) = effects.fold((true, true), |(same, counts), effect| {
                (same && effect == Effect::Same, counts && effect != Effect::Quiets)
            });
            (self.lineage(position).last().unwrap_or(position), same, counts)
        };
        let descents: Vec<_> = (0..self.symptoms.len()).map(descent).collect();
        let (mut findings, mut others) = (Vec::with_capacity(descents.len()), Vec::new());
        for (position, symptom) in self.symptoms.into_iter().enumerate() {
            match symptom.severity {
                Some(severity) if descents[position].0 == position => {
                    findings.push(Some(Finding::new(symptom, severity)))
                }
                _ => {
                    findings.push(None);
                    others.push((descents[position], symptom));
                }
            }
        }
        for ((root, same, counts), symptom) in others {
            let Some(finding) = &mut findings[root] else { continue };
            finding.severity =
                finding.severity.max(symptom.severity.filter(|_| counts).unwrap_or(Severity::Info));
            if same { finding.parts.push(symptom) } else { finding.effects.push(symptom) }
        }
        let mut findings: Vec<_> = findings.into_iter().flatten().collect();
        findings.sort_by_key(|finding| Reverse(finding.severity));
        findings
    }
}

fn may_have_stalled(fabric: &Fabric, egress: PortId) -> bool {
    let port = &fabric[egress];
    // A long window averages a stall away, and then only a watchdog's count could show it.
    let is_blurred = fabric.link_pace(egress) >= LONG_WINDOW_SECONDS
        && !fabric.device_of(egress).is_host
        && port.reading[Count::Trips].is_none();
    is_blurred
        || port.flow.hold.is_none()
        || port.recent.trips.is_on()
        || fabric.is_within(port.recent.stalled_at, HELD_LATELY, egress)
}
