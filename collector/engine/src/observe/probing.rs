//! What a NIC's probes report, and where its paths lead. They have their own clock, apart from the NIC's counters.

use fabricscope_model::mesh::{PATHS, mirror};
use fabricscope_model::{Quality, Sample, Signal, Time};
use fabricscope_rates::{Counter, Stamp};
use serde::{Deserialize, Serialize};

use super::fabric::{DeviceId, Fabric, PortId};
use super::facts::Facts;
use crate::time::seconds;
use crate::tuning::observe::{LONGEST_INTERVAL_SECONDS, PATIENCE_SAMPLES};
use crate::tuning::probes::PACE_WEIGHT;

/// A counter, with the growth that waits for the next judgement.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Growth {
    counter: Counter,
    waiting: Option<f32>,
}

impl Growth {
    /// Returns the seconds that the sample covers.
    fn take(&mut self, signal: Signal, sample: Sample, stamp: Stamp) -> f32 {
        if sample.quality == Quality::Gone {
            *self = Self::default();
            return 0.0;
        }
        let Some(increment) = self.counter.read(signal, sample, stamp) else { return 0.0 };
        *self.waiting.get_or_insert(0.0) += increment.amount as f32;
        increment.seconds
    }
}

/// What became of a path's probes since the last judgement.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub sent: f32,
    pub answered: f32,
    pub lost: f32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Path {
    pub peer: Option<PortId>,
    /// The switches between the two leaves on the way out; `None` for one that did not answer.
    pub hops: Vec<Option<DeviceId>>,
    pub rtt_seconds: Option<f32>,
    pub outcome: Option<Outcome>,
    answered: Growth,
    lost: Growth,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Probing {
    /// By the number of the path.
    pub paths: Vec<Path>,
    /// The switch that the NIC is cabled to, or else its first hop.
    pub leaf: Option<DeviceId>,
    /// The time that this judgement's outcomes cover; zero if there are none.
    pub span: f32,
    /// The usual time between reports.
    pub pace: f32,
    /// When any of its probes was last answered.
    pub answered_at: Option<Time>,
    /// When one was last lost.
    pub lost_at: Option<Time>,
    /// When it began to send.
    pub since: Time,
    sent_at: Option<Time>,
    sent: Growth,
    waited: f32,
    pub(super) facts: Facts,
}

impl Probing {
    pub(super) fn take(&mut self, signal: Signal, index: Option<u8>, sample: Sample, stamp: Stamp) {
        if signal == Signal::MeshSent {
            self.waited += self.sent.take(signal, sample, stamp);
        }
        let Some(path) = index.map(usize::from).filter(|&path| path < PATHS) else { return };
        self.paths.resize_with(PATHS, Path::default);
        let path = &mut self.paths[path];
        match signal {
            Signal::MeshPathAnswered => _ = path.answered.take(signal, sample, stamp),
            Signal::MeshPathLost => _ = path.lost.take(signal, sample, stamp),
            Signal::MeshPathRttSeconds => {
                let rtt = Some(sample.value.as_gauge() as f32).filter(|&rtt| rtt > 0.0);
                path.rtt_seconds = rtt.filter(|_| sample.quality != Quality::Gone);
            }
            _ => {}
        }
    }

    /// Turns the growth that has waited into this judgement's outcomes.
    pub(super) fn close(&mut self, now: Time) {
        let sent = self.sent.waiting.take_if(|sent| *sent > 0.0);
        if sent.is_none() && self.span == 0.0 {
            return;
        }
        self.span = if sent.is_some() { std::mem::take(&mut self.waited) } else { 0.0 };
        for path in &mut self.paths {
            path.outcome = sent.and_then(|sent| {
                let (answered, lost) = (path.answered.waiting.take(), path.lost.waiting.take());
                Some(Outcome { sent: sent / PATHS as f32, answered: answered?, lost: lost? })
            });
        }
        if sent.is_none() {
            return;
        }
        if !self.is_current(now) {
            self.since = now;
        }
        let span = self.span.clamp(1.0, LONGEST_INTERVAL_SECONDS);
        self.pace = if self.sent_at.is_some() { self.pace + PACE_WEIGHT * (span - self.pace) } else { span };
        self.sent_at = Some(now);
        for Outcome { answered, lost, .. } in self.paths.iter().filter_map(|path| path.outcome) {
            self.answered_at = (answered > 0.0).then_some(now).or(self.answered_at);
            self.lost_at = (lost > 0.0).then_some(now).or(self.lost_at);
        }
    }

    /// Whether its agent is sending probes, as far as is known.
    pub fn is_current(&self, now: Time) -> bool {
        self.sent_at.is_some_and(|at| seconds(at, now) <= PATIENCE_SAMPLES * self.pace)
    }

    /// Whether some of its probes come back, so that loss or delay would show.
    pub fn is_answered(&self, now: Time) -> bool {
        self.answered_at.is_some_and(|at| seconds(at, now) <= PATIENCE_SAMPLES * self.pace)
    }
}

/// One path of one NIC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PathId {
    pub nic: PortId,
    pub number: u8,
}

impl Fabric {
    /// The NICs that probe, by name.
    pub fn probers(&self) -> impl Iterator<Item = (PortId, &Probing)> {
        self.probers.iter().filter_map(|&id| Some((id, self.probing(id)?)))
    }

    pub fn probing(&self, nic: PortId) -> Option<&Probing> {
        self[nic].probing.as_deref()
    }

    pub fn path(&self, PathId { nic, number }: PathId) -> Option<&Path> {
        self.probing(nic)?.paths.get(usize::from(number))
    }

    /// The peer's path over the same two routes, if the peer probes it too.
    pub fn mirror(&self, path: PathId) -> Option<PathId> {
        let mirror = PathId { nic: self.path(path)?.peer?, number: mirror(path.number) };
        (self.path(mirror)?.peer == Some(path.nic)).then_some(mirror)
    }

    /// The switch that a NIC hangs from, as far as the cabling or its probes tell.
    pub fn leaf(&self, nic: PortId) -> Option<DeviceId> {
        self.probing(nic).map_or_else(|| self.cabled_switch(nic), |probing| probing.leaf)
    }

    pub(super) fn cabled_switch(&self, nic: PortId) -> Option<DeviceId> {
        self.peer_of(nic).map(|peer| peer.device).filter(|&device| !self[device].is_host)
    }

    pub(super) fn close_probes(&mut self) {
        for id in &self.probers {
            self.port_slots[id.position()].probing.iter_mut().for_each(|probing| probing.close(self.now));
        }
    }
}
