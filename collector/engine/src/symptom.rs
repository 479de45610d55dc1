//! What a detector sees at one place, in numbers. Words come later.

use std::sync::Arc;

use fabricscope_model::{Kind, Severity, Signal, Time};
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::episode::Episode;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::site::Located;

/// A detector repeats a symptom at each judgement, until it has been quiet for long enough to be over.
#[derive(Debug, Clone)]
pub(crate) struct Symptom {
    pub kind: Kind,
    pub cause: Cause,
    /// `None` for a hint: too slight to be an incident, but able to explain another symptom or be explained.
    pub severity: Option<Severity>,
    pub device: DeviceId,
    pub port: Option<PortId>,
    pub priority: Option<u8>,
    /// The first and the last sign.
    pub since: Time,
    pub last: Time,
    /// Whether the readings that showed it have stopped, so that it may well go on.
    pub unseen: bool,
    /// How bad it is at its last sign, on a scale of its own kind.
    pub intensity: f32,
    pub detail: Detail,
}

#[derive(Debug, Clone)]
pub(crate) enum Detail {
    /// A NIC holds up its peer.
    NicPause,
    /// Ports by which a switch holds up its peers, and the largest share of that time for which it had a reason.
    SwitchPause {
        ports: Vec<PortId>,
        blocked_share: f32,
    },
    /// Egress ports that are stalled by something out of sight.
    UnseenPause {
        stalled: Vec<PortId>,
    },
    Cycle {
        ports: Vec<PortId>,
    },
    /// A watchdog between switches has fired `intensity` times.
    Trips,
    /// Watchdogs that fire again and again, each with its count.
    RepeatedTrips(Vec<(PortId, f32)>),
    /// A queue, with the mean load of its switch's uplinks if it is far above that.
    Queue {
        seconds: f32,
        uplink_mean: Option<f32>,
    },
    /// A queue that drains at one steady, low share of its link's speed.
    Plateau {
        utilisation: f32,
    },
    Flaps {
        downs: usize,
        window_seconds: f32,
    },
    /// A link's trouble keeps coming back: the latest episode first, how many of them were downs, and the quiet
    /// time that would end it.
    Chronic {
        episodes: Vec<fabricscope_model::Episode>,
        falls: usize,
        proof_seconds: f32,
    },
    /// A link has been down for `intensity` seconds.
    Outage {
        is_over: bool,
    },
    /// Counts of CRC errors, symbol errors, uncorrectable codewords and link recoveries.
    Errors([f32; 4]),
    /// Ports that receive damaged frames from one switch, each with its count.
    Damage(Vec<(PortId, f32)>),
    /// A bit error rate of `intensity` before FEC.
    BitErrors {
        usual: f32,
        has_risen: bool,
    },
    Optic(OpticCase),
    Speed {
        bps: f32,
        due_bps: f32,
        proof: SpeedProof,
    },
    Pcie,
    /// `intensity` lossless packets were dropped.
    Drops,
    /// Sequence errors at a NIC, as a receiver and as a sender.
    Gaps {
        received: f32,
        sent: f32,
        samples: f32,
    },
    /// NICs whose sequence errors nothing explains, each with its count.
    Loss(Vec<(PortId, f32)>),
    Timeouts {
        timeouts: f32,
        exhausted: f32,
    },
    /// Probes are lost or delayed. The number tells one such trouble from another while it lasts.
    Probes(u32, Arc<Located>),
    Unmarked {
        whole_switch: bool,
        samples: f32,
        mean_depth_bytes: f32,
    },
    /// `intensity` CNPs were not sent, ignored or dropped.
    Cnps,
    LostCnps {
        sent_per_second: f32,
        arrived_per_second: f32,
    },
    Setting(Oddity),
    Miscabled {
        peer: PortId,
        expected: PortId,
    },
    DeviceDown {
        fallen: usize,
    },
    Silence,
    Saturated(Vec<(PortId, Signal)>),
    FalsePauseTime,
}

/// What shows that a link can and should run faster.
#[derive(Debug, Clone, Copy)]
pub(crate) enum SpeedProof {
    Enabled,
    Past,
    LikeModules,
}

