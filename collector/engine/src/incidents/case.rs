//! One incident: what is published of a fault, or of a group of them.

use fabricscope_model::{
    Culprit, FactKey, Incident, Kind, Labels, Module, Name, Resolution, Root, Severity, Silence, State, Time,
    VICTIMS_LISTED,
};
use hashbrown::HashSet;
use serde::{Deserialize, Serialize};

use super::fault::{Ending, Fault, FaultId, falls, refines};
use super::group::Bond;
use super::repaired::{shared_repair, tell_repair};
use super::worst::Worst;
use crate::cause::Cause;
use crate::explain::{Finding, Suspect};
use crate::observe::{Fabric, PortId};
use crate::symptom::Detail;
use crate::tuning::incidents::{LINES_LISTED, MODULES_LISTED, PORTS_QUOTED};
use crate::wording::{Harm, counted, describe, evidence, harm, outline};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Case {
    pub incident: Incident,
    /// The first is the incident's root.
    pub faults: Vec<FaultId>,
    pub bond: Option<Bond>,
    /// Whether it differs materially from what was last handed out.
    pub changed: bool,
    headline: String,
    /// The most victims at any time, as ports and hosts.
    victims: (usize, usize),
    /// The victim ports when it was last handed out.
    told_victims: usize,
    /// What its words were written from.
    source: Option<Source>,
    worst: Option<Worst>,
    /// When a maintenance window last covered it.
    covered_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Source {
    kind: Kind,
    cause: Cause,
    last_news: Time,
    open_faults: usize,
    is_over: bool,
}

/// FNV-1a, which is the same on every machine and in every release.
fn hash(text: &str) -> u64 {
    text.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

impl Case {
    pub fn new(name: &Name, now: Time, fault: &Fault) -> Self {
        let (Fault { kind, root, started_at, .. }, port) =
            (fault, fault.root.port.as_deref().unwrap_or_default());
        let family = fault.keys.first().map_or("", |key| key.family.name());
        let hash = hash(&format!("{}\n{name}\n{kind}\n{family}\n{}\n{port}", now.nanos(), root.device));
        let incident = Incident {
            id: format!("{:012x}", (hash ^ hash >> 48) & 0xffff_ffff_ffff),
            fabric: name.clone(),
            kind: *kind,
            cause: Cause::Unknown.name().into(),
            severity: Severity::Info,
            state: State::Open,
            title: String::new(),
            root: root.clone(),
            started_at: *started_at,
            detected_at: now,
            ended_at: None,
            affected: Vec::new(),
            evidence: Vec::new(),
            unobserved: Vec::new(),
            action: String::new(),
            merged_into: None,
            silenced_by: None,
            at_fault: Culprit::Unknown,
            members: Vec::new(),
            modules: Vec::new(),
            resolution: None,
            jobs: Vec::new(),
            episodes: Vec::new(),
            repaired_at: None,
            acknowledged_by: None,
        };
        Self { changed: true, ..Self::published(incident) }
    }

    /// An incident that others know already.
    pub fn published(incident: Incident) -> Self {
        let hosts: HashSet<_> =
            incident.affected.iter().filter(|victim| victim.host).map(|victim| &victim.device).collect();
        let victims = (incident.affected.len(), hosts.len());
        drop(hosts);
        let (faults, headline, told_victims) = (Vec::new(), String::new(), victims.0);
        let (bond, source, worst, covered_at) = (None, None, None, None);
        Self {
            incident,
            faults,
            bond,
            changed: false,
            headline,
            victims,
            told_victims,
            source,
            worst,
            covered_at,
        }
    }

    pub fn has_notified(&self) -> bool {
        self.incident.severity > Severity::Info
    }

    /// The incident, if it has changed materially since this was last asked.
    pub fn take_change(&mut self) -> Option<Incident> {
        let changed = std::mem::take(&mut self.changed);
        self.told_victims = if changed { self.victims.0 } else { self.told_victims };
        changed.then(|| self.incident.clone())
    }

    fn summary(&self) -> impl PartialEq + use<> {
        let Incident { kind, cause, severity, state, root, episodes, repaired_at, .. } = &self.incident;
        let latest = episodes.first().map(|episode| (episode.started_at, episode.ended_at.is_some()));
        (*kind, cause.clone(), *severity, *state, root.clone(), latest, *repaired_at)
    }

    /// Follows its faults, of which at least one is open.
    pub fn follow(&mut self, fabric: &Fabric, faults: &[&Fault], findings: &[Finding], silences: &[Silence]) {
        let before = self.summary();
        let (fixed, incident) = (self.has_notified(), &mut self.incident);
        (incident.state, incident.ended_at, incident.resolution) = (State::Open, None, None);
        let first = faults[0];
        if !fixed || refines(&first.root, &incident.root) {
            incident.root.clone_from(&first.root);
        }
        if !fixed {
            incident.kind = first.kind;
        }
        incident.severity = faults.iter().map(|fault| fault.severity).fold(incident.severity, Severity::max);
        if incident.kind == Kind::TelemetryLost
            && faults.len() > 1
            && self.has_notified()
            && is_mostly_blind(fabric)
        {
            self.incident.severity = Severity::Critical;
        }
        self.list_members(fabric, faults);

        let repair = shared_repair(faults.iter().copied().filter(|fault| fault.is_open()));
        if repair.is_none() && self.incident.repaired_at.take().is_some() {
            self.source = None;
            self.advise_again(fabric);
        }
        let mut found: Vec<_> = faults.iter().filter_map(|fault| Some(&findings[fault.finding?])).collect();
        if let Some(lead) =
            (0..found.len()).min_by_key(|&position| std::cmp::Reverse(found[position].severity))
        {
            found.swap(0, lead);
            if let Detail::Chronic { episodes, .. } = &found[0].sign.detail {
                self.incident.episodes.clone_from(episodes);
            }
            self.reword(fabric, &found, faults.iter().filter(|fault| fault.is_open()).count(), fixed);
        } else if self.source.take().is_some() {
            self.tell_the_worst();
        }
        repair.into_iter().for_each(|repair| tell_repair(&mut self.incident, repair));
        self.silence(fabric, faults, silences);
        self.changed |=
            before != self.summary() || self.victims.0 > self.told_victims + self.told_victims / 2;
    }

    fn list_members(&mut self, fabric: &Fabric, faults: &[&Fault]) {
        let listed = faults.iter().filter(|fault| !matches!(fault.ending, Some(Ending::MergedInto(_))));
        let is_group = faults.len() > 1 || !self.incident.members.is_empty();
        let stirred = faults.iter().any(|fault| fault.stirred);
        if is_group && (stirred || listed.clone().count() != self.incident.members.len()) {
            let members: Vec<_> = listed.map(|fault| fault.member()).collect();
            self.changed |= members != self.incident.members;
            self.incident.started_at =
                members.iter().map(|member| member.started_at).fold(self.incident.started_at, Time::min);
            self.incident.members = members;
        }
        if stirred || fabric.rewired {
            faults.iter().take(MODULES_LISTED / 2).for_each(|fault| self.list_modules(fabric, &fault.root));
        }
    }

    /// A module stays listed after it has been swapped, since it is the one that the incident was about.
    fn list_modules(&mut self, fabric: &Fabric, root: &Root) {
        let port =
            root.port.as_ref().and_then(|port| fabric.find_port(fabric.find_device(&root.device)?, port));
        for end in port.into_iter().flat_map(|port| fabric.ends(port)) {
            let (name, modules) = (fabric.name(end), &mut self.incident.modules);
            let [vendor, part, serial] = [FactKey::ModuleVendor, FactKey::ModulePart, FactKey::ModuleSerial]
                .map(|key| fabric[end].facts.get(key).cloned());
            let is_listed =
                modules.iter().any(|module| (&module.device, &module.port) == (&name.device, &name.port));
            if !is_listed && (part.is_some() || serial.is_some()) && modules.len() < MODULES_LISTED {
                modules.push(Module { device: name.device, port: name.port, vendor, part, serial });
            }
        }
    }

    /// Writes its words afresh if there is news. The leading finding is the first.
    fn reword(&mut self, fabric: &Fabric, found: &[&Finding], open_faults: usize, fixed: bool) {
        let lead = found[0];
        let timeouts = lead.effects.iter().filter(|effect| matches!(effect.detail, Detail::Timeouts { .. }));
        let last_news =
            found.iter().map(|finding| finding.last()).chain(timeouts.map(|effect| effect.last)).max();
        let is_over = matches!(lead.sign.detail, Detail::Outage { is_over: true });
        let source = last_news.map(|last_news| Source {
            kind: lead.kind(),
            cause: lead.cause,
            last_news,
            open_faults,
            is_over,
        });
        if std::mem::replace(&mut self.source, source) == source {
            // Its last words may be from the second in which the fault let go.
            if last_news.is_some_and(|at| fabric.age(at) > fabric[lead.device].patience()) {
                self.tell_the_worst();
            }
            return;
        }
        // A cause, once known, is not forgotten when its evidence ages.
        let forgets = fixed && lead.cause == Cause::Unknown && self.incident.cause != Cause::Unknown.name();
        let is_alike = lead.kind() == self.incident.kind || (falls(lead.kind()) && falls(self.incident.kind));
        if is_alike && !forgets {
            self.name_the_cause(fabric, lead);
        }
        let harm = harm(fabric, found);
        let mut page = describe(fabric, lead, &harm);
        if open_faults > 1 {
            let bond = self.bond.clone().unwrap_or(Bond::Widespread(None, None));
            page.headline += &bond.aside(open_faults - 1, lead.port.is_some());
            if matches!(bond, Bond::Widespread(..)) {
                let text = format!(
                    "{open_faults} places show this at once, which points to something that they share"
                );
                page.evidence
                    .insert(0, evidence(fabric, lead.device, None, "devices", open_faults as f32, text));
            }
            for other in found.iter().skip(1).take(PORTS_QUOTED).map(|other| outline(fabric, &other.sign)) {
                page.evidence.extend(other.evidence.into_iter().take(1));
                page.unobserved.extend(other.unobserved.into_iter().take(1));
            }
        }
        let mut said = HashSet::new();
        page.evidence
            .retain(|line| said.insert((line.measure.clone(), line.device.clone(), line.port.clone())));
        page.evidence.truncate(LINES_LISTED);
        page.unobserved.truncate(LINES_LISTED);

        let now = Worst::new(lead, open_faults, &page);
        self.worst = Some(self.worst.take().into_iter().fold(now, Worst::after));
        (self.headline, self.incident.evidence, self.incident.unobserved) =
            (page.headline, page.evidence, page.unobserved);
        self.keep_most_victims(fabric, &harm);
        self.write_title();
    }

    fn tell_the_worst(&mut self) {
        let is_untold =
            |worst: &&Worst| (&worst.headline, &worst.evidence) != (&self.headline, &self.incident.evidence);
        if let Some(Worst { headline, evidence, unobserved, .. }) =
            self.worst.as_ref().filter(is_untold).cloned()
        {
            (self.headline, self.incident.evidence, self.incident.unobserved) =
                (headline, evidence, unobserved);
            self.write_title();
        }
    }

    /// Brings back the action of its cause, after a repair that did not help.
    fn advise_again(&mut self, fabric: &Fabric) {
        let Incident { root, cause, kind, action, .. } = &mut self.incident;
        let port =
            root.port.as_ref().and_then(|port| fabric.find_port(fabric.find_device(&root.device)?, port));
        *action = cause.parse().unwrap_or(Cause::Unknown).action(*kind, is_infiniband(fabric, port)).into();
    }

    fn name_the_cause(&mut self, fabric: &Fabric, lead: &Finding) {
        let port = lead.sign.ports().next().or(fabric[lead.device].ports.first().copied());
        self.incident.cause = lead.cause.name().into();
        self.incident.action = lead.cause.action(lead.kind(), is_infiniband(fabric, port)).into();
        self.incident.at_fault = match lead.suspect {
            Some(Suspect::SilentHost) => Culprit::Host,
            _ => lead.cause.culprit(lead.kind(), fabric[lead.device].role()),
        };
    }

    /// The tree of a storm shrinks when the job stalls, so the incident keeps it at its largest.
    fn keep_most_victims(&mut self, fabric: &Fabric, harm: &Harm) {
        let size = harm.size(fabric);
        if size.0 >= self.victims.0 {
            self.victims = size;
            let is_held = !matches!(
                self.incident.kind,
                Kind::DeviceDown | Kind::LinkErrors | Kind::SilentLoss | Kind::HighLatency
            );
            self.incident.affected = harm.affected(fabric, is_held).take(VICTIMS_LISTED).collect();
        }
    }

    fn write_title(&mut self) {
        let harm = match self.incident.kind {
            Kind::DeviceDown => "lost a link",
            Kind::LinkErrors => "receive them",
            Kind::SilentLoss => "lose probes",
            Kind::HighLatency => "have slow paths",
            _ => "are held up",
        };
        self.incident.title = match self.victims {
            (0 | 1, _) => self.headline.clone(),
            (ports, 0) => format!("{}; {ports} ports {harm}", self.headline),
            (ports, hosts) => {
                format!("{}; {ports} ports and {} {harm}", self.headline, counted(hosts, "host"))
            }
        };
    }

    /// It is silenced while windows cover all its open roots, and after that for as long as they give no new sign.
    fn silence(&mut self, fabric: &Fabric, faults: &[&Fault], silences: &[Silence]) {
        let open = faults.iter().filter(|fault| fault.is_open());
        let mut windows =
            open.clone().map(|fault| silences.iter().find(|silence| covers(fabric, silence, &fault.root)));
        let window = windows.next().flatten().filter(|_| windows.all(|window| window.is_some()));
        if window.is_some() {
            self.covered_at = Some(fabric.now);
        } else if self.covered_at.is_some() && self.covered_at >= open.map(|fault| fault.last_sign).max() {
            return;
        }
        let window = window.map(|silence| silence.id.clone());
        self.changed |= self.incident.silenced_by != window;
        self.incident.silenced_by = window;
    }

    /// Ends it, since none of its faults is open. `merged_into` is the incident that has taken them all over.
    pub fn resolve(&mut self, fabric: &Fabric, faults: &[&Fault], merged_into: Option<String>) {
        let any = |ending| faults.iter().any(|fault| fault.ending == Some(ending));
        let endings = [
            (Ending::Closed, Resolution::Closed),
            (Ending::Recovered, Resolution::Recovered),
            (Ending::Removed, Resolution::Removed),
        ];
        let resolution =
            endings.into_iter().find(|&(ending, _)| any(ending)).map_or(Resolution::Merged, |pair| pair.1);
        self.list_members(fabric, faults);
        self.tell_the_worst();
        let incident = &mut self.incident;
        shared_repair(faults.iter().copied()).into_iter().for_each(|repair| tell_repair(incident, repair));
        incident.ended_at = Some(faults.iter().map(|fault| fault.last_sign).max().unwrap_or(fabric.now));
        incident
            .episodes
            .iter_mut()
            .for_each(|episode| episode.ended_at = episode.ended_at.or(incident.ended_at));
        incident.merged_into = merged_into.filter(|_| resolution == Resolution::Merged);
        (incident.state, incident.resolution) = (State::Resolved, Some(resolution));
        (self.changed, self.source) = (true, None);
    }
}

fn is_infiniband(fabric: &Fabric, port: Option<PortId>) -> bool {
    port.is_some_and(|port| fabric.ends(port).any(|end| fabric[end].is_infiniband()))
}

pub(super) fn covers(fabric: &Fabric, silence: &Silence, root: &Root) -> bool {
    let (peer, none) = (root.peer.as_ref().map(|peer| (&peer.device, Some(&*peer.port))), Labels::new());
    [(&root.device, root.port.as_deref())].into_iter().chain(peer).any(|(device, port)| {
        let labels = fabric.find_device(device).map_or(&none, |id| &fabric[id].labels);
        silence.covers(fabric.now, device, port, labels)
    })
}

fn is_mostly_blind(fabric: &Fabric) -> bool {
    let monitored = fabric.devices().filter(|(_, device)| !device.is_host && device.is_monitored());
    let (blind, all) =
        monitored.fold((0.0, 0.0), |(blind, all), (_, device)| (blind + f32::from(!device.live), all + 1.0));
    let settings = fabric.base_settings();
    blind >= settings.crowd.size.max(settings.telemetry.page_ratio * all)
}
