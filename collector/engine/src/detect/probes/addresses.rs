//! A switch often answers each leaf from another address. Where nothing names them, one bad switch looks like many.

use hashbrown::HashMap;

use super::tally::{Bar, Tally};
use super::trip::Trip;
use crate::observe::DeviceId;
use crate::tuning::probes::MOST_ADDRESSES;

/// The unnamed addresses that account for the bad trips, each judged by the trips that no worse one crosses. Empty if
/// one address or one leaf would do as well.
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
    let mut suspects = Vec::new();
    while suspects.len() < MOST_ADDRESSES {
        let tally = |crossing: &[usize]| {
            let open = crossing.iter().filter(|&&trip| !taken[trip]);
            open.fold(Tally::default(), |sum, &trip| sum + tallies[trip])
        };
        hops.retain(|(_, crossing)| tally(crossing).suffering > 0);
        let worthy = hops.iter().map(|hop| (tally(&hop.1), hop)).filter(|&(tally, _)| bar.is_met_by(tally));
        // The ratio alone would favour an address that few trips cross.
        let weighed = worthy.map(|(tally, hop)| (tally.bad * tally.ratio(), hop));
        let Some((_, (hop, crossing))) = weighed.min_by(|a, b| b.0.total_cmp(&a.0)) else { break };
        suspects.push(*hop);
        crossing.iter().for_each(|&trip| taken[trip] = true);
    }
    let bad =
        (0..trips.len()).filter(|&trip| taken[trip] && tallies[trip].bad > 0.0).map(|trip| &trips[trip]);
    if suspects.len() > 1 && !share_a_leaf(bad) { suspects } else { Vec::new() }
}

fn share_a_leaf<'a>(trips: impl Iterator<Item = &'a Trip<'a>> + Clone) -> bool {
    let mut leaves = trips.clone().take(1).flat_map(Trip::leaves).flatten();
    leaves.any(|leaf| trips.clone().all(|trip| trip.leaves().contains(&Some(leaf))))
}
