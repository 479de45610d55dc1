//! From each link's signs to the list.

use std::time::Duration;

use fabricscope_engine::LinkView;
use fabricscope_model::{Culprit, Incident, Kind, Name, Note, PortRef, Role, Severity, State, Time};
use hashbrown::{HashMap, HashSet};

use super::drain::Drains;
use super::events::{self, UsualDowns};
use super::fleet::Fleet;
use super::link::{Link, excuse_blackouts, since, total};
use super::list::{Drainable, Repair, RepairList, Step, Trouble};
use super::sign::{Remedy, Sign, counted, lasting, weight};
use super::step::next_step;
use super::{levels, parts, probation};
use crate::digest::{Digests, Stay};
use crate::roll::Traffic;
use crate::tuning::events::BURST_DOWNS;
use crate::tuning::{DAY, MINUTE, WEEK};

/// A reason names this many signs at most.
const SIGNS_TOLD: usize = 4;

/// An incident says that its link was repaired within this time.
const ENGINE_LAG: Duration = Duration::from_secs(6);

/// All that the list is made from.
pub struct Evidence<'a> {
    /// The time that it is to hold for.
    pub now: Time,
    /// When the history begins.
    pub since: Option<Time>,
    /// The fabric's links.
    pub links: &'a [LinkView],
    /// Each port's past.
    pub digests: &'a Digests,
    /// What the ports carry.
    pub traffic: &'a Traffic,
    /// The incidents, of which the open and the recent ones count.
    pub incidents: &'a [&'a Incident],
    /// People's notes.
    pub notes: &'a [Note],
    /// The least time that verifies a repair.
    pub probation: Duration,
}

/// What the links share, found once.
struct Context<'a> {
    evidence: &'a Evidence<'a>,
    fleet: Fleet,
    usual_downs: UsualDowns,
    /// The gravest open incident at each port that a technician could end.
    open: HashMap<PortRef, &'a Incident>,
    /// The ports whose errors a switch has caused.
    bystanders: HashSet<PortRef>,
    /// The modules that left a link in trouble.
    suspects: HashMap<&'a Name, &'a Stay>,
}

/// Makes the repair list.
pub fn assess(evidence: &Evidence<'_>) -> RepairList {
    let now = evidence.now;
    let mut links: Vec<_> =
        evidence.links.iter().map(|view| Link::new(view, evidence.digests, now)).collect();
    excuse_blackouts(&mut links);
    let mut marked = HashMap::<&PortRef, Vec<&Note>>::new();
    for note in evidence.notes.iter().filter(|note| note.work.is_some()) {
        note.ports.first().into_iter().for_each(|port| marked.entry(port).or_default().push(note));
    }
    for link in &mut links {
        let notes = link.view.ends().filter_map(|end| marked.get(&end.name()));
        link.recall_attempts(notes.flatten().copied(), now);
    }
    let context = Context::new(evidence, &links);

    let mut list = RepairList { at: now, since: evidence.since, ..RepairList::default() };
    let mut listed = Vec::new();
    for (position, link) in links.iter().enumerate().filter(|(_, link)| link.is_in_use()) {
        *(if link.is_seen() { &mut list.links_judged } else { &mut list.links_unseen }) += 1;
        let mut signs = context.signs(link);
        list.probations.extend(probation::judge(link, &mut signs, evidence.probation, now));
        listed.extend((!signs.is_empty()).then(|| (position, context.repair(link, signs))));
    }
    listed.sort_by(|a, b| b.1.score.total_cmp(&a.1.score));
    if !listed.is_empty() {
        let mut drains =
            Drains::new(evidence.links, evidence.traffic, listed.iter().map(|(position, _)| *position));
        for (position, repair) in &mut listed {
            (repair.safe_to_drain, repair.drain_reason) = drains.try_draining(*position);
        }
    }
    list.repairs = listed.into_iter().map(|(_, repair)| repair).collect();
    list.probations.sort_by_key(|probation| std::cmp::Reverse(probation.attempt.at));
    list.parts = parts::rates(evidence.digests, &list.repairs);
    list
}

/// A rate before FEC and a chronic link are judged here, from more than the engine remembers.
fn needs_a_technician(incident: &Incident) -> bool {
    let is_live =
        incident.state == State::Open && incident.silenced_by.is_none() && incident.repaired_at.is_none();
    let is_judged_here =
        incident.cause == "fec_rising" || !incident.episodes.is_empty() || is_of_codewords_alone(incident);
    let is_of_the_cable = incident.at_fault == Culprit::Link
        && incident.kind != Kind::Miscabled
        && incident.cause != "stuck_in_init";
    is_live && is_of_the_cable && !is_judged_here && incident.severity > Severity::Info
}

