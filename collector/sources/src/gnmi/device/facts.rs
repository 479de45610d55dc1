//! Chooses the facts to state from those that a device gave.

use std::collections::BTreeMap;
use std::time::Duration;

use fabricscope_model::{FactKey, Name, neighbor_merit};
use hashbrown::HashMap;

use super::places::TextId;
use super::store::SlotId;

/// A port, or none for the device; a key; and a queue.
pub(super) type FactName = (Option<Name>, FactKey, Option<u8>);

const NEIGHBOR: [FactKey; 4] = [
    FactKey::NeighborName,
    FactKey::NeighborChassisId,
    FactKey::NeighborPort,
    FactKey::NeighborPortDescription,
];
const BY_QUEUE: [FactKey; 3] = [FactKey::EcnEnabled, FactKey::EcnMinBytes, FactKey::EcnMaxBytes];
const REFRESH: [FactKey; 2] = [FactKey::PortRefreshSeconds, FactKey::QueueRefreshSeconds];

/// One stored value, offered for one port.
pub(super) struct Offer<'t> {
    pub(super) name: FactName,
    pub(super) text: &'t str,
    pub(super) rank: u8,
    /// The list entry that it came from.
    pub(super) entry: TextId,
    pub(super) slot: SlotId,
}

/// `defaults` hold unless the device says otherwise. `slowed` is the interval, if it is longer than was asked for.
pub(super) fn choose<'t>(
    mut offers: Vec<Offer<'t>>,
    defaults: impl Iterator<Item = (FactKey, &'t str)>,
    slowed: Option<Duration>,
) -> BTreeMap<FactName, String> {
    keep_one_neighbor(&mut offers);
    offers.sort_by_key(|offer| (offer.rank, offer.slot));
    let mut facts = BTreeMap::<FactName, String>::new();
    for Offer { name: (port, key, index), text, .. } in offers {
        let chosen = facts
            .entry((port, key, index.filter(|_| BY_QUEUE.contains(&key))))
            .or_insert_with(|| text.into());
        if REFRESH.contains(&key) {
            keep_longer(chosen, text);
        }
    }
    for (key, text) in defaults {
        facts.entry((None, key, None)).or_insert_with(|| text.into());
    }
    for (key, slowed) in REFRESH.into_iter().filter_map(|key| Some((key, slowed?))) {
        keep_longer(facts.entry((None, key, None)).or_default(), &slowed.as_secs_f64().to_string());
    }
    drop_empty_limits(&mut facts);
    facts
}

/// Rates are only as fine as the slowest step between the chip and the collector.
fn keep_longer(seconds: &mut String, other: &str) {
    if other.parse::<f64>().ok() > seconds.parse().ok() {
        *seconds = other.into();
    }
}

/// A host may speak LLDP from both its NIC's firmware and its kernel, and a recabled port keeps its old neighbour
/// for a while. The best name wins, and then the newest.
fn keep_one_neighbor(offers: &mut Vec<Offer<'_>>) {
    let mut best = HashMap::new();
    for offer in offers.iter().filter(|offer| NEIGHBOR.contains(&offer.name.1)) {
        let name = (offer.name.1 == FactKey::NeighborName).then_some(offer.text);
        let merit = (neighbor_merit(name), offer.slot, offer.entry);
        best.entry(offer.name.0.clone()).and_modify(|best| *best = merit.max(*best)).or_insert(merit);
    }
    offers.retain(|offer| !NEIGHBOR.contains(&offer.name.1) || best[&offer.name.0].2 == offer.entry);
}

/// EOS gives 0 and 0 for a cage with no readings, yet 0 dBm alone is a real upper limit.
fn drop_empty_limits(facts: &mut BTreeMap<FactName, String>) {
    let limit = |port: &Option<Name>, key| facts.get(&(port.clone(), key, None))?.parse::<f64>().ok();
    let empty = facts.keys().filter_map(|(port, key, _)| {
        let &(low, high) = FactKey::LIMIT_PAIRS.iter().find(|(low, _)| low == key)?;
        (limit(port, high)? <= limit(port, low)?).then(|| [low, high].map(|key| (port.clone(), key, None)))
    });
    for name in empty.flatten().collect::<Vec<_>>() {
        facts.remove(&name);
    }
}
