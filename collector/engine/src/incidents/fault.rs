//! One root, from its first sign to its end.

use fabricscope_model::{Kind, Member, PortRef, Root, Severity, Time, Work};
use serde::{Deserialize, Serialize};

use super::group::Bond;
use super::key::{Family, Key};
use super::sight::{Sight, Watched, sight};
use crate::explain::Finding;
use crate::observe::{Fabric, PortId};
use crate::symptom::Detail;
use crate::time::seconds;
use crate::tuning::incidents::{GAP_FACTOR, QUIET, REOPEN_SECONDS, REWATCH};

pub(super) type FaultId = u64;
pub(super) type CaseId = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Ending {
    Recovered,
    Removed,
    Closed,
    MergedInto(FaultId),
}

/// Work that was done on a link.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Repair {
    pub at: Time,
    pub port: PortRef,
    pub work: Work,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub keys: Vec<Key>,
    /// The kind and the root are fixed once it has notified.
    pub kind: Kind,
    pub root: Root,
    /// The highest that it has reached.
    pub severity: Severity,
    pub started_at: Time,
    pub last_sign: Time,
    pub watched: Vec<Watched>,
    /// The repair after which it has given no sign.
    pub repair: Option<Repair>,
    pub(super) ending: Option<Ending>,
    pub(super) case: Option<CaseId>,
    /// `None` until it is next found.
    pub(super) bonds: Option<Vec<Bond>>,
    /// Whether it is new, or has just begun to notify, and so may belong in another incident.
    pub(super) unplaced: bool,
    /// Whether it has begun, ended or returned since its incident was last written.
    pub(super) stirred: bool,
    /// When it was last found, or last explained by a cause too slight to take it over.
    pub(super) found_at: Time,
    /// When nothing could last have shown it.
    blind_at: Time,
    /// The longest time between two of its signs.
    longest_gap: f32,
    /// Its position among this judgement's findings.
    #[serde(skip)]
    pub(super) finding: Option<usize>,
}

/// Whether a root is an `older` one, with its port or its peer now known.
pub(super) fn refines(root: &Root, older: &Root) -> bool {
    let gains_a_port = older.port.is_none() && root.port.is_some();
    let gains_a_peer = root.port == older.port && older.peer.is_none() && root.peer.is_some();
    root.device == older.device && (gains_a_port || gains_a_peer)
}

/// Whether a link goes down, for good or again and again.
pub(super) fn falls(kind: Kind) -> bool {
    matches!(kind, Kind::LinkFlap | Kind::LinkDown)
}

impl Fault {
    /// One that has yet to be found, watched at its root and its peer.
    pub fn new(kind: Kind, root: Root, severity: Severity, started_at: Time, last_sign: Time) -> Self {
        let peer = root.peer.clone().map(|peer| (peer.device, Some(peer.port)));
        Self {
            keys: Vec::new(),
            watched: [(root.device.clone(), root.port.clone())].into_iter().chain(peer).collect(),
            kind,
            root,
            severity,
            started_at,
            last_sign,
            repair: None,
            ending: None,
            case: None,
            bonds: None,
            unplaced: true,
            stirred: true,
            found_at: last_sign,
            blind_at: Time::default(),
            longest_gap: 0.0,
            finding: None,
        }
    }

    /// One that has ended, and may still return.
    pub fn recovered(self) -> Self {
        Self { ending: Some(Ending::Recovered), ..self }
    }

    pub fn is_open(&self) -> bool {
        self.ending.is_none()
    }

    pub(super) fn is_of(&self, family: Family) -> bool {
        self.keys.first().is_some_and(|key| key.family == family)
    }

    pub(super) fn is_at(&self, port: &PortRef) -> bool {
        self.keys.iter().any(|key| key.device == port.device && key.port.as_ref() == Some(&port.port))
    }

    /// Whether it is an open ticket or page that work on this port's link could end.
    pub(super) fn awaits_repair_at(&self, port: &PortRef) -> bool {
        let of_the_link = self.is_of(Family::Link) || self.is_of(Family::Chronic);
        self.is_open() && self.has_notified() && of_the_link && self.is_at(port)
    }

    pub(super) fn has_notified(&self) -> bool {
        self.severity > Severity::Info
    }

    /// Whether a finding with one of its keys could still be this fault.
    pub(super) fn is_current(&self, fabric: &Fabric) -> bool {
        let wait = if falls(self.kind) { fabric.base_settings().link.quiet_seconds } else { 0.0 };
        let may_return = self.has_notified() && fabric.age(self.found_at) <= wait.max(REOPEN_SECONDS);
        self.is_open() || (self.ending == Some(Ending::Recovered) && may_return)
    }

    fn is_alike(&self, finding: &Finding) -> bool {
        self.kind == finding.kind() || (falls(self.kind) && falls(finding.kind()))
    }

    /// One that has ended is reopened only by a like finding that is again more than `info`. One that has notified
    /// keeps its kind, so it gives way to a new fault when its link begins to fall.
    pub(super) fn takes(&self, finding: &Finding) -> bool {
        let notifies = finding.severity > Severity::Info;
        match self.is_open() {
            true => !(self.has_notified() && notifies && falls(finding.kind()) && !falls(self.kind)),
            false => notifies && self.is_alike(finding),
        }
    }

