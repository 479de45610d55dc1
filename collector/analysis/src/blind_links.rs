//! The common faults that would leave no trace on some of a fabric's links, so that no verdict passes them over.

use std::collections::HashSet;

use fabricscope_model::Signal::{self, *};
use fabricscope_pipeline::{DeviceSnapshot, LinkView};

/// A family of faults, and the signals of which one end of a link must have one.
struct Need {
    faults: &'static str,
    counters: &'static str,
    signals: &'static [Signal],
}

const NEEDS: [Need; 3] = [
    Need {
        faults: "pause storms",
        counters: "PFC counters or credit waits",
        signals: &[PfcRxFrames, PfcTxFrames, PfcRxPauseSeconds, PfcTxPauseSeconds, IbXmitWaitTicks],
    },
    Need { faults: "link flaps", counters: "the link's state", signals: &[LinkUp, LinkDowns, IbPortState] },
    Need {
        faults: "link errors",
        counters: "error counters",
        signals: &[CrcErrors, SymbolErrors, FecUncorrectedCodewords],
    },
];

/// A family of faults that some links would not show.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlindLinks {
    /// The faults, in the plural.
    pub faults: &'static str,
    /// What neither end reports.
    pub counters: &'static str,
    /// How many links.
    pub count: usize,
}

/// What `links` would not show, the gravest first. A device is judged as a whole, since its management port has no PFC.
pub fn blind_links<'a>(
    devices: &[DeviceSnapshot],
    links: impl Iterator<Item = &'a LinkView> + Clone,
) -> Vec<BlindLinks> {
    let judge = |&Need { faults, counters, signals }: &Need| {
        let sees =
            |device: &&DeviceSnapshot| device.readings().any(|one| signals.contains(&one.series().signal));
        let seeing: HashSet<_> = devices.iter().filter(sees).map(|device| &device.name).collect();
        let is_seen = |link: &LinkView| link.ends().any(|end| end.reported && seeing.contains(&end.device));
        let count = links.clone().filter(|link| !is_seen(link)).count();
        (count > 0).then_some(BlindLinks { faults, counters, count })
    };
    NEEDS.iter().filter_map(judge).collect()
}
