//! What an input held in a window, and so what it could not have shown.

use std::collections::BTreeSet;

use fabricscope_engine::{Sight, visibility};
use fabricscope_model::{FactKey, Input, Kind, LayoutMap, Name, Record, Role, Signal, Time};
use fabricscope_recording::Thinned;
use hashbrown::HashSet;

/// Something that an input could not have shown.
pub enum BlindSpot {
    /// A kind of fault, and why not.
    Fault(Kind, String),
    /// No link is known, so no fault can be traced between devices.
    NoLinks,
}

/// What lay in the window.
#[derive(Default)]
pub struct Contents {
    /// How many samples.
    pub samples: u64,
    /// The devices that sent them.
    pub devices: HashSet<Name>,
    /// The times of the first and the last record.
    pub span: Option<(Time, Time)>,
    /// How many stretches were lost or damaged, in the window or on the way to it.
    pub losses: u64,
    /// The part in which no engine ran, and whose incidents are those that the collector raised.
    pub thinned: Option<Thinned>,
    signals: BTreeSet<Signal>,
    known_series: LayoutMap<()>,
    /// Whether a cabling plan or a neighbour was seen.
    linked: bool,
}

impl Contents {
    pub(super) fn learn(&mut self, record: &Record) {
        match &record.input {
            Input::Batch(batch) => {
                self.known_series.resolve(&batch.layout, |series| self.signals.extend([series.signal]));
                self.linked |= batch.facts.iter().any(|fact| fact.key == FactKey::NeighborPort);
            }
            Input::Cabling(cables) => self.linked |= !cables.is_empty(),
            _ => {}
        }
    }

    /// The common faults that the input could not have shown, so that silence is not taken for health.
    pub fn blind_spots(&self) -> Vec<BlindSpot> {
        let infiniband = self.signals.contains(&Signal::IbXmitWaitTicks);
        let stall = if infiniband { Kind::CreditStall } else { Kind::PauseStorm };
        let common = [stall, Kind::LinkFlap, Kind::LinkErrors, Kind::OpticDegraded];
        let blind = visibility(&self.signals, &BTreeSet::new(), Role::Switch).into_iter();
        let blind = blind.filter(|fault| fault.sight == Sight::None && common.contains(&fault.kind));
        let unlinked = (!self.linked && self.devices.len() > 1).then_some(BlindSpot::NoLinks);
        blind.map(|fault| BlindSpot::Fault(fault.kind, fault.why.to_string())).chain(unlinked).collect()
    }
}