    /// Takes this judgement's finding, which is at `position` among them.
    pub(super) fn record(&mut self, fabric: &Fabric, finding: &Finding, position: usize, keys: &[Key]) {
        // Something slight at the same place does not keep a ticket open.
        if self.has_notified() && finding.severity == Severity::Info && self.kind != finding.kind() {
            return;
        }
        if self.last_sign >= self.blind_at.max(fabric.watching_since) {
            self.longest_gap = self.longest_gap.max(seconds(self.last_sign, finding.last()));
        }
        self.repair.take_if(|repair| finding.last() > repair.at);
        if finding.sign.unseen {
            self.blind_at = fabric.now;
        }
        (self.last_sign, self.found_at, self.finding) =
            (self.last_sign.max(finding.last()), fabric.now, Some(position));
        self.stirred |= self.ending.take().is_some();
        let moved = self.keys != keys
            || self.kind != finding.kind()
            || fabric.rewired
            || finding.suspect.is_some()
            || self.root.port.is_none();
        if moved || finding.severity > self.severity || self.bonds.is_none() {
            self.keys = keys.to_vec();
            self.place(fabric, finding);
        }
        self.raise(finding.severity);
    }

    fn place(&mut self, fabric: &Fabric, finding: &Finding) {
        let root = finding.root(fabric);
        if !self.has_notified() {
            self.stirred |= self.root != root;
            (self.kind, self.root) = (finding.kind(), root);
        } else if refines(&root, &self.root) {
            (self.root, self.stirred) = (root, true);
        }
        if self.is_alike(finding) {
            self.watched = watched(fabric, finding);
        }
        self.bonds = Some(Bond::of(fabric, finding));
    }

    pub(super) fn raise(&mut self, severity: Severity) {
        self.unplaced |= !self.has_notified() && severity > Severity::Info;
        self.severity = self.severity.max(severity);
    }

    pub(super) fn end(&mut self, ending: Ending) {
        (self.ending, self.stirred) = (Some(ending), true);
    }

    /// Ends a fault that has not been found, once it has been quiet for long enough in plain sight.
    pub(super) fn end_if_over(&mut self, fabric: &Fabric) {
        let pace = match sight(fabric, self.kind, &self.watched) {
            Sight::Clear(pace) => pace,
            Sight::Blind => return self.blind_at = fabric.now,
            Sight::Gone if self.keys.iter().any(|key| key.family == Family::Telemetry) => {
                return self.end(Ending::Recovered);
            }
            Sight::Gone => return self.end(Ending::Removed),
        };
        // After a gap in what was seen, the detectors need some samples to find the fault again.
        let watched_since = self.blind_at.max(fabric.watching_since);
        let proves_itself = self.kind == Kind::TelemetryLost || !self.has_notified();
        let could_tell =
            proves_itself || self.found_at > watched_since || fabric.age(watched_since) >= REWATCH.at(pace);
        let returns_within = if self.has_notified() && self.repair.is_none() {
            (GAP_FACTOR * self.longest_gap).min(REOPEN_SECONDS)
        } else {
            0.0
        };
        if could_tell
            && !self.awaits_proof(fabric)
            && fabric.age(self.last_sign) >= returns_within
            && fabric.age(self.found_at) >= QUIET.at(pace)
        {
            self.end(Ending::Recovered);
        }
    }

    /// Whether its link has been repaired, and has yet to stay clean for long enough.
    fn awaits_proof(&self, fabric: &Fabric) -> bool {
        let Some((repair, port)) = self.repair.as_ref().and_then(|one| Some((one, fabric.find(&one.port)?)))
        else {
            return false;
        };
        fabric.age(repair.at) < fabric.settings(port).link.proof_seconds
    }

    pub(super) fn member(&self) -> Member {
        let Root { device, port, priority, peer } = self.root.clone();
        let ended_at = self.ending.map(|_| self.last_sign);
        Member { device, port, priority, peer, started_at: self.started_at, ended_at }
    }
}

/// Where the readings come from that showed a finding: its first port, and for what both ends see, the other too.
fn watched(fabric: &Fabric, finding: &Finding) -> Vec<Watched> {
    let sign = &finding.sign;
    let name = |port: PortId| (fabric.device_of(port).name.clone(), Some(fabric[port].name.clone()));
    if let Detail::Probes(_, located) = &sign.detail {
        return located.watched.iter().copied().map(name).collect();
    }
    let Some(port) = sign.ports().next() else { return vec![(fabric[sign.device].name.clone(), None)] };
    let both_ends = matches!(
        sign.detail,
        Detail::NicPause
            | Detail::Flaps { .. }
            | Detail::Chronic { .. }
            | Detail::Outage { .. }
            | Detail::Miscabled { .. }
    );
    let ends = fabric.ends(port).take(if both_ends { 2 } else { 1 });
    ends.map(name).collect()
}