/// In hindsight, a reboot may explain downs that the engine could not place.
fn is_borne_out(incident: &Incident, link: &Link<'_>, from: Time) -> bool {
    let is_down = link.view.ends().any(|end| end.up == Some(false));
    incident.kind != Kind::LinkFlap || is_down || total(since(&link.downs, from)) >= BURST_DOWNS
}

/// Whether it groups many links on which only FEC counts any loss.
fn is_of_codewords_alone(incident: &Incident) -> bool {
    let counts = |measure: &str| incident.evidence.iter().any(|line| line.measure == measure);
    incident.kind == Kind::LinkErrors
        && incident.members.len() > 2
        && !counts("crc_errors")
        && !counts("symbol_errors")
}

impl<'a> Context<'a> {
    fn new(evidence: &'a Evidence<'a>, links: &[Link<'_>]) -> Self {
        let now = evidence.now;
        let mut fleet = Fleet::of(evidence.links.iter(), evidence.digests);
        events::add_errors(&mut fleet, links, now);
        let mut incidents: Vec<_> =
            evidence.incidents.iter().copied().filter(|one| needs_a_technician(one)).collect();
        incidents.sort_by_key(|incident| incident.severity);
        let roots = |incident: &'a Incident| {
            let lasting = incident.roots().into_iter().filter(|root| root.ended_at.is_none());
            lasting.filter_map(move |root| Some((PortRef::new(root.device, root.port?), incident)))
        };
        let by_a_switch = evidence.incidents.iter().filter(|incident| {
            let is_recent = incident.ended_at.is_none_or(|end| now.since(end) <= WEEK);
            is_recent && (incident.kind, incident.at_fault) == (Kind::LinkErrors, Culprit::Switch)
        });
        let victims = by_a_switch.flat_map(|incident| &incident.affected);
        let troubled = evidence.digests.stays().filter(|stay| stay.ended_in_trouble);
        let has_left = |stay: &&Stay| {
            evidence.digests.get(&stay.port).and_then(|past| past.serial()) != Some(&stay.serial)
        };
        Self {
            evidence,
            fleet,
            usual_downs: UsualDowns::of(links, now),
            open: incidents.into_iter().flat_map(roots).collect(),
            bystanders: victims
                .map(|victim| PortRef::new(victim.device.clone(), victim.port.clone()))
                .collect(),
            suspects: troubled.filter(has_left).map(|stay| (&stay.serial, stay)).collect(),
        }
    }

    /// The gravest first.
    fn signs(&self, link: &Link<'_>) -> Vec<Sign> {
        let (now, from) = (self.evidence.now, link.judged_from(probation::grace(self.evidence.probation)));
        // The engine has yet to hear of the work, or the readings are still those from before it.
        if now < from + ENGINE_LAG {
            return Vec::new();
        }
        let mut signs = levels::signs(link.view, self.evidence.digests, &self.fleet);
        signs.extend(events::downs(link, &self.usual_downs, from, now));
        for (position, end) in link.ends.iter().enumerate() {
            let name = end.view.name();
            if !self.bystanders.contains(&name) {
                signs.extend(events::errors(link, position, &self.fleet, from, now));
            }
            let open =
                self.open.get(&name).filter(|incident| is_borne_out(incident, link, from.max(now - 2 * DAY)));
            signs.extend(open.map(|incident| {
                let sign = incident_sign(incident, position);
                // Such a title tells only of the last minutes.
                let only_falls = incident.kind == Kind::LinkFlap && sign.remedy == Remedy::Anywhere;
                let downs = Some(since(&link.downs, from)).filter(|downs| only_falls && total(downs) > 1);
                let text = downs.map(|downs| events::downs_sign(downs, now).text);
                Sign { text: text.unwrap_or(sign.text), ..sign }
            }));
        }
        signs.sort_by(|a, b| b.weight.total_cmp(&a.weight));
        signs
    }

