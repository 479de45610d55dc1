//! What a sound fabric does all day: lone flaps, stray errors, and links that FEC works harder for. None is labelled.

use std::collections::BTreeSet;
use std::ops::Range;

use super::draft::Draft;
use super::settings::DAY_SECONDS;
use crate::error_ratios::before_fec;
use crate::random::Random;
use crate::wiring::PortId;

/// How often something harmless happens at one place.
struct Rate {
    mean_gap_seconds: f64,
    /// Any sooner, and the repeat would be a fault.
    least_gap_seconds: f64,
}

const FLAPS_OF_A_LINK: Rate = Rate { mean_gap_seconds: 30.0 * DAY_SECONDS, least_gap_seconds: DAY_SECONDS };
const FLAP_SECONDS: Range<f64> = 0.5..3.0;
const ERRORS_AT_A_PORT: Rate = Rate { mean_gap_seconds: DAY_SECONDS, least_gap_seconds: 3600.0 };
const MOST_ERRORS_AT_ONCE: usize = 3;

impl Rate {
    fn times(&self, factor: f64, end: f64, random: &mut Random) -> Vec<f64> {
        let (mut times, mut earliest) = (Vec::new(), 0.0);
        loop {
            let time = earliest - self.mean_gap_seconds / factor * (1.0 - random.within(0.0..1.0)).ln();
            if time >= end {
                return times;
            }
            times.push(time);
            earliest = time + self.least_gap_seconds;
        }
    }
}

/// Adds noise until second `end`, with flaps and errors at `factor` times their usual rates.
pub(super) fn add(draft: &mut Draft, factor: f64, end: f64, mut random: Random) {
    for port in sound_ports(draft) {
        draft.hardware.ports[port].optic.error_floor = before_fec(random.within(0.0..1.0));
        for time in ERRORS_AT_A_PORT.times(factor, end, &mut random) {
            let errors = 1 + random.below(MOST_ERRORS_AT_ONCE) as u32;
            draft.at(time, move |hardware| hardware.ports[port].stray_errors += errors);
        }
        if draft.wiring.ports[port].upward {
            for time in FLAPS_OF_A_LINK.times(factor, end, &mut random) {
                let span = time..time + random.within(FLAP_SECONDS);
                draft.set_during(span, port, |port| &mut port.locked, false);
            }
        }
    }
}

/// The cabled ports whose link is no fault's root, so that each label stays true.
pub(super) fn sound_ports(draft: &Draft) -> Vec<PortId> {
    let places = draft.labels.iter().flat_map(|label| &label.roots);
    let roots: BTreeSet<_> = places.map(|place| (place.device.clone(), place.port.clone())).collect();
    let is_root = |port: PortId| {
        let port = draft.wiring.port_ref(port);
        roots.contains(&(port.device.clone(), None)) || roots.contains(&(port.device, Some(port.port)))
    };
    let cabled = (0..draft.wiring.ports.len()).filter(|&port| draft.wiring.ports[port].peer.is_some());
    cabled.filter(|&port| !draft.ends(port).into_iter().any(is_root)).collect()
}
