//! Links whose trouble keeps coming back. Each is one standing finding, which takes in the later episodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fabricscope_model::{Episode, Kind, PortRef, Severity, Time};
use serde::{Deserialize, Serialize};

use super::finding::Finding;
use crate::cause::Cause;
use crate::observe::{Fabric, PortId};
use crate::symptom::{Detail, Symptom};
use crate::time::seconds;
use crate::tuning::chronic::*;
use crate::tuning::errors::BURST;
use crate::tuning::link::{BOOT_SETTLE, DAY_SECONDS};

/// One time in which a link fell or corrupted frames.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Occasion {
    pub kind: Kind,
    pub severity: Severity,
    pub since: Time,
    pub last: Time,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Recurrences {
    /// Under the end at which each link's trouble first showed; oldest first.
    occasions: BTreeMap<PortRef, Vec<Occasion>>,
    /// The chronic ones, each with the time from which a quiet link proves something.
    chronic: BTreeMap<PortRef, Time>,
    pruned_at: Time,
}

impl Recurrences {
    /// Notes this judgement's findings, and puts each chronic link's finding in the place of its lesser ones.
    pub fn fold(
        &mut self,
        fabric: &Fabric,
        findings: &mut Vec<Finding>,
        is_expected: impl Fn(&Finding) -> bool,
    ) {
        for finding in findings.iter().filter(|finding| counts(fabric, finding) && !is_expected(finding)) {
            self.note(fabric, finding);
        }
        self.prune(fabric);
        let occasions = &self.occasions;
        let mut standing = BTreeMap::<PortId, Finding>::new();
        self.chronic.retain(|name, quiet_since| {
            let Some((port, occasions)) = fabric.find(name).zip(occasions.get(name)) else { return false };
            // A link that is down, shut or out of sight shows nothing by being quiet.
            if fabric.link_up(port) == Some(false) || !fabric.ends(port).any(|end| fabric.device_of(end).live)
            {
                *quiet_since = fabric.now;
            }
            let finding = chronic_finding(fabric, port, occasions, *quiet_since);
            finding.map(|finding| standing.insert(port, finding)).is_some()
        });
        if standing.is_empty() {
            return;
        }
        for finding in std::mem::take(findings) {
            let mut ends = finding.port.into_iter().flat_map(|port| fabric.ends(port));
            let port = ends.find(|end| standing.contains_key(end)).filter(|_| is_of_the_cable(&finding));
            match port.and_then(|port| standing.get_mut(&port)) {
                Some(chronic) => findings.extend(take_in(chronic, finding)),
                None => findings.push(finding),
            }
        }
        let mut standing: Vec<_> = standing.into_iter().collect();
        standing.sort_by_key(|(port, _)| fabric[*port].rank);
        findings.extend(standing.into_iter().map(|(_, finding)| finding));
        findings.sort_by_key(|finding| Reverse(finding.severity));
    }

    fn note(&mut self, fabric: &Fabric, finding: &Finding) {
        let Some(port) = finding.port else { return };
        let mut names = fabric.ends(port).map(|end| fabric.name(end));
        let name = names.find(|name| self.occasions.contains_key(name)).unwrap_or_else(|| fabric.name(port));
        let occasions = self.occasions.entry(name.clone()).or_default();
        let (kind, severity, since, last) =
            (finding.kind(), finding.severity, finding.since(), finding.last());
        match occasions.last_mut().filter(|latest| seconds(latest.last, since) <= APART_SECONDS) {
            Some(latest) => {
                (latest.last, latest.severity) = (latest.last.max(last), latest.severity.max(severity))
            }
            None => occasions.push(Occasion { kind, severity, since, last }),
        }
        if occasions.len() > MOST_OCCASIONS {
            occasions[1].since = occasions[0].since;
            occasions.remove(0);
        }
        if keeps_returning(fabric, port, occasions) {
            self.chronic.entry(name).or_default();
        }
    }

    fn prune(&mut self, fabric: &Fabric) {
        if fabric.age(self.pruned_at) < DAY_SECONDS {
            return;
        }
        self.pruned_at = fabric.now;
        self.occasions.retain(|name, occasions| {
            occasions.retain(|one| fabric.age(one.last) <= MONTH_SECONDS || self.chronic.contains_key(name));
            !occasions.is_empty()
        });
    }

    /// A chronic link must stay clean after a repair for as long as it must without one. Any other starts afresh.
    pub fn repaired(&mut self, port: &PortRef, at: Time) {
        match self.chronic.get_mut(port) {
            Some(quiet_since) => *quiet_since = at,
            None => self.forget(port),
        }
    }

    pub fn forget(&mut self, port: &PortRef) {
        self.occasions.remove(port);
        self.chronic.remove(port);
    }

