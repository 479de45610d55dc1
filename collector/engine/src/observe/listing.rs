//! Labels that stand in place of those in the input, as when the past is replayed under today's inventory.

use std::collections::BTreeMap;
use std::sync::Arc;

use fabricscope_model::{DevicePattern, Labels, Name, host_key};
use hashbrown::HashMap;

use super::fabric::{DeviceId, Fabric};

/// One target of an inventory.
#[derive(Debug, Clone)]
pub struct Listing {
    /// Its address.
    pub target: Name,
    /// Its device's name, if the inventory gives one.
    pub device: Option<Name>,
    /// Its labels.
    pub labels: Labels,
}

impl Fabric {
    /// Returns whether they change the labels of a device that is known already.
    pub fn take_listings(&mut self, listings: Arc<[Listing]>) -> bool {
        self.listings = listings;
        let changed = self.relabel();
        self.must_rewire |= changed;
        changed
    }

    /// A device that is not listed keeps its labels.
    pub(super) fn relabel(&mut self) -> bool {
        if self.listings.is_empty() {
            return false;
        }
        let mut namesakes = HashMap::<_, Vec<_>>::new();
        self.devices().for_each(|(id, device)| namesakes.entry(host_key(&device.name)).or_default().push(id));
        let by_spelling = |name: &str| {
            let pattern = DevicePattern::from(name);
            namesakes.get(&host_key(name))?.iter().copied().find(|&id| pattern.matches(&self[id].name))
        };
        let mut listed = BTreeMap::<DeviceId, Labels>::new();
        for Listing { target, device, labels } in self.listings.iter() {
            let by_name =
                device.as_ref().and_then(|name| self.find_device(name).or_else(|| by_spelling(name)));
            let by_address = || self.find_device(&self.targets.get(target)?.reach.device);
            if let Some(id) = by_name.or_else(by_address) {
                listed.entry(id).or_default().extend(labels.clone());
            }
        }
        listed.retain(|&id, labels| self[id].labels != *labels);
        let changed = !listed.is_empty();
        listed.into_iter().for_each(|(id, labels)| self[id].labels = labels);
        changed
    }
}