    fn repair(&self, link: &Link<'_>, mut signs: Vec<Sign>) -> Repair {
        signs.extend(self.moved_module(link));
        let telling = signs.iter().rev().max_by_key(|sign| (sign.remedy, sign.end.is_some()));
        let remedy = telling.map_or(Remedy::Anywhere, |sign| sign.remedy);
        // Where either end is right, a switch's is the easier to find.
        let handier = || {
            (0..link.ends.len())
                .min_by_key(|&end| (link.ends[end].view.role == Role::Host, link.ends[end].view.tier))
        };
        let pointed = telling.and_then(|sign| sign.end).or_else(handier).unwrap_or(0);
        let step = next_step(remedy, link.is_one_piece(), &link.ends[pointed].view.name(), &link.attempts);
        let has_far_end = link.ends.len() == 2;
        let near = if step == Step::SwapFarEnd && has_far_end { 1 - pointed } else { pointed };
        let (end, peer) = (&link.ends[near], link.ends.get(1 - near));

        let jobs_hurt: u32 = link.pasts().map(|past| past.jobs_hurt).sum();
        let down_for = Duration::from_secs(link.pasts().map(|past| past.down_seconds).max().unwrap_or(0));
        let mut reasons: Vec<_> = Vec::new();
        for sign in signs.iter().take(SIGNS_TOLD) {
            reasons.extend(Some(sign.text.clone()).filter(|text| !reasons.contains(text)));
        }
        reasons
            .extend((down_for >= 2 * MINUTE).then(|| format!("down for {} this month", lasting(down_for))));
        reasons
            .extend((jobs_hurt > 0).then(|| format!("{} hurt this month", counted(jobs_hurt.into(), "job"))));
        let mut troubles = Vec::new();
        for sign in &signs {
            troubles.extend(Some(sign.trouble).filter(|trouble| !troubles.contains(trouble)));
        }
        let is_hot = telling.is_some_and(|sign| sign.trouble == Trouble::Heat) && step == Step::SwapThisEnd;
        let action = match step {
            _ if is_hot => "Check the fans and airflow here, and replace the module if it stays hot.",
            Step::SwapFarEnd if !has_far_end => "Replace the module at the far end, which is not known here.",
            _ => step.help(),
        };
        Repair {
            device: end.view.device.clone(),
            port: end.view.port.clone(),
            peer_device: peer.map(|peer| peer.view.device.clone()),
            peer_port: peer.map(|peer| peer.view.port.clone()),
            serial: end.past.and_then(|past| past.serial().cloned()),
            reason: reasons.join("; "),
            action: action.into(),
            safe_to_drain: Drainable::Unknown,
            drain_reason: String::new(),
            step,
            tried: link.attempts.clone(),
            troubles,
            score: (signs.iter().map(|sign| sign.weight).sum::<f64>()
                + weight::JOB_HURT * f64::from(jobs_hurt))
            .round(),
            part: end.past.and_then(|past| past.part.clone()),
            rack: end.view.rack.clone(),
            peer_rack: peer.and_then(|peer| peer.view.rack.clone()),
            peer_serial: peer.and_then(|peer| peer.past?.serial().cloned()),
            cable: link.view.label.clone(),
            incident: self.incident_of(link),
        }
    }

    /// Trouble that has followed a module from another port is the module's.
    fn moved_module(&self, link: &Link<'_>) -> Option<Sign> {
        link.ends.iter().enumerate().find_map(|(position, end)| {
            let stay = self.suspects.get(end.past?.serial()?).filter(|stay| stay.port != end.view.name())?;
            let text = format!("module {} had trouble in {} too", stay.serial, stay.port);
            Some(Sign::risk(Trouble::Module, position, Remedy::Module, 1.0, text))
        })
    }

    fn incident_of(&self, link: &Link<'_>) -> Option<String> {
        let is_here = |incident: &Incident| {
            link.view.ends().any(|end| {
                end.device == incident.root.device && Some(&end.port) == incident.root.port.as_ref()
            })
        };
        let is_standing = |incident: &&&Incident| {
            incident.state == State::Open && !incident.episodes.is_empty() && is_here(incident)
        };
        let acute = link.view.ends().find_map(|end| self.open.get(&end.name()));
        acute.or_else(|| self.evidence.incidents.iter().find(is_standing)).map(|incident| incident.id.clone())
    }
}

fn incident_sign(incident: &Incident, position: usize) -> Sign {
    let measures = |measure: &str| incident.evidence.iter().any(|line| line.measure == measure);
    let remedy = match &*incident.cause {
        "dying_laser" | "overheating" => Remedy::Module,
        "optic" if measures("bias_amperes") || measures("temperature_celsius") => Remedy::Module,
        "fibre" => Remedy::Fibre,
        "optic" | "dirty_connector" | "low_light" | "suspected_miscoding" => Remedy::Connector,
        _ => Remedy::Anywhere,
    };
    let weight = match (incident.severity, incident.kind) {
        (Severity::Critical, _) => weight::PAGE,
        (_, Kind::OpticDegraded) => weight::MOST_RISK,
        _ => weight::TICKET,
    };
    // A group's title is about its first root.
    let text = if incident.members.len() > 1 {
        format!("it is a root of: {}", incident.title)
    } else {
        incident.title.clone()
    };
    Sign { trouble: Trouble::Incident, end: Some(position), remedy, weight, text }
}