    /// Each link's occasions, and whether it is chronic.
    pub fn all(&self) -> impl Iterator<Item = (&PortRef, &[Occasion], bool)> {
        self.occasions.iter().map(|(port, all)| (port, all.as_slice(), self.chronic.contains_key(port)))
    }

    pub fn recall(&mut self, port: PortRef, occasions: Vec<Occasion>, is_chronic: bool) {
        self.chronic.extend(is_chronic.then(|| (port.clone(), Time::default())));
        self.occasions.insert(port, occasions);
    }
}

fn is_of_the_cable(finding: &Finding) -> bool {
    let is_elsewhere = matches!(finding.cause, Cause::Upstream | Cause::NicMissing | Cause::StuckInInit);
    let of_the_link =
        matches!(finding.kind(), Kind::LinkFlap | Kind::LinkDown | Kind::LinkErrors | Kind::OpticDegraded);
    of_the_link && !is_elsewhere
}

/// Whether a finding is an occasion. A lone down may yet turn out to be part of a reboot.
fn counts(fabric: &Fabric, finding: &Finding) -> bool {
    let is_sure = match finding.sign.detail {
        Detail::Flaps { .. } => fabric.age(finding.sign.last) > BOOT_SETTLE.seconds,
        // Sound links differ too much in what only FEC counts.
        Detail::Errors([crc, symbol, _, recoveries]) if crc.max(symbol).max(recoveries) >= BURST => true,
        Detail::Outage { .. } => false,
        _ => return false,
    };
    is_of_the_cable(finding) && (is_sure || finding.severity > Severity::Info)
}

fn keeps_returning(fabric: &Fabric, port: PortId, occasions: &[Occasion]) -> bool {
    let limits = &fabric.settings(port).link;
    let within = |window: f32| occasions.iter().filter(move |one| fabric.age(one.last) < window);
    let mut tickets = within(MONTH_SECONDS).filter(|one| one.severity > Severity::Info);
    let first_and_last = tickets.next().zip(tickets.next_back());
    within(DAY_SECONDS).count() as f32 >= limits.daily_downs.max(2.0)
        || within(WEEK_SECONDS).count() as f32 >= limits.weekly_episodes.max(2.0)
        || first_and_last.is_some_and(|(first, last)| seconds(first.last, last.since) >= DAY_SECONDS)
}

/// `None` once the link has been quiet for much longer than it used to be.
fn chronic_finding(
    fabric: &Fabric,
    port: PortId,
    occasions: &[Occasion],
    quiet_since: Time,
) -> Option<Finding> {
    let (first, latest) = occasions.first().zip(occasions.last())?;
    let gaps = occasions.windows(2).map(|pair| seconds(pair[0].last, pair[1].since));
    let longest_gap = gaps.rev().take(GAPS_WEIGHED).fold(0.0, f32::max);
    let proof_seconds = (GAP_FACTOR * longest_gap).clamp(DAY_SECONDS, LONGEST_PROOF_SECONDS);
    if fabric.age(latest.last.max(quiet_since)) > proof_seconds {
        return None;
    }
    let episodes =
        occasions.iter().rev().map(|one| Episode { started_at: one.since, ended_at: Some(one.last) });
    let falls = occasions.iter().filter(|one| one.kind != Kind::LinkErrors).count();
    let kind = if first.kind == Kind::LinkErrors { Kind::LinkErrors } else { Kind::LinkFlap };
    let detail = Detail::Chronic { episodes: episodes.collect(), falls, proof_seconds };
    let symptom = Symptom::at_port(fabric, kind, Cause::Chronic, port, detail);
    let symptom =
        Symptom { since: first.since, last: latest.last, intensity: occasions.len() as f32, ..symptom };
    Some(Finding::new(symptom.graded(true, false), Severity::Warning))
}

/// Makes a finding part of the chronic one. A page and a long outage need somebody now, and are given back.
fn take_in(chronic: &mut Finding, finding: Finding) -> Option<Finding> {
    if let Detail::Chronic { episodes, .. } = &mut chronic.sign.detail
        && finding.kind() != Kind::OpticDegraded
        && let Some(latest) = episodes.first_mut().filter(|latest| latest.ended_at == Some(finding.last()))
    {
        latest.ended_at = None;
    }
    let stays_down = finding.signs().any(|sign| {
        matches!(sign.detail, Detail::Outage { is_over: false }) && sign.intensity >= LONG_OUTAGE_SECONDS
    });
    if finding.severity == Severity::Critical || stays_down {
        return Some(finding);
    }
    chronic.effects.extend([finding.sign].into_iter().chain(finding.parts).chain(finding.effects));
    None
}