/// How a port's setting is out of line.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Oddity {
    /// It differs from that of `like`, which `count` like ports share.
    FromLikePorts {
        like: PortId,
        count: usize,
    },
    FromPeer,
    /// Its counters give it away.
    Conduct,
}

/// One lane's light against what it should be.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Lane {
    pub port: PortId,
    pub number: Option<u8>,
    pub is_sent: bool,
    pub dbm: f32,
    /// How far it is below its baseline or the module's best lane.
    pub loss_db: f32,
    /// The same where 1 is the threshold.
    pub shortfall: f32,
    pub past_limit: bool,
}

/// The readings that accuse one end of a link.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct OpticCase {
    pub lane: Option<u8>,
    pub lanes: Vec<Lane>,
    /// The module's temperature and its limit.
    pub celsius: Option<[f32; 2]>,
    /// The laser's current now and at first.
    pub bias_amperes: Option<[f32; 2]>,
}

/// The severity that two tests give; the second overrules the first.
pub(crate) fn graded(warning: bool, critical: bool) -> Severity {
    match (critical, warning) {
        (true, _) => Severity::Critical,
        (false, true) => Severity::Warning,
        (false, false) => Severity::Info,
    }
}

impl Symptom {
    /// An `info` symptom of a whole device, true now.
    pub fn at_device(fabric: &Fabric, kind: Kind, cause: Cause, device: DeviceId, detail: Detail) -> Self {
        let (since, last, severity) = (fabric.now, fabric.now, Some(Severity::Info));
        let (port, priority) = (None, None);
        Self {
            kind,
            cause,
            severity,
            device,
            port,
            priority,
            since,
            last,
            unseen: false,
            intensity: 0.0,
            detail,
        }
    }

    pub fn at_port(fabric: &Fabric, kind: Kind, cause: Cause, port: PortId, detail: Detail) -> Self {
        Self { port: Some(port), ..Self::at_device(fabric, kind, cause, fabric[port].device, detail) }
    }

    /// With an episode's times, and its amount as the intensity.
    pub fn during(self, episode: &Episode) -> Self {
        Self { since: episode.since, last: episode.last, intensity: episode.amount, ..self }
    }

    pub fn graded(self, warning: bool, critical: bool) -> Self {
        Self { severity: Some(graded(warning, critical)), ..self }
    }

    /// Makes it a hint, unless `shown`.
    pub fn shown_if(self, shown: bool) -> Self {
        Self { severity: self.severity.filter(|_| shown), ..self }
    }

    /// Whether it is worth a ticket or a page.
    pub fn notifies(&self) -> bool {
        self.severity > Some(Severity::Info)
    }

    /// The ports at which it shows.
    pub fn ports(&self) -> impl Iterator<Item = PortId> + Clone + '_ {
        let (listed, counted, expected): (&[PortId], &[(PortId, f32)], _) = match &self.detail {
            Detail::SwitchPause { ports, .. } | Detail::Cycle { ports } => (ports, &[], None),
            Detail::UnseenPause { stalled } => (stalled, &[], None),
            Detail::Probes(_, located) => (&located.links, &[], None),
            Detail::RepeatedTrips(ports) | Detail::Damage(ports) | Detail::Loss(ports) => (&[], ports, None),
            Detail::Miscabled { expected, .. } => (&[], &[], Some(*expected)),
            _ => (&[], &[], None),
        };
        let own = self.port.filter(|_| listed.is_empty() && counted.is_empty());
        own.into_iter().chain(expected).chain(listed.iter().copied()).chain(counted.iter().map(|pair| pair.0))
    }

    /// The egress ports that it keeps from draining.
    pub fn blocked_ports(&self, fabric: &Fabric) -> Vec<PortId> {
        match self.detail {
            Detail::NicPause | Detail::SwitchPause { .. } => {
                self.ports().filter_map(|port| fabric[port].peer).collect()
            }
            Detail::UnseenPause { .. } | Detail::Cycle { .. } | Detail::RepeatedTrips(_) => {
                self.ports().collect()
            }
            Detail::Queue { .. } | Detail::Plateau { .. } => self.ports().collect(),
            _ => Vec::new(),
        }
    }
}
