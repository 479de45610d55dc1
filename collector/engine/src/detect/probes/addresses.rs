//! A switch often answers each leaf from another address. Where nothing names them, one bad switch looks like many.

use hashbrown::HashMap;

use super::tally::{Bar, Tally};
use super::trip::Trip;
use crate::observe::DeviceId;
use crate::tuning::probes::{MOST_ADDRESSES, WITHIN_FACTOR};

/// The unnamed addresses that are about as bad as the worst, each by the trips that no worse one crosses. Empty unless
/// there are several.
pub(super) fn suspect_addresses(trips: &[Trip<'_>], tallies: &[Tally], bar: Bar) -> Vec<DeviceId> {
    let mut hops: Vec<(DeviceId, Vec<usize>)> = Vec::new();
    let mut positions = HashMap::new();
    for (position, trip) in trips.iter().enumerate() {
        for hop in trip.addresses() {
            let slot = *positions.entry(hop).or_insert_with(|| {
                hops.push((hop, Vec::new()));
                hops.len() - 1
            });
            let crossing = &mut hops[slot].1;
            if crossing.last() != Some(&position) {
                crossing.push(position);
            }
        }
    }
    let mut taken = vec![false; trips.len()];
    let (mut suspects, mut least_ratio) = (Vec::new(), bar.ratio);
    while suspects.len() < MOST_ADDRESSES {
        let tally = |crossing: &[usize]| {
            let open = crossing.iter().filter(|&&trip| !taken[trip]);
            open.fold(Tally::default(), |sum, &trip| sum + tallies[trip])
        };
        hops.retain(|(_, crossing)| tally(crossing).suffering > 0);
        let scored = hops.iter().map(|hop| (tally(&hop.1), hop));
        let worthy = scored.filter(|&(tally, _)| Bar { ratio: least_ratio, ..bar }.is_met_by(tally));
        let Some((worst, (hop, crossing))) = worthy.min_by(|a, b| b.0.ratio().total_cmp(&a.0.ratio())) else {
            break;
        };
        least_ratio = least_ratio.max(worst.ratio() / WITHIN_FACTOR);
        suspects.push(*hop);
        crossing.iter().for_each(|&trip| taken[trip] = true);
    }
    if suspects.len() > 1 { suspects } else { Vec::new() }
}
