//! One fault at one judgement, with everything that it explains.

use fabricscope_model::{Kind, Root, Severity, Time};

use crate::cause::Cause;
use crate::observe::{DeviceId, Fabric, PortId};
use crate::symptom::Symptom;

#[derive(Debug)]
pub(crate) struct Finding {
    /// Its most telling sign.
    pub sign: Symptom,
    /// Its other signs.
    pub parts: Vec<Symptom>,
    /// What it causes elsewhere.
    pub effects: Vec<Symptom>,
    pub severity: Severity,
    pub cause: Cause,
    /// The place to fix, which other signs may have moved from where the first one is.
    pub device: DeviceId,
    pub port: Option<PortId>,
    pub suspect: Option<Suspect>,
}

/// What is suspected of being behind a fault, short of proof.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Suspect {
    /// The module that one of the parts, at this position, accuses.
    ByReadings(usize),
    NewModule(PortId),
    OddModule(PortId),
    /// A host that fell silent as a stall began.
    SilentHost,
}

impl Finding {
    pub(super) fn new(sign: Symptom, severity: Severity) -> Self {
        let Symptom { cause, device, port, .. } = sign;
        Self { sign, parts: Vec::new(), effects: Vec::new(), severity, cause, device, port, suspect: None }
    }

    pub fn kind(&self) -> Kind {
        self.sign.kind
    }

    pub fn signs(&self) -> impl Iterator<Item = &Symptom> {
        std::iter::once(&self.sign).chain(&self.parts)
    }

    /// The signs that are grave enough to count towards its start and end.
    fn telling_signs(&self) -> impl Iterator<Item = &Symptom> {
        std::iter::once(&self.sign).chain(self.parts.iter().filter(|part| part.notifies()))
    }

    pub fn since(&self) -> Time {
        self.telling_signs().map(|sign| sign.since).min().unwrap_or(self.sign.since)
    }

    pub fn last(&self) -> Time {
        self.telling_signs().map(|sign| sign.last).max().unwrap_or(self.sign.last)
    }

    pub fn root(&self, fabric: &Fabric) -> Root {
        Root {
            device: fabric[self.device].name.clone(),
            port: self.port.map(|port| fabric[port].name.clone()),
            priority: self.sign.priority,
            peer: self.port.and_then(|port| fabric[port].peer).map(|peer| fabric.name(peer)),
        }
    }
}
