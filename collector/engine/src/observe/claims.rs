//! What ports say of their neighbours, with the chassis id in place of a name that tells nothing.

use fabricscope_model::{Name, host_key, is_placeholder_name, port_key};
use hashbrown::{HashMap, HashSet};

use super::fabric::{Fabric, PortId};
use super::facts::Neighbor;

pub(super) struct Claim {
    pub claimant: PortId,
    pub neighbor: Neighbor,
    /// Whether the neighbour has no name that a cabling plan could have, and so cannot contradict one.
    pub is_anonymous: bool,
}

pub(super) fn is_address(name: &str) -> bool {
    let mac = name.len() == 17 && name.split(':').count() == 6;
    mac || (name.len() == 18 && name.starts_with("0x"))
}

impl Neighbor {
    /// The port's id, or its description where the id is an address or an ifIndex.
    pub(super) fn port_name(&self) -> &Name {
        let described = self.description.as_ref().filter(|text| !text.contains(char::is_whitespace));
        let opaque = is_address(&self.port) || self.port.parse::<u32>().is_ok_and(|index| index > 255);
        described.filter(|_| opaque).unwrap_or(&self.port)
    }
}

impl Fabric {
    /// The newest first.
    pub(super) fn claims(&self) -> Vec<Claim> {
        let ports = self.devices().flat_map(|(_, device)| &device.ports);
        let mut all: Vec<_> = ports.filter_map(|&id| Some((id, self[id].neighbor.as_ref()?))).collect();
        all.sort_by_key(|(_, neighbor)| std::cmp::Reverse(neighbor.at));
        let (repeated, bearers) = (repeated_names(&all), self.bearers());
        let tells_nothing = |name: &Name| {
            let key = host_key(name);
            let is_in_full = self.find_device(name).is_some_and(|id| self[id].is_monitored());
            match bearers.get(&key) {
                None => repeated.contains(&key) || is_placeholder_name(name),
                Some(0 | 1) => repeated.contains(&key),
                Some(_) => !is_in_full,
            }
        };
        let claim = |(claimant, neighbor): (PortId, &Neighbor)| {
            let (mut neighbor, nameless) = (neighbor.clone(), tells_nothing(&neighbor.device));
            if nameless {
                let chassis = neighbor.chassis.clone().filter(|chassis| !is_placeholder_name(chassis));
                let (switch, port) = (&self.device_of(claimant).name, &self[claimant].name);
                neighbor.device =
                    chassis.unwrap_or_else(|| format!("{}@{switch}:{port}", neighbor.device).into());
            }
            Claim { claimant, is_anonymous: nameless || is_address(&neighbor.device), neighbor }
        };
        all.into_iter().map(claim).collect()
    }

    /// How many monitored devices report each name, before namesakes were told apart.
    fn bearers(&self) -> HashMap<String, usize> {
        let mut bearers = HashMap::<_, usize>::new();
        for (_, device) in self.devices().filter(|(_, device)| device.is_monitored()) {
            let reported = device.name.split('@').next().unwrap_or_default();
            // A host that is also read in-band is still one.
            *bearers.entry(host_key(reported)).or_default() += usize::from(!device.in_band);
        }
        bearers
    }
}

/// The names under which several chassis announce one port. Chassis ids alone prove nothing, since some NICs and
/// switches have one for each port.
fn repeated_names(claims: &[(PortId, &Neighbor)]) -> HashSet<String> {
    let (mut chassis_of, mut repeated) = (HashMap::new(), HashSet::new());
    for (_, neighbor) in claims {
        let Some(chassis) = &neighbor.chassis else { continue };
        let place = (host_key(&neighbor.device), port_key(neighbor.port_name()));
        if *chassis_of.entry(place).or_insert(chassis) != chassis {
            repeated.insert(host_key(&neighbor.device));
        }
    }
    repeated
}
