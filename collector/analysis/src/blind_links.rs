//! The common faults that would leave no trace on some of a fabric's links, so that no verdict passes them over.

use std::collections::{BTreeSet, HashSet};

use fabricscope_engine::{Sight, visibility};
use fabricscope_model::{Kind, Role, Signal};
use fabricscope_pipeline::{DeviceSnapshot, LinkView};

/// A family of faults, of which one end of a link must be able to show some kind.
struct Need {
    faults: &'static str,
    counters: &'static str,
    kinds: &'static [Kind],
}

const NEEDS: [Need; 3] = [
    Need {
        faults: "pause storms",
        counters: "PFC counters or credit waits",
        kinds: &[Kind::PauseStorm, Kind::CreditStall],
    },
    Need { faults: "link flaps", counters: "the link's state", kinds: &[Kind::LinkFlap, Kind::LinkDown] },
    Need { faults: "link errors", counters: "error counters", kinds: &[Kind::LinkErrors] },
];

/// The signals of which each is enough for the engine to see one of these kinds.
fn signals_that_show(kinds: &[Kind]) -> Vec<Signal> {
    let is_enough = |&signal: &Signal| {
        let faults = visibility(&[signal].into(), &BTreeSet::new(), Role::Switch);
        faults.iter().any(|fault| fault.sight > Sight::None && kinds.contains(&fault.kind))
    };
    Signal::ALL.iter().copied().filter(is_enough).collect()
}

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
    let judge = |&Need { faults, counters, kinds }: &Need| {
        let signals = signals_that_show(kinds);
        let sees =
            |device: &&DeviceSnapshot| device.readings().any(|one| signals.contains(&one.series().signal));
        let seeing: HashSet<_> = devices.iter().filter(sees).map(|device| &device.name).collect();
        let is_seen = |link: &LinkView| link.ends().any(|end| end.reported && seeing.contains(&end.device));
        let count = links.clone().filter(|link| !is_seen(link)).count();
        (count > 0).then_some(BlindLinks { faults, counters, count })
    };
    NEEDS.iter().filter_map(judge).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_or_a_count_of_downs_shows_a_flap() {
        let signals = signals_that_show(NEEDS[1].kinds);
        assert_eq!(signals, [Signal::LinkDowns, Signal::LinkUp, Signal::IbPortState]);
    }
}
